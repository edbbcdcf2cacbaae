"""OpenTelemetry traces in OTLP JSON, with GenAI or OpenInference attributes."""

from collections.abc import Iterable, Iterator

from trialbook.formats.base import Reading
from trialbook.formats.files import File
from trialbook.formats.logs.traces import TraceFormat
from trialbook.traces.otlp import Export, contents_of
from trialbook.traces.spans import LogRecord, RawSpan


class OtelFormat(TraceFormat):
    name = "otel"
    description = "OpenTelemetry traces in OTLP JSON"

    def detect(self, file: File) -> bool:
        # Tempo's keys are plain words that a table could have as columns, so the content is checked too.
        from_tempo = not file.keys.isdisjoint(("batches", "trace")) and b'Spans"' in file.head
        from_jaeger = file.keys == {"result"} and b'"resourceSpans"' in file.head
        return from_tempo or from_jaeger or not file.keys.isdisjoint(("resourceSpans", "resourceLogs"))

    def batches(self, file: File, reading: Reading) -> Iterator[Iterable[RawSpan | LogRecord]]:
        for _, export in file.records(Export, reading.notices):
            yield contents_of(export, reading.options.details)
