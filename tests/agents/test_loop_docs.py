"""Runs what docs/guides/tool-loop.md and its examples show."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.agents.turns import Turn, calling, endpoint, loop_trial, results_in
from tests.conftest import ROOT
from tests.local_model import EXAMPLE, local_model  # noqa: F401
from tests.manual import blocks
from tests.runs import serving, trial_of, write
from trialbook.agents.loop import LoopAgentSpec
from trialbook.book.reading import read_trials
from trialbook.suite.tools import BUILT_IN_TOOLS, McpSpec

pytestmark = pytest.mark.usefixtures("here")

PAGE = (ROOT / "docs/guides/tool-loop.md").read_text()
FIRST_SUITE, SCHEMAS, SERVERS, SCRIPTED, PLAYED = blocks("docs/guides/tool-loop.md", "yaml")
REFUND, SOLVE = blocks("docs/guides/tool-loop.md", "python")


def defined(source, name):
    exec(source, names := {})
    return names[name]


def test_the_tools_that_are_given_as_schemas():
    write(
        "shop.py", "def refund(order, state): return order\ndef serve(name, arguments, state): return name\n"
    )
    write("tools.json", '[{"name": "track", "parameters": {"type": "object"}}]')

    def agent(prompt, trial):
        return f"{trial.call('refund', order='A1')} {trial.call('track')}"

    assert trial_of(agent, **YAML(typ="safe", pure=True).load(SCHEMAS)).answer == "A1 track"


def test_the_first_suite(cli):
    def repeat_the_result(request):
        return Turn(results_in(request.json)[0])(request)

    with serving(calling("calculator", expression="1234 × 5678"), repeat_the_result) as server:
        write("suite.yaml", FIRST_SUITE.replace("http://127.0.0.1:8080", server.url))
        assert cli("run", "suite.yaml", "--json").json["systems"][0]["score"]["value"] == 1


def test_the_tool_and_the_conversations():
    turns = [*(calling("refund", order="A17", cents=cents, to="card") for cents in (0, "3")), Turn("ok")]
    _, requests = loop_trial(*turns, tools=[defined(REFUND, "refund")], setup=lambda: {"refunds": []})
    assert ["greater than 0" in result for result in results_in(requests[-1])] == [True, False]

    solve, read = defined(SOLVE, "solve"), YAML(typ="safe", pure=True).load
    scripted = trial_of(solve, {"prompt": "My order", "expect": "x", **read(SCRIPTED)})
    assert [step.output for step in scripted.steps] == ["It is A17.", "Thank you.", None]
    with serving(Turn("[END]")) as user:
        played = trial_of(solve, {"expect": "x", **read(PLAYED)}, user_model={**endpoint(user), "model": "u"})
    assert played.answer == "You said: go"
    assert [McpSpec(**server).prefix for server in read(SERVERS)["mcp"].values()] == ["", "crm_"]


def test_every_key_and_built_in_tool_is_on_the_page():
    keys = {*LoopAgentSpec.model_fields, *McpSpec.model_fields, *BUILT_IN_TOOLS} - {"gemini"}
    assert [key for key in keys if not re.search(rf"[`{{ ]{key}[`:(]", PAGE)] == []


@pytest.mark.slow
def test_the_refund_desk(cli, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    shutil.copytree(ROOT / "examples" / "refund_desk", ".", dirs_exist_ok=True)
    damaged = [
        *(calling("refund_policy"), Turn("Which order?"), calling("look_up", order="A17")),
        *(
            Turn("Card or voucher?"),
            calling("refund", order="A17", cents=1990, to="card"),
            Turn("19.90 is paid."),
        ),
    ]
    unwanted = [
        *(Turn("Which order?"), Turn("B52, and a voucher please.")),
        *(calling("refund", order="B52", cents=5000, to="voucher"), Turn("Done."), Turn("[END]")),
    ]
    with serving(*damaged, *unwanted) as server:
        write("suite.yaml", Path("suite.yaml").read_text().replace("http://127.0.0.1:8080", server.url))
        assert cli("run", "suite.yaml", "--concurrency", 1, "--book", "desk.db").code == 0
    right, too_much = read_trials(Path("desk.db"))
    assert "less 10 %" in right.steps[1].output
    assert [verdict.met for verdict in (*right.verdicts, *too_much.verdicts)] == [True, True, False]


@pytest.mark.slow
def test_a_real_model_runs_errands(local_model, cli):  # noqa: F811
    before = local_model.counts()
    subprocess.run([sys.executable, EXAMPLE / "run_errands.py", local_model.spec["openai"]], check=True)
    read, made = (after - then for after, then in zip(local_model.counts(), before, strict=True))
    trials = list(read_trials(Path("local.db")))
    assert len(trials) == 3
    assert {trial.status for trial in trials} <= {"ok", "agent_error"}
    # A tool that turned the model's order down was run, too.
    errors = [step.error for trial in trials for step in trial.steps if step.kind == "tool"]
    assert any(error is None or error.startswith(("ValueError", "ToolOutage")) for error in errors)
    assert sum(trial.input_tokens - trial.cached_tokens for trial in trials) == read > 0
    assert sum(trial.output_tokens for trial in trials) == made > 0
    assert (
        "assistant (smollm2, " in cli(*re.search(r"^trialbook (show .*)", PAGE, re.MULTILINE)[1].split()).out
    )


@pytest.mark.slow
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("wire", ["chat", "responses", "anthropic"])
def test_a_real_server_takes_each_format(local_model, wire, stream):  # noqa: F811
    def get_weather(city: str) -> str:
        """Today's weather."""
        return "snow"

    url = (
        {"anthropic": local_model.origin}
        if wire == "anthropic"
        else {"openai": local_model.spec["openai"], "api": wire}
    )
    agent = {**url, "stream": stream, "max_steps": 3, "max_tokens": 40, "params": {"temperature": 0}}
    task = {"prompt": "Find out if it will rain in Paris.", "expect": "no"}
    before = local_model.counts()
    trial = trial_of(agent, task, system={"model": local_model.name}, tools=[get_weather], timeout=600)
    read, made = (after - then for after, then in zip(local_model.counts(), before, strict=True))
    assert [step.kind for step in trial.steps] == ["model", "tool", "model"], trial.error
    assert (trial.steps[1].input, trial.steps[1].output) == ({"city": "Paris"}, "snow")
    assert (trial.input_tokens - trial.cached_tokens, trial.output_tokens) == (read, made)
