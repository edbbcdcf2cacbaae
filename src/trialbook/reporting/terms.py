"""What schemes, statuses and faults are called on every page."""

from trialbook.analysis.figures import Figure
from trialbook.analysis.schemes import Scheme
from trialbook.records.messages import Message
from trialbook.reporting.meanings import label
from trialbook.reporting.translation import _, translate

#: The statuses of a trial that did not end normally.
FAILED_STATUSES = {
    "timeout": Message("timed out"),
    "refused": Message("refused"),
    "agent_error": Message("agent error"),
    "infra_error": Message("infrastructure error"),
    "grader_error": Message("grader error"),
}
_FAULTS = {
    "timeout": Message("time-out"),
    "connection": Message("broken connection"),
    "rate_limit": Message("rate limit"),
    "server_error": Message("server error"),
    "cut_stream": Message("cut stream"),
    "tool_outage": Message("tool outage"),
}


def status(name: str) -> str:
    return translate(FAILED_STATUSES.get(name, name))


def fault(kind: str) -> str:
    return translate(_FAULTS.get(kind, kind))


def scheme_title(scheme: Scheme) -> str:
    return f"tau (k={scheme.k})" if scheme.name == "tau" else label(scheme.name)


def in_the_long_run(figure: Figure) -> str:
    """What the figure's interval is about. For a run that could stop early, that is its own suite."""
    if figure.any_stop:
        return _("after many trials of every task of this suite")
    return _("on many more tasks like these")


def capitalised(text: str) -> str:
    """Unlike `str.capitalize`, this keeps the case of all other letters."""
    return text[:1].upper() + text[1:]
