"""Spans during a run: from the real SDK in this process, from a program, and from a service."""

import gzip
import json
import queue
import socket
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import logs, trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON

from tests.formats.samples import attributes, otel_export
from tests.runs import Reply, serving, trial_of, trials_of, write
from trialbook.records.errors import TrialbookError
from trialbook.runner.run import RunOptions
from trialbook.suite.loading import load_suite

pytestmark = pytest.mark.usefixtures("here")

TRACED = {"traces": True}
PRICES = {"m": {"input": 1e6, "output": 2e6}}
NO_REFUND = {"criteria": [{"not_called": "refund", "gate": True}]}


def chat(prompt, reply="ok", given=3):
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "m",
        "gen_ai.usage.input_tokens": given,
        "gen_ai.usage.output_tokens": 1,
        "gen_ai.input.messages": json.dumps(
            [{"role": "user", "parts": [{"type": "text", "content": prompt}]}]
        ),
        "gen_ai.output.messages": json.dumps(
            [{"role": "assistant", "parts": [{"type": "text", "content": reply}]}]
        ),
    }


def refund(order):
    return {"gen_ai.tool.name": "refund", "gen_ai.tool.call.arguments": json.dumps({"order": order})}


def orders(count):
    return [
        {"prompt": f"A{at}", "criteria": [{"called": {"tool": "refund", "args": {"order": f"A{at}"}}}]}
        for at in range(count)
    ]


def work(tracer, prompt):
    with tracer.start_as_current_span("shop", attributes={"gen_ai.operation.name": "invoke_agent"}):
        with tracer.start_as_current_span("chat", attributes=chat(prompt)):
            time.sleep(0.005)
        tracer.start_span("tool", attributes=refund(prompt)).end()
    return "ok"


def assert_each_has_its_own(trials, kinds=("agent", "model", "tool")):
    for trial in trials:
        assert (trial.status, trial.verdicts[0].met) == ("ok", True), (trial.error, trial.stderr)
        assert tuple(step.kind for step in trial.steps) == kinds
        assert [message.content for message in trial.messages if message.content] == [trial.prompt, "ok"]
        assert [call.arguments for m in trial.messages for call in m.tool_calls] == [{"order": trial.prompt}]
        assert (trial.input_tokens, trial.output_tokens, trial.cost_usd, trial.spent_usd) == (3, 1, 5, 5)


def test_an_agent_with_no_provider_is_seen_and_can_still_set_one():
    tracer = trace.get_tracer("shop")
    trials = trials_of(
        lambda prompt: work(tracer, prompt), *orders(32), system=TRACED, prices=PRICES, concurrency=16
    )
    assert_each_has_its_own(trials)
    assert [step.parent for step in trials[0].steps] == [None, 0, 0]
    assert isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
    assert not tracer.start_span("after the run").is_recording()


