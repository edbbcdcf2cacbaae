"""The page of `judges`."""

from collections.abc import Iterator, Mapping, Sequence

from trialbook.analysis.figures import Figure
from trialbook.analysis.judges.agreement import Agreement, Dispute
from trialbook.analysis.judges.audit import Audit, Pair
from trialbook.analysis.judges.correction import Corrected, of_one_trial
from trialbook.analysis.judges.preference import Preference
from trialbook.records.text import counted
from trialbook.reporting import numbers
from trialbook.reporting.document import MISSING, Block, Heading, Paragraph, side_by_side, table
from trialbook.reporting.meanings import label, meaning

_MOST_DISPUTES, _MOST_FLIPS, _JUDGES_ABREAST = 5, 10, 4
_VERDICTS = {"favours-own": "favours its own", "harder-on-own": "harder on its own", "undecided": "undecided"}


def judges_page(audit: Audit) -> Iterator[Block]:
    yield from _against_reference(audit)
    yield from _swap(audit)
    yield from _self_preference(audit)
    yield from _corrected(audit)


def _signed(number: float | None) -> str:
    return MISSING if number is None else f"{round(number, 2) + 0.0:.2f}".replace("-", "−")


def _kappa(figure: Figure | None) -> str:
    return f"{_signed(figure.value)} ({_signed(figure.low)} to {_signed(figure.high)})" if figure else MISSING


def _agreement_cells(found: Agreement | None) -> list[str]:
    if found is None:
        return ["0", MISSING, MISSING]
    return [f"{found.labels:,}", numbers.compact(found.share), _kappa(found.kappa)]


def _against_reference(audit: Audit) -> Iterator[Block]:
    reference = audit.reference
    if reference is None:
        yield Heading(f"{counted(len(audit.judges), 'judge')}, and no reference")
        yield Paragraph(
            "No person has labelled these trials, so nothing says how often a judge is right. "
            "`trialbook label BOOK` collects labels, and --reference takes another judge as right."
        )
        return
    several = len(reference.members) > 1
    whose = f"the majority of {', '.join(reference.members)}" if several else reference.members[0]
    yield Heading(f"Agreement with {whose}")
    if any(judge.agreement for judge in audit.judges):
        yield Paragraph(
            "Kappa is agreement beyond chance: 1 is perfect, 0 is none. False passes are a share of the "
            "criteria that the reference fails, and false fails of those that it passes. Brackets hold 95% "
            "intervals."
        )
        rows = [
            [
                judge.judge,
                *_agreement_cells(judge.agreement),
                numbers.compact(judge.false_pass),
                numbers.compact(judge.false_fail),
            ]
            for judge in audit.judges
        ]
        yield table(["Judge", "Labels", "Agreement", "Kappa", "False passes", "False fails"], rows)
    else:
        yield Paragraph("No other judge decided a criterion of the same system, task and trial.")
    if audit.ceiling:
        rows = [["each other (the ceiling)", *_agreement_cells(audit.ceiling)]]
        rows += [[j.judge, *_agreement_cells(j.with_each_person)] for j in audit.judges if j.with_each_person]
        yield table(["One person's agreement with", "Labels", "Agreement", "Kappa"], rows)
    yield from _disputes("Judge", {judge.judge: judge.disputes for judge in audit.judges}, "Too lenient")


def _disputes(whose: str, found: Mapping[str, Sequence[Dispute]], lenient: str) -> Iterator[Block]:
    every = sorted(
        ((name, each) for name, disputes in found.items() for each in disputes),
        key=lambda named: (-named[1].disagreements, named[1].labels),
    )
    rows = [
        [
            each.criterion,
            each.task or "",
            name,
            f"{each.disagreements:,} of {each.labels:,}",
            f"{each.too_lenient:,}",
        ]
        for name, each in every[:_MOST_DISPUTES]
    ]
    if rows:
        yield table(["Most disputed", "Task", whose, "Disagreements", lenient], rows, text=(0, 1, 2))


def _names(pair: Pair) -> str:
    return " and ".join(pair.judges)


def _swap(audit: Audit) -> Iterator[Block]:
    judges = list(dict.fromkeys(judge for system in audit.systems for judge in system.scores))
    if not judges or (len(judges) == 1 and audit.corrected and audit.scheme.repeats == "mean"):
        return
    yield Heading(f"{label(audit.scheme.name)} under each judge")
    yield Paragraph(meaning(audit.scheme))
    rows = [[each.system, *(numbers.compact(each.scores.get(j)) for j in judges)] for each in audit.systems]
    yield from side_by_side(table(["System", *judges], rows), _JUDGES_ABREAST)
    # The reference's pairs are in the first table already, unless they have an order to add.
    reference = {audit.reference.name, *audit.reference.members} if audit.reference else set()
    if pairs := [pair for pair in audit.pairs if pair.order or reference.isdisjoint(pair.judges)]:
        rows = [
            [
                _names(pair),
                *_agreement_cells(pair.agreement),
                _signed(pair.order.tau) if pair.order else MISSING,
                f"{len(pair.order.flips):,}" if pair.order else MISSING,
            ]
            for pair in pairs
        ]
        yield table(["Judges", "Verdicts", "Agreement", "Kappa", "Kendall's tau", "Flips"], rows)
    yield from _flips(audit.pairs)
    if not audit.reference:
        yield from _disputes("Judges", {_names(pair): pair.disputes for pair in pairs}, "Passed by the first")


