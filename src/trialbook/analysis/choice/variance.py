"""Each factor's share of the variance between a grid's cells, where the grid may have holes."""

from collections.abc import Mapping, Sequence

import numpy as np

from trialbook.analysis.choice.grid import Cell
from trialbook.analysis.figures import tidy


def largest_linked(groups: Sequence[Sequence[Cell]]) -> set[Cell]:
    """The most cells that overlapping groups join. Only among these can every effect be estimated."""
    parts: list[set[Cell]] = []
    for group in map(set, groups):
        touching = [part for part in parts if part & group]
        parts = [*(part for part in parts if not part & group), group.union(*touching)]
    return max(parts, key=len, default=set())


def variance_shares(values: Mapping[Cell, float], factors: Sequence[str]) -> dict[str, float]:
    """Fits a cell as the sum of its levels' effects, and sets their variances beside the residuals'.

    On a full grid this is the analysis of variance. With holes, sums of squares would credit a harness for
    having been spared the weakest model. The fitted effects do not.
    """
    levels = {factor: list(dict.fromkeys(getattr(cell, factor) for cell in values)) for factor in factors}
    if sum(len(own) > 1 for own in levels.values()) < 2:
        return {}
    columns = [(factor, level) for factor in factors for level in levels[factor]]
    design = np.array([[getattr(cell, name) == level for name, level in columns] for cell in values], float)
    observed = np.array(list(values.values()))
    fitted = np.linalg.lstsq(design, observed)[0]
    variances = {factor: fitted[[name == factor for name, _ in columns]].var() for factor in factors}
    total = sum(variances.values()) + (observed - design @ fitted).var()
    return {name: tidy(round(part / total, 10)) for name, part in variances.items()} if total > 1e-20 else {}
