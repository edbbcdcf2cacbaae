"""OpenTelemetry traces in OTLP JSON, with GenAI or OpenInference attributes. A trace is a trial."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import fmean

from trialbook.formats.base import Found, Reading
from trialbook.formats.files import File
from trialbook.formats.logs import common as logs
from trialbook.formats.logs.otel_spans import Evaluation, Export, Span, Trace, assemble, pieces_of
from trialbook.records.errors import TrialbookError
from trialbook.records.text import counted
from trialbook.records.trial import Fault, Step, Trial, Verdict
from trialbook.tables.cells import parse_flag

NAME = "otel"

Usage = tuple[float | None, ...]
_NO_USAGE: Usage = (None,) * 4


@dataclass(slots=True)
class _Below:
    """What lies under a span. What happens inside a tool is no repeat of the span's own call."""

    usage: Usage = _NO_USAGE
    usage_in_tools: Usage = _NO_USAGE
    model_call: bool = False
    fault: bool = False
    tools: set[str] = field(default_factory=set)


def detect(file: File) -> bool:
    # Tempo's names are plain words, which a table's columns could have too.
    from_tempo = not file.keys.isdisjoint(("batches", "trace")) and b'Spans"' in file.head
    return from_tempo or not file.keys.isdisjoint(("resourceSpans", "resourceLogs"))


def prepare(file: File, reading: Reading) -> None:
    """A collector cuts its files by size, so a trace's spans and evaluations may lie in several."""
    found: dict[str, list[bytes]] = defaultdict(list)
    for _, export in file.records(Export, reading.notices):
        for name, piece in pieces_of(export, reading.options.details).items():
            found[name].append(piece)
    # A trace belongs to the first file that holds a piece of it.
    reading.shared[file] = [name for name in found if name not in reading.shared]
    for name, pieces in found.items():
        reading.shared.setdefault(name, []).extend(pieces)


def read(file: File, reading: Reading) -> Iterator[Found]:
    def traces() -> Iterator[tuple[str, Trace]]:
        assembled = ((name, assemble(reading.shared[name])) for name in reading.shared[file])
        return ((name, trace) for name, trace in assembled if any(span.kind for span in trace.spans.values()))

    scores: set[str] = set()
    models: dict[str | None, set[str]] = defaultdict(set)
    others, repeated = len(reading.shared[file]), 0
    for _, trace in traces():
        others, repeated = others - 1, repeated + trace.repeated
        scores.update(evaluation.name for _, evaluation in trace.evaluations)
        models[_harness(trace)].update([trace.labels["model"][1]] if "model" in trace.labels else [])
    if others:
        reading.note("other-traces", f"{file.name}: left out {counted(others, 'trace')} with no GenAI span.")
    if repeated:
        reading.note(
            "duplicate-trials", f"{counted(repeated, 'span')} of {file.name} came twice, and counted once."
        )
    scorer = reading.choose_scorer(file.name, sorted(scores))
    for name, trace in traces():
        trial = _trial(name, trace, scorer, file)
        reading.started = min(filter(None, (reading.started, trial.started)), default=None)
        # A trace that broke off before its first model call belongs with the others of its agent.
        if trial.model is None and len(models[trial.harness]) == 1:
            (trial.model,) = models[trial.harness]
        yield Found(trial)


def _harness(trace: Trace) -> str | None:
    _, name = trace.labels.get("agent") or trace.labels.get("service") or (0, "")
    return None if not name or name.startswith("unknown_service") else name


def _trial(trace_id: str, trace: Trace, scorer: str | None, file: File) -> Trial:
    labels = {name: value for name, (_, value) in trace.labels.items()}
    trial = Trial(labels.get("system", ""), labels.get("task", trace_id), columns={"trace_id": trace_id})
    trial.model, trial.harness, trial.domain = labels.get("model"), _harness(trace), labels.get("domain")
    timed = [span for span in trace.spans.values() if 0 < span.start <= span.end]
    if timed:
        trial.started = min(span.start for span in timed)
        trial.seconds = round(max(span.end for span in timed) - trial.started, 6)
    order = _parents_first(trace, file)
    _take_work(trial, trace, order)
    _take_outcome(trial, [evaluation for _, evaluation in trace.evaluations], scorer)
    outermost = next(trace.spans[name] for name in order if trace.spans[name].kind)
    trial.prompt, trial.answer = outermost.input, outermost.output
    root = trace.spans[order[0]]
    trial.error = root.error
    if root.error and not (trial.passed or (trial.reward or 0) >= 1):
        trial.status = "timeout" if root.fault == "timeout" else "agent_error"
    return trial