@pytest.mark.parametrize(("sampler", "exported"), [(ALWAYS_ON, 24), (ALWAYS_OFF, 0)])
def test_the_agents_own_provider_exports_what_it_did_before(sampler, exported):
    provider, exporter = TracerProvider(sampler, shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("shop")
    with ThreadPoolExecutor(2) as pool:
        trials = trials_of(
            lambda prompt: pool.submit(work, tracer, prompt).result(),
            *orders(8),
            system=TRACED,
            prices=PRICES,
        )
    assert_each_has_its_own(trials)
    assert len(exporter.get_finished_spans()) == exported


def test_messages_may_come_as_log_records():
    async def solve(prompt):
        logger = logs.get_logger("shop")
        with trace.get_tracer("shop").start_as_current_span("chat", attributes={"gen_ai.request.model": "m"}):
            logger.emit(event_name="gen_ai.user.message", body={"content": prompt})
            call = {"id": "c", "function": {"name": "refund", "arguments": "{}"}}
            logger.emit(logs.LogRecord(event_name="gen_ai.choice", body={"message": {"tool_calls": [call]}}))
        return "ok"

    trial = trial_of(solve, NO_REFUND, system=TRACED)
    assert [(m.content, len(m.tool_calls)) for m in trial.messages] == [("go", 0), (None, 1), ("ok", 0)]
    assert (trial.verdicts[0].met, trial.input_tokens) == (False, None)


def test_spans_that_are_open_at_the_time_out_are_kept():
    def solve(prompt):
        tracer = trace.get_tracer("shop")
        tracer.start_span("chat", attributes=chat(prompt)).end()
        tracer.start_span("chat", attributes={"gen_ai.request.model": "m"})
        with tracer.start_as_current_span("tool", attributes=refund(prompt)):
            time.sleep(30)

    trial = trial_of(solve, NO_REFUND, system=TRACED, timeout=1, prices=PRICES)
    assert (trial.status, [step.name for step in trial.steps]) == ("timeout", ["m", "m", "refund"])
    assert (trial.cost_usd, trial.spent_usd) == (None, 5)


@pytest.mark.parametrize(
    ("replies", "is_unseen"), [([], True), ([True], False), ([False], True), ([False, True], True)]
)
def test_a_check_of_steps_needs_every_reply(replies, is_unseen):
    def solve(prompt):
        for is_shown in replies:
            values = {key: v for key, v in chat(prompt).items() if is_shown or "messages" not in key}
            trace.get_tracer("shop").start_span("chat", attributes=values).end()

    assert (trial_of(solve, NO_REFUND, system=TRACED).unseen is not None) == is_unseen


def test_a_check_of_arguments_needs_the_arguments():
    def solve(prompt):
        trace.get_tracer("shop").start_span("tool", attributes={"gen_ai.tool.name": "refund"}).end()

    by_arguments = {"criteria": [{"not_called": {"tool": "refund", "args": {"order": "A1"}}}]}
    trials = trials_of(solve, NO_REFUND, by_arguments, system=TRACED)
    assert {trial.task: trial.unseen is not None for trial in trials} == {"t0": False, "t1": True}


def test_two_instrumentors_that_report_one_call_make_one_step():
    def solve(prompt):
        outer = trace.get_tracer("framework").start_span("llm", attributes=chat(prompt))
        trace.get_tracer("client").start_span("chat", attributes=chat(prompt)).end()
        outer.end()
        return "ok"

    trial = trial_of(solve, system=TRACED, prices=PRICES)
    assert (len(trial.steps), trial.input_tokens, trial.cost_usd) == (1, 3, 5)


def test_a_call_that_the_gateway_saw_too_is_paid_for_once():
    def solve(prompt, trial):
        tracer = trace.get_tracer("shop")
        with tracer.start_as_current_span("chat", attributes=chat(prompt)):
            body = json.dumps({"model": "m", "messages": [{"role": "user", "content": prompt}]}).encode()
            headers = {"Authorization": f"Bearer {trial.api_key}", "Content-Type": "application/json"}
            urllib.request.urlopen(
                urllib.request.Request(f"{trial.base_url}/chat/completions", body, headers)
            ).read()
        time.sleep(0.02)
        tracer.start_span("chat", attributes=chat("And now?", "No more.", 10)).end()
        return "ok"

    choice = {"message": {"role": "assistant", "content": "ok"}, "finish_reason": "stop"}
    with serving(
        Reply({"choices": [choice], "usage": {"prompt_tokens": 3, "completion_tokens": 1}})
    ) as model:
        trial = trial_of(solve, system={**TRACED, "endpoint": {"openai": model.url}}, prices=PRICES)
    assert [(step.kind, step.cost_usd) for step in trial.steps] == [("model", 5), ("model", 12)]
    assert (trial.input_tokens, trial.cost_usd, trial.spent_usd) == (13, 17, 17)
    assert [message.content for message in trial.messages] == ["go", "ok", "And now?", "No more."]


def test_the_budget_counts_calls_that_only_spans_show():
    tracer = trace.get_tracer("shop")
    run = {"system": TRACED, "concurrency": 1, "settings": RunOptions(budget=12)}
    assert len(trials_of(lambda prompt: work(tracer, prompt), *orders(9), prices=PRICES, **run)) == 3
    assert trials_of(lambda prompt: work(tracer, prompt), *orders(2), name="unpriced", **run) == []


def test_a_worker_thread_that_serves_all_trials_stops_the_system():
    jobs, started = queue.SimpleQueue(), []

    def serve():
        while job := jobs.get():
            job[1].put(work(trace.get_tracer("shop"), job[0]))

    def solve(prompt):
        if not started:
            started.append(threading.Thread(target=serve, daemon=True).start())
        jobs.put((prompt, done := queue.SimpleQueue()))
        return done.get()

    try:
        assert trials_of(solve, *orders(2), system=TRACED, concurrency=1) == []
    finally:
        jobs.put(None)


PROGRAM = """
import base64, gzip, json, os, sys, urllib.request
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

export = json.loads(open("export.json").read().replace("PROMPT", sys.stdin.read()))
_, trace_id, parent, _ = os.environ["TRACEPARENT"].split("-")
for span in export["resourceSpans"][0]["scopeSpans"][0]["spans"]:
    span["parentSpanId"] = span["parentSpanId"] or parent
    for key in ("traceId", "spanId", "parentSpanId"):
        span[key] = base64.b64encode(bytes.fromhex(span[key])).decode()
body = gzip.compress(ParseDict(export, ExportTraceServiceRequest()).SerializeToString())
headers = {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}
url = os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]
urllib.request.urlopen(urllib.request.Request(url, body, headers))
print("ok")
"""


def spans_of(prompt, trace_id="a" * 32, parent=""):
    """A model call and a tool call, and last the server span that they are inside."""

    def span(number, above, values, **more):
        times = {"startTimeUnixNano": str(number * 10**9), "endTimeUnixNano": str(9 * 10**9)}
        ids = {"traceId": trace_id, "spanId": str(number) * 16, "parentSpanId": above}
        return {**ids, **times, "attributes": attributes(values), **more}

    return [span(2, "1" * 16, chat(prompt)), span(3, "1" * 16, refund(prompt)), span(1, parent, {}, kind=2)]


def test_a_program_sends_its_spans_to_the_gateway():
    """Where the sandbox works, the program runs in it, with no network."""
    write("agent.py", PROGRAM)
    files = {"export.json": json.dumps(otel_export(spans_of("PROMPT")))}
    tasks = [task | {"files": files} for task in orders(3)]
    run = {"system": TRACED, "prices": PRICES, "settings": RunOptions(budget=100)}
    assert_each_has_its_own(
        trials_of({"command": [sys.executable, "agent.py"]}, *tasks, **run), ("model", "tool")
    )


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def export(port, body):
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    request = urllib.request.Request(f"http://127.0.0.1:{port}/v1/traces", gzip.compress(body), headers)
    try:
        return urllib.request.urlopen(request).status
    except urllib.error.HTTPError as error:
        return error.code


def service(port, count=3):
    """Sends the first `count` of its spans one by one, after its reply."""

    def reply(request):
        _, trace_id, parent, _ = request.headers["traceparent"].split("-")
        spans = spans_of(request.json["task"], trace_id, parent)[:count]

        def send():
            for span in spans:
                time.sleep(0.1)
                export(port, json.dumps(otel_export([span, *spans_of("a stranger's")])).encode())

        threading.Thread(target=send).start()
        return Reply({"result": "ok"})

    return serving(reply)


def test_a_services_spans_are_waited_for_and_joined_by_their_trace(port):
    with service(port) as server:
        system = {"traces": {"port": port, "wait": 600}}
        trials = trials_of({"http": server.url}, *orders(16), system=system, prices=PRICES, concurrency=16)
    assert_each_has_its_own(trials, ("model", "tool"))


def test_the_wait_is_bounded_and_no_part_of_the_trials_time(port):
    with service(port, count=1) as server:
        system = {"traces": {"port": port, "wait": 3}}
        trial = trial_of({"http": server.url}, NO_REFUND, system=system, prices=PRICES, timeout=2.5)
    assert trial.unseen is not None
    assert (trial.status, len(trial.steps), trial.seconds < 2.5) == ("ok", 1, True)
    assert (trial.cost_usd, trial.spent_usd, "some spans never arrived" in trial.stderr) == (None, 5, True)


def test_what_is_not_otlp_is_refused_and_fails_no_trial(port):
    bodies = [b"{", b'{"resourceSpans": 1}', b"{}"]
    with serving(lambda _: Reply({"result": str([export(port, body) for body in bodies])})) as server:
        trial = trial_of({"http": server.url}, system={"traces": {"port": port, "wait": 0.01}})
    assert (trial.answer, "no span" in trial.stderr) == ("[400, 400, 200]", True)


def test_a_port_that_is_taken_stops_the_system(cli):
    with serving(Reply({"result": "ok"})) as server:
        system = {"name": "s", "agent": {"http": server.url}, "traces": {"port": server.server_port}}
        write(
            "s.yaml", json.dumps({"systems": [system], "tasks": [{"id": "a", "prompt": "x", "expect": "x"}]})
        )
        ran = cli("run", "s.yaml")
    assert "cannot be received on port" in " ".join((ran.out + ran.err).split())
    assert not server.requests


@pytest.mark.parametrize(
    ("agent", "traces", "options", "said"),
    [
        ({"http": "http://127.0.0.1:9"}, True, {}, "needs a fixed address"),
        ({"http": "http://127.0.0.1:9"}, {"port": 4318}, {"workers": 2}, "several workers cannot share"),
        ({"command": ["true"]}, {"instrument": ["json:JSONDecoder"]}, {}, "only for a Python agent"),
        (
            {"python": "json:dumps"},
            {"instrument": ["nonesuch"]},
            {},
            "openinference-instrumentation-nonesuch",
        ),
        ({"openai": "http://127.0.0.1:9"}, True, {}, "has no spans"),
    ],
)
def test_settings_that_cannot_work_are_refused(agent, traces, options, said):
    with pytest.raises(TrialbookError, match=said):
        trial_of(agent, system={"traces": traces, "model": "m"}, settings=RunOptions(**options))


def test_a_matrix_passes_traces_on():
    text = """
        matrix: {models: [m], harnesses: [{python: "os:fspath", traces: true}, {command: [cat]}]}
        tasks: [{id: a, prompt: x, expect: x}]
    """
    suite = load_suite(write("s.yaml", text))
    assert [system.traces is not None for system in suite.spec.systems] == [True, False]


def test_a_suite_without_traces_imports_nothing_for_them():
    code = """
import sys, trialbook
systems = [{"name": "s", "agent": {"python": "os:fspath"}}]
trialbook.run({"systems": systems, "tasks": [{"id": "a", "prompt": "x", "expect": "x"}]})
packages = ("opentelemetry", "trialbook.traces", "trialbook.agents.tracing")
print([name for name in sys.modules if name.startswith(packages)])
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "[]"
