"""Recovery by kind of fault, and what faults cost against the same tasks run clean."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl

from trialbook.analysis.comparison import Paired, paired
from trialbook.analysis.counting import count, supports
from trialbook.analysis.figures import Figure, stated
from trialbook.analysis.outcomes import Outcomes
from trialbook.analysis.schemes import Scheme
from trialbook.analysis.tally import Tally
from trialbook.records.trial import TWIN_SUFFIX


@dataclass(frozen=True, slots=True)
class Recovery:
    #: ERR among the trials that met each kind. A trial that met two kinds counts under both.
    by_kind: dict[str, Figure]
    #: The system that is this one without injected faults.
    clean_system: str | None = None
    #: The headline there and here, on the tasks that both ran.
    against_clean: Paired | None = None

    def to_dict(self) -> dict[str, Any]:
        return stated(by_kind=self.by_kind, clean_system=self.clean_system, against_clean=self.against_clean)


def recoveries(outcomes: Outcomes, err: Scheme, headlines: Mapping[str, Tally]) -> dict[str, Recovery]:
    by_kind, cleans = _by_kind(outcomes, err), _clean_systems(outcomes)
    found = {}
    for system in by_kind.keys() | cleans.keys():
        clean = cleans.get(system)
        drop = paired(headlines[clean], headlines[system]) if clean and clean in headlines else None
        found[system] = Recovery(by_kind.get(system, {}), clean if drop else None, drop)
    return found


def _is_text(outcomes: Outcomes, column: str) -> bool:
    return outcomes.frame.schema.get(column) == pl.String


def _by_kind(outcomes: Outcomes, err: Scheme) -> dict[str, dict[str, Figure]]:
    found: dict[str, dict[str, Figure]] = {}
    if not (_is_text(outcomes, "fault_kinds") and supports(outcomes, err)):
        return found
    listed = outcomes.frame["fault_kinds"].drop_nulls().unique()
    for kind in sorted({kind for kinds in listed for kind in kinds.split(" ") if kind}):
        met = outcomes.where(pl.col("fault_kinds").str.split(" ").list.contains(kind))
        for system, tally in count(met, err).items():
            if figure := tally.figure():
                found.setdefault(system, {})[kind] = figure
    return found


def _clean_systems(outcomes: Outcomes) -> dict[str, str]:
    """By replacing the name, since a system that two books share has its book's name added."""
    if not _is_text(outcomes, "faults_of"):
        return {}
    twins = outcomes.frame.select("system", "faults_of").drop_nulls().unique().iter_rows()
    return {
        twin: twin.replace(name + TWIN_SUFFIX, name, 1) for twin, name in twins if name + TWIN_SUFFIX in twin
    }
