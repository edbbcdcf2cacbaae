"""The page of `diagnose`, which puts its parts in order."""

from collections.abc import Iterator, Sequence

from trialbook.analysis.diagnosis.reading import Diagnosed
from trialbook.reporting.document import Block
from trialbook.reporting.sections.diagnosis.causes import (
    causes_blocks,
    changes_blocks,
    how_to_open,
    system_heading,
)


def diagnosis_page(found: Diagnosed, top: int, paths: Sequence[str]) -> Iterator[Block]:
    for system in found.systems:
        yield system_heading(system)
        yield from causes_blocks(system, top)
    for changes in found.changes:
        yield from changes_blocks(changes, top)
    yield from how_to_open(found.systems, found.scheme, paths)
