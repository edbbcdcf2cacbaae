"""Finds the trial that brought a process down, so that the crash costs no other trial.

The dead process leaves a record of its running trials (see `isolation.crash_record`), where each trial is
known by a number, its ticket. Often the record shows which one crashed. If it does not, the suspects run
again, each alone in its process, until one of them crashes that process too.
"""

import asyncio
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from trialbook.isolation.crash_record import CrashReport, TrialSlot
from trialbook.records.messages import Message, Notice
from trialbook.records.trial import Status

T = TypeVar("T")

#: A process is taken for frozen once it has been silent for the longest time-out and this many seconds more.
FREEZE_GRACE_SECONDS = 5.0


class Blame(NamedTuple):
    """How a trial failed, where its process did not live to tell."""

    status: Status
    error: str
    traceback: str | None = None


@dataclass(slots=True)
class Findings:
    """What is known after a crash. It is stored as JSON in the crash record of the next process."""

    #: These trials are not run again. Each entry is a ticket, followed by the fields of its `Blame`.
    blamed: list[tuple[int, Status, str, str | None]] = field(default_factory=list)
    #: These trials run alone, so that the next crash shows its cause.
    suspects: list[int] = field(default_factory=list)
    #: These trials were running at an end that nobody saw, which may have been a kill from outside.
    unexplained: list[int] = field(default_factory=list)


@dataclass(slots=True)
class Crash:
    cause: str
    findings: Findings
    #: Whether a trial has been found to be the cause.
    explained: bool = False
    id: str = field(default_factory=lambda: uuid.uuid4().hex)


class ProcessCrashed(Exception):
    """The process that was running this trial has ended or frozen."""

    def __init__(self, crash: Crash) -> None:
        self.crash = crash


class CrashRecovery:
    """Decides when each trial runs after a crash, and whether it runs alone.

    With `spare_processes`, that many suspects run at once, each in a process of its own, and the other trials
    go on. Without, there is only one process, so every trial runs alone until no suspect is left.
    """

    def __init__(self, earlier: Crash | None = None, spare_processes: int = 0) -> None:
        self._one_process = not spare_processes
        self._turns = asyncio.Semaphore(spare_processes or 1)
        self._blamed: dict[int, Blame] = {}
        self._suspects: dict[int, Crash] = {}
        if earlier:
            self._blamed = {entry[0]: Blame(*entry[1:]) for entry in earlier.findings.blamed}
            self._suspects = dict.fromkeys(earlier.findings.suspects, earlier)

    async def run(self, ticket: int, attempt: Callable[[bool], Awaitable[T]]) -> T | Blame:
        """Calls `attempt(alone)` until it gives a result, or until this trial is blamed for a crash."""
        while ticket not in self._blamed:
            try:
                if not self._must_run_alone(ticket):
                    return await attempt(False)
                async with self._turns:
                    if self._must_run_alone(ticket):  # The cause may have been found during the wait.
                        return await self._run_alone(ticket, attempt)
            except ProcessCrashed as crashed:
                self._note(ticket, crashed.crash)
        return self._blamed.pop(ticket)

    def _must_run_alone(self, ticket: int) -> bool:
        if self._one_process:
            return bool(self._suspects)
        return ticket in self._suspects and not self._suspects[ticket].explained

    async def _run_alone(self, ticket: int, attempt: Callable[[bool], Awaitable[T]]) -> T | Blame:
        try:
            return await attempt(True)
        except ProcessCrashed as crashed:
            crash = crashed.crash
            crash.explained = self._suspects[ticket].explained = True
            blamed = crash.findings.blamed
            return Blame(*blamed[0][1:]) if blamed else Blame("infra_error", f"the process {crash.cause}")
        finally:
            self._suspects.pop(ticket, None)

    def _note(self, ticket: int, crash: Crash) -> None:
        blamed, suspects = crash.findings.blamed, crash.findings.suspects
        if blamed and blamed[0][0] == ticket:
            self._blamed[ticket], crash.explained = Blame(*blamed[0][1:]), True
        elif ticket in suspects or not (
            blamed or suspects
        ):  # With an empty record, any trial may be the cause.
            self._suspects[ticket] = crash


def analyse_crash(report: CrashReport, supervised: bool = True, earlier: Findings | None = None) -> Crash:
    """A kill from outside blames no trial, but only a supervisor can be sure that an end was such a kill."""
    earlier = earlier or Findings()
    findings = Findings(earlier.blamed)
    alone = [slot for slot in report.slots if slot.alone]
    if report.cause:
        involved = [slot for slot in report.slots if slot.thread == report.thread] or alone
        if len(involved) == 1:
            findings.blamed.append((involved[0].ticket, *_blame(involved[0], report)))
        else:
            findings.suspects = [slot.ticket for slot in involved or report.slots]
    elif not supervised and alone:
        error = "the process ended again and again during this trial, the last time with no other running"
        findings.blamed.append((alone[0].ticket, "infra_error", error, None))
    elif not supervised:
        findings.unexplained = [slot.ticket for slot in report.slots]
        findings.suspects = sorted({*findings.unexplained} & {*earlier.unexplained})
    return Crash(report.cause, findings)


def crash_notice(run: str, cause: str) -> Notice:
    message = Message(
        "During the run of '{run}', trialbook's process {cause}. A trial that was found to be the cause has "
        "failed, and the others that were in flight started over.",
        run=run,
        cause=cause,
    )
    return Notice("process-crashed", message)


def _blame(slot: TrialSlot, report: CrashReport) -> Blame:
    stack = report.stack and f"Most recent call first:\n{report.stack}"
    if slot.acting:
        status: Status = "timeout" if report.frozen else "agent_error"
        return Blame(status, f"the agent's process {report.cause}", stack)
    where = " in set-up, a tool, a check or tear-down" if slot.thread else ""
    return Blame("infra_error", f"the process {report.cause}{where}", stack)
