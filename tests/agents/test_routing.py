"""Agents whose clients know nothing of trialbook. Every address here is a loopback server of the test's."""

import asyncio
import contextvars
import json
import multiprocessing
import os
import queue
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from pathlib import Path

import aiohttp
import httpx2
import pytest
import requests

import trialbook
from tests.conftest import ROOT
from tests.manual import blocks
from tests.models.gateway import vendors
from tests.runs import Reply, serving, trial_of, trials_of, write
from trialbook.agents.routing.addresses import DEFAULT_URLS
from trialbook.book.reading import read_trials

pytestmark = pytest.mark.usefixtures("here")

COUNT = 8
#: A trial's prompt is the number of input tokens that the model reports for it.
TASKS = [{"id": f"t{at}", "prompt": str(100 + at), "expect": "ok"} for at in range(COUNT)]


def counting(request):
    if request.path.endswith("/messages"):
        return Reply(
            vendors.messages(request.json, int(request.json["messages"][-1]["content"])), headers=vendors.JSON
        )
    body = vendors.chat(request.json, int(request.json["messages"][-1]["content"]))
    return Reply(body, headers=vendors.STREAM if isinstance(body, bytes) else vendors.JSON)


@pytest.fixture
def model():
    with serving(counting) as server:
        yield server


@pytest.fixture(autouse=True)
def vendor(monkeypatch):
    """Stands in for the vendors' own servers, and for a proxy. No variable names a key or a URL."""
    with serving(counting) as server:
        for name in DEFAULT_URLS:
            monkeypatch.setitem(DEFAULT_URLS, name, server.url + ("/v1" if name == "openai" else ""))
        for name in list(os.environ):
            if name.startswith(("OPENAI_", "ANTHROPIC_")) or name.lower().endswith("_proxy"):
                monkeypatch.delenv(name)
        yield server


def body(prompt):
    return {"model": "m", "messages": [{"role": "user", "content": prompt}]}


def ask(server, prompt):
    reply = requests.post(f"{server.url}/v1/chat/completions", json=body(prompt), timeout=30)
    return reply.json()["choices"][0]["message"]["content"]


def run(agent, model, tasks=TASKS, endpoint=None, options=None, **suite):
    system = {"name": "s", "agent": {"python": agent}, "endpoint": endpoint or {"openai": f"{model.url}/v1"}}
    suite = {"systems": [system], "tasks": tasks, "concurrency": COUNT, **suite}
    return trialbook.run(suite, book="b.db", **options or {})


def stored():
    return list(read_trials(Path("b.db")))


def codes(result):
    return {warning.code for warning in result.warnings}


def assert_each_has_its_own(result, calls=1):
    got = {trial.task: (trial.status, trial.error, trial.input_tokens) for trial in stored()}
    assert got == {task["id"]: ("ok", None, calls * int(task["prompt"])) for task in TASKS}
    assert not codes(result) & {"endpoint-unused", "calls-untied", "calls-late", "calls-unmetered"}


SDKS = {
    "openai": """
        from openai import OpenAI
        client = OpenAI()
        def solve(prompt):
            said = client.chat.completions.create(model="m", messages=[{"role": "user", "content": prompt}])
            return said.choices[0].message.content
    """,
    "openai, made in the trial": """
        from openai import OpenAI
        def solve(prompt):
            said = OpenAI().chat.completions.create(model="m", messages=[{"role": "user", "content": prompt}])
            return said.choices[0].message.content
    """,
    "openai, streamed on a new loop in each trial": """
        import asyncio
        from openai import AsyncOpenAI
        client = AsyncOpenAI()
        async def talk(prompt):
            messages = [{"role": "user", "content": prompt}]
            chunks = await client.chat.completions.create(model="m", messages=messages, stream=True)
            return "".join([chunk.choices[0].delta.content or "" async for chunk in chunks])
        def solve(prompt):
            return asyncio.run(talk(prompt))
    """,
    "anthropic": """
        from anthropic import AsyncAnthropic
        client = AsyncAnthropic()
        async def solve(prompt):
            messages = [{"role": "user", "content": prompt}]
            return (await client.messages.create(model="m", max_tokens=9, messages=messages)).content[0].text
    """,
}


@pytest.mark.parametrize("sdk", SDKS)
def test_a_client_with_no_url_or_key_reaches_the_endpoint(sdk, model, vendor, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "the-real-key")
    write("shop.py", SDKS[sdk])
    url = {"anthropic": model.url} if sdk == "anthropic" else {"openai": f"{model.url}/v1"}
    assert_each_has_its_own(run("shop:solve", model, endpoint={**url, "key_env": "MODEL_KEY"}))
    assert len(model.requests) == COUNT and not vendor.requests
    assert all("the-real-key" in str(request.headers) for request in model.requests)
    assert not any("stand-in" in str(request.headers) for request in model.requests)
    assert not {"OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY"} & {*os.environ}


