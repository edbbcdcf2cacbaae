"""Where failed trials first part from a passed trial, or from the expected actions."""

from collections.abc import Iterator

from trialbook.analysis.diagnosis.divergence import Difference
from trialbook.analysis.diagnosis.partings import Parting, Side, WentWrong
from trialbook.reporting.document import Aside, Block, Bullets, Heading, Paragraph, Verbatim, named
from trialbook.reporting.translation import _, ngettext, translate


def went_wrong_blocks(found: WentWrong, top: int) -> Iterator[Block]:
    if partings := found.partings[:top]:
        yield Paragraph(
            ngettext(
                "It both passed and failed {count:,} task. Where a failed and a passed trial first part:",
                "It both passed and failed {count:,} tasks. Where a failed and a passed trial first part:",
                count=found.mixed_tasks,
            )
        )
        lines = (line for each in partings for line in (named(each.task), *_indented(each)))
        yield Verbatim("\n".join(lines), hanging=True)
    one_a_task = {each[0]: each for each in reversed(found.differences) if not each[2].minor}
    if differences := [each for each in found.differences if one_a_task.get(each[0]) is each][:top]:
        yield Paragraph(_("Where failed trials first differ from the expected actions:"))
        yield Bullets(
            [_difference(each) for _task, _trial, each in differences],
            [f"{named(task)} #{trial}." for task, trial, _each in differences],
        )


def not_decisive() -> Aside:
    return Aside(_("A first difference is a place to start reading. It need not be what decided the trial."))


def trial_departures(difference: Difference | None, parting: Parting | None) -> Iterator[Block]:
    """The end of one trial's page."""
    if difference:
        yield Heading(_("First difference from the expected actions"))
        minor = _("This is unlikely to have changed any data.") if difference.minor else ""
        yield Paragraph(f"{_difference(difference)}. {minor}".strip())
    if parting:
        yield Heading(_("Where a failed and a passed trial first part"))
        yield Verbatim("\n".join(_lines(parting)), hanging=True)
    if difference or parting:
        yield not_decisive()


def _difference(found: Difference) -> str:
    detail = translate(found.detail)
    if found.at is None:
        return _("By the end: {what}", what=detail)
    return _("At {number}: {what}", number=found.at, what=detail)


def _indented(parting: Parting) -> list[str]:
    return [f"  {line}" for line in _lines(parting)]


def _lines(parting: Parting) -> list[str]:
    if parting.alike:
        alike = _(
            "#{failed} failed and #{passed} passed with one transcript. Check the grader and the set-up.",
            failed=parting.failed.trial,
            passed=parting.passed.trial,
        )
        return [alike]
    sides = {_("failed"): parting.failed, _("passed"): parting.passed}
    leads = [_lead(outcome, side) for outcome, side in sides.items()]
    width = max(map(len, leads))
    return [
        f"{lead:<{width}}  {translate(side.did)}" for lead, side in zip(leads, sides.values(), strict=True)
    ]


def _lead(outcome: str, side: Side) -> str:
    if side.at is None:
        return f"#{side.trial} {outcome}:"
    return _("#{trial} {outcome}, at {number}:", trial=side.trial, outcome=outcome, number=side.at)
