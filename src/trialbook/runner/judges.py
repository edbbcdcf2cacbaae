"""Builds a suite's judges, and finds what would keep them from judging."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from trialbook.models.upstream import ModelPool
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.runner.selection import Pair
from trialbook.suite.mistakes import Mistakes
from trialbook.suite.spec import SuiteSpec

if TYPE_CHECKING:
    from trialbook.grading.judges.model import Judge


def check_judged(spec: SuiteSpec, at: int, mistakes: Mistakes) -> None:
    for position, criterion in enumerate(spec.tasks[at].criteria):
        place = ("tasks", at, "criteria", position, "judge")
        if criterion.judge is not None and not spec.judges:
            mistakes.add(
                place,
                "this criterion needs a judge, and the suite has none. Add one at the top of the suite: "
                "judges: [{model: NAME, openai: URL}]",
            )
        if criterion.judge and (criterion.file or "files" in criterion.sees) and not spec.sandbox.keep_mib:
            mistakes.add(place, "a judge sees the files that the book keeps, and `keep_mib` is 0. Raise it.")


def needs_judges(spec: SuiteSpec, pairs: Iterable[Pair]) -> bool:
    """Only then are they built, so that the other tasks run without their keys."""
    chosen = {task for _, task in pairs}
    return any(criterion.judge for task in spec.tasks if task.id in chosen for criterion in task.criteria)


def build_judges(spec: SuiteSpec, pool: ModelPool, mistakes: Mistakes) -> "list[Judge]":
    from trialbook.grading.judges.model import Judge

    judges = []
    for at, judge in enumerate(spec.judges):
        with mistakes.at("judges", at):
            judges.append(Judge(judge, pool))
    return judges


def note_judges_keys(spec: SuiteSpec, pool: ModelPool) -> None:
    """Where no judge is built, their keys may still be set, and must reach neither agents nor the book."""
    for judge in spec.judges:
        with suppress(TrialbookError):  # The key is not set here.
            pool.upstream(judge)


def panel_notices(panel: Sequence[object]) -> Iterator[Notice]:
    if panel and len(panel) % 2 == 0:
        yield Notice(
            "even-panel",
            f"A panel of {len(panel)} judges can tie, and a tie is a grader error. Take an odd number, "
            "or list one and add the others with `trialbook grade --judge`.",
        )
