"""Whether the ranking of systems holds when some tasks are left out.

Each pair of systems is ordered on the tasks that the two share, so systems need not have tried the same ones.
"""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl

from trialbook.analysis.comparison import difference
from trialbook.analysis.counting import codes, count
from trialbook.analysis.figures import tidy
from trialbook.analysis.intervals import Floats
from trialbook.analysis.outcomes import Outcomes
from trialbook.analysis.schemes import Scheme
from trialbook.analysis.tally import Tally

#: A table of very many systems has very many swaps, of which only those with the largest leads are tested.
_MOST_TESTS = 500


@dataclass(frozen=True, slots=True)
class Swap:
    """`ahead` leads `behind` on all their tasks, and trails it without those that were left out."""

    ahead: str
    behind: str
    lead: float
    lead_without: float
    #: Whether a paired test decides the lead on all their tasks. None if it was not tested.
    decided: bool | None


@dataclass(frozen=True, slots=True)
class Reranking:
    tasks_left_out: int
    #: The pairs of systems that still share a task.
    pairs: int
    #: Those nearest to the top of the ranking come first.
    swaps: tuple[Swap, ...]

    @property
    def holds(self) -> bool:
        return not self.swaps

    def to_dict(self) -> dict[str, Any]:
        return {"holds": self.holds, **asdict(self), "swaps": [asdict(swap) for swap in self.swaps]}


def ranking_without(outcomes: Outcomes, scheme: Scheme, tasks: Collection[str]) -> Reranking | None:
    """None where no task is left out, no two systems share any of the rest, or a lower figure is better."""
    if not (tasks and scheme.higher_is_better):
        return None
    tallies = {name: tally for name, tally in count(outcomes, scheme).items() if tally.value() is not None}
    if len(tallies) < 2:
        return None
    names = sorted(tallies, key=lambda name: -(tallies[name].value() or 0))
    whole = [tallies[name] for name in names]
    left_out = pl.Series(list(tasks)).implode()
    before = _leads(whole)
    after = _leads([tally.keep(~tally.tasks.is_in(left_out).to_numpy()) for tally in whole])
    if not (pairs := int(np.triu(~np.isnan(after), 1).sum())):
        return None
    swaps, places = [], [(one, other) for one, other in np.argwhere((before > 0) & (after < 0)).tolist()]
    tested = set(sorted(places, key=lambda place: -before[place])[:_MOST_TESTS])
    for one, other in sorted(places, key=sorted):
        test = difference(whole[other], whole[one]) if (one, other) in tested else None
        decided = test.verdict != "undecided" if test else None
        leads = tidy(before[one, other]), tidy(after[one, other])
        swaps.append(Swap(names[one], names[other], *leads, decided))
    return Reranking(len(tasks), pairs, tuple(swaps))


def _leads(tallies: Sequence[Tally]) -> Floats:
    """How far each row's system is ahead of each column's, on the tasks that they share. NaN if on none."""
    from scipy.sparse import csr_array

    system = np.repeat(np.arange(len(tallies)), [len(tally) for tally in tallies])
    task = codes(pl.concat([tally.tasks for tally in tallies]))
    earned, weight = (np.concatenate(each) for each in zip(*(t.units(None) for t in tallies), strict=True))
    shape = len(tallies), task.max(initial=0) + 1
    tried = csr_array((np.ones(len(task)), (system, task)), shape).T
    above, below = ((csr_array((each, (system, task)), shape) @ tried).toarray() for each in (earned, weight))
    scores = above / np.where(below > 0, below, np.nan)
    return np.asarray((scores - scores.T).round(12))
