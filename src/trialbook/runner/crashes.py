"""Works out which trial brought the process down, from the record that it left."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field

from trialbook.book.writing import BookWriter
from trialbook.isolation import supervisor
from trialbook.isolation.crash_record import (
    STUCK,
    CrashRecord,
    CrashReport,
    TrialSlot,
    current_slot,
    keep_crash_record,
    read_crash_report,
)
from trialbook.isolation.guards import same_folder_after
from trialbook.isolation.pauses import pauses
from trialbook.records.trial import ERROR_STATUSES, Status, Trial, TrialKey
from trialbook.runner.context import RunContext
from trialbook.runner.trial import make_storable, run_trial
from trialbook.suite.tasks import TaskSpec

#: Starts of a trial that others keep holding up.
_MOST_STARTS = 3
#: Seconds past the longest time-out, after which an interpreter that runs no other thread counts as stuck.
_GRACE = 5.0


@dataclass(slots=True)
class Findings:
    """What a sitting takes over from one that died. Trials are named by their tickets."""

    #: These are not run again: each has its status, error and traceback.
    blamed: list[tuple[int, Status, str, str | None]] = field(default_factory=list)
    #: These run one at a time, so that the next crash names its trial.
    suspects: list[int] = field(default_factory=list)
    #: These were in flight at an end that nobody saw, which may have been a kill from outside.
    unexplained: list[int] = field(default_factory=list)


class _Guard:
    def __init__(self, context: RunContext, flights: CrashRecord, findings: Findings) -> None:
        self.flights = flights
        self.blamed = {blame[0]: blame[1:] for blame in findings.blamed}
        self.suspects = set(findings.suspects)
        self.turn = asyncio.Lock()
        self._systems = {name: at for at, name in enumerate(context.systems)}
        self._tasks = {name: at for at, name in enumerate(context.tasks)}

    def ticket(self, system: str, task: str, number: int) -> int:
        """The same in every sitting, since the suite and the selection are."""
        return (number * len(self._systems) + self._systems[system]) * len(self._tasks) + self._tasks[task]


_guard: ContextVar[_Guard | None] = ContextVar("guard", default=None)


@contextmanager
def guarding(book: BookWriter, context: RunContext, concurrency: int, retry_errors: bool) -> Iterator[None]:
    """Around the calls of `run_guarded` that fill this book."""
    record = book.path.absolute().with_name(f"{book.path.name}.running")
    sitting = {"book": book.header.id, "retry_errors": retry_errors}
    findings = Findings()
    if (crash := read_crash_report(record)) and crash.notes.get("sitting") == sitting:
        findings = findings_from(crash, crash.notes["supervised"], Findings(**crash.notes["findings"]))
        if crash.cause:
            book.header.notices["process-crashed"] = (
                f"During the run of '{book.header.name}', trialbook's process {crash.cause}. A trial that "
                "was found to be the cause has failed, and the others that were in flight started over."
            )
            book.save_header()
    notes = {"sitting": sitting, "supervised": supervisor.is_supervised(), "findings": asdict(findings)}
    patience = max((task.timeout for task in context.tasks.values()), default=0) + _GRACE
    with (
        keep_crash_record(record, concurrency, notes) as flights,
        supervisor.running_trials(book.path, record, patience),
        same_folder_after(),
    ):
        before = _guard.set(_Guard(context, flights, findings))
        try:
            yield
        finally:
            _guard.reset(before)


async def run_guarded(context: RunContext, system: str, task: str, number: int) -> Trial:
    """`run_trial`, with what `guarding` knows. Outside that block, crashes are left to the caller."""
    key = system, task, number
    if (guard := _guard.get()) is None:
        return await run_unhindered(context, key, CrashRecord(), 0)
    ticket = guard.ticket(*key)
    if ticket in guard.blamed:
        trial = unfinished_trial(key, context.tasks[task].spec, *guard.blamed[ticket])
        return make_storable(trial, context.scrubber)
    if guard.suspects:
        async with guard.turn:
            if guard.suspects:
                try:
                    return await run_unhindered(context, key, guard.flights, ticket, alone=True)
                finally:
                    guard.suspects.discard(ticket)
    return await run_unhindered(context, key, guard.flights, ticket)


async def run_unhindered(
    context: RunContext, key: TrialKey, flights: CrashRecord, ticket: int, alone: bool = False
) -> Trial:
    """A trial that ran out of time in a pause, or behind another's async function, has not had its chance."""
    for _ in range(_MOST_STARTS):
        flight, paused_before = flights.start(ticket, alone), pauses.count
        current_slot.set(flight)
        try:
            trial = await run_trial(context, *key)
        finally:
            flights.end(flight)
        if trial.status != "ok" and flight.held_up:
            hindrance = "other trials' async functions blocked the event loop"
        elif trial.status in ("timeout", *ERROR_STATUSES) and await _paused_since(paused_before):
            hindrance = "the run was suspended"
        else:
            return trial
    trial.status, trial.error = "infra_error", f"{hindrance} at each of {_MOST_STARTS} starts"
    return trial


async def _paused_since(count: int) -> bool:
    while pauses.undecided:
        await asyncio.sleep(0.01)
    return pauses.count > count


def findings_from(crash: CrashReport, supervised: bool, earlier: Findings) -> Findings:
    """A kill from outside blames nobody. Only a supervisor can be sure that it was one."""
    findings = Findings(earlier.blamed)
    alone = [flight for flight in crash.slots if flight.alone]
    if crash.cause:
        involved = [flight for flight in crash.slots if flight.thread == crash.thread] or alone
        if len(involved) == 1:
            findings.blamed.append(_blame(involved[0], crash))
        else:
            findings.suspects = [flight.ticket for flight in involved or crash.slots]
    elif not supervised and alone:
        said = "the process ended again and again during this trial, the last time with no other running"
        findings.blamed.append((alone[0].ticket, "infra_error", said, None))
    elif not supervised:
        findings.unexplained = [flight.ticket for flight in crash.slots]
        findings.suspects = sorted({*findings.unexplained} & {*earlier.unexplained})
    return findings


def unfinished_trial(
    key: TrialKey, task: TaskSpec, status: Status, error: str, stack: str | None = None
) -> Trial:
    """The record of a trial that no process lived to give."""
    trial = Trial(*key, status, bound=task.bound, error=error, traceback=stack)
    trial.interventions = None if task.hints else 0  # Without hints, nobody can have helped.
    return trial


def _blame(flight: TrialSlot, crash: CrashReport) -> tuple[int, Status, str, str | None]:
    stack = crash.stack and f"Most recent call first:\n{crash.stack}"
    if flight.acting:
        status: Status = "timeout" if crash.cause.startswith(STUCK) else "agent_error"
        return flight.ticket, status, f"the agent's process {crash.cause}", stack
    where = " in set-up, a tool, a check or tear-down" if flight.thread else ""
    return flight.ticket, "infra_error", f"the process {crash.cause}{where}", stack
