"""The systems laid out by model, harness and effort. A combination that was not run has no cell."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from trialbook.analysis.choice.options import Option
from trialbook.analysis.figures import stated, tidy


@dataclass(frozen=True, slots=True)
class Cell:
    """Where several systems share a cell, its score and cost are their means."""

    model: str
    harness: str | None
    effort: str | None
    systems: tuple[str, ...]
    score: float
    #: USD a task. None unless it is known for all of its systems.
    cost: float | None

    def to_dict(self) -> dict[str, Any]:
        place = {"model": self.model, "harness": self.harness, "effort": self.effort}
        return place | stated(systems=self.systems, score=self.score, cost_per_task=self.cost)


@dataclass(frozen=True, slots=True)
class Grid:
    #: Best first, which orders the models and the harnesses too.
    cells: tuple[Cell, ...]

    @property
    def rows(self) -> tuple[tuple[str, str | None], ...]:
        """Each model with each effort that it ran at."""
        models = list(dict.fromkeys(cell.model for cell in self.cells))
        rows = dict.fromkeys((cell.model, cell.effort) for cell in self.cells)
        return tuple(sorted(rows, key=lambda row: models.index(row[0])))

    @property
    def harnesses(self) -> tuple[str | None, ...]:
        return tuple(dict.fromkeys(cell.harness for cell in self.cells))

    def at(self, model: str, harness: str | None, effort: str | None = None) -> Cell | None:
        place = model, harness, effort
        return next((cell for cell in self.cells if (cell.model, cell.harness, cell.effort) == place), None)


def lay_out(options: Sequence[Option]) -> Grid | None:
    """None where fewer than two cells have a score. A system that names no model has no cell."""
    groups: dict[tuple[str, str | None, str | None], list[Option]] = defaultdict(list)
    models = {option.model.casefold(): option.model for option in reversed(options) if option.model}
    for option in options:
        if option.model and option.score:
            # Where both `host/name` and `name` occur they are one model. Two prefixes alone prove nothing.
            name = option.model.casefold()
            model = models.get(name.rpartition("/")[2], models[name])
            groups[model, option.harness, option.effort].append(option)
    cells = []
    for place, group in groups.items():
        costs = [option.cost for option in group if option.cost is not None]
        score = fmean(option.score.value for option in group if option.score)
        cost = tidy(fmean(costs)) if len(costs) == len(group) else None
        cells.append(Cell(*place, tuple(option.system for option in group), tidy(score), cost))
    return Grid(tuple(sorted(cells, key=lambda cell: -cell.score))) if len(cells) > 1 else None
