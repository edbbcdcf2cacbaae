"""All that a report shows, as `analysis` gave it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from trialbook.analysis.audit.rules import Examination
from trialbook.analysis.choice.effects import Effects, Grid
from trialbook.analysis.choice.options import Options
from trialbook.analysis.comparison import Leaderboard
from trialbook.analysis.diagnosis import Diagnosis
from trialbook.analysis.figures import Figure
from trialbook.analysis.judges.audit import Audit
from trialbook.analysis.schemes import Scheme
from trialbook.analysis.scoring import Scores, SystemScore
from trialbook.analysis.sensitivity import Flip, Move, Standing, SystemBridge
from trialbook.records.messages import Notice
from trialbook.records.table import Source
from trialbook.records.trial import Trial
from trialbook.reporting.samples import TaskGrid


@dataclass(frozen=True, slots=True)
class Walk:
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
    walk: Walk | None


@dataclass(frozen=True, slots=True)
class Contents:
    title: str
    sources: Sequence[Source]
    scores: Scores
    #: Systems beyond the most that a report holds.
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
    diagnosis: Diagnosis
    #: A sample of the failed trials, each with its reward, and how many failed in all.
    failed: Sequence[tuple[Trial, float]]
    failures: int
    notices: Sequence[Notice]

    @property
    def systems(self) -> Sequence[SystemScore]:
        return self.scores.systems

    def ranked(self) -> list[tuple[SystemScore, Figure]]:
        """The systems that have a score, each with the figure that it is ranked by."""
        return [
            (system, system.beside.get("shared_tasks", system.score))
            for system in self.systems
            if system.score
        ]
