import asyncio
import json
import socket
import threading
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

import trialbook
from tests.models.gateway.clients import calling, post
from tests.models.gateway.vendors import JSON, PRICES, STREAM, chat, cost_of, events, model
from tests.runs import Reply, serving, trial_of, trials_of

pytestmark = pytest.mark.usefixtures("here")

ASKED = {"model": "m", "messages": [{"role": "user", "content": "go"}]}


@pytest.fixture(autouse=True)
def real_key(monkeypatch):
    monkeypatch.setenv("REAL", "the-real-key")


def through(server, vendor="openai", **system):
    url = f"{server.url}/v1" if vendor == "openai" else server.url
    return {"system": {"endpoint": {vendor: url, "key_env": "REAL"}, **system}, "prices": PRICES}


async def by_chat(client, stream):
    reply = await client.chat.completions.create(**ASKED, stream=stream)
    if stream:
        return "".join([chunk.choices[0].delta.content or "" async for chunk in reply])
    return reply.choices[0].message.content


async def by_responses(client, stream):
    reply = await client.responses.create(model="m", input="go", stream=stream)
    return "".join([getattr(event, "delta", "") async for event in reply]) if stream else reply.output_text


async def by_messages(client, stream):
    if stream:
        async with client.messages.stream(**ASKED, max_tokens=9) as reply:
            return await reply.get_final_text()
    return (await client.messages.create(**ASKED, max_tokens=9)).content[0].text


@pytest.mark.parametrize(
    ("vendor", "calls"), [("openai", (by_chat, by_responses)), ("anthropic", (by_messages,))]
)
def test_the_official_sdks_get_exact_usage_at_concurrency_64(vendor, calls):
    sdk = pytest.importorskip(vendor)
    shared = (sdk.AsyncOpenAI if vendor == "openai" else sdk.AsyncAnthropic)(api_key="-", max_retries=0)
    together = asyncio.Barrier(64)

    async def agent(prompt, trial):
        headers = {"X-Tokens": str(100 + trial.number)}
        client = shared.with_options(base_url=trial.base_url, api_key=trial.api_key, default_headers=headers)
        await together.wait()
        (answer,) = {await call(client, stream) for call in calls for stream in (False, True)}
        return answer

    with serving(model) as server:
        trials = trials_of(agent, trials=64, concurrency=64, **through(server, vendor))
    count = 2 * len(calls)
    for number, trial in enumerate(trials, 1):
        assert (trial.error, trial.answer, trial.faults) == (None, "ok", 0)
        assert (trial.input_tokens, trial.cached_tokens) == (count * (100 + number), count * 40)
        assert (trial.output_tokens, trial.cost_usd) == (
            count * 7,
            pytest.approx(count * cost_of(100 + number)),
        )
        assert [(step.kind, step.name) for step in trial.steps] == [("model", "m")] * count
    header, sent = (
        ("Authorization", "Bearer the-real-key") if vendor == "openai" else ("x-api-key", "the-real-key")
    )
    assert {request.headers[header] for request in server.requests} == {sent}
    assert not any("trialbook-" in str(request.headers) for request in server.requests)


@pytest.mark.parametrize(
    "how", ["generateContent?", "streamGenerateContent?alt=sse&", "streamGenerateContent?"]
)
def test_gemini(how):
    def agent(prompt, trial):
        return post(trial, f"/v1beta/models/m:{how}key={trial.api_key}", {"model": None}, headers={})[0]

    with serving(model) as server:
        trial = trial_of(agent, **through(server, "gemini"))
    (request,) = server.requests
    assert (request.path, request.headers["x-goog-api-key"]) == (
        f"/v1beta/models/m:{how[:-1]}",
        "the-real-key",
    )
    assert (trial.answer, trial.input_tokens, trial.output_tokens) == ("200", 100, 7)
    assert trial.cost_usd == pytest.approx(cost_of(100))


@pytest.mark.parametrize("options", [{}, {"stream_options": {"include_usage": True}}])
def test_a_stream_arrives_as_the_endpoint_would_send_it(options):
    body = {"stream": True, **options}
    with serving(model) as server:
        trial = trial_of(lambda prompt, trial: post(trial, body=body)[1], **through(server))
    assert (trial.answer.encode(), trial.output_tokens) == (chat(body, 100), 7)


def test_a_stream_is_passed_on_before_it_ends():
    first_seen = threading.Event()
    first, rest = chat({"stream": True}, 100).split(b"\n\n", 1)

    def slow(request):
        request.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n" + first + b"\n\n")
        if first_seen.wait(20):
            request.wfile.write(rest)
        return Reply(status=None)

    def agent(prompt, trial):
        import openai

        client = openai.OpenAI(base_url=trial.base_url, api_key=trial.api_key)
        return [first_seen.set() for _ in client.chat.completions.create(**ASKED, stream=True)]

    with serving(slow) as server:
        trial = trial_of(agent, **through(server))
    assert (trial.answer, trial.faults) == ("[null, null]", 0)


