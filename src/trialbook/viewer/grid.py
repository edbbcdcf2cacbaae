"""Lays the trials out as tasks by systems, and finds what changed against a baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import polars as pl

from trialbook.analysis import comparison
from trialbook.analysis.breakage import breakage
from trialbook.analysis.counting import count
from trialbook.analysis.outcomes import Outcomes
from trialbook.analysis.schemes import Scheme

#: A system's trials from more files than this are taken for the parts of one run.
_MOST_RUNS = 20
_KEY = ["system", "task", "trial"]


class Column(NamedTuple):
    """One system in one run, or in all runs where those are only its parts."""

    name: str
    system: str
    #: The system's name in its own source, which is the same from run to run.
    own_name: str
    run: str


@dataclass(frozen=True, slots=True)
class Change:
    """One column against its baseline, on the tasks that both have."""

    baseline: Column
    #: None if they share no task.
    difference: comparison.Difference | None = None
    #: For each task that moved, how far its value under the scheme did.
    gains: Mapping[str, float] = field(default_factory=dict)
    #: The tasks whose fall is beyond chance, as `compare` names them.
    broke: frozenset[str] = frozenset()
    #: The tasks that passed in every trial of the baseline, and in none of this column.
    flipped: frozenset[str] = frozenset()
    #: The gates that are missed more often, beyond chance.
    gates: Sequence[str] = ()

    @property
    def fell(self) -> int:
        return sum(gain < 0 for gain in self.gains.values())


class Grid:
    """`rows` are the viewer's, in their order. `cells` has them in the same order, with `_column`."""

    def __init__(self, rows: pl.DataFrame, outcomes: Outcomes, scheme: Scheme) -> None:
        self._outcomes, self._scheme = outcomes, scheme
        runs = pl.col("_run").n_unique()
        reruns = (runs.over("system", "task") > 1).any().over("system") & (runs.over("system") <= _MOST_RUNS)
        name = pl.when(reruns).then(pl.concat_str("system", "_run", separator="@")).otherwise("system")
        kept = "_own_system", "_run", "_ref", "_outcome", "_status", "_mark", "_passed", "_reward"
        self.cells = rows.select(*_KEY, *kept, _column=name)
        firsts = self.cells.unique("_column", keep="first", maintain_order=True)
        self.columns = [
            Column(*row) for row in firsts["_column", "system", "_own_system", "_run"].iter_rows()
        ]
        self._changes: dict[tuple[Column, Column], Change] = {}

    @cached_property
    def tallies(self) -> pl.DataFrame:
        """A row for each column and task, with its `passes`, the trials `counted` and their mean `reward`."""
        counted = pl.col("_outcome").is_in(["passed", "failed"])
        return self.cells.group_by("_column", "task", maintain_order=True).agg(
            passes=(pl.col("_outcome") == "passed").sum(),
            counted=counted.sum(),
            reward=pl.col("_reward").filter(counted).mean(),
        )

    def baselines(self, choice: str, among: Sequence[Column]) -> dict[Column, Column]:
        """The baseline of each column that has one. `choice` is `system:NAME` or `run:NAME`.

        Against a run with several systems, each system is compared with itself.
        """
        kind, _, name = choice.partition(":")
        chosen = [each for each in self.columns if name == {"system": each.name, "run": each.run}.get(kind)]
        by_name = {each.own_name: each for each in chosen}
        found = {each: chosen[0] if len(chosen) == 1 else by_name.get(each.own_name) for each in among}
        return {each: base for each, base in found.items() if base and each not in chosen}

    def change(self, baseline: Column, candidate: Column) -> Change:
        if (baseline, candidate) not in self._changes:
            self._changes[baseline, candidate] = self._compared(baseline, candidate)
        return self._changes[baseline, candidate]

    def _compared(self, baseline: Column, candidate: Column) -> Change:
        old, new = self._trials_of(baseline), self._trials_of(candidate)
        if old.frame.is_empty() or new.frame.is_empty():
            return Change(baseline)
        before, after = count(old, self._scheme)[baseline.system], count(new, self._scheme)[candidate.system]
        if not (score := comparison.paired(before, after)):
            return Change(baseline)
        suite = comparison.difference(before.scoped("suite"), after.scoped("suite")) or score.difference
        broken = breakage((old, new), (before, after), suite.verdict == "worse")
        gains = {each.task: each.gain() for side in comparison.task_changes(before, after) for each in side}
        tried = self.tallies.filter(pl.col("counted") > 0)
        always = tried.filter(_column=baseline.name, passes=pl.col("counted"))["task"]
        never = tried.filter(_column=candidate.name, passes=0)["task"]
        return Change(
            baseline,
            score.difference,
            gains,
            broke=frozenset(each.task for each in broken.broke),
            flipped=frozenset(always).intersection(never),
            gates=[gate.criterion for gate in broken.missed_gates if gate.criterion],
        )

    def _trials_of(self, column: Column) -> Outcomes:
        keys = self.cells.filter(_column=column.name).select(_KEY)
        return Outcomes(self._outcomes.frame.join(keys, on=_KEY, how="semi", maintain_order="left"))

    def tasks(self, columns: Sequence[Column], among: pl.Series) -> pl.DataFrame:
        """These tasks in the sources' order, with their `counted` trials, pass `rate` and `reward`."""
        wanted = pl.col("_column").is_in([each.name for each in columns]) & pl.col("task").is_in(
            among.implode()
        )
        rate = (pl.col("passes") / pl.col("counted")).fill_nan(None)
        each_task = self.tallies.filter(wanted).group_by("task", maintain_order=True)
        return each_task.agg(
            pl.col("counted").sum(), rate=rate.mean().round(9), reward=pl.col("reward").mean().round(9)
        )
