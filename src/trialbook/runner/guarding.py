"""Runs trials so that one which crashes the process, or blocks the shared loop, costs no other."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict

from trialbook.book.writing import BookWriter
from trialbook.isolation import supervised
from trialbook.isolation.flights import Flights, current_flight, read_crash_report, recording_flights
from trialbook.isolation.hosting import same_folder_after
from trialbook.isolation.pauses import pauses
from trialbook.records.trial import ERROR_STATUSES, Trial, TrialKey
from trialbook.runner.context import RunContext
from trialbook.runner.crashes import Findings, findings_from, unfinished_trial
from trialbook.runner.trial import make_storable, run_trial

#: Starts of a trial that others keep holding up.
_MOST_STARTS = 3
#: Seconds past the longest time-out, after which an interpreter that runs no other thread counts as stuck.
_GRACE = 5.0


class _Guard:
    def __init__(self, context: RunContext, flights: Flights, findings: Findings) -> None:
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
    notes = {"sitting": sitting, "supervised": supervised.is_supervised(), "findings": asdict(findings)}
    patience = max((task.timeout for task in context.tasks.values()), default=0) + _GRACE
    with (
        recording_flights(record, concurrency, notes) as flights,
        supervised.running_trials(book.path, record, patience),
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
        return await run_unhindered(context, key, Flights(), 0)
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
    context: RunContext, key: TrialKey, flights: Flights, ticket: int, alone: bool = False
) -> Trial:
    """A trial that ran out of time in a pause, or behind another's async function, has not had its chance."""
    for _ in range(_MOST_STARTS):
        flight, paused_before = flights.start(ticket, alone), pauses.count
        current_flight.set(flight)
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
