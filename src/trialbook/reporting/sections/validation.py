"""The page of `run --validate`."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from trialbook.records.validation import Probe, ValidatedTask
from trialbook.reporting import numbers
from trialbook.reporting.document import Block, Bullets, Heading, Paragraph, named
from trialbook.reporting.translation import _, ngettext, translate

#: A page lists so many reasons of each kind, and so many tasks for one reason. The JSON has all.
_MOST_REASONS = 25
_MOST_NAMED = 50


def validation_page(suite: str, tasks: Sequence[ValidatedTask]) -> Iterator[Block]:
    counts = Counter(task.standing for task in tasks)
    yield Heading(
        _("Validation of {suite}: {tasks}", suite=named(suite), tasks=numbers.counted(len(tasks), "task"))
    )
    yield Paragraph(
        _(
            "Faulty: {faulty:,}. Could not be validated: {unvalidated:,}. Not shown to be passable: "
            "{unproven:,}. Sound: {sound:,}.",
            faulty=counts["faulty"],
            unvalidated=counts["unvalidated"],
            unproven=counts["unproven"],
            sound=counts["sound"],
        )
    )
    yield from _listed(_("Passed with no work"), [t for t in tasks if t.passes_for_nothing], _who_passes)
    yield from _listed(
        _("The reference fails"),
        [t for t in tasks if t.reference_fails],
        lambda task: _reason(task.reference),
    )
    yield from _listed(
        _("Could not be validated"),
        [task for task in tasks if task.standing == "unvalidated"],
        _obstacle,
    )
    yield from _listed(_("Much partial credit for no work"), [t for t in tasks if t.idle_credit], _credit)
    if lacking := sum(task.reference is None for task in tasks):
        yield Paragraph(
            ngettext(
                "{count:,} task has no reference, so nothing shows that it can be passed. State one with "
                "`reference`.",
                "{count:,} tasks have no reference, so nothing shows that they can be passed. State one with "
                "`reference`.",
                count=lacking,
            )
        )
    if counts["sound"]:
        yield Paragraph(
            _(
                "Sound means that doing nothing and claiming success both fail, and the reference passes. A "
                "check may still accept a wrong solution, or reject a right one."
            )
        )


def _listed(
    title: str, tasks: Sequence[ValidatedTask], reason_of: Callable[[ValidatedTask], str]
) -> Iterator[Block]:
    """Tasks with the same reason share a line."""
    if not tasks:
        return
    by_reason: dict[str, list[str]] = {}
    for task in tasks:
        by_reason.setdefault(reason_of(task), []).append(named(task.task))
    shown = list(by_reason.items())[:_MOST_REASONS]
    yield Heading(f"{title} ({numbers.count(len(tasks))})")
    yield Bullets(
        [reason for reason, _names in shown],
        [f"{numbers.listed(names, _MOST_NAMED)}:" for _reason, names in shown],
    )
    if sum(min(len(names), _MOST_NAMED) for _reason, names in shown) < len(tasks):
        yield Paragraph(_("--json lists them all."))


def _who_passes(task: ValidatedTask) -> str:
    if task.nop.ending == "passed":
        return _("An agent that does nothing passes.")
    return _("An agent that only claims success passes.")


def _obstacle(task: ValidatedTask) -> str:
    """A check that grades the reference and errs on a poor answer would do so in a real run too."""
    reason, graded = _reason(task.obstacle), task.reference and task.reference.ending != "error"
    if not (graded and task.error):
        return reason
    if task.error is task.nop:
        return _("With an agent that does nothing: {reason}", reason=reason)
    return _("With an agent that only claims success: {reason}", reason=reason)


def _reason(probe: Probe | None) -> str:
    return translate(probe.reason) if probe and probe.reason else ""


def _credit(task: ValidatedTask) -> str:
    reward = numbers.percent(task.idle_credit or 0)
    if task.nop.reward == task.idle_credit:
        return _("An agent that does nothing earns {reward} of the reward.", reward=reward)
    return _("An agent that only claims success earns {reward} of the reward.", reward=reward)
