"""Puts the parts of a diagnosis in order: as the page of `diagnose`, and as the report's section."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from trialbook.analysis.diagnosis.reading import Diagnosed, SystemDiagnosis
from trialbook.reporting.document import Aside, Block, Folded, Heading, Paragraph
from trialbook.reporting.sections.diagnosis.answers import answers_blocks
from trialbook.reporting.sections.diagnosis.causes import (
    causes_blocks,
    changes_blocks,
    how_to_open,
    no_reason,
    overview,
    points_key,
    system_heading,
)
from trialbook.reporting.sections.diagnosis.horizon import horizon_blocks
from trialbook.reporting.sections.diagnosis.partings import not_decisive, went_wrong_blocks
from trialbook.reporting.sections.diagnosis.signs import signs_blocks, signs_key
from trialbook.reporting.sections.diagnosis.suspects import suspects_blocks
from trialbook.reporting.translation import _

if TYPE_CHECKING:
    from trialbook.reporting.contents import Contents

#: The length of a list, and that of a list which is there for each of several systems.
LONG_LIST, _SHORT_LIST = 10, 5
#: More systems than this get one line each.
_MOST_IN_FULL = 4
#: Longer ids than this lose the benchmark's name in the examples.
_LONGEST_TASK = 25


def diagnosis_page(found: Diagnosed, top: int | None, arguments: Sequence[str]) -> Iterator[Block]:
    """`arguments` are the paths and flags with which another command reads the same trials."""
    if len(found.systems) > _MOST_IN_FULL:
        yield Heading(_("Why trials fail"))
        yield from _many_systems(found.systems, top or LONG_LIST)
    else:
        yield from _systems(found, top or (LONG_LIST if len(found.systems) == 1 else _SHORT_LIST), arguments)
    for changes in found.changes:
        yield from changes_blocks(changes, top or LONG_LIST)
    if found.review:
        yield from suspects_blocks(found.review, top or LONG_LIST)
    yield from horizon_blocks(found.horizons)
    yield from answers_blocks(found.questions, top or LONG_LIST)


def _many_systems(systems: Sequence[SystemDiagnosis], top: int) -> Iterator[Block]:
    """Those with the largest known cause come first. One with nothing but outcomes gets no line."""
    explained = sorted((each for each in systems if each.failed and each.is_explained), key=_known_share)
    if not explained:
        failed, trials = sum(each.failed for each in systems), sum(each.trials for each in systems)
        total = _(
            "{failed:,} of the {trials:,} trials of {count:,} systems failed.",
            failed=failed,
            trials=trials,
            count=len(systems),
        )
        yield Paragraph(f"{total} {no_reason()}" if failed else total)
        return
    yield overview(explained[:top])
    advice = _("--system NAME gives one system's causes and signs in full.")
    if len(systems) > (shown := len(explained[:top])):
        part = _("These are {shown:,} of {count:,} systems.", shown=shown, count=len(systems))
        advice = f"{part} {advice}"
    yield Paragraph(advice)


def _known_share(system: SystemDiagnosis) -> float:
    return -system.largest_known.trials / system.trials if system.largest_known else 0


def _systems(found: Diagnosed, top: int, arguments: Sequence[str]) -> Iterator[Block]:
    # A place takes up to three lines, where a cause takes one.
    places = max(top // 3, 1)
    prefix = _long_prefix([each.task for each in found.review.tasks] if found.review else [])
    for system in (_without(prefix, each) for each in found.systems):
        yield system_heading(system)
        if system.is_explained:
            yield from causes_blocks(system, top)
        elif system.failed:
            yield Paragraph(no_reason())
        yield from signs_blocks(system.signs)
        yield from went_wrong_blocks(found.went_wrong[system.system], places)
    explained = [system for system in found.systems if system.is_explained]
    keys = [*points_key(explained, found.scheme), *signs_key(found.systems)]
    if any(each.partings or each.differences for each in found.went_wrong.values()):
        keys.append(not_decisive())
    if keys:
        yield Aside(" ".join(key.text for key in keys if isinstance(key, Aside)))
    yield from how_to_open(explained, arguments)


def _long_prefix(tasks: Sequence[str]) -> str:
    """A benchmark's name before every task, which would crowd the examples. `show` needs none."""
    names = {task.rpartition("/")[0] for task in tasks}
    return f"{names.pop()}/" if len(names) == 1 and max(map(len, tasks)) > _LONGEST_TASK else ""


def _without(prefix: str, system: SystemDiagnosis) -> SystemDiagnosis:
    def shortened(found: Any) -> Any:
        examples = [replace(each, task=each.task.removeprefix(prefix)) for each in found.examples]
        return replace(found, examples=examples)

    return replace(system, causes=[*map(shortened, system.causes)], signs=[*map(shortened, system.signs)])


def diagnosis_section(contents: "Contents") -> Iterator[Block]:
    """It leaves out what has nothing to say, such as causes where no reason was recorded."""
    found, sample = contents.diagnosis, contents.diagnosed_sample
    if systems := [system for system in found.systems if system.failed and system.is_explained]:
        if sample:
            yield Paragraph(
                _(
                    "The causes and signs are those of a random sample of {count:,} trials. "
                    "`trialbook diagnose` reads them all.",
                    count=sample,
                )
            )
        if folded := len(systems) > _MOST_IN_FULL:
            yield overview(systems)
        for system in systems:
            heading = system_heading(system)
            blocks = [*causes_blocks(system, _SHORT_LIST, points=not sample), *signs_blocks(system.signs)]
            yield from [Folded(heading.text, blocks)] if folded else [heading, *blocks]
        yield from () if sample else points_key(systems, found.scheme)
        yield from signs_key(systems)
    if found.review and found.review.flagged:
        yield from suspects_blocks(found.review, _SHORT_LIST)
    yield from horizon_blocks(found.horizons)
