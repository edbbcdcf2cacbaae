"""The figures and the trials that a report shows, before any of it is worded.

Only a sample of the trials is shown one by one, so that the page does not grow with the run.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from trialbook.analysis import trial_value
from trialbook.analysis.audit.examination import Examination
from trialbook.analysis.choice.effects import Effects, Grid
from trialbook.analysis.choice.options import Options
from trialbook.analysis.comparison import Leaderboard
from trialbook.analysis.diagnosis.reading import Diagnosed
from trialbook.analysis.diagnosis.weak_spots import WeakSpots
from trialbook.analysis.figures import Figure
from trialbook.analysis.judges.audit import Audit
from trialbook.analysis.outcomes import IS_ERROR, REWARD, Outcomes
from trialbook.analysis.schemes import Scheme
from trialbook.analysis.scoring import Scores, SystemScore
from trialbook.analysis.sensitivity import Flip, Move, Standing, SystemBridge
from trialbook.records.messages import Notice
from trialbook.records.table import Source
from trialbook.records.trial import Trial

MOST_TASKS, MOST_TRIALS, MOST_FAILED = 100, 10, 20


@dataclass(frozen=True, slots=True)
class TaskTrials:
    """One system's trials of one task."""

    #: The marks of the first few trials: `pass`, `fail`, `part` (partial credit) or `void` (an error).
    marks: Sequence[str]
    passes: int
    count: int


@dataclass(frozen=True, slots=True)
class TaskGrid:
    #: They run from the easiest to the hardest. Where there are too many, they are an evenly spaced sample.
    tasks: Sequence[str]
    all_tasks: int
    #: By system, then by task.
    trials: Mapping[str, Mapping[str, TaskTrials]]


@dataclass(frozen=True, slots=True)
class BridgeSteps:
    """A bridge, for each system that has one."""

    start: Scheme
    end: Scheme
    moves: Sequence[Move]
    systems: Mapping[str, SystemBridge]


@dataclass(frozen=True, slots=True)
class Alternative:
    """The trials under one scheme of the switcher."""

    standing: Standing
    #: Other schemes that give the very same figures on these trials.
    alike: Sequence[Scheme]
    flips: Sequence[Flip]
    bridge: BridgeSteps | None


@dataclass(frozen=True, slots=True)
class Contents:
    title: str
    sources: Sequence[Source]
    scores: Scores
    #: How many systems there are beyond the most that a report holds.
    systems_left_out: int
    #: None for one system, and for systems that share no task.
    board: Leaderboard | None
    examination: Examination
    alternatives: Sequence[Alternative]
    grid: TaskGrid
    #: The systems by model, harness and effort, and how far each of the three moves the score.
    setups: Grid | None
    effects: Effects | None
    options: Options | None
    judges: Audit | None
    weak_spots: WeakSpots
    diagnosis: Diagnosed
    #: How many trials the causes and signs rest on, if that is only a sample.
    diagnosed_sample: int | None
    #: A sample of the failed trials, each with its reward, and how many failed in all.
    failed: Sequence[tuple[Trial, float]]
    failures: int
    notices: Sequence[Notice]
    #: The folders of the files that were read. A report is passed on, so its notices do not name them.
    folders: Sequence[str]
    #: The paths and flags with which another command reads the same trials. Empty for data in memory.
    arguments: Sequence[str]
    #: The warning of `choose`, if some run is too broken to compare.
    broken_runs: Sequence[Notice] = ()

    @property
    def systems(self) -> Sequence[SystemScore]:
        return self.scores.systems

    def scored(self) -> list[tuple[SystemScore, Figure]]:
        """The systems that have a score. It is the one on the shared tasks, where there is one."""
        return [
            (system, system.beside.get("shared_tasks", system.score))
            for system in self.systems
            if system.score
        ]

    def ranked(self) -> list[tuple[SystemScore, Figure]]:
        """Those of them that have a rank, best first. Only these may be named as leading or following."""
        placed = {place.system for place in self.board.places} if self.board else set()
        return [(system, figure) for system, figure in self.scored() if system.system in placed]


def graded_trials(outcomes: Outcomes, scheme: Scheme) -> pl.DataFrame:
    """The trials that count, with the column `_passed` added."""
    counted = outcomes.frame.filter(trial_value.earned(scheme).is_not_null())
    return counted.with_columns(_passed=trial_value.passes(scheme).cast(pl.Boolean))


def sample_grid(trials: pl.DataFrame) -> TaskGrid:
    ease = trials.group_by("task").agg(pl.col("_passed").mean(), REWARD.mean().round(9))
    order = ease.sort("_passed", "_reward", "task", descending=[True, True, False])["task"]
    shown = min(len(order), MOST_TASKS)
    tasks = [order[at * (len(order) - 1) // max(shown - 1, 1)] for at in range(shown)]
    marks = {"pass": pl.col("_passed"), "void": IS_ERROR, "part": REWARD > 0}
    mark = pl.coalesce(*(pl.when(holds).then(pl.lit(name)) for name, holds in marks.items()), pl.lit("fail"))
    cells = (
        trials.filter(pl.col("task").is_in(tasks))
        .with_columns(_mark=mark)
        .sort("trial")
        .group_by("system", "task")
        .agg(pl.col("_mark").head(MOST_TRIALS), pl.col("_passed").sum(), pl.len())
    )
    by_system: dict[str, dict[str, TaskTrials]] = defaultdict(dict)
    for system, task, *cell in cells.iter_rows():
        by_system[system][task] = TaskTrials(*cell)
    return TaskGrid(tasks, len(order), dict(by_system))


def sample_failures(trials: pl.DataFrame, systems: Sequence[str]) -> pl.DataFrame:
    """Takes one failed trial from each system in turn, starting with the tasks that it failed most often."""
    nth = pl.int_range(pl.len())
    place = pl.col("system").replace_strict(systems, range(len(systems)), return_dtype=pl.Int64)
    return (
        trials.filter(~pl.col("_passed"))
        .with_columns(_often=pl.len().over("system", "task"), _place=place)
        .sort("_often", "_reward", "task", "trial", descending=[True, False, False, False])
        .with_columns(_again=nth.over("system", "task"))
        .sort("_again", maintain_order=True)
        .sort(nth.over("system"), "_place")
        .head(MOST_FAILED)
        .sort("_place", maintain_order=True)
    )
