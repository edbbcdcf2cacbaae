"""Receives spans and log records by OTLP over HTTP, as protobuf or JSON. aiohttp undoes any compression."""

import logging
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from itertools import groupby
from operator import attrgetter
from typing import Any

import msgspec
from aiohttp import web
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from trialbook.agents.tracing.collector import SpanCollector
from trialbook.models.client import read_body
from trialbook.records.recording import SystemStopped
from trialbook.traces.otlp import Export, contents_of
from trialbook.traces.spans import LogRecord, RawSpan

_MOST_BYTES = 64 * 2**20
_REQUESTS: dict[str, Any] = {"traces": ExportTraceServiceRequest, "logs": ExportLogsServiceRequest}


async def receive(
    take: Callable[[list[RawSpan | LogRecord]], None], request: web.BaseRequest
) -> web.Response:
    """Answers one export request, and gives what it holds to `take`."""
    signal = request.path.rstrip("/").rpartition("/v1/")[2]
    if request.method != "POST" or signal not in (*_REQUESTS, "metrics"):
        return web.Response(status=404, text="POST to /v1/traces or /v1/logs.")
    is_json = request.content_type == "application/json"
    try:
        body = await read_body(request.content, _MOST_BYTES)
        if body is None:
            return web.Response(status=413, text="The request is over 64 MiB.")
        if signal in _REQUESTS:  # Metrics are accepted, so that their exporter does not complain.
            given = (
                msgspec.json.decode(body) if is_json else MessageToDict(_REQUESTS[signal].FromString(body))
            )
            take(list(contents_of(msgspec.convert(given, Export, strict=False), details=True)))
    except (ValueError, RecursionError, DecodeError, web.RequestPayloadError) as error:
        return web.Response(status=400, text=f"This is not OTLP: {error}")
    content_type = "application/json" if is_json else "application/x-protobuf"
    return web.Response(body=b"{}" if is_json else b"", content_type=content_type)


class Receiver:
    """Serves all trials at one address. A span's trace id says which trial it belongs to."""

    def __init__(self) -> None:
        self._trials: dict[str, SpanCollector] = {}

    @contextmanager
    def collecting(self, collector: SpanCollector) -> Iterator[None]:
        self._trials[collector.trace_id] = collector
        try:
            yield
        finally:
            del self._trials[collector.trace_id]

    async def handle(self, request: web.BaseRequest) -> web.Response:
        return await receive(self._hand_out, request)

    def _hand_out(self, items: list[RawSpan | LogRecord]) -> None:
        for trace_id, of_trace in groupby(items, attrgetter("trace_id")):
            if collector := self._trials.get(trace_id):
                collector.take(of_trace)


@asynccontextmanager
async def serving_receiver(port: int) -> AsyncIterator[Receiver]:
    receiver = Receiver()
    server = web.Server(receiver.handle, access_log=None, logger=logging.getLogger("trialbook.gateway"))
    runner = web.ServerRunner(server, shutdown_timeout=0.1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, "127.0.0.1", port).start()
        except OSError as error:
            raise SystemStopped(
                f"its spans cannot be received on port {port}: {error.strerror}. Stop what listens there, or "
                "choose another `port` under `traces`."
            ) from None
        yield receiver
    finally:
        await runner.cleanup()
