"""What an agent did and said in one trial, as far as that was seen. The rules of the signs read this."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from trialbook.analysis.diagnosis.acts import Act, calls_written_in
from trialbook.records.timeline import Entry
from trialbook.records.trial import STEPS_UNSEEN, Trial

#: A crash after more seconds than this may have taken the record of the agent's work with it.
_START = 60


class Reply(NamedTuple):
    at: int
    text: str


@dataclass(eq=False)
class Conduct:
    """Each part is worked out once, when a sign first asks for it."""

    trial: Trial
    entries: Sequence[Entry]

    @cached_property
    def calls(self) -> list[Act]:
        """Every call, also those that only think, finish or hand over."""
        return self._recorded_calls or self._written_calls

    @cached_property
    def acts(self) -> list[Act]:
        """The calls that read or change something."""
        return [call for call in self.calls if call.kind in ("read", "change")]

    @cached_property
    def replies(self) -> list[Reply]:
        """What the agent told its user, without its remarks beside a call and its sub-agents' reports."""
        calls = {call.at: call for call in self.calls}
        depth = min((entry.depth for entry in self._said), default=0)
        replies = []
        for entry in self._said:
            assert entry.message
            # An agent that acts in text has its call in the same entry, or in the next.
            call = calls.get(entry.number) or (calls.get(entry.number + 1) if self._acts_in_text else None)
            beside = bool(entry.message.tool_calls or call)
            if entry.depth == depth and (not beside or (call and call.kind == "finish")):
                replies.append(Reply(entry.number, entry.message.content or ""))
        for call in self.calls:
            if call.kind == "finish" and call.command is None:
                given = call.use.arguments
                texts = given.values() if isinstance(given, dict) else [given]
                if text := "\n".join(each for each in texts if isinstance(each, str)):
                    replies.append(Reply(call.at, text))
        return sorted(replies)

    @cached_property
    def has_tools(self) -> bool:
        """Whether this trial shows that the agent can act, and that its acts are seen."""
        trial = self.trial
        # An agent that leaves files and no step may have worked with tools of its own.
        return bool(self.calls or trial.expected_actions or (trial.tools_offered and not trial.files))

    @cached_property
    def worked(self) -> bool:
        """Whether anything shows that the agent or its model got to work."""
        trial = self.trial
        steps = (
            step for step in trial.steps if step.kind != "agent" and not (step.kind == "model" and step.error)
        )
        return bool(self.calls or self._said or trial.output_tokens or trial.answer or any(steps))

    @cached_property
    def died_at_start(self) -> bool | None:
        trial = self.trial
        if self.worked or trial.status not in ("agent_error", "infra_error", "timeout"):
            return False
        if trial.status == "timeout":
            return None
        soon = bool(self.entries) if trial.seconds is None else trial.seconds <= _START
        return True if soon or trial.output_tokens == 0 else None

    @cached_property
    def acts_seen(self) -> bool:
        """Whether `calls` is all that the agent did."""
        trial = self.trial
        # The cause `nothing` holds only if no other trial cleared it, which the column then says.
        if STEPS_UNSEEN in trial.columns or (trial.unseen and trial.unseen.cause != "nothing"):
            return False
        if self.calls:
            return True
        # Code that the user answered may have been run.
        if not self.entries or any("```" in reply.text for reply in self.replies[:-1]):
            return False
        if trial.steps_total and trial.step_rule != "expected":
            return False
        if self.worked:
            return bool(self._said or trial.steps)
        return trial.status in ("ok", "refused", "grader_error") or bool(self.died_at_start)

    @cached_property
    def content_seen(self) -> bool:
        """Whether there are texts. A book with `keep_content: false` has only the names of the steps."""
        trial = self.trial
        return bool(trial.messages) or any(s.input is not None or s.output is not None for s in trial.steps)

    @cached_property
    def _said(self) -> list[Entry]:
        return [e for e in self.entries if e.message and e.message.role == "assistant" and e.message.content]

    @cached_property
    def _acts_in_text(self) -> bool:
        return not any(entry.call for entry in self.entries) and any(
            entry.message and entry.message.role == "user" and entry.action for entry in self.entries
        )

    @cached_property
    def _recorded_calls(self) -> list[Act]:
        actions = ((entry, entry.action) for entry in self.entries)
        return [Act(entry.number, use, entry.result, entry.failed) for entry, use in actions if use]

    @cached_property
    def _written_calls(self) -> list[Act]:
        messages = [(entry.number, entry.message) for entry in self.entries if entry.message]
        calls: list[Act] = []
        for (at, message), following in zip_longest(messages, messages[1:]):
            # Nothing ran a call in the last reply, unless earlier ones show that this is how the agent acts.
            answered = following is not None and following[1].role in ("user", "tool")
            if message.role == "assistant" and message.content and (answered or calls):
                result = following[1].content if answered else None
                calls += [Act(at, use, result) for use in calls_written_in(message.content, result)]
        return calls
