"""Takes the spans of a Python agent, whichever TracerProvider they come from.

An agent may set up a provider at any time, keep it to itself, or have none. So the spans are taken where the
SDK starts them, and the agent's providers, processors and exporters stay as they are.
"""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from opentelemetry import logs, trace
from opentelemetry.sdk import logs as sdk_logs
from opentelemetry.sdk import trace as sdk_trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.sampling import ALWAYS_ON, Decision, Sampler, SamplingResult

from trialbook.agents.current import current_caller
from trialbook.agents.tracing.collector import SpanCollector
from trialbook.isolation.patches import Patches
from trialbook.models.account import Account
from trialbook.models.gateway.access import CAPTURE_CONTENT
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.plain import plain
from trialbook.records.recording import SystemStopped
from trialbook.suite.code import SuiteCode
from trialbook.traces.otlp import log_record
from trialbook.traces.spans import LogRecord, RawSpan

#: How long a thread that made spans may take to end, once its agent has answered.
_GRACE_SECONDS = 2.0
_SHARED_WORKER = (
    "its agent makes spans in a thread that outlives the trials, so the spans cannot be tied to theirs. Hand "
    "such work to a ThreadPoolExecutor, or run each job in the contextvars.copy_context() of the code that "
    "asked for it."
)


@dataclass(slots=True)
class _Found:
    """What one trial's agent has started or logged. The agent's threads add to these lists."""

    spans: list[sdk_trace.ReadableSpan] = field(default_factory=list)
    records: list[LogRecord] = field(default_factory=list)
    #: The spans that count as this trial's only because it started the thread that made them.
    inherited: list[tuple[threading.Thread, sdk_trace.ReadableSpan]] = field(default_factory=list)


_running: dict[SpanCollector | None, _Found] = {}
#: The trial of each span, by the span's id.
_owners: dict[int, _Found] = {}


@asynccontextmanager
async def watching(collector: SpanCollector, account: Account) -> AsyncIterator[None]:
    """Gives the collector the agent's spans when the block ends, including those that are still open."""
    found = _running[collector] = _Found()
    try:
        with _watching_sdk():
            yield
            if found.inherited and not account.clock.expired and await _has_shared_worker(found):
                account.shared.halt = account.shared.halt or SystemStopped(_SHARED_WORKER)
    finally:
        del _running[collector]
        spans = list(found.spans)
        for span in spans:
            _owners.pop(span.context.span_id, None)
    collector.take([*map(_raw, spans), *found.records])


async def _has_shared_worker(found: _Found) -> bool:
    """A thread that lives on may have been working for other trials, whose calls this one must not get."""
    threads = {
        thread
        for thread, span in list(found.inherited)
        if any(key.startswith(("gen_ai.", "openinference.")) for key in list(span.attributes or ()))
    }
    with suppress(TimeoutError):
        async with asyncio.timeout(_GRACE_SECONDS):
            while any(thread.is_alive() for thread in threads):
                await asyncio.sleep(0.01)
    return any(thread.is_alive() for thread in threads)


def switch_on(names: Sequence[str], code: SuiteCode) -> None:
    """Switches instrumentors on. Their spans go to no exporter of the agent's."""
    installed = {
        point.name: point
        for group in ("opentelemetry_instrumentor", "openinference_instrumentor")
        for point in entry_points(group=group)
    }
    for name in names:
        if ":" not in name and name not in installed:
            known = suggest(name, installed) if installed else ""
            raise TrialbookError(
                f"no instrumentor '{name}' is installed. Install one, such as "
                f"openinference-instrumentation-{name.replace('_', '-')}. {known}".rstrip()
            )
        try:
            if ":" in name:
                code.function(name)()
            else:
                _instrument(installed[name].load()())
        except TrialbookError:
            raise
        except Exception as error:
            raise TrialbookError(f"the instrumentor '{name}' could not be switched on: {error!r}") from error


def _instrument(instrumentor: Any) -> None:
    if instrumentor.is_instrumented_by_opentelemetry:
        return
    for name, value in CAPTURE_CONTENT.items():
        os.environ.setdefault(name, value)
    loggers = sdk_logs.LoggerProvider(Resource.get_empty(), shutdown_on_exit=False)
    instrumentor.instrument(tracer_provider=_own_provider(), logger_provider=loggers)
    if not instrumentor.is_instrumented_by_opentelemetry:  # It only logs that its library is missing.
        raise RuntimeError(f"it needs {', '.join(instrumentor.instrumentation_dependencies())}")


