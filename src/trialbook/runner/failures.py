"""Words an exception for a trial's record."""

import traceback
from pathlib import Path

from trialbook.grading.base import CannotGrade
from trialbook.isolation.functions import UserCodeError
from trialbook.records.recording import AgentFailed
from trialbook.records.trial import Status, Trial

_PLUMBING = tuple(str(Path(__file__).parent.parent / name) for name in ("isolation", "agents", "runner"))


def cause_of(error: BaseException) -> BaseException:
    return error.raised if isinstance(error, UserCodeError) else error


def summary(error: BaseException) -> str:
    cause = cause_of(error)
    if isinstance(cause, AgentFailed | CannotGrade):
        return str(cause)
    # This copes with an exception whose own __str__ raises.
    return "".join(traceback.format_exception_only(cause)).strip()


def users_traceback(error: BaseException) -> str | None:
    cause = cause_of(error)
    if isinstance(cause, AgentFailed | CannotGrade):
        return None
    described = traceback.TracebackException.from_exception(cause)
    if isinstance(error, UserCodeError):
        described.stack[:] = [frame for frame in described.stack if not frame.filename.startswith(_PLUMBING)]
    return "".join(described.format())


def note_failure(trial: Trial, status: Status, error: BaseException, during: str = "") -> None:
    """The first failure is the trial's own."""
    if trial.status == "ok":
        trial.status = status
        trial.error = f"{during}: {summary(error)}" if during else summary(error)
        trial.traceback = users_traceback(error)
