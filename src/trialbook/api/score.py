"""`score`: every figure that the data supports."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from trialbook.analysis import scoring, sensitivity
from trialbook.analysis.caveats import score_caveats
from trialbook.analysis.figures import stated
from trialbook.analysis.schemes import Scheme, checked
from trialbook.analysis.scoring import Scores, SystemScore
from trialbook.analysis.sensitivity import AllSchemes
from trialbook.api.counting import DEFAULT_SCHEME, Counting, Trials, one_system, prepare
from trialbook.api.joining import together
from trialbook.api.load import Data
from trialbook.api.schemes import SchemeName, check_tasks, find_scheme
from trialbook.records.messages import Message, Notice
from trialbook.reporting.document import Block
from trialbook.reporting.result import Result

if TYPE_CHECKING:
    from trialbook.suite.tasks import TaskSpec


@dataclass(frozen=True, repr=False)
class Score(Result):
    """Each system's figures. `result["ours"].metrics["pass^3"].low` is one of them."""

    scores: Scores
    #: Set under `scheme="all"`.
    all_schemes: AllSchemes | None = None

    @property
    def scheme(self) -> Scheme:
        return self.scores.scheme

    @property
    def systems(self) -> tuple[SystemScore, ...]:
        return self.scores.systems

    def __getitem__(self, system: str) -> SystemScore:
        by_name = {each.system: each for each in self.systems}
        return by_name[one_system(system, list(by_name))]

    def blocks(self) -> Sequence[Block]:
        # JSON needs no page, so the sections are imported only here.
        from trialbook.reporting.sections.schemes import all_schemes_page
        from trialbook.reporting.sections.score import score_page

        if self.all_schemes:
            return list(all_schemes_page(self.scores, self.all_schemes))
        return list(score_page(self.scores))

    def _entries(self) -> dict[str, Any]:
        systems = [system.to_dict() for system in self.systems]
        entries = {"scheme": self.scheme.to_dict(), **stated(splits=self.scores.splits), "systems": systems}
        if len(systems) > 1:
            entries |= stated(shared_tasks=self.scores.shared_tasks, leader=self.scores.leader)
        if every := self.all_schemes:
            for system in systems:
                system["schemes"] = _under_each(every, system["system"])
            entries |= {"flips": [flip.to_dict() for flip in every.flips], "skipped": every.skipped}
        return entries

    def _rows(self) -> list[dict[str, Any]]:
        if every := self.all_schemes:
            return [
                {"system": system.system, "scheme": name, **figure}
                for system in self.systems
                for name, figure in _under_each(every, system.system).items()
            ]
        return [
            {
                "system": system.system,
                "metric": key,
                **figure.to_dict(),
                "tasks_left_out": figure.tasks_left_out,
            }
            for system in self.systems
            for key, figure in {"score": system.score, **system.metrics}.items()
            if figure
        ]


def score(
    data: Data,
    *more: Data,
    scheme: SchemeName | None = None,
    by: str | Iterable[str] = (),
    system: str | Iterable[str] | None = None,
    scope: str | None = None,
    **counting: Unpack[Counting],
) -> Score:
    """Score each system on its own tasks.

    `scheme` picks the headline: a name, a YAML file, or `all` to set every scheme side by side. `by` names
    columns to break the headline down by, and `system` keeps only the named systems. The other arguments
    apply to the headline and to every metric. With `scope="suite"`, intervals are about these very tasks.
    """
    trials = prepare(together(data, more), counting, system, scope)
    everything = scheme == "all"
    headline, fallback = trials.headline(DEFAULT_SCHEME if everything else scheme)
    common = replace(trials.scheme(DEFAULT_SCHEME), split=headline.split)
    columns = [by] if isinstance(by, str) else list(by)
    scores = scoring.score(trials.outcomes, headline, common, trials.ks, columns)
    warnings = [*trials.table.notices, *fallback, *score_caveats(trials.outcomes, scores, trials.ks)]
    every = _under_all(trials, common) if everything else None
    if every and every.flips:
        warnings.append(Notice("rank-flips", Message("The order of the systems depends on the scheme.")))
    return Score(scores, every, warnings=tuple(warnings))


def check_scheme(name: str, folder: Path, tasks: Sequence["TaskSpec"] | None = None) -> None:
    """Raise unless `name` is a known scheme or a valid file relative to `folder`, and fits the `tasks`."""
    scheme = checked(find_scheme(name, folder))
    if tasks is not None:
        check_tasks(scheme, tasks)


def _under_all(trials: Trials, common: Scheme) -> AllSchemes:
    schemes = [
        replace(trials.adjusted(scheme), weighting="trial") if scheme.pooled else trials.adjusted(scheme)
        for scheme in sensitivity.every_scheme(trials.outcomes, common, trials.ks)
    ]
    return sensitivity.under_all(trials.outcomes, schemes)


def _under_each(every: AllSchemes, system: str) -> dict[str, dict[str, Any]]:
    return {
        standing.scheme.name: standing.scores[system].to_dict()
        | stated(
            rank=standing.ranks.get(system),
            shared_tasks=standing.shared.get(system) if standing.has_other_tasks() else None,
        )
        for standing in every.standings
        if system in standing.scores
    }
