"""Finds the criteria that had no steps to look at, so that what was not seen never passes as not done."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from trialbook.grading.rubric import Criterion
from trialbook.records.trial import Trial, Unseen, UnseenCause

_CODE_BLOCK = re.compile(r"<code>|```(py|python|tool_code)\b")


@dataclass(frozen=True, slots=True)
class Sight:
    """What trialbook could see of an agent in one trial."""

    #: Whether the agent itself gave all of its steps, as the tool loop and harnesses do.
    complete: bool = False
    #: The tools that the agent can call only through trialbook.
    served: Collection[str] = ()
    #: Whether the agent is outside this process, so that its calls of `served` say nothing of its own tools.
    remote: bool = False
    #: Whether some model call could not be read.
    unread: bool = False
    #: Whether some model call offered tools, so that the model had no need to call them in its text.
    tools_offered: bool = False
    #: Whether steps may come from spans, which leave a tool's arguments out if content is not captured.
    traced: bool = False
    #: Whether some step has only a title, such as "Refunding order 7", and so may be a call of any tool.
    titled: bool = False


def find_unseen(trial: Trial, rubric: Sequence[Criterion], sight: Sight) -> Unseen | None:
    """Returns None if nothing can have been missed."""
    causes = {
        criterion.id: cause
        for criterion in rubric
        if criterion.check.reads_steps and (criterion.weight or criterion.gate)
        if (cause := _cause(trial, criterion, sight))
    }
    if sight.unread and not sight.complete:
        return Unseen("unread", list(causes))
    return Unseen(next(iter(causes.values())), list(causes)) if causes else None


def _cause(trial: Trial, criterion: Criterion, sight: Sight) -> UnseenCause | None:
    missing = criterion.check.tools_not_found(trial.steps)
    if sight.titled and {*(missing or ())}.difference(sight.served, ["ask"]):
        return "unnamed"
    if sight.complete:
        return None
    if missing is None:
        if sight.served and not sight.unread:
            return None
    elif not (missing := {*missing}.difference(sight.served, ["ask"])):
        return None
    unknown = (step for step in trial.steps if step.kind == "tool" and step.input is None and not step.error)
    if sight.unread or (sight.traced and any(step.name in (missing or ()) for step in unknown)):
        return "unread"
    only_served = sight.remote and bool(sight.served)
    # A call of a tool that does not exist fails, and also reaches only trialbook.
    own = (s for s in trial.steps if not (only_served and (s.name in sight.served or s.error)))
    if any(step.kind in ("tool", "action") for step in own):
        return None
    if not any(step.kind == "model" and step.message is not None for step in trial.steps):
        return "own_tools" if only_served else "nothing"
    # A judge reads the messages, and so the code too.
    if not sight.tools_offered and not criterion.check.reads_messages and _calls_in_text(trial, missing):
        return "in_text"
    return None


def _calls_in_text(trial: Trial, tools: Collection[str] | None) -> bool:
    """Whether the model was told to call these tools from its text or code, or did so."""
    replies = [message.content or "" for message in trial.messages if message.role == "assistant"]
    if tools is None:
        # Code in the last reply may simply be the answer.
        return any(map(_CODE_BLOCK.search, replies[:-1])) or "final_answer(" in "".join(replies[-1:])
    names = "|".join(map(re.escape, tools))
    call = re.compile(
        rf"""\b({names})\((?!s\))|<({names})\b|\b(Action|Tool): *`?({names})\b"""
        rf"""|["'](name|tool|action)["']: *["']({names})["']"""
    )
    prompts = [message.content or "" for message in trial.messages if message.role == "system"]
    return any(map(call.search, [*prompts, *replies]))
