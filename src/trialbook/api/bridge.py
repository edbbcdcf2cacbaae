"""`bridge`: from one scheme's number to another's, one choice at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, Unpack

import polars as pl

from trialbook.analysis.caveats import data_caveats
from trialbook.analysis.outcomes import examples
from trialbook.analysis.schemes import Scheme
from trialbook.analysis.sensitivity import Move, SystemBridge, bridges, route
from trialbook.api.counting import Counting, prepare
from trialbook.api.load import Data
from trialbook.api.schemes import SchemeName
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice
from trialbook.reporting.document import Block
from trialbook.reporting.result import Result, flat
from trialbook.reporting.sections.bridge import bridge_page


@dataclass(frozen=True, repr=False)
class Bridge(Result):
    """For each system, steps that sum to the difference between its two figures."""

    start: Scheme
    end: Scheme
    moves: tuple[Move, ...]
    systems: tuple[SystemBridge, ...]

    def blocks(self) -> Sequence[Block]:
        return list(bridge_page(self.start, self.end, self.moves, self.systems))

    def _entries(self) -> dict[str, Any]:
        return {
            "from": self.start.to_dict(),
            "to": self.end.to_dict(),
            "order": [move.choice for move in self.moves],
            "systems": [system.to_dict() for system in self.systems],
        }

    def _rows(self) -> list[dict[str, Any]]:
        return [
            {"system": each.system} | flat(step.to_dict(), "score")
            for each in self.systems
            for step in each.steps
        ]


def bridge(
    data: Data,
    start: SchemeName,
    end: SchemeName,
    *,
    via: SchemeName | Iterable[SchemeName] = (),
    system: str | Iterable[str] | None = None,
    **counting: Unpack[Counting],
) -> Bridge:
    """Walk from the figure under `start` to that under `end`, by way of any schemes in `via`.

    The other arguments apply to every scheme. To change one alone, write `end="pass@1,errors=exclude"`.
    """
    trials = prepare(data, counting, system)
    between = [via] if isinstance(via, str | PathLike) else list(via)
    stops = [trials.scheme(name) for name in (start, *between, end)]
    if trials.ks and not any(stop.k in trials.ks for stop in stops):
        raise TrialbookError(f"k applies to none of these schemes. Use one such as pass^{trials.ks[0]}.")
    moves = route(stops)
    found = bridges(trials.outcomes, stops[0], moves)
    systems = tuple(filter(None, found.values()))
    warnings = [*trials.table.notices, *data_caveats(trials.outcomes, stops[0])]
    if lacking := [name for name, each in found.items() if each is None]:
        message = Message(
            "There is no bridge for {systems}: no task has the graded trials that both {start} and {end} "
            "need.",
            systems=examples(pl.Series(lacking)),
            start=stops[0].name,
            end=stops[-1].name,
        )
        if not systems:
            raise TrialbookError(f"{message} Check k and the split against `trialbook score`.")
        warnings.append(Notice("systems-left-out", message))
    if any(len({each.start.tasks, *(step.score.tasks for step in each.steps)}) > 1 for each in systems):
        message = Message(
            "The figures cover different tasks, so a step that changes the tasks includes that effect."
        )
        warnings.append(Notice("different-task-sets", message))
    return Bridge(stops[0], stops[-1], tuple(moves), systems, warnings=tuple(warnings))
