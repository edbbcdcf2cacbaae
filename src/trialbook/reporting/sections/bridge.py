"""The page of `bridge`."""

from collections.abc import Iterator, Sequence

from trialbook.analysis.schemes import K_REPEATS, Scheme
from trialbook.analysis.sensitivity import Move, SystemBridge
from trialbook.records.text import counted
from trialbook.reporting import numbers
from trialbook.reporting.document import Block, Heading, Paragraph, table
from trialbook.reporting.meanings import label

#: Up to this many systems get a table each.
_FEW = 3
_WEIGHTINGS = {
    "task": "tasks count equally",
    "domain": "domains count equally",
    "weight": "tasks count by weight",
    "trial": "trials count equally",
}
_VALUES = {
    "pass": "all or nothing",
    "reward": "the reward counts",
    "gated-reward": "a missed gate earns 0",
}


def bridge_page(
    start: Scheme, end: Scheme, moves: Sequence[Move], systems: Sequence[SystemBridge]
) -> Iterator[Block]:
    first, last = label(start.name), label(end.name)
    if len(systems) <= _FEW:
        for system in systems:
            yield from _one(system, first, last, moves)
    else:
        yield Heading(f"From {first} to {last}, in points")
        rows = [
            [
                system.system,
                numbers.value(system.start),
                *(numbers.change(step.change) for step in system.steps),
                numbers.value(system.end),
                f"{system.end.tasks:,}",
            ]
            for system in systems
        ]
        yield table(["System", first, *(move.choice for move in moves), last, "Tasks"], rows)
    if not moves:
        yield Paragraph("The two schemes make the same choices.")
    else:
        order = "; ".join(
            f"{move.choice} ({_now(move)})" if len(systems) > _FEW else move.choice for move in moves
        )
        yield Paragraph(f"Order: {order}. Another order would share out the same total differently.")


def _one(system: SystemBridge, first: str, last: str, moves: Sequence[Move]) -> Iterator[Block]:
    total = numbers.change(system.end.value - system.start.value)
    yield Heading(f"{system.system}: {first} to {last}, {total} points")
    stops = [(first, "", "", system.start)]
    stops += [
        (step.choice, _now(move), numbers.change(step.change), step.score)
        for move, step in zip(moves, system.steps, strict=True)
    ]
    rows = [
        [*cells, numbers.value(score), numbers.interval(score), f"{score.tasks:,}"] for *cells, score in stops
    ]
    yield table(["Step", "Now", "Points", "Score", "95% interval", "Tasks"], rows, text=(0, 1))


def _now(move: Move) -> str:
    """What holds after the move."""
    scheme = move.scheme
    match move.choice:
        case "repeats" if scheme.repeats in K_REPEATS:
            which = "best" if scheme.repeats == "pass@k" else "all"
            return f"{which} of {counted(scheme.k or 1, 'try', 'tries')}"
        case "repeats":
            return f"the {scheme.repeats} of a task's tries"
        case "weighting":
            return _WEIGHTINGS[scheme.weighting]
        case "errors":
            return "errors are left out" if scheme.errors == "exclude" else "errors count as 0"
        case "split":
            return "all tasks" if scheme.split is None else f"only {scheme.split} tasks"
    worth = _VALUES.get(scheme.value, f"{scheme.gated_weights[1]:.0%} rests on the gates")
    if scheme.value == "pass" and scheme.pass_at != 1:
        worth += f" at {scheme.pass_at:g}"
    return worth + "".join(f", {value} in {domain}" for domain, value in scheme.domains)
