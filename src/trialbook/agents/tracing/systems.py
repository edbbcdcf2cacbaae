"""Chooses how a system's spans are taken, and takes them around each trial."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Protocol

from trialbook.agents.base import BaseAgent, BuildContext
from trialbook.agents.state import TrialState
from trialbook.agents.tracing.collector import SpanCollector
from trialbook.records.errors import TrialbookError
from trialbook.suite.code import SuiteCode
from trialbook.suite.systems import SystemSpec
from trialbook.traces.calls import CircularSpans

if TYPE_CHECKING:
    from trialbook.agents.tracing.receiver import Receiver
    from trialbook.models.gateway.server import Gateway


class Servers(Protocol):
    """The servers of a run, which start when they are first needed."""

    async def gateway(self) -> "Gateway": ...

    async def receiver(self, port: int) -> "Receiver": ...


def prepare_process(system: SystemSpec, code: SuiteCode) -> None:
    """Called before any agent is imported, because a client is often instrumented only as it is made."""
    if not (find_spec("opentelemetry.sdk") and find_spec("opentelemetry.proto")):
        raise TrialbookError("`traces` needs OpenTelemetry's SDK. Run: pip install 'trialbook[traces]'")
    if system.traces and system.traces.instrument:
        from trialbook.agents.tracing.in_process import switch_on

        switch_on(system.traces.instrument, code)


class Tracing:
    """Takes the spans of one system's trials."""

    def __init__(self, system: SystemSpec, agent: BaseAgent, build: BuildContext) -> None:
        assert system.traces is not None
        self._spec = spec = system.traces
        self._in_process, self._is_program = agent.runs_function, agent.program is not None
        self._prices, self._url = build.models.prices, system.endpoint.url if system.endpoint else None
        if system.agent.own_endpoint:
            raise TrialbookError("the tool loop records all that it does, and has no spans. Remove `traces`.")
        if spec.instrument and not self._in_process:
            raise TrialbookError(
                "`instrument` works only for a Python agent. Start a Python program or service with "
                "`opentelemetry-instrument`, which switches on every installed instrumentor."
            )
        if spec.port is None and not (self._in_process or self._is_program):
            raise TrialbookError(
                "a service needs a fixed address for its spans. Set `traces: {port: 4318}`, and start the "
                "service with OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318."
            )
        # Each way has heavy imports of its own. They are made now, so that they are in no trial's seconds.
        if self._in_process:
            from trialbook.agents.tracing.in_process import watching

            self._watching = watching
        if self._is_program:
            from trialbook.agents.tracing.receiver import receive

            self._receive = receive

    async def start(self, servers: Servers) -> None:
        """Starts the servers before a trial's clock does."""
        if self._is_program:
            await servers.gateway()
        if self._spec.port is not None:
            await servers.receiver(self._spec.port)

    @asynccontextmanager
    async def collecting(self, state: TrialState, servers: Servers) -> AsyncIterator[None]:
        """Surrounds the agent's work. At its end, the trial's recording has what the spans show."""
        collector = state.traces = SpanCollector()
        async with AsyncExitStack() as stack:
            if self._in_process:
                await stack.enter_async_context(self._watching(collector, state.account))
            if self._is_program:
                receiving = (await servers.gateway()).receiving(partial(self._receive, collector.take))
                collector.access = stack.enter_context(receiving)
            if self._spec.port is not None:
                stack.enter_context((await servers.receiver(self._spec.port)).collecting(collector))
            yield
            if not (self._in_process or self._is_program or state.account.shared.halt):
                with suppress(CircularSpans):
                    await collector.wait(self._spec.wait)
        self._record(state, collector)

    def _record(self, state: TrialState, collector: SpanCollector) -> None:
        account, log = state.account, state.function_runner.log
        # Spans that are still open are seen only in this process.
        has_gaps = not self._in_process and (collector.has_gaps or account.clock.expired)
        if collector.is_empty:
            log.write("\n[no span of a model, a tool or an agent arrived]\n")
        elif has_gaps:
            log.write("\n[some spans never arrived, so steps may be missing]\n")
        try:
            collector.record(account, self._prices, self._url, has_gaps)
        except CircularSpans as error:
            account.recording.call_not_understood = True
            log.write(f"\n[the trace was left out, because its {error}]\n")
