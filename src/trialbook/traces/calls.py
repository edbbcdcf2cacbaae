"""Finds a trace's calls and adds up their usage. A call that several nested spans report counts once."""

from collections import defaultdict
from dataclasses import dataclass, field

from trialbook.records.trial import Fault
from trialbook.traces.spans import NO_AMOUNTS, Amounts, Trace


class CircularSpans(ValueError):
    def __init__(self) -> None:
        super().__init__("spans are their own ancestors")


@dataclass(slots=True)
class Calls:
    #: The ids of all spans, each after its parent's.
    order: list[str]
    #: The id of the innermost span of each model call and tool call.
    innermost: list[str] = field(default_factory=list)
    #: For each span that reports usage: what the spans inside it already account for.
    accounted: dict[str, Amounts] = field(default_factory=dict)
    total: Amounts = NO_AMOUNTS
    faults: list[Fault] = field(default_factory=list)


@dataclass(slots=True)
class _Below:
    """What the descendants of a span add up to.

    Usage inside a tool is kept apart, because it is further work and does not repeat the span's own call.
    """

    usage: Amounts = NO_AMOUNTS
    usage_in_tools: Amounts = NO_AMOUNTS
    model_call: bool = False
    fault: bool = False
    tools: set[str] = field(default_factory=set)


def find_calls(trace: Trace) -> Calls:
    calls = Calls(_parents_first(trace))
    below: dict[str, _Below] = defaultdict(_Below)
    for name in reversed(calls.order):
        span, under = trace.spans[name], below.pop(name, None) or _Below()
        above = below[span.parent if span.parent in trace.spans else ""]
        usage, in_tools = under.usage, under.usage_in_tools
        if span.kind == "model":
            calls.accounted[name] = usage
            usage = combine(span.amounts or NO_AMOUNTS, usage, larger=True)
        elif span.amounts or span.kind == "tool":
            calls.accounted[name] = combine(usage, in_tools)
            whole = combine(span.amounts or NO_AMOUNTS, calls.accounted[name], larger=True)
            usage, in_tools = (NO_AMOUNTS, whole) if span.kind == "tool" else (whole, NO_AMOUNTS)
        above.usage = combine(above.usage, usage)
        above.usage_in_tools = combine(above.usage_in_tools, in_tools)
        if (span.kind == "model" and not under.model_call) or (
            span.kind == "tool" and span.name not in under.tools
        ):
            calls.innermost.append(name)
        if span.fault and not under.fault and span.parent:
            calls.faults.append(Fault(span.fault, span.error or ""))
        above.model_call |= span.kind == "model" or (under.model_call and span.kind != "tool")
        above.fault |= bool(span.fault) or under.fault
        if span.kind == "tool":
            above.tools.add(span.name)
    calls.total = combine(below[""].usage, below[""].usage_in_tools)
    return calls


def combine(one: Amounts, other: Amounts, larger: bool = False) -> Amounts:
    """The sums of the amounts, or the larger of each two."""
    if one is NO_AMOUNTS or other is NO_AMOUNTS:
        return other if one is NO_AMOUNTS else one
    return tuple(
        b if a is None else a if b is None else max(a, b) if larger else a + b
        for a, b in zip(one, other, strict=True)
    )


def count(amount: float | None) -> int | None:
    return None if amount is None or amount < 0 else round(amount)


def _parents_first(trace: Trace) -> list[str]:
    children: dict[str, list[str]] = defaultdict(list)
    for name, span in sorted(trace.spans.items(), key=lambda item: item[1].start):
        children[span.parent if span.parent and span.parent in trace.spans else ""].append(name)
    order = children.pop("", [])
    for name in order:
        order += children.pop(name, [])
    if len(order) < len(trace.spans):
        raise CircularSpans
    return order