OWN_TOOLS = """
    from openai import OpenAI
    client = OpenAI()
    def solve(prompt):
        tools = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]
        messages = [{"role": "user", "content": prompt}]
        while (said := client.chat.completions.create(model="m", messages=messages, tools=tools).choices[0].message).tool_calls:
            result = {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": "paid back"}
            messages += [said.model_dump(exclude_none=True), result]
        return said.content
"""  # noqa: E501


def refunding(request):
    messages = request.json["messages"]
    reply = vendors.chat(request.json, int(messages[0]["content"]))
    if len(messages) == 1:
        function = {"name": "refund", "arguments": json.dumps({"order": messages[0]["content"]})}
        calls = [{"id": "c1", "type": "function", "function": function}]
        reply["choices"][0]["message"] = {"role": "assistant", "content": None, "tool_calls": calls}
    return Reply(reply, headers=vendors.JSON)


@pytest.mark.parametrize("options", [{}, pytest.param({"workers": 2}, marks=pytest.mark.slow)])
def test_one_client_for_all_trials(options, monkeypatch):
    write("shop.py", OWN_TOOLS)
    tasks = [
        {**task, "criteria": [{"called": {"tool": "refund", "args": {"order": task["prompt"]}}}]}
        for task in TASKS
    ]
    with serving(refunding) as model:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{model.url}/v1")
        result = run("shop:solve", model, tasks, options=options)
    assert_each_has_its_own(result, calls=2)
    for trial in stored():
        assert all(verdict.met for verdict in trial.verdicts)
        assert [message.content for message in trial.messages] == [trial.prompt, None, "paid back", "ok"]


def with_httpx2(url, prompt):
    return httpx2.post(url, json=body(prompt)).json()


def with_requests(url, prompt):
    return requests.post(url, json=body(prompt), timeout=30).json()


def with_urllib(url, prompt):
    with urllib.request.build_opener().open(url, json.dumps(body(prompt)).encode()) as reply:
        return json.load(reply)


def with_aiohttp(url, prompt):
    async def post():
        async with (
            aiohttp.ClientSession(trust_env=True) as session,
            session.post(url, json=body(prompt)) as reply,
        ):
            return await reply.json()

    return asyncio.run(post())


@pytest.mark.parametrize("post", [with_httpx2, with_requests, with_urllib, with_aiohttp])
def test_a_url_in_the_code_is_metered_and_no_proxy_is_used(post, model, vendor, monkeypatch):
    monkeypatch.setenv("http_proxy", vendor.url)
    url = f"{model.url}/v1/chat/completions"
    assert_each_has_its_own(run(lambda prompt: post(url, prompt)["choices"][0]["message"]["content"], model))
    assert not vendor.requests


def test_the_handles_url_is_not_sent_to_a_proxy(model, vendor, monkeypatch):
    monkeypatch.setenv("http_proxy", vendor.url)

    def agent(prompt, trial):
        headers = {"Authorization": f"Bearer {trial.api_key}"}
        return httpx2.post(f"{trial.base_url}/chat/completions", json=body(prompt), headers=headers).text

    assert_each_has_its_own(run(agent, model))
    assert not vendor.requests


@pytest.mark.parametrize("way", ["thread", "executor", "callback", "ThreadPool", "to_thread", "loop"])
def test_calls_from_other_threads_land_on_their_trials(way, model):
    """Two threads serve all trials, and each was started by whichever trial came first."""
    together, loop, started = threading.Barrier(COUNT), asyncio.new_event_loop(), threading.Lock()
    background = threading.Thread(target=loop.run_forever, daemon=True)

    async def on_loop(prompt):
        return await asyncio.to_thread(ask, model, prompt)

    def agent(prompt):
        together.wait(30)
        answers = queue.SimpleQueue()
        if way == "thread":
            threading.Thread(target=lambda: answers.put(ask(model, prompt))).start()
        elif way == "executor":
            return executor.submit(ask, model, prompt).result()
        elif way == "callback":
            executor.submit(threading.Event().wait, 0.01).add_done_callback(
                lambda _: answers.put(ask(model, prompt))
            )
        elif way == "ThreadPool":
            return pool.starmap(ask, [(model, prompt)])[0]
        elif way == "to_thread":
            return on_loop(prompt)
        else:
            if started.acquire(blocking=False):
                background.start()
            return asyncio.run_coroutine_threadsafe(on_loop(prompt), loop).result()
        return answers.get()

    with ThreadPoolExecutor(2) as executor, ThreadPool(2) as pool:
        result = run(agent, model)
    loop.call_soon_threadsafe(loop.stop)
    assert_each_has_its_own(result)


