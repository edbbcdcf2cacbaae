"""A system's failed trials by cause."""

import shlex
from collections.abc import Iterator, Sequence

from trialbook.analysis.diagnosis.reading import SystemDiagnosis
from trialbook.analysis.schemes import Scheme
from trialbook.reporting import numbers
from trialbook.reporting.document import Aside, Block, Heading, Verbatim, named, table
from trialbook.reporting.translation import _, ngettext, translate


def system_heading(found: SystemDiagnosis) -> Heading:
    failed = ngettext(
        "{failed:,} of {count:,} trial failed.",
        "{failed:,} of {count:,} trials failed.",
        count=found.trials,
        failed=found.failed,
    )
    return Heading(f"{named(found.system)}: {failed.rstrip('.')}")


def causes_blocks(found: SystemDiagnosis, top: int) -> Iterator[Block]:
    rows = [
        [
            translate(cause.label),
            numbers.count(cause.trials),
            numbers.percent(cause.share, 0),
            numbers.change(cause.could_win),
            f"{named(cause.examples[0].task)} #{cause.examples[0].trial}",
        ]
        for cause in found.causes[:top]
    ]
    if rows:
        yield table([_("Cause"), _("Trials"), _("Share"), _("Points"), _("Example")], rows, text=(0, 4))


def how_to_open(systems: Sequence[SystemDiagnosis], scheme: Scheme, paths: Sequence[str]) -> Iterator[Block]:
    if not (first := next((system for system in systems if system.causes), None)):
        return
    yield Aside(
        _(
            "Points: the most that {scheme} could rise by fixing the cause, if all its trials then passed.",
            scheme=scheme.name,
        )
    )
    if paths:
        example = first.causes[0].examples[0]
        words = ["--system", first.system, "--task", example.task, "--trial", str(example.trial)]
        yield Verbatim(shlex.join(["trialbook", "show", *paths, *words]))
