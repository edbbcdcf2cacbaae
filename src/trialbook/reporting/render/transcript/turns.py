"""The entries of a trial's timeline, laid out as the turns of a conversation."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from trialbook.records.thinking import split_thinking
from trialbook.records.timeline import Entry
from trialbook.records.transcript import Attachment
from trialbook.records.trial import Step, Trial
from trialbook.reporting import numbers
from trialbook.reporting.render.transcript.pieces import language_of
from trialbook.reporting.render.transcript.texts import MARKDOWN, OUTPUT, File, Text
from trialbook.reporting.sections.trial import (
    DEEPEST,
    answer_message,
    branch_facts,
    input_and_output,
    is_speech,
    kind_and_name,
    prompt_message,
)
from trialbook.reporting.translation import _

#: More arguments than this are shown as one JSON value.
_MOST_ARGUMENTS = 24
_LANGUAGE_OF_ARGUMENT = {"command": "bash", "cmd": "bash", "sql": "sql", "patch": "diff", "diff": "diff"}
_FILE_ARGUMENTS = ("file_path", "path", "filename")
_CONTENT_ARGUMENTS = ("content", "file_text", "old_string", "new_string", "old_str", "new_str")


@dataclass(eq=False)
class Turn:
    """A message, or a step with what it was given and gave back."""

    anchor: str
    #: `system`, `user` or `assistant` for what was said, `agent` for a group of steps, and otherwise `call`.
    look: str
    name: str
    #: None for a prompt or an answer that is in no message.
    number: int | None = None
    #: Words beside the name, such as the model or the kind of step.
    notes: list[str] = field(default_factory=list)
    #: Its tokens, cost and duration.
    facts: list[str] = field(default_factory=list)
    #: Says that it starts a branch, and which entry that goes on from.
    branch: str = ""
    follows: int | None = None
    #: Whether the same speaker goes on from the turn before, so that the name need not be shown again.
    continues: bool = False
    reasoning: Text | None = None
    said: Text | None = None
    #: The name is empty where the arguments are one value.
    arguments: list[tuple[str, Text]] = field(default_factory=list)
    result: Text | None = None
    error: Text | None = None
    failed: bool = False
    files: list[File] = field(default_factory=list)
    depth: int = 0
    #: When it began and how long it took, as shares of the trial's time.
    bar: tuple[float, float] | None = None
    #: The kind of its step, which is its lane in the overview.
    lane: str = ""

    def differing(self, paths: Iterable[str]) -> set[str]:
        """The names of the arguments that these paths, such as `flights[0].date`, lead into."""
        return {
            name
            for path in paths
            for name, _text in self.arguments
            if f"{path}.".startswith((f"{name}.", f"{name}["))
        }

    def texts(self) -> Iterator[Text]:
        given = (text for _name, text in self.arguments)
        attached = (file.text for file in self.files)
        return filter(None, (self.reasoning, self.said, *given, self.result, self.error, *attached))


class Conversation:
    """With `blind`, it leaves out models, times, tokens and costs, which tell one system from another."""

    def __init__(self, trial: Trial, entries: Sequence[Entry], blind: bool) -> None:
        self._trial, self._blind = trial, blind
        self._prompt, self._answer = prompt_message(trial), answer_message(trial)
        self._said = {message.content for message in trial.messages}
        times = [each for step in trial.steps if (each := _times(step))]
        self._start = min((start for start, _end in times), default=0.0)
        #: From the first step's start to the last one's end. It is 0 where the steps have no times.
        self.seconds = 0.0 if blind else max((end for _start, end in times), default=0.0) - self._start
        self.turns = [*self._loose_prompt(), *map(self._turn, entries), *self._loose_answer()]
        for before, turn in pairwise(self.turns):
            alike = (before.look, before.name, before.depth) == ("assistant", turn.name, turn.depth)
            is_plain = not turn.branch and bool(turn.said or turn.reasoning)
            turn.continues = alike and is_plain and turn.notes in ([], before.notes)

    def _loose_prompt(self) -> Iterator[Turn]:
        """What the task opened with, as far as the transcript does not have it."""
        trial = self._trial
        attached = {file.data for message in trial.messages for file in message.attachments}
        for at, message in enumerate(trial.opening):
            # A person who labels needs the whole task, whatever the agent passed on of it.
            is_absent = message.content not in self._said if self._blind else not trial.messages
            if message.content and message.content != trial.prompt and is_absent:
                turn = Turn(f"opening-{at}", "user", kind_and_name(Entry(message))[1])
                self._fill_speech(turn, Entry(message))
                yield turn
        files = [
            file for message in trial.opening for file in message.attachments if file.data not in attached
        ]
        text = Text("prompt", trial.prompt, MARKDOWN) if trial.prompt and not self._prompt else None
        if text or files:
            yield Turn("prompt", "user", _("Prompt"), said=text, files=_files("prompt", files))

    def _loose_answer(self) -> Iterator[Turn]:
        if (answer := self._trial.answer) is not None and not self._answer:
            text = Text("answer", answer if answer.strip() else _("(empty)"), MARKDOWN)
            yield Turn("answer", "assistant", _("Answer"), said=text)

    def _turn(self, entry: Entry) -> Turn:
        message, step, anchor = entry.message, entry.step, f"m{entry.number}"
        kind, name = kind_and_name(entry)
        turn = Turn(anchor, "call", name, entry.number, failed=entry.failed, depth=min(entry.depth, DEEPEST))
        turn.branch = "".join(branch_facts(entry))
        turn.follows = entry.follows.number if entry.follows else None
        turn.files = _files(anchor, message.attachments if message else ())
        if message and is_speech(entry):
            self._fill_speech(turn, entry)
        else:
            given, result = input_and_output(entry, self._said)
            turn.arguments = arguments(f"{anchor}-in", name, given)
            if step and step.kind != "tool":
                turn.notes, turn.look = [kind], "agent" if step.kind == "agent" else "call"
                if self._blind and step.kind in ("model", "agent"):
                    turn.name, turn.notes = kind, []
            is_reply = bool(step and step.kind in ("model", "agent", "person"))
            if result is not None:
                turn.result = Text.of(f"{anchor}-out", result, MARKDOWN if is_reply else OUTPUT)
        # A failed call's result is often its error, and is then shown once, as that.
        if step and step.error:
            if turn.result and turn.result.text == step.error:
                turn.result = None
            turn.error = Text(f"{anchor}-error", step.error)
        elif turn.failed:
            turn.result, turn.error = None, turn.result
        if step and not self._blind:
            turn.facts, turn.lane = list(_facts(step)), step.kind
            if self.seconds and (times := _times(step)):
                turn.bar = (times[0] - self._start) / self.seconds, (times[1] - times[0]) / self.seconds
        return turn

    def _fill_speech(self, turn: Turn, entry: Entry) -> None:
        message, step = entry.message, entry.step
        assert message
        if message.role == "tool":
            turn.result = Text(f"{turn.anchor}-out", message.content) if message.content else None
            return
        turn.look = message.role if message.role in ("system", "assistant") else "user"
        said, reasoning = message.content or "", message.reasoning
        if message.role == "assistant" and not reasoning:
            said, reasoning = split_thinking(said)
        if said.strip():
            turn.said = Text(turn.anchor, said, MARKDOWN)
        if reasoning and reasoning.strip():
            turn.reasoning = Text(f"{turn.anchor}-reasoning", reasoning, MARKDOWN)
        if step and step.kind == "model" and step.name != "model" and not self._blind:
            turn.notes.append(step.name)
        if message is self._prompt:
            turn.notes.append(_("the prompt"))
        if message is self._answer:
            turn.notes.append(_("the answer"))


def arguments(key: str, tool: str, given: Any) -> list[tuple[str, Text]]:
    """Each argument by itself, so that a command or a file's content has its own lines and colours."""
    if not isinstance(given, dict) or len(given) > _MOST_ARGUMENTS:
        return [] if given is None else [("", Text.of(key, given))]
    path = next((given[name] for name in _FILE_ARGUMENTS if isinstance(given.get(name), str)), "")
    languages = _LANGUAGE_OF_ARGUMENT | dict.fromkeys(_CONTENT_ARGUMENTS, language_of(path))
    languages["code"] = "python" if "python" in tool.lower() else ""
    return [
        (str(name), Text.of(f"{key}-{at}", '""' if value == "" else value, languages.get(name) or OUTPUT))
        for at, (name, value) in enumerate(given.items())
    ]


def _files(anchor: str, attachments: Iterable[Attachment]) -> list[File]:
    return [
        File(f"{anchor}-file-{at}", each.name or "", each.data, each.type, each.url)
        for at, each in enumerate(attachments)
    ]


def _times(step: Step) -> tuple[float, float] | None:
    if step.started is None or not math.isfinite(step.started + (step.seconds or 0)):
        return None
    return step.started, step.started + max(step.seconds or 0, 0)


def _facts(step: Step) -> Iterator[str]:
    """Shorter than the terminal's, since they stand beside every turn."""
    if step.input_tokens:
        yield _("{count:,} in", count=step.input_tokens)
    if step.output_tokens:
        yield _("{count:,} out", count=step.output_tokens)
    if step.cost_usd is not None:
        yield numbers.dollars(step.cost_usd)
    if step.seconds is not None:
        yield numbers.seconds(step.seconds)