WORKER = """
    import queue, threading, requests
    jobs, started = queue.Queue(), threading.Lock()
    def work():
        while True:
            prompt, answers = jobs.get()
            try:
                body = {{"model": "m", "messages": [{{"role": "user", "content": prompt}}]}}
                answers.put(requests.post("{url}/v1/chat/completions", json=body).text)
            except Exception as error:
                answers.put(str(error))
    def start():
        if started.acquire(blocking=False):
            threading.Thread(target=work, daemon=True).start()
    {at_import}
    def solve(prompt):
        start()
        jobs.put((prompt, answers := queue.Queue()))
        return answers.get()
"""


@pytest.mark.parametrize("at_import", ["start()", ""])
def test_a_worker_of_the_agents_own_stops_the_system(at_import, model, monkeypatch):
    monkeypatch.setattr("trialbook.agents.routing.router._GRACE_SECONDS", 0.2)
    write("shop.py", WORKER.format(url=model.url, at_import=at_import))
    result = run("shop:solve", model)
    (stopped,) = [warning for warning in result.warnings if warning.code == "system-stopped"]
    assert "ThreadPoolExecutor" in stopped.message
    assert not stored()


@pytest.mark.parametrize("carries_context", [False, True])
def test_a_task_that_serves_all_trials_needs_their_contexts(carries_context, model, monkeypatch):
    monkeypatch.setattr("trialbook.agents.routing.router._GRACE_SECONDS", 2 if carries_context else 0.2)
    jobs, workers = asyncio.Queue(), []

    async def call(prompt, answer):
        async with httpx2.AsyncClient(verify=False) as client:
            answer.set_result((await client.post(f"{model.url}/v1/chat/completions", json=body(prompt))).text)

    async def work():
        while True:
            context, *job = await jobs.get()
            await (asyncio.create_task(call(*job), context=context) if carries_context else call(*job))

    async def agent(prompt):
        workers[:] = workers or [asyncio.create_task(work())]
        jobs.put_nowait((contextvars.copy_context(), prompt, answer := asyncio.Future()))
        return await answer

    result = run(agent, model)
    workers[0].get_loop().call_soon_threadsafe(workers[0].cancel)
    if carries_context:
        assert_each_has_its_own(result)
    else:
        assert "system-stopped" in codes(result) and not stored()


def test_a_call_from_a_forked_process_is_refused(model):
    def agent(prompt):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.apply(with_requests, (f"{model.url}/v1/chat/completions", prompt))

    run(agent, model, TASKS[:1])
    assert "forked process" in stored()[0].error and not model.requests


def test_the_guide_shows_the_example():
    example = ROOT / "examples" / "frameworks" / "langgraph"
    for language, name in (("python", "agent.py"), ("yaml", "suite.yaml")):
        shown = blocks("docs/guides/frameworks.md", language)
        assert shown and all(block in (example / name).read_text() for block in shown)


def test_a_call_that_is_left_behind_does_not_stop_the_system():
    arrived, ended = threading.Event(), threading.Event()

    def slow(request):
        arrived.set()
        ended.wait(30)
        return counting(request)

    def in_background():
        with pytest.raises(requests.ConnectionError):
            ask(model, "100")
        with pytest.raises(requests.ConnectionError, match="has ended"):
            ask(model, "100")
        ended.set()

    def agent(prompt):
        threading.Thread(target=in_background).start()
        arrived.wait(30)
        return "ok"

    with serving(slow) as model:
        result = run(agent, model, TASKS[:1], teardown=lambda: ended.wait(30))
    assert [(trial.status, trial.input_tokens) for trial in stored()] == [("ok", None)]
    assert "calls-late" in codes(result) and len(model.requests) == 1


def test_calls_of_the_suites_code_are_not_the_agents(model):
    def call():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(ask, model, "5000").result() == "ok"

    async def async_tool():
        return await asyncio.to_thread(call)

    def agent(prompt, trial):
        assert trial.call("plain") and trial.call("awaited")
        return ask(model, prompt)

    tasks = [{**task, "criteria": [{"python": lambda answer: call()}]} for task in TASKS]
    result = run(agent, model, tasks, setup=call, teardown=call, tools={"plain": call, "awaited": async_tool})
    assert_each_has_its_own(result)
    assert len(model.requests) == 6 * COUNT


def test_the_callers_own_call_goes_through_and_is_noted(model):
    running = threading.Event()
    with ThreadPoolExecutor(1) as own:
        answer = own.submit(lambda: running.wait(30) and ask(model, "5000"))
        result = run(
            lambda prompt: (running.set(), answer.result(), ask(model, prompt))[-1], model, TASKS[:1]
        )
    assert answer.result() == "ok" and stored()[0].input_tokens == 100
    assert "calls-untied" in codes(result)