def _flips(pairs: Sequence[Pair]) -> Iterator[Block]:
    orders = [pair.order for pair in pairs if pair.order]
    flips = [flip for order in orders for flip in order.flips]
    if not flips:
        if orders:
            yield Paragraph("No two systems change places when the judge changes.")
        return
    rows = [
        [
            "" if at else f"{flip.ahead} minus {flip.behind}",
            judge,
            numbers.change(gap.value),
            numbers.change_interval(gap),
        ]
        for flip in flips[:_MOST_FLIPS]
        for at, (judge, gap) in enumerate(flip.gaps.items())
    ]
    title = "Flip" if len(flips) <= _MOST_FLIPS else f"Flip (first {_MOST_FLIPS}; --json has all)"
    yield table([title, "Under", "Points", "95% interval"], rows, text=(0, 1))


def _self_preference(audit: Audit) -> Iterator[Block]:
    if not audit.systems or not audit.models:
        return
    yield Heading("Self-preference")
    if measured := [each for each in audit.preferences if each.figure]:
        yield Paragraph(
            "A lead is how much more a judge gives than the other judges do, in points of "
            f"{label(of_one_trial(audit.scheme).name)}. Self-preference is the part of its lead on its "
            "own work that its leniency does not explain."
        )
        header = [
            "Judge",
            "Own work",
            "Lead on own",
            "On others",
            "Self-preference",
            "95% interval",
            "Verdict",
        ]
        yield table(header, map(_preference_cells, measured), text=(0, 1, 6))
    for each in audit.preferences:
        if each.reason:
            yield Paragraph(
                f"The data cannot tell whether {each.judge} favours {each.own}'s work: {each.reason}."
            )
    if rest := [name for name in audit.models if all(each.judge != name for each in audit.preferences)]:
        yield Paragraph(
            f"As far as names tell, {', '.join(rest)} graded no work of {'their' if rest[1:] else 'its'} own "
            "family. --family NAME=FAMILY sets a family."
        )


def _preference_cells(found: Preference) -> list[str]:
    assert found.figure and found.lead_on_own is not None and found.lead_on_others is not None
    return [
        found.judge,
        found.own,
        *map(numbers.change, (found.lead_on_own, found.lead_on_others, found.figure.value)),
        numbers.change_interval(found.figure),
        _VERDICTS[found.verdict],
    ]


def _corrected(audit: Audit) -> Iterator[Block]:
    if not (audit.corrected and audit.reference):
        return
    if all(each.labels_alone.trials == each.corrected.trials for each in audit.corrected):
        yield Heading("Corrected scores")
        yield Paragraph(f"None is needed: {audit.reference.name} labelled every trial, so that score stands.")
        return
    scheme = of_one_trial(audit.scheme)
    yield Heading(f"{label(scheme.name)}, corrected by the labels of {audit.reference.name}")
    swapped = (
        f" Labels of single trials cannot correct {audit.scheme.name}." if scheme != audit.scheme else ""
    )
    yield Paragraph(
        "The corrected score estimates what the reference would give on all trials. It holds if the "
        f"labelled trials are a random sample. More is how many further trials to label for an interval "
        f"{100 * audit.width:g} points wide.{swapped}"
    )
    rows = [
        [
            each.system,
            each.judge,
            *map(numbers.compact, (each.uncorrected, each.labels_alone, each.corrected)),
            f"{each.labelled:,}",
            _more(each),
        ]
        for each in audit.corrected
    ]
    header = ["System", "Judge", "Its score", "Labels alone", "Corrected", "Labelled", "More"]
    yield table(header, rows, text=(0, 1))
    if widths := [100 * each.narrowest for each in audit.corrected if each.more_labels is None]:
        low, high = f"{min(widths):.1f}", f"{max(widths):.1f}"
        yield Paragraph(
            "Where it says tasks, labels alone cannot get there: with every trial labelled, the interval "
            f"would be {low if low == high else f'{low} to {high}'} points wide. Add tasks, or raise --width."
        )


def _more(found: Corrected) -> str:
    return "tasks" if found.more_labels is None else f"{found.more_labels:,}"
