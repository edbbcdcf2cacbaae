"""A system's failed trials by cause."""

import shlex
from collections.abc import Iterator, Sequence

from trialbook.analysis.diagnosis.causes import UNEXPLAINED
from trialbook.analysis.diagnosis.changes import Changes
from trialbook.analysis.diagnosis.reading import SystemDiagnosis
from trialbook.analysis.schemes import Scheme
from trialbook.records.text import shorten
from trialbook.reporting import numbers
from trialbook.reporting.document import Aside, Block, Heading, Paragraph, Table, Verbatim, named, table
from trialbook.reporting.translation import _, ngettext, pgettext, translate

_LONGEST_LABEL = 140


def system_heading(found: SystemDiagnosis) -> Heading:
    if not found.trials:
        return Heading(_("{system}: no trial has an outcome that counts", system=named(found.system)))
    failed = ngettext(
        "{failed:,} of {count:,} trial failed.",
        "{failed:,} of {count:,} trials failed.",
        count=found.trials,
        failed=found.failed,
    )
    return Heading(f"{named(found.system)}: {failed.rstrip('.')}")


def no_reason() -> str:
    return _("No error or missed criterion is recorded that would say why.")


def label_text(label: str) -> str:
    return shorten(translate(label), _LONGEST_LABEL)


def causes_blocks(found: SystemDiagnosis, top: int, points: bool = True) -> Iterator[Block]:
    rows = [
        [
            label_text(cause.label),
            numbers.count(cause.trials),
            numbers.percent(cause.share, 0),
            numbers.change(cause.could_win) if points else "",
            f"{named(cause.examples[0].task)} #{cause.examples[0].trial}",
        ]
        for cause in found.causes[:top]
    ]
    if rest := found.causes[top:]:
        trials = sum(cause.trials for cause in rest)
        more = ngettext("{count:,} other cause", "{count:,} other causes", count=len(rest))
        rows.append([more, numbers.count(trials), numbers.percent(trials / found.failed, 0), "", ""])
    if rows:
        yield table([_("Cause"), _("Trials"), _("Share"), _("Points"), _("Example")], rows, text=(0, 4))


def changes_blocks(found: Changes, top: int) -> Iterator[Block]:
    if found.tasks and all(each.label in UNEXPLAINED for each in found.causes):
        return
    yield Heading(
        _(
            "Causes from {baseline} to {candidate}",
            baseline=named(found.baseline),
            candidate=named(found.candidate),
        )
    )
    if not found.tasks:
        yield Paragraph(_("They have no task in common."))
        return
    words = {
        "new": pgettext("cause", "new"),
        "grew": pgettext("cause", "grew"),
        "shrank": pgettext("cause", "shrank"),
        "gone": pgettext("cause", "gone"),
    }
    # A rise is worth a look, even where it is too small to be sure of.
    listed = [each for each in found.causes if each.verdict != "unclear" or each.candidate > each.baseline]
    listed.sort(key=lambda each: (each.verdict == "unclear", -abs(each.candidate - each.baseline)))
    rows = [
        [
            label_text(each.label),
            *map(numbers.percent, (each.baseline, each.candidate)),
            words.get(each.verdict)
            or _("{change}, but may be chance", change=words["grew" if each.baseline else "new"]),
        ]
        for each in listed[:top]
    ]
    if rows:
        yield table([_("Cause"), _("Before"), _("After"), _("Change")], rows, text=(0, 3))
        yield Aside(
            ngettext(
                "The rates are shares of all trials, on the {count:,} task that both have.",
                "The rates are shares of all trials, on the {count:,} tasks that both have.",
                count=found.tasks,
            )
        )
    if all(each.verdict == "unclear" for each in found.causes):
        yield Paragraph(_("No cause changed by more than chance explains."))


def overview(systems: Sequence[SystemDiagnosis]) -> Table:
    rows = []
    for system in systems:
        first = system.largest_known
        largest = [label_text(first.label), numbers.count(first.trials)] if first else ["", ""]
        rows.append([named(system.system), numbers.out_of(system.failed, system.trials), *largest])
    return table([_("System"), _("Failed trials"), _("Largest known cause"), _("Trials")], rows, text=(0, 2))


def points_key(systems: Sequence[SystemDiagnosis], scheme: Scheme) -> Iterator[Aside]:
    if any(system.causes for system in systems):
        yield Aside(
            _(
                "A cause's points are the most that fixing it could add to {scheme}: the gain if all its "
                "trials then passed.",
                scheme=scheme.name,
            )
        )


def how_to_open(systems: Sequence[SystemDiagnosis], arguments: Sequence[str]) -> Iterator[Block]:
    if arguments and (first := next((system for system in systems if system.causes), None)):
        example = first.causes[0].examples[0]
        words = ["--system", first.system, "--task", example.task, "--trial", str(example.trial)]
        yield Paragraph(_("To open an example:"))
        yield Verbatim(shlex.join(["trialbook", "show", *arguments, *words]))
