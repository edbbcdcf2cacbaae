"""The causes, signs and suspect tasks of `diagnose`, each a link to its trials."""

from dataclasses import dataclass

import numpy as np

from trialbook.reporting.translation import translate
from trialbook.viewer.catalogue import Facet, Mask
from trialbook.viewer.pages import Visit, page, value_label

_MOST_LINES, _MOST_SYSTEMS = 200, 4


@dataclass(frozen=True, slots=True)
class Line:
    value: str
    label: str
    #: How many trials have the value, in each group of trials.
    counts: list[int]


def causes_page(visit: Visit) -> str:
    facets, size, among = visit.catalogue.facets, visit.catalogue.size, visit.selection.mask
    failed, passed = (among & facets["status"].having(each, size) for each in ("failed", "passed"))
    causes, systems = _lines("cause", facets["cause"], [failed]), {}
    if np.count_nonzero(facets["system"].counts(among)) > 1:
        for line in causes:
            own = _lines("system", facets["system"], [failed & facets["cause"].having(line.value, size)])
            systems[line.value] = [(each.value, each.counts[0]) for each in own]
    tasks = facets["task"]
    counts = np.stack([tasks.counts(passed), tasks.counts(passed | failed)], axis=1)
    suspects = [
        (task, list(map(translate, reasons)), *counts[tasks.values[task]].tolist())
        for task, reasons in visit.catalogue.table.suspects.items()
        if task in tasks.values
    ]
    return page(
        "causes.html",
        visit,
        failed=int(failed.sum()),
        passed=int(passed.sum()),
        systems=systems,
        most_systems=_MOST_SYSTEMS,
        causes=causes,
        all_causes=np.count_nonzero(facets["cause"].counts(failed)),
        signs=_lines("sign", facets["sign"], [failed, passed]),
        told={line.value: line.counts for line in _lines("sign", visit.catalogue.told, [failed, passed])},
        suspects=[each for each in suspects if each[3]],
        most=_MOST_LINES,
    )


def _lines(field: str, facet: Facet, groups: list[Mask]) -> list[Line]:
    """The values that are most common in the first group come first."""
    counts = np.stack([facet.counts(group) for group in groups], axis=1)
    order = np.argsort(-counts[:, 0], kind="stable")[:_MOST_LINES]
    return [
        Line(facet.names[at], value_label(field, facet.names[at]), counts[at].tolist())
        for at in order
        if counts[at].any()
    ]