def test_only_a_running_trials_token_and_only_model_calls_get_through():
    earlier = []

    def agent(prompt, trial):
        earlier.append(SimpleNamespace(base_url=trial.base_url, api_key=trial.api_key))
        return [
            post(earlier[0])[0],
            post(trial, headers={})[0],
            post(trial, headers={"Authorization": "Bearer the-real-key"})[0],
            post(trial, "/v1/files")[0],
            post(trial, "/v1/models/../files", method="GET")[0],
        ]

    with serving(model) as server:
        trials = trials_of(agent, trials=2, concurrency=1, **through(server))
    assert [json.loads(t.answer) for t in trials] == [[200, 401, 401, 404, 404], [401, 401, 401, 404, 404]]
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "quoting",
    [
        lambda key: Reply({"error": key}, 400),
        lambda key: Reply({"error": key}),
        lambda key: Reply(events({"error": {"message": key}}), headers=STREAM),
        lambda key: Reply({}, headers={"X-Seen": key}),
    ],
)
def test_the_key_is_not_passed_back(quoting):
    def agent(prompt, trial):
        with socket.create_connection(("127.0.0.1", urlsplit(trial.base_url).port)) as gateway:
            head = f"POST /v1/chat/completions HTTP/1.0\r\nAuthorization: Bearer {trial.api_key}"
            gateway.sendall(f"{head}\r\nContent-Length: 2\r\n\r\n{{}}".encode())
            return b"real" in gateway.makefile("rb").read()

    with serving(lambda request: quoting(request.headers["Authorization"])) as server:
        assert (trial_of(agent, **through(server)).answer, len(server.requests)) == ("false", 1)


@pytest.mark.parametrize(("name", "cost"), [("m", 0), ("no-such-model", None)])
def test_a_trial_whose_calls_were_all_turned_down_is_free_where_its_model_has_a_price(name, cost):
    with serving(Reply(status=400)) as server:
        trial = trial_of(calling(model=name), **through(server))
    assert (trial.faults, trial.steps, trial.input_tokens, trial.cost_usd) == (0, [], 0, cost)


def test_an_agent_that_hangs_up_at_the_last_choice_is_metered():
    hung_up = threading.Event()
    *choices, usage, _, _ = chat({"stream": True, "stream_options": {"include_usage": True}}, 100).split(
        b"\n\n"
    )

    def late_usage(request):
        request.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        request.wfile.write(b"\n\n".join([*choices, b""]))
        if not hung_up.wait(0.3):
            request.wfile.write(usage + b"\n\n")
        return Reply(status=None)

    def agent(prompt, trial):
        import openai

        client = openai.OpenAI(base_url=trial.base_url, api_key=trial.api_key)
        with client.chat.completions.create(**ASKED, stream=True) as chunks:
            next(chunk for chunk in chunks if chunk.choices[0].finish_reason)
        hung_up.set()
        return "ok"

    with serving(late_usage) as server:
        trial = trial_of(agent, caps={"usd": 5}, **through(server))
    assert (trial.answer, trial.cost_usd) == ("ok", pytest.approx(cost_of(100)))


@pytest.mark.parametrize(
    ("reply", "kind", "cost_known"),
    [
        (Reply(status=429), "rate_limit", True),
        (Reply(status=503), "server_error", True),
        (Reply(status=None), "connection", False),
        (Reply(events({"choices": []}), headers=STREAM), "cut_stream", False),
        (Reply(events({"error": {"message": "overloaded"}}), headers=STREAM), "server_error", False),
    ],
)
def test_real_faults_reach_the_agent_and_a_call_without_usage_leaves_the_cost_unknown(
    reply, kind, cost_known
):
    def agent(prompt, trial):
        return [calling()(prompt, trial) for _ in range(2)][-1]

    with serving(reply, model) as server:
        trial = trial_of(agent, **through(server))
    assert (trial.answer, [fault.kind for fault in trial.fault_log], trial.agent_faults) == ("ok", [kind], 1)
    assert trial.cost_usd == (pytest.approx(cost_of(100)) if cost_known else None)
    assert trial.spent_usd == pytest.approx(cost_of(100))


def test_an_endpoint_that_is_not_there_costs_nothing():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        server = SimpleNamespace(url=f"http://127.0.0.1:{unheard.getsockname()[1]}")
        trial = trial_of(calling(), **through(server))
    assert (trial.answer, trial.fault_log[0].kind, trial.spent_usd) == ("gave up", "connection", 0)


@pytest.mark.parametrize(
    ("name", "cost"), [("no-such-model", None), ("gpt-4o", (60 * 2.5 + 40 * 1.25 + 7 * 10) / 1e6)]
)
def test_listed_and_unknown_prices(name, cost):
    with serving(model) as server:
        trial = trial_of(calling(model=name), **through(server))
    assert (trial.input_tokens, trial.cost_usd) == (100, cost and pytest.approx(cost))


@pytest.mark.parametrize(
    ("reply", "says"),
    [
        (Reply(status=401), "Check the key in REAL"),
        (Reply({"error": {"code": "insufficient_quota"}}, 429, JSON), "quota"),
    ],
)
def test_a_denial_stops_the_system_and_stores_no_trial(reply, says):
    with serving(reply) as server:
        system = {"name": "s", "agent": {"python": calling(tries=3)}, **through(server)["system"]}
        tasks = [{"id": "t", "prompt": "go", "expect": "ok"}]
        run = trialbook.run({"systems": [system], "tasks": tasks, "trials": 3, "concurrency": 1})
    assert (run.finished, run.systems, len(server.requests)) == (False, (), 1)
    assert says in run.warnings[0].message
    assert b"the-real-key" not in Path(run.book).read_bytes()


def test_a_system_without_an_endpoint_has_no_metered_url():
    trial = trial_of(calling())
    assert (trial.status, "no `endpoint`" in trial.error) == ("infra_error", True)