def test_other_addresses_are_left_alone_and_an_unused_endpoint_is_noted(model):
    with serving(counting) as other:
        result = run(lambda prompt: ask(other, prompt), model)
    assert len(other.requests) == COUNT and not model.requests
    assert {trial.input_tokens for trial in stored()} == {None}
    assert "endpoint-unused" in codes(result) & codes(trialbook.score("b.db"))


def test_a_resumed_run_remembers_that_the_endpoint_was_called(model):
    def agent(prompt):
        if prompt == "100":
            return ask(model, prompt)
        raise trialbook.InfraError("not today")

    run(agent, model, TASKS[:2])
    result = run(agent, model, TASKS[:2], options={"resume": True, "retry_errors": True})
    assert "retried-errors" in codes(result) and "endpoint-unused" not in codes(result)


def test_a_request_that_the_gateway_does_not_meter_is_left_alone_and_noted():
    with serving(Reply({"flagged": False})) as model:
        result = run(lambda _: requests.post(f"{model.url}/v1/moderations", json={}).text, model, TASKS[:1])
    assert stored()[0].answer == '{"flagged": false}'
    (notice,) = [warning for warning in result.warnings if warning.code == "calls-unmetered"]
    assert "/v1/moderations" in notice.message


def test_one_module_serves_two_endpoints(model):
    write("shop.py", SDKS["openai"].replace("OpenAI()", f"OpenAI(base_url='{model.url}/v1')"))
    with serving(counting) as second:
        systems = [
            {"name": name, "agent": {"python": "shop:solve"}, "endpoint": {"openai": f"{server.url}/v1"}}
            for name, server in (("first", model), ("second", second))
        ]
        trialbook.run({"systems": systems, "tasks": TASKS, "concurrency": COUNT}, book="b.db")
    assert len(model.requests) == len(second.requests) == COUNT
    assert [trial.input_tokens for trial in stored()] == [int(trial.prompt) for trial in stored()]


def test_the_stand_in_key_is_never_sent_to_the_vendor(model, vendor):
    write("shop.py", SDKS["openai"].replace("OpenAI()", "OpenAI(max_retries=0)"))
    run("shop:solve", model, [{"id": "t", "prompt": "100", "criteria": [{"python": "shop:solve"}]}])
    (trial,) = stored()
    assert trial.status == "grader_error" and "this client has no key" in trial.traceback
    assert not vendor.requests


def test_caps_hold(model):
    def agent(prompt):
        while True:
            ask(model, prompt)

    run(agent, model, TASKS[:1], caps={"calls": 3})
    assert "cap of 3 calls" in stored()[0].error and len(model.requests) == 3


def test_every_patch_is_undone(model):
    patched = [threading.Thread, ThreadPoolExecutor, ThreadPool, type(os.environ), httpx2.HTTPTransport]
    patched += [requests.adapters.HTTPAdapter, aiohttp.ClientRequest, urllib.request.AbstractHTTPHandler]
    before = [dict(vars(kind)) for kind in patched]
    run(lambda prompt: ask(model, prompt), model, TASKS[:1])
    assert [dict(vars(kind)) for kind in patched] == before


def styled(prompt, style, trial, notes=None):
    notes.append(trial.number)
    return f"{style} {notes}"


def test_args_reach_the_function_afresh_in_each_trial():
    agent = {"python": styled, "args": {"style": "terse", "notes": []}}
    trials = trials_of(agent, {"expect": "ok"}, trials=2)
    assert [trial.answer for trial in trials] == ["terse [1]", "terse [2]"]


def test_an_argument_in_second_place_is_not_the_handle():
    assert trial_of({"python": lambda prompt, word: word, "args": {"word": "ok"}}).answer == "ok"


@pytest.mark.parametrize(
    ("args", "error"),
    [
        ({"stile": "terse"}, "has no 'stile' for its args. Did you mean 'style'"),
        ({"notes": []}, "missing a required argument: 'style'"),
        ({"style": "terse", "prompt": "x"}, "multiple values for argument 'prompt'"),
    ],
)
def test_a_mistake_in_args_is_reported_before_the_run(args, error, here):
    with pytest.raises(trialbook.TrialbookError, match=error):
        trial_of({"python": styled, "args": args})
    assert not list(here.rglob("*.db"))


def test_a_call_of_another_vendors_model_is_no_blind_pass(model, monkeypatch):
    with serving(Reply({"content": []})) as other:
        monkeypatch.setitem(DEFAULT_URLS, "anthropic", other.url)

        def agent(prompt):
            requests.post(f"{other.url}/v1/messages", json=body(prompt), timeout=30)
            return ask(model, prompt)

        result = run(agent, model, [{"id": "t", "prompt": "100", "criteria": [{"not_called": "refund"}]}])
    assert {"calls-unmetered", "steps-unseen"} <= codes(result)
