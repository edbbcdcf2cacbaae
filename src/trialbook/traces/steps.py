"""Makes a trace's nested steps and its transcript."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from trialbook.records.transcript import Transcript
from trialbook.records.trial import Step
from trialbook.traces.calls import Calls, combine, count
from trialbook.traces.messages import REDACTED, Exchange, exchange_in
from trialbook.traces.spans import NO_AMOUNTS, Amounts, Attributes, Kind, Trace, first_of, parsed, text_of

#: Gives the cost of a call from its spans' attributes and its amounts, or None if it has no price.
Pricing = Callable[[Attributes, Amounts], float | None]

_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "gcp.vertex.agent.tool_call_args",
    "tool_arguments",
    "input.value",
)
_RESULT = ("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response", "tool_response", "output.value")
_CALL_ID = ("gen_ai.tool.call.id", "tool_call.id", "tool.id")


@dataclass(slots=True, eq=False)
class _Node:
    """A step in the making, with the spans that report it, innermost first."""

    step: Step
    spans: list[str]
    parent: "_Node | None" = None
    amounts: Amounts = NO_AMOUNTS


def steps_of(trace: Trace, calls: Calls, transcript: Transcript, price: Pricing | None = None) -> list[Step]:
    """Returns the steps in the order of their start, and adds their messages to the transcript.

    A tool call that a model asked for and that has no span gets its step from `records.joining`.
    """
    nodes = _nodes(trace, calls)
    positions = {node: at for at, node in enumerate(nodes)}
    for node in nodes:
        step, layers = node.step, (trace.spans[name].attributes for name in reversed(node.spans))
        values = {key: value for layer in layers for key, value in layer.items()}
        step.parent = positions[node.parent] if node.parent else None
        _take_amounts(node, values, price)
        if step.kind == "model":
            _take_exchange(node, trace, values, transcript)
        elif step.kind == "tool":
            _take_tool_call(step, values)
        elif node.parent is None:  # The inner ones repeat the whole state of a graph at each of its steps.
            step.input, step.output = _shown(values, _ARGUMENTS), _shown(values, _RESULT)
    return [node.step for node in nodes]


def _nodes(trace: Trace, calls: Calls) -> list[_Node]:
    """Gives each call a node, and also each span that groups calls. Each comes after its parent."""
    innermost, by_span = set(calls.innermost), dict[str, _Node]()
    # For each span, the topmost nodes below it.
    inside: dict[str, list[_Node]] = defaultdict(list)
    for name in reversed(calls.order):
        span, below = trace.spans[name], inside.pop(name, [])
        own = _beyond(span.amounts, calls.accounted.get(name, NO_AMOUNTS))
        same = [] if name in innermost else [node for node in below if _repeats(span.kind, span.name, node)]
        if len(same) == 1:
            same[0].spans.append(name)
            same[0].amounts = combine(same[0].amounts, own)
        elif name in innermost or (span.kind and (below or any(own) or not span.parent)):
            kind = span.kind if span.kind and name in innermost else "agent"
            step = Step(kind, span.name, error=span.error, seconds=span.seconds, started=span.start or None)
            by_span[name] = node = _Node(step, [name], amounts=own)
            for child in below:
                child.parent = node
            below = [node]
        inside[span.parent] += below
    # The clocks of two machines may differ, so a step is never put before the one that it is inside.
    starts: dict[_Node | None, float] = {None: 0.0}
    made = [by_span[name] for name in calls.order if name in by_span]
    for node in made:
        starts[node] = max(node.step.started or 0.0, starts[node.parent])
    return sorted(made, key=starts.__getitem__)


def _repeats(kind: Kind | None, name: str, inner: _Node) -> bool:
    """Whether a span of this kind and name is another layer's report of the call inside it."""
    return kind == inner.step.kind and (kind == "model" or (kind == "tool" and name == inner.step.name))


def _beyond(reported: Amounts | None, accounted: Amounts) -> Amounts:
    """What a span used itself, if the spans inside it account for some of what it reports."""
    if reported is None or accounted is NO_AMOUNTS:
        return reported or NO_AMOUNTS
    return tuple(
        whole if whole is None or part is None else whole - part if whole - part > 1e-12 else None
        for whole, part in zip(reported, accounted, strict=True)
    )


def _take_amounts(node: _Node, values: Attributes, price: Pricing | None) -> None:
    step, (given, made, cached, _, stated) = node.step, node.amounts
    step.input_tokens, step.output_tokens, step.cached_tokens = count(given), count(made), count(cached)
    cost = price(values, node.amounts) if price and given is not None else None
    # Instrumentors write a cost of 0 when they have no price for the model.
    step.cost_usd = stated if cost is None and stated and stated > 0 else cost


def _take_exchange(node: _Node, trace: Trace, values: Attributes, transcript: Transcript) -> None:
    exchange = Exchange()
    for name in node.spans:
        found = exchange_in(trace.spans[name].attributes, trace.events.get(name, ()))
        exchange = Exchange(exchange.request or found.request, exchange.replies or found.replies)
    body = parsed(values.get("output.value"))
    response_id = values.get("gen_ai.response.id") or (body.get("id") if isinstance(body, dict) else None)
    node.step.call_id = response_id if isinstance(response_id, str) else None
    last = transcript.add_history(exchange.request)
    replies = [transcript.add(reply, last) for reply in exchange.replies]
    if replies:
        node.step.message, node.step.output = replies[0], exchange.replies[0].content
    else:
        node.step.output = _shown(values, ("gen_ai.output.messages", "output.value"))
    if not exchange.request:
        node.step.input = _shown(values, ("gen_ai.input.messages", "input.value"))


def _take_tool_call(step: Step, values: Attributes) -> None:
    step.input, step.output = _arguments(values), text_of(first_of(values, _RESULT))
    step.call_id = text_of(first_of(values, _CALL_ID))


def _arguments(values: Attributes) -> Any:
    """Some instrumentors note a Python call as it was made, with its positional arguments apart."""
    given = _shown(values, _ARGUMENTS)
    match given:
        case {"args": list(positional), "kwargs": dict(named)}:
            schema = parsed(values.get("tool.parameters"))
            schema = schema.get("properties", schema) if isinstance(schema, dict) else None
            names = list(schema) if isinstance(schema, dict) else []
            if len(positional) == 1 and isinstance(only := positional[0], dict) and only.keys() <= set(names):
                return only | named
            if len(positional) <= len(names):
                return dict(zip(names, positional, strict=False)) | named
    return given


def _shown(values: Attributes, names: tuple[str, ...]) -> Any:
    value = first_of(values, names)
    return None if value == REDACTED else parsed(value)
