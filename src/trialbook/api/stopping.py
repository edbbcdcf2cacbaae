"""How a run with `--until` ended. Its verdict is the one that `compare` finds in the book."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from trialbook.analysis.comparison import Difference, difference
from trialbook.analysis.counting import count
from trialbook.analysis.figures import stated, tidy
from trialbook.analysis.outcomes import IS_ERROR, Outcomes
from trialbook.analysis.schemes import Scheme
from trialbook.api.counting import prepare
from trialbook.book.reading import read_header, read_plan
from trialbook.records.drawing import Until
from trialbook.records.messages import Notice
from trialbook.records.table import TrialTable
from trialbook.reporting import numbers
from trialbook.reporting.document import Block, Paragraph

Outcome = Literal["winner", "within_margin", "undecided", "narrow", "too_wide"]


@dataclass(frozen=True, slots=True)
class Stopping:
    until: Until
    #: The trials that count, and those of a full run.
    trials: int
    planned: int
    #: Under `decided`, the baseline and then the candidate.
    systems: tuple[str, ...]
    difference: Difference | None = None
    #: Under `width`, the widest interval of any system's score.
    widest: float | None = None
    notices: tuple[Notice, ...] = ()

    @property
    def reached(self) -> bool:
        return self.until.reached is not None

    @property
    def winner(self) -> str | None:
        if self.difference is None or self.difference.verdict == "undecided":
            return None
        return self.systems[self.difference.verdict == "better"]

    @property
    def outcome(self) -> Outcome | None:
        if self.widest is not None and self.until.width:
            return "narrow" if self.widest <= self.until.width else "too_wide"
        if self.difference is None:
            return None
        change, margin = self.difference.change, self.until.margin or 0
        within = -margin <= (change.low or 0) and (change.high or 0) <= margin
        return "winner" if self.winner else "within_margin" if within else "undecided"

    def blocks(self) -> list[Block]:
        if self.outcome is None:
            return []
        how = "reached its rule after" if self.reached else "has not reached its rule after"
        ending = f"The run {how} {self.trials:,} of {self.planned:,} trials (--draw-seed {self.until.seed})."
        if not self.reached and self.trials == self.planned:
            ending = f"All {self.planned:,} trials ran, and they were too few to reach the rule."
        return [Paragraph(f"{self._finding()} {ending}")]

    def _finding(self) -> str:
        if self.difference is None:
            widest, asked = (100 * (width or 0) for width in (self.widest, self.until.width))
            return (
                f"The score's interval on this suite is up to {widest:.1f} points wide; {asked:g} was asked."
            )
        change, (baseline, candidate) = self.difference.change, self.systems
        verdict = {
            "winner": f"{self.winner} is better on this suite.",
            "within_margin": f"On this suite, the two are within {100 * (self.until.margin or 0):g} points.",
        }.get(self.outcome or "", "Undecided: neither is shown to be better on this suite.")
        return (
            f"{verdict} {candidate} minus {baseline} is {numbers.change(change.value)} points (95% interval "
            f"{numbers.change_interval(change)}, {numbers.p_equals(self.difference.p_value)})."
        )

    def to_dict(self) -> dict[str, Any]:
        until = self.until
        rule = stated(rule=until.rule, margin=until.margin, width=until.width, seed=until.seed)
        counts = {"reached": self.reached, "trials": self.trials, "planned_trials": self.planned}
        entries = rule | counts | stated(outcome=self.outcome, winner=self.winner, widest=self.widest)
        if self.difference:
            entries |= {
                "baseline": self.systems[0],
                "candidate": self.systems[1],
                **self.difference.to_dict(),
            }
        return entries


def stopping_of(book: Path, table: TrialTable) -> Stopping:
    header, plan = read_header(book), read_plan(book)
    until, systems = Until(**header.until), tuple(dict.fromkeys(system for system, _ in plan))
    stopping = Stopping(until, table.frame.height, header.trials * len(plan), systems)
    if table.frame.is_empty() or until.rule == "end":
        return stopping
    trials = prepare(table, {})
    scheme, _ = trials.headline(None)
    if until.rule == "width":
        figures = [figure for tally in count(trials.outcomes, scheme).values() if (figure := tally.figure())]
        widths = (tidy((figure.high or 0) - (figure.low or 0)) for figure in figures)
        return replace(stopping, widest=max(widths, default=None))
    stopping = replace(stopping, difference=_difference(trials.outcomes, scheme, systems))
    return replace(stopping, notices=tuple(_blamed_on_errors(stopping, trials.outcomes, scheme)))


def _difference(outcomes: Outcomes, scheme: Scheme, systems: tuple[str, ...]) -> Difference | None:
    tallies = count(outcomes, scheme)
    return difference(tallies[systems[0]], tallies[systems[1]])


def _blamed_on_errors(stopping: Stopping, outcomes: Outcomes, scheme: Scheme) -> Iterator[Notice]:
    """An outage of one system's endpoint would otherwise pass for a win of the other."""
    if stopping.outcome != "undecided" and outcomes.frame.select(IS_ERROR.any()).item():
        without = _difference(outcomes, replace(scheme, errors="exclude"), stopping.systems)
        other = replace(stopping, difference=without)
        if (other.outcome, other.winner) != (stopping.outcome, stopping.winner):
            yield Notice(
                "verdict-rests-on-errors",
                "This verdict counts infrastructure and grader errors as 0, and does not hold without them. "
                "`trialbook run --resume --retry-errors` runs them again, and goes on until the rule holds.",
            )
