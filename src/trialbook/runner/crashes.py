"""Works out which trial brought the process down, from the record that it left."""

from dataclasses import dataclass, field

from trialbook.isolation.flights import STUCK, CrashReport, Flight
from trialbook.records.trial import Status, Trial, TrialKey
from trialbook.suite.tasks import TaskSpec


@dataclass(slots=True)
class Findings:
    """What a sitting takes over from one that died. Trials are named by their tickets."""

    #: These are not run again: each has its status, error and traceback.
    blamed: list[tuple[int, Status, str, str | None]] = field(default_factory=list)
    #: These run one at a time, so that the next crash names its trial.
    suspects: list[int] = field(default_factory=list)
    #: These were in flight at an end that nobody saw, which may have been a kill from outside.
    unexplained: list[int] = field(default_factory=list)


def findings_from(crash: CrashReport, supervised: bool, earlier: Findings) -> Findings:
    """A kill from outside blames nobody. Only a supervisor can be sure that it was one."""
    findings = Findings(earlier.blamed)
    alone = [flight for flight in crash.flights if flight.alone]
    if crash.cause:
        involved = [flight for flight in crash.flights if flight.thread == crash.thread] or alone
        if len(involved) == 1:
            findings.blamed.append(_blame(involved[0], crash))
        else:
            findings.suspects = [flight.ticket for flight in involved or crash.flights]
    elif not supervised and alone:
        said = "the process ended again and again during this trial, the last time with no other running"
        findings.blamed.append((alone[0].ticket, "infra_error", said, None))
    elif not supervised:
        findings.unexplained = [flight.ticket for flight in crash.flights]
        findings.suspects = sorted({*findings.unexplained} & {*earlier.unexplained})
    return findings


def unfinished_trial(
    key: TrialKey, task: TaskSpec, status: Status, error: str, stack: str | None = None
) -> Trial:
    """The record of a trial that no process lived to give."""
    trial = Trial(*key, status, bound=task.bound, error=error, traceback=stack)
    trial.interventions = None if task.hints else 0  # Without hints, nobody can have helped.
    return trial


def _blame(flight: Flight, crash: CrashReport) -> tuple[int, Status, str, str | None]:
    stack = crash.stack and f"Most recent call first:\n{crash.stack}"
    if flight.acting:
        status: Status = "timeout" if crash.cause.startswith(STUCK) else "agent_error"
        return flight.ticket, status, f"the agent's process {crash.cause}", stack
    where = " in set-up, a tool, a check or tear-down" if flight.thread else ""
    return flight.ticket, "infra_error", f"the process {crash.cause}{where}", stack
