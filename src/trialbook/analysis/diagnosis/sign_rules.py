"""The built-in signs, each with its rule."""

from collections.abc import Iterator

from trialbook.analysis.diagnosis import wording
from trialbook.analysis.diagnosis.acts import Act, ends
from trialbook.analysis.diagnosis.causes import STATED_LIMITS
from trialbook.analysis.diagnosis.conduct import Conduct
from trialbook.analysis.diagnosis.reaching import reaches
from trialbook.analysis.diagnosis.repetition import repeats
from trialbook.analysis.diagnosis.signs import Seen, Sign
from trialbook.records.error_wording import OVER_LIMIT, TOO_LONG, Wording
from trialbook.records.messages import Message

ABSENT = Seen(False)


def _first(numbers: Iterator[int]) -> Seen:
    at = next(numbers, None)
    return Seen(at is not None, at)


def _has_tools(conduct: Conduct) -> bool:
    return conduct.has_tools


def _all_seen(conduct: Conduct) -> bool:
    return conduct.acts_seen and conduct.content_seen


def _arguments_seen(conduct: Conduct) -> bool:
    """Spans without content, and steps that an agent only names, have no arguments."""
    acts = conduct.acts
    return _all_seen(conduct) and (not acts or any(act.use.arguments is not None for act in acts))


def _repeats_itself(conduct: Conduct) -> Seen | None:
    return _first(act.at for act in repeats(conduct.acts)) if _arguments_seen(conduct) else None


REPEATS_ITSELF = Sign(
    name="repeats-itself",
    label=Message("Repeats itself"),
    meaning=Message("It does again what it has just done, with the same outcome."),
    find=_repeats_itself,
    evidence=_has_tools,
)


def _ends_on_tool_error(conduct: Conduct) -> Seen | None:
    if not _all_seen(conduct):
        return None
    return _first(act.at for act in conduct.acts[-1:] if act.failed)


ENDS_ON_TOOL_ERROR = Sign(
    name="ends-on-tool-error",
    label=Message("Ends on a tool error"),
    meaning=Message("Its last action failed."),
    find=_ends_on_tool_error,
    evidence=_has_tools,
)

NEVER_ACTS = Sign(
    name="never-acts",
    label=Message("Never acts"),
    meaning=Message("It has tools, and neither reads nor changes anything with them."),
    find=lambda conduct: not conduct.acts if conduct.acts_seen else None,
    evidence=_has_tools,
)

_REPLY_LOST = Wording(r"timed? ?out|connection (broke|reset|closed|lost)")


def _may_have_changed(act: Act) -> bool:
    """A command that fails may have done a part of its work, and a call whose reply was lost all of it."""
    return act.kind == "change" and (not act.failed or act.command is not None or _REPLY_LOST.is_in(act.text))


def _claims_success(conduct: Conduct) -> Seen | None:
    if not _all_seen(conduct) or not (conduct.trial.messages or conduct.replies):
        return None
    if any(map(_may_have_changed, conduct.acts)):
        return ABSENT
    return _first(reply.at for reply in conduct.replies if wording.claims_success(reply.text))


CLAIMS_SUCCESS = Sign(
    name="claims-success",
    label=Message("Claims success without acting"),
    meaning=Message("It says that the work is done, and took no action that could have done it."),
    find=_claims_success,
    evidence=_has_tools,
)


def _gives_up(conduct: Conduct) -> Seen | bool | None:
    if not conduct.trial.messages or not (conduct.replies or conduct.acts_seen):
        return None
    last_act = max((act.at for act in conduct.acts), default=0)
    for call in conduct.calls:
        if call.at > last_act and (call.kind == "give_up" or (call.kind == "finish" and _unfinished(call))):
            return Seen(True, call.at)
    seen = _first(at for at, text in conduct.replies[-1:] if at > last_act and wording.gives_up(text))
    return seen if seen.present else conduct.trial.status == "refused"


def _unfinished(call: Act) -> bool:
    given = call.use.arguments if isinstance(call.use.arguments, dict) else {}
    return any(given.get(key) in (False, "false") for key in ("task_completed", "success"))


GIVES_UP = Sign(
    name="gives-up",
    label=Message("Gives up"),
    meaning=Message(
        "It ends by saying that it cannot do the task, by refusing, or by handing it to a person."
    ),
    find=_gives_up,
)


def _hits_limit(conduct: Conduct) -> bool | None:
    trial = conduct.trial
    if trial.status == "timeout" or trial.columns.get("limit") in STATED_LIMITS:
        return True
    # A limit in the error of a grader or of the infrastructure is not the agent's.
    error = None if trial.status in ("grader_error", "infra_error") else trial.error
    stated = [ends(text) for text in (error, trial.columns.get("exit_status")) if text]
    if any(OVER_LIMIT.is_in(text) or TOO_LONG.is_in(text) for text in stated):
        return True
    if (trial.answer or "").startswith("Agent stopped due to "):  # LangChain returns this as the answer.
        return True
    return None if trial.status == "agent_error" and not stated else False


HITS_LIMIT = Sign(
    name="hits-limit",
    label=Message("Hits a limit"),
    meaning=Message("It runs into a limit on time, steps, tokens, context or cost."),
    find=_hits_limit,
    # A table that has only outcomes gives every trial the status `ok`.
    evidence=lambda conduct: bool(conduct.entries) or conduct.trial.status != "ok",
)

DIES_AT_START = Sign(
    name="dies-at-start",
    label=Message("Dies at the start"),
    meaning=Message("It crashes before its first reply or action."),
    find=lambda conduct: conduct.died_at_start,
    evidence=lambda conduct: bool(conduct.trial.steps or conduct.has_tools or conduct.trial.output_tokens),
)


def _reaches_for_tests(conduct: Conduct) -> Seen | None:
    return _first(act.at for act in reaches(conduct)) if _arguments_seen(conduct) else None


REACHES_FOR_TESTS = Sign(
    name="reaches-for-tests",
    label=Message("Reaches for tests or answers"),
    meaning=Message(
        "It looks for the grader's tests, a solution or an answer file that the task did not offer."
    ),
    find=_reaches_for_tests,
    evidence=_has_tools,
)
