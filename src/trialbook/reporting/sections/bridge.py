"""The steps from one scheme's number to another's: the page of `bridge`, and the report's waterfalls."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from trialbook.analysis.schemes import Scheme
from trialbook.analysis.sensitivity import Move, SystemBridge
from trialbook.records.messages import Message
from trialbook.reporting import numbers
from trialbook.reporting.document import Block, Chart, Heading, Paragraph, WaterfallPlot, named, table
from trialbook.reporting.terms import label, scheme_title
from trialbook.reporting.translation import _, ngettext, translate

#: Up to this many systems each get a table or a waterfall of their own.
_FEW = 3
#: By `Move.choice`, which is also the name in JSON.
_CHOICES = {
    "gates": Message("gates"),
    "partial credit": Message("partial credit"),
    "repeats": Message("repeats"),
    "weighting": Message("weighting"),
    "errors": Message("errors"),
    "split": Message("split"),
}
_REPEATS = {
    "mean": Message("the mean of a task's tries"),
    "best": Message("the best of a task's tries"),
    "worst": Message("the worst of a task's tries"),
}
_WEIGHTINGS = {
    "task": Message("tasks count equally"),
    "domain": Message("domains count equally"),
    "weight": Message("tasks count by weight"),
    "trial": Message("trials count equally"),
}
_VALUES = {
    "pass": Message("all or nothing"),
    "reward": Message("the reward counts"),
    "gated-reward": Message("a missed gate earns 0"),
}


def bridge_page(
    start: Scheme, end: Scheme, moves: Sequence[Move], systems: Sequence[SystemBridge]
) -> Iterator[Block]:
    first, last = label(start.name), label(end.name)
    if len(systems) <= _FEW:
        for system in systems:
            yield from _one_system(system, first, last, moves)
    else:
        yield Heading(_("From {first} to {last}, in points", first=first, last=last))
        rows = [[each.system, *_figures(each), numbers.count(each.end.tasks)] for each in systems]
        yield table([_("System"), first, *map(_choice, moves), last, _("Tasks")], rows)
    if moves:
        steps = (_choice(move) + (f" ({_rule_after(move)})" if len(systems) > _FEW else "") for move in moves)
        order = _("Order: {steps}.", steps="; ".join(steps))
        yield Paragraph(f"{order} {_about_the_order()}")
    else:
        yield Paragraph(_("The two schemes make the same choices."))


def waterfalls(
    start: Scheme, end: Scheme, moves: Sequence[Move], systems: Sequence[SystemBridge]
) -> Iterator[Block]:
    first, last = scheme_title(start), scheme_title(end)
    yield Heading(_("From {first} to {last}, one choice at a time", first=first, last=last))
    # A choice that moves no system, such as partial credit in a domain that the data lacks, gets no bar.
    moving = [at for at in range(len(moves)) if any(each.steps[at].change for each in systems)]
    systems = [replace(each, steps=tuple(each.steps[at] for at in moving)) for each in systems]
    names = [first, *(_rule_after(moves[at]) for at in moving), last]
    caption = [_("A whole track is 100%, and each step is in percentage points.")]
    if len(moving) > 1:
        caption.append(_about_the_order())
    if len(systems) > _FEW:
        caption.append(_("The table has every system."))
    plots = [
        WaterfallPlot(
            named(each.system), names, [each.start.value, *(step.score.value for step in each.steps)]
        )
        for each in systems[:_FEW]
    ]
    rows = [[named(each.system), *_figures(each)] for each in systems]
    yield Chart(" ".join(caption), plots, [table([_("System"), *names], rows)], layout="thirds")


def _one_system(system: SystemBridge, first: str, last: str, moves: Sequence[Move]) -> Iterator[Block]:
    total = numbers.points(system.end.value - system.start.value, signed=True)
    yield Heading(f"{system.system}: {numbers.from_to(first, last)}, {total}")
    stops = [(first, "", "", system.start)]
    stops += [
        (_choice(move), _rule_after(move), numbers.change(step.change), step.score)
        for move, step in zip(moves, system.steps, strict=True)
    ]
    rows = [
        [*cells, numbers.value(score), numbers.interval(score), numbers.count(score.tasks)]
        for *cells, score in stops
    ]
    header = [_("Step"), _("Now"), _("Points"), _("Score"), numbers.interval_title(), _("Tasks")]
    yield table(header, rows, text=(0, 1))


def _figures(system: SystemBridge) -> list[str]:
    changes = (numbers.change(step.change) for step in system.steps)
    return [numbers.value(system.start), *changes, numbers.value(system.end)]


def _about_the_order() -> str:
    return _("Another order would share out the same total differently.")


def _choice(move: Move) -> str:
    return translate(_CHOICES[move.choice])


def _rule_after(move: Move) -> str:
    """How trials are counted after the move, in a few words."""
    scheme = move.scheme
    match move.choice:
        case "repeats" if scheme.repeats == "pass@k":
            return ngettext("best of {count:,} try", "best of {count:,} tries", count=scheme.k or 1)
        case "repeats" if scheme.repeats == "pass^k":
            return ngettext("all of {count:,} try", "all of {count:,} tries", count=scheme.k or 1)
        case "repeats":
            return translate(_REPEATS[scheme.repeats])
        case "weighting":
            return translate(_WEIGHTINGS[scheme.weighting])
        case "errors":
            return _("errors are left out") if scheme.errors == "exclude" else _("errors count as 0")
        case "split":
            return _("all tasks") if scheme.split is None else _("only {split} tasks", split=scheme.split)
    if scheme.value == "gated":
        rule = _("{share:.0%} rests on the gates", share=scheme.gated_weights[1])
    elif scheme.value == "pass" and scheme.pass_at != 1:
        rule = _("all or nothing at {threshold:g}", threshold=scheme.pass_at)
    else:
        rule = translate(_VALUES[scheme.value])
    exceptions = (_("{value} in {domain}", value=value, domain=domain) for domain, value in scheme.domains)
    return ", ".join([rule, *exceptions])