@cache
def _own_provider() -> sdk_trace.TracerProvider:
    # By default a span keeps 128 attributes, and some conventions take several for each message.
    limits = sdk_trace.SpanLimits(max_span_attributes=1_000_000, max_events=1_000_000)
    return sdk_trace.TracerProvider(ALWAYS_ON, Resource.get_empty(), False, span_limits=limits)


def _owner(context: Any) -> _Found | None:
    """The trial that the running code works for."""
    caller = current_caller()
    own = _running.get(caller.attempt.traces) if caller and caller.attempt else None
    if caller and (not caller.is_agent or (caller.attempt and not caller.heir)):
        return own
    # A thread of the agent's may serve several trials. If it was handed a span, that says which.
    return _owners.get(trace.get_current_span(context).get_span_context().span_id, own)


class _Recorder(Sampler):
    """Has a trial's spans recorded even if the agent's sampler drops them. Those are still not exported."""

    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler

    def should_sample(  # type: ignore[override]
        self,
        context: Any,
        trace_id: int,
        name: str,
        kind: Any = None,
        attributes: Any = None,
        *rest: Any,
        **named: Any,
    ) -> SamplingResult:
        result = self._sampler.should_sample(context, trace_id, name, kind, attributes, *rest, **named)
        if result.decision is Decision.DROP and _owner(context) is not None:
            return SamplingResult(Decision.RECORD_ONLY, attributes, result.trace_state)
        return result

    def get_description(self) -> str:
        return self._sampler.get_description()


def _start_span(real: Callable[..., Any], tracer: Any, *args: Any, **named: Any) -> Any:
    found = _owner(args[1] if len(args) > 1 else named.get("context"))
    if found is not None and not isinstance(tracer.sampler, _Recorder):
        tracer.sampler = _Recorder(tracer.sampler)
    span = real(tracer, *args, **named)
    if found is not None and isinstance(span, sdk_trace.ReadableSpan):
        caller = current_caller()
        if caller and caller.heir:
            parent = span.parent.span_id if span.parent else 0
            if parent not in _owners or any(parent == one.context.span_id for _, one in found.inherited):
                found.inherited.append((caller.heir, span))
        _owners[span.context.span_id] = found
        found.spans.append(span)
    return span


def _without_provider(method: str) -> Callable[..., Any]:
    """Stands in for the global provider until the agent sets one, which it could not do after trialbook."""

    def start(real: Callable[..., Any], proxy: Any, *args: Any, **named: Any) -> Any:
        unset = isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
        if unset and _owner(args[1] if len(args) > 1 else named.get("context")) is not None:
            library = getattr(proxy, "_instrumenting_module_name", "") or "agent"
            return getattr(_own_provider().get_tracer(library), method)(*args, **named)
        return real(proxy, *args, **named)

    return start


def _emit(real: Callable[..., Any], logger: Any, *args: Any, **named: Any) -> Any:
    record = args[0] if args else named.get("record")
    record = getattr(record, "log_record", record)
    name, values, body, context = (
        named.get(key) if record is None else getattr(record, key, None)
        for key in ("event_name", "attributes", "body", "context")
    )
    if (name or (values and "event.name" in values)) and (found := _owner(context)) is not None:
        span_id = getattr(record, "span_id", 0) or trace.get_current_span(context).get_span_context().span_id
        found.records.append(log_record("", f"{span_id:016x}", name, plain(values or {}), plain(body)))
    return real(logger, *args, **named)


def _install(patches: Patches) -> None:
    patches.wrap(sdk_trace.Tracer, "start_span", _start_span)
    for method in ("start_span", "start_as_current_span"):
        patches.wrap(trace.ProxyTracer, method, _without_provider(method))
    for logger in (sdk_logs.Logger, logs.NoOpLogger):
        patches.wrap(logger, "emit", _emit)


_watching_sdk = Patches(_install).applied


def _raw(span: sdk_trace.ReadableSpan) -> RawSpan:
    # The agent of a trial that timed out may still be adding to the span, so each part is copied at once.
    values = plain(dict(list((span.attributes or {}).items())))
    failed = span.status.status_code is trace.StatusCode.ERROR
    return RawSpan(
        "",
        f"{span.context.span_id:016x}",
        f"{span.parent.span_id:016x}" if span.parent else "",
        span.name,
        (span.start_time or 0) / 1e9,
        (span.end_time or 0) / 1e9,
        values,
        {},
        [(event.name, plain(event.attributes or {})) for event in span.events],
        span.status.description or "" if failed else None,
        span.instrumentation_scope.name if span.instrumentation_scope else "",
    )
