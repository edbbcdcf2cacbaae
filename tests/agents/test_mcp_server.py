"""A trial's tools, as agents outside the process reach them."""

import asyncio
import json
import re
import runpy
import shutil
import sys
import urllib.error
import urllib.request

import mcp
import pytest

import trialbook
from tests.agents.harnesses import scripted_model as scripted
from tests.agents.harnesses.installs import search_path
from tests.conftest import ROOT
from tests.isolation.sandbox.marks import needs_sandbox
from tests.runs import OK, Reply, serving, trial_of, trials_of
from trialbook.agents.harnesses.agent import PRESETS

pytestmark = pytest.mark.usefixtures("here")

EXAMPLE = ROOT / "examples" / "mcp_agent" / "agent.py"


def add(amount: int, state) -> int:
    """Adds to the total."""
    state.append(amount)
    return sum(state)


def using(work):
    """A script for `serving`: an HTTP agent that does this with an official MCP client."""

    async def connect(request):
        async with mcp.Client(request.json["mcp_url"]) as client:
            return await work(client)

    return lambda request: Reply({"result": asyncio.run(connect(request))})


def test_the_example_command_passes_errands(cli):
    shutil.copy(EXAMPLE, ".")
    agent = f"{sys.executable} agent.py {{context}}"
    ran = cli("run", "starter:errands", "--task", "ride-01", "--trials", 1, "--agent", agent, "--json")
    metrics = ran.json["systems"][0]["metrics"]
    assert (metrics["pass@1"]["value"], "msa" in metrics) == (1, True), ran.err


def test_an_http_agent_passes_errands_and_recovers_from_outages():
    book_a_ride = runpy.run_path(str(EXAMPLE))["book_a_ride"]

    def agent(request):
        return Reply({"result": asyncio.run(book_a_ride(request.json["mcp_url"], request.json["context"]))})

    with serving(agent) as server:
        suite = trialbook.starter("errands", server.url) | {"faults": {"tool_outage": 0.3, "clean": False}}
        (system,) = trialbook.run(suite, task="ride-*", trials=1).systems
    assert (system.trials, system.metrics["pass@1"].value, system.metrics["err_agent"].value) == (6, 1, 1)


def test_calls_are_checked_and_recorded_with_each_trials_own_state():
    async def work(client):
        listed = {tool.name: tool.input_schema["required"] for tool in (await client.list_tools()).tools}
        calls = [
            ("add", {"amount": "2"}),
            ("add", {"amount": "x"}),
            ("ask_person", {"question": "?"}),
            ("add", {"amount": 3}),
        ]
        results = [await client.call_tool(*call) for call in calls]
        return [listed, [result.is_error or result.content[0].text for result in results]]

    task = {"hints": ["Add 3."], "criteria": [{"called": {"tool": "add", "args": {"amount": 2}}}]}
    with serving(using(work)) as server:
        trials = trials_of({"http": server.url}, task, trials=2, tools=[add], setup=list)
    for trial in trials:
        assert json.loads(trial.answer) == [
            {"add": ["amount"], "ask_person": ["question"]},
            ["2", True, "Add 3.", "5"],
        ]
        assert (trial.verdicts[0].met, trial.interventions, trial.steps_total, trial.steps_correct) == (
            True,
            1,
            4,
            3,
        )


def test_an_http_agent_works_on_files():
    async def work(client):
        text = (await client.call_tool("read_file", {"path": "in.txt"})).content[0].text
        await client.call_tool("write_file", {"path": "out.txt", "text": text.upper()})
        return "done"

    task = {"files": {"in.txt": "hello"}, "criteria": [{"file": "out.txt", "equals": "HELLO"}]}
    with serving(using(work)) as server:
        assert trial_of({"http": server.url}, task, tools=["read_file", "write_file"]).verdicts[0].met


