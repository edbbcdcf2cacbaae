"""The page of `diagnose`, which puts its parts in order."""

from collections.abc import Iterator, Sequence

from trialbook.analysis.diagnosis.reading import Diagnosed
from trialbook.reporting.document import Block
from trialbook.reporting.sections.diagnosis.answers import answers_blocks
from trialbook.reporting.sections.diagnosis.causes import (
    causes_blocks,
    changes_blocks,
    how_to_open,
    system_heading,
)
from trialbook.reporting.sections.diagnosis.horizon import horizon_blocks
from trialbook.reporting.sections.diagnosis.partings import not_decisive, went_wrong_blocks
from trialbook.reporting.sections.diagnosis.signs import signs_blocks, signs_key
from trialbook.reporting.sections.diagnosis.suspects import suspects_blocks


def diagnosis_page(found: Diagnosed, top: int, paths: Sequence[str]) -> Iterator[Block]:
    # A place takes up to three lines, where a cause takes one.
    places = max(top // 3, 1)
    for system in found.systems:
        yield system_heading(system)
        yield from causes_blocks(system, top)
        yield from signs_blocks(system.signs)
        yield from went_wrong_blocks(found.went_wrong[system.system], places)
    for changes in found.changes:
        yield from changes_blocks(changes, top)
    if any(each.partings or each.differences for each in found.went_wrong.values()):
        yield not_decisive()
    yield from signs_key(found.systems)
    yield from how_to_open(found.systems, found.scheme, paths)
    if found.review:
        yield from suspects_blocks(found.review, top)
    yield from horizon_blocks(found.horizons)
    yield from answers_blocks(found.questions, top)
