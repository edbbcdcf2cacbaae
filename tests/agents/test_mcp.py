import socket
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

import trialbook
from tests.agents.turns import Turn, calling, loop_trial, results_in
from tests.runs import is_running, trial_of, trials_of, wait_until, write

pytestmark = pytest.mark.usefixtures("here")

# The older handshake, by hand: it starts far faster than the SDK's server, which the HTTP tests use.
SERVER = """
    import json, os, sys, time
    count = int(open("start").read())
    print("started", file=sys.stderr)
    schema = {"type": "object", "properties": {"by": {"type": "integer"}}}
    for line in sys.stdin:
        request = json.loads(line)
        params, reply = request.get("params") or {}, {"error": {"code": -32601, "message": "unknown"}}
        if request["method"] == "initialize":
            info = {"serverInfo": {"name": "s", "version": "1"}, "capabilities": {"tools": {}}}
            reply = {"result": {"protocolVersion": "2025-06-18", **info}}
        elif request["method"] == "tools/list":
            names = ["crash", "hang"] if params.get("cursor") else ["count.up"]
            more = {} if params.get("cursor") else {"nextCursor": "2"}
            reply = {"result": {"tools": [{"name": name, "inputSchema": schema} for name in names], **more}}
        elif params.get("name") == "crash":
            sys.exit("out of memory")
        elif params.get("name") == "hang":
            print(os.getpid(), file=sys.stderr)
            time.sleep(60)
        elif params.get("name"):
            count += params["arguments"].get("by", 1)
            reply = {"result": {"content": [{"type": "text", "text": str(count)}]}}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
    open(sys.argv[1], "w").write(f"{count} {os.environ.get('COUNTER_KEY')} {os.environ.get('OTHER')}")
"""
TASK = {"expect": "ok", "files": {"start": "10"}}


@pytest.fixture
def counter():
    write("counter.py", SERVER)
    return {"command": [sys.executable, "counter.py", "{workdir}/end"]}


@contextmanager
def http_server(statuses=()):
    """The SDK's own server. `statuses` answer tool calls first."""
    import uvicorn
    from mcp.server.mcpserver import MCPServer

    server, statuses, keys = MCPServer("shop", log_level="CRITICAL"), list(statuses), []

    @server.tool()
    def price(item: str, count: int = 1) -> int:
        """The price in cents."""
        return {"tea": 250}[item] * count

    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        keys.append(headers.get(b"authorization"))
        if statuses and headers.get(b"mcp-method") == b"tools/call":
            await send({"type": "http.response.start", "status": statuses.pop(0)})
            await send({"type": "http.response.body"})
        else:
            await inner(scope, receive, send)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        web = uvicorn.Server(uvicorn.Config(app, log_config=None, interface="asgi3"))
        thread = threading.Thread(target=web.run, args=([listener],))
        thread.start()

        def stop():
            web.should_exit = True
            thread.join()

        try:
            wait_until(lambda: web.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp", keys, stop
        finally:
            stop()


def test_each_trial_has_its_own_server_which_ends_before_grading(counter, monkeypatch):
    monkeypatch.setenv("COUNTER_KEY", "k")
    monkeypatch.setenv("OTHER", "o")

    def agent(prompt, trial):
        return [trial.call("count.up", 2), trial.tools["count.up"]()]

    task = {**TASK, "criteria": [{"python": lambda workdir: (workdir / "end").read_text() == "13 k None"}]}
    for trial in trials_of(agent, task, trials=2, mcp={"counter": {**counter, "key_env": "COUNTER_KEY"}}):
        assert (trial.answer, trial.verdicts[-1].met, trial.stderr) == ('["12", "13"]', True, "started\n")
        assert [(step.name, step.input) for step in trial.steps] == [
            ("count.up", {"by": 2}),
            ("count.up", {}),
        ]


def test_an_async_agent_and_a_server_named_by_a_task(counter):
    async def agent(prompt, trial):
        return [*trial.tools, await trial.call("my_count.up")]

    servers = {"counter": {**counter, "prefix": "my_"}}
    trial = trial_of(agent, {**TASK, "tools": ["counter"]}, mcp=servers, tools=["calculator"])
    assert trial.answer == '["my_count.up", "my_crash", "my_hang", "11"]'


def test_a_crash_is_not_the_agents_failure(counter):
    trial, _ = loop_trial(
        calling("count_up"), calling("crash"), Turn("ok"), task=TASK, mcp={"counter": counter}
    )
    assert (trial.steps[1].output, trial.status) == ("11", "infra_error")
    assert trial.error == "the MCP server 'counter' ended: out of memory"


def test_a_hung_server_ends_with_its_trial(counter):
    trial = trial_of(lambda prompt, trial: trial.call("hang"), TASK, mcp={"counter": counter}, timeout=2)
    assert trial.status == "timeout"
    assert not is_running(int(trial.stderr.split()[-1]))


def test_an_injected_outage_reaches_mcp_tools(counter):
    faults = {"tool_outage": 1, "clean": False}
    trial, _ = loop_trial(calling("count_up"), Turn("ok"), task=TASK, mcp={"counter": counter}, faults=faults)
    assert (trial.agent_faults, trial.stderr) == (1, None)


def test_http_with_a_key_bad_calls_and_outages(monkeypatch):
    monkeypatch.setenv("SHOP", "made-up")
    tea = calling("price", item="tea", count=2)
    with http_server([503]) as (url, keys, stop):
        turns = tea, tea, calling("price", count="x"), lambda request: stop() or tea(request), Turn("made-up")
        trial, requests = loop_trial(*turns, mcp={"shop": {"url": url, "key_env": "SHOP"}})
    offered = requests[0]["tools"][0]["function"]
    assert (offered["description"], offered["parameters"]["required"]) == ("The price in cents.", ["item"])
    busy, good, bad, down = results_in(requests[-1])
    assert (good, bad[:6], "item" in bad) == ("500", "Error:", True)
    assert all("did not answer" in result for result in (busy, down))
    assert (trial.agent_faults, trial.answer, set(keys)) == (2, "[redacted]", {None, b"Bearer made-up"})


@pytest.mark.parametrize(
    ("task", "more", "words"),
    [
        ({"expect": "ok"}, {}, "did not list its tools.*No such file or directory: 'start'"),
        ({**TASK, "tools": ["count_up"]}, {}, "Did you mean 'count.up'"),
        (TASK, {"tools": {"crash": "calculator"}}, "another tool named 'crash'"),
    ],
)
def test_mistakes_come_before_the_run(counter, task, more, words):
    with pytest.raises(trialbook.TrialbookError, match=words):
        trial_of(lambda prompt: "ok", task, mcp={"counter": counter}, **more)
    assert not Path("runs").exists()


def test_a_url_that_is_no_server_is_a_mistake():
    with socket.socket() as unused, pytest.raises(trialbook.TrialbookError, match="'shop' did not list"):
        unused.bind(("127.0.0.1", 0))
        trial_of(
            lambda prompt: "ok", mcp={"shop": {"url": f"http://127.0.0.1:{unused.getsockname()[1]}/mcp"}}
        )