def test_a_url_ends_with_its_trial_and_nonsense_gets_an_error():
    def post(url, data):
        try:
            return json.load(urllib.request.urlopen(url, data))["error"]["code"]
        except urllib.error.HTTPError as error:
            return error.code

    def agent(request):
        first = server.requests[0].json["mcp_url"]
        return Reply({"result": [post(first, b"[1"), post(first, b'{"id": 1, "method": "nothing"}')]})

    with serving(agent) as server:
        trials = trials_of({"http": server.url}, trials=2, concurrency=1, tools=[add], setup=list)
    assert [json.loads(trial.answer) for trial in trials] == [[-32600, -32601], [404, 404]]


def test_a_broken_rig_is_no_failure_of_the_agent():
    def broken():
        raise trialbook.InfraError("the database is gone")

    async def work(client):
        await client.call_tool("broken", {})
        return "ok"

    def agent(request):
        try:
            return using(work)(request)
        except Exception:
            return OK

    with serving(agent) as server:
        trial = trial_of({"http": server.url}, tools=[broken])
    assert (trial.status, trial.error) == ("infra_error", "the tool 'broken': the database is gone")


def run_harness(harness, model, monkeypatch):
    harness, *over_acp = harness.split()
    monkeypatch.setenv("PATH", search_path(harness))
    acp = {"acp": ["gemini", "--acp", "--model={model}"], "env": {"GEMINI_CLI_TRUST_WORKSPACE": "true"}}
    agent = acp if over_acp else {"harness": harness}
    protocol = PRESETS[harness].protocols[0]
    openai = protocol in ("chat", "responses")
    endpoint = {"openai": f"{model.url}/v1", "api": protocol} if openai else {protocol: model.url}
    task = {"criteria": [{"python": lambda state: state == [5]}]}
    system = {"model": "scripted", "endpoint": endpoint}
    return trial_of(agent, task, system=system, sandbox="required", tools={"add_up": add}, setup=list)


@pytest.mark.slow
@needs_sandbox
@pytest.mark.parametrize("harness", ["claude-code", "codex", "gemini-cli", "gemini-cli acp", "openhands"])
def test_a_real_harness_calls_a_tool_which_is_recorded_once(harness, monkeypatch):
    def next_move(body, command):
        history = json.dumps(body.get("messages") or body.get("input") or body.get("contents"))
        # Claude Code only names a server's tools, in a message, until the model searches for them.
        offered = re.search(r"(mcp_\w+|\b)add_up", json.dumps(body))
        extra = {"security_risk": "LOW"} if harness == "openhands" else {}
        if offered and not any(mark in history for mark in scripted.RESULT_MARKS):
            return "Let me see.", (offered[0], {"amount": 5, **extra})
        return scripted.ANSWER, None

    def responses(*move):
        """Codex offers a server's tools inside a namespace, which a call must name."""
        whole, events = scripted.responses(*move)
        for item in whole["output"][1:]:
            item["namespace"] = "mcp__trialbook"
        return whole, events

    monkeypatch.setattr(scripted, "next_move", next_move)
    monkeypatch.setitem(scripted.PROTOCOLS, "/responses", responses)
    with scripted.scripted_model("unused") as model:
        trial = run_harness(harness, model, monkeypatch)
    assert (trial.status, [verdict.met for verdict in trial.verdicts]) == ("ok", [True]), (
        trial.error,
        trial.steps,
    )
    assert [(step.name, step.output) for step in trial.steps if step.kind == "tool"] == [("add_up", 5)]
    assert not any(step.error for step in trial.steps)


@pytest.mark.slow
@needs_sandbox
@pytest.mark.parametrize("harness", ["pi", "mini-swe-agent"])
def test_a_harness_without_mcp_is_refused(harness, monkeypatch):
    with (
        scripted.scripted_model("unused") as model,
        pytest.raises(trialbook.TrialbookError, match="MCP server"),
    ):
        run_harness(harness, model, monkeypatch)