def _parents_first(trace: Trace, file: File) -> list[str]:
    children: dict[str, list[str]] = defaultdict(list)
    for name, span in sorted(trace.spans.items(), key=lambda item: item[1].start):
        children[span.parent if span.parent and span.parent in trace.spans else ""].append(name)
    order = children.pop("", [])
    for name in order:
        order += children.pop(name, [])
    if len(order) < len(trace.spans):
        raise TrialbookError(f"{file.name}: spans are their own ancestors. Export the trace again.")
    return order


def _combine(one: Usage, other: Usage, larger: bool = False) -> Usage:
    if one is _NO_USAGE or other is _NO_USAGE:
        return other if one is _NO_USAGE else one
    return tuple(
        b if a is None else a if b is None else max(a, b) if larger else a + b
        for a, b in zip(one, other, strict=True)
    )


def _take_work(trial: Trial, trace: Trace, order: list[str]) -> None:
    """Several layers may report one call. Only the innermost is a step, and its usage counts once."""
    below: dict[str, _Below] = defaultdict(_Below)
    calls: list[Span] = []
    for name in reversed(order):
        span, under = trace.spans[name], below.pop(name, None) or _Below()
        above = below[span.parent if span.parent in trace.spans else ""]
        usage, in_tools = under.usage, under.usage_in_tools
        if span.kind == "model":
            usage = _combine(span.usage or _NO_USAGE, usage, larger=True)
        elif span.usage or span.kind == "tool":
            whole = _combine(span.usage or _NO_USAGE, _combine(usage, in_tools), larger=True)
            usage, in_tools = (_NO_USAGE, whole) if span.kind == "tool" else (whole, _NO_USAGE)
        above.usage, above.usage_in_tools = (
            _combine(above.usage, usage),
            _combine(above.usage_in_tools, in_tools),
        )
        if (span.kind == "model" and not under.model_call) or (
            span.kind == "tool" and span.name not in under.tools
        ):
            calls.append(span)
        if span.fault and not under.fault and span.parent:
            trial.fault_log.append(Fault(span.fault, span.error or ""))
        above.model_call |= span.kind == "model" or (under.model_call and span.kind != "tool")
        above.fault |= bool(span.fault) or under.fault
        above.tools |= {span.name} if span.kind == "tool" else set()

    *tokens, cost = _combine(below[""].usage, below[""].usage_in_tools)
    trial.input_tokens, trial.output_tokens, trial.cached_tokens = (
        None if n is None or n < 0 else round(n) for n in tokens
    )
    trial.cost_usd, trial.faults = logs.price(cost), len(trial.fault_log)
    logs.take_steps(trial, [_step(span) for span in sorted(calls, key=lambda span: span.start)])


def _step(span: Span) -> Step:
    seconds = round(span.end - span.start, 6) if 0 < span.start <= span.end else None
    return Step(
        "model" if span.kind == "model" else "tool",
        span.name,
        logs.parsed(span.input),
        span.output,
        span.error,
        seconds,
    )


def _met(evaluation: Evaluation) -> bool | None:
    try:
        return parse_flag(evaluation.label or "")
    except ValueError:
        return None


def _take_outcome(trial: Trial, evaluations: list[Evaluation], scorer: str | None) -> None:
    """An evaluation may judge several spans of a trace: all must pass, and their scores are averaged."""
    chosen = [evaluation for evaluation in evaluations if evaluation.name == scorer]
    flags, values = [_met(one) for one in chosen], [one.value for one in chosen if one.value is not None]
    trial.passed = all(flags) if flags and None not in flags else None
    trial.reward = fmean(values) if values else None
    if trial.passed is not None:
        trial.verdicts = [Verdict(scorer or "", trial.passed, reason=chosen[0].reason)]
    for other in evaluations:
        if other.name != scorer:
            logs.take_metadata(trial, {f"score_{other.name}": other.label or str(other.value)})
