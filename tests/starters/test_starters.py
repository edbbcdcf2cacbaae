"""`init`, `demo`, and `run starter:NAME`."""

import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

import trialbook
from tests.runs import Reply, serving, write
from trialbook.api.starter import with_agents
from trialbook.grading.fingerprints import own_checks

pytestmark = pytest.mark.usefixtures("here")

SMALL = ("--limit", 1, "--trials", 1, "--json")


def test_init_writes_a_suite_that_runs_and_overwrites_nothing(cli, here):
    assert cli("init", "evals").code == 0
    (system,) = cli("run", "evals/suite.yaml", "--json").json["systems"]
    assert (system["tasks"], system["trials"], system["score"]["value"]) == (4, 12, 0.75)
    (here / "evals" / "my_agent.py").write_text("mine")
    assert cli("init", "evals").code == 2
    assert (here / "evals" / "my_agent.py").read_text() == "mine"


def test_the_demo_tells_its_story_on_one_screen(cli):
    ran = cli("demo")
    assert len(ran.out.splitlines()) <= 24
    assert "With partial credit chatty beats hasty. Counting whole passes, hasty beats chatty." in ran.out
    assert "Missed card-private (the answer has the card number)" in ran.out
    (book,), (page,) = Path("runs").glob("*.db"), Path("runs").glob("*.html")
    assert str(page) in ran.out

    scored = trialbook.score(book)
    careful, chatty = scored["careful"].metrics, scored["chatty"].metrics
    assert 0.85 < chatty["criteria_met"].value < 0.95
    assert chatty["gate_rate"].value < 0.25
    assert careful["pass^4"].value < careful["pass@1"].value
    assert careful["dcr"].value < careful["tcr"].value
    assert careful["err"].value > scored["hasty"].metrics["err"].value
    assert trialbook.score(book, scheme="lifeval-wtp")["careful"].score.value != careful["reward"].value


def test_a_starter_with_agents_of_several_kinds(cli):
    write("mine.py", "from trialbook.starters.errands.baselines import Baseline\nsolve = Baseline(20, 1)")
    write("say.py", "print('done')")
    with serving(Reply({"result": "done"})) as server:
        agents = ["--agent", "mine:solve", "--agent", server.url, "--agent", f"{sys.executable} say.py"]
        ran = cli("run", "starter:errands", *agents, "--seed", "ours", *SMALL).json
    scores = {system["system"]: system["score"]["value"] for system in ran["systems"]}
    assert scores == {"mine:solve": 1, server.url[7:]: 0, f"{Path(sys.executable).name} say.py": 0}
    assert ran["scheme"]["name"] == "lifeval"


def test_how_an_agent_is_read():
    def system(agent, **settings):
        return trialbook.starter("errands", agent, **settings)["systems"][0]

    assert system("openai:http://127.0.0.1:1/v1", model="m", effort="high", key_env="K") == {
        "name": "m+loop+high",
        "agent": {"openai": "http://127.0.0.1:1/v1", "key_env": "K"},
        "model": "m",
        "effort": "high",
    }
    harness = system("codex", model="m", endpoint="openai:http://127.0.0.1:1/v1", key_env="K")
    assert (harness["agent"], harness["endpoint"]["key_env"]) == ({"harness": "codex"}, "K")
    assert system("my-agent --ask '{prompt} now'")["agent"] == {
        "command": ["my-agent", "--ask", "{prompt} now"]
    }
    assert system(len) == {"name": "len", "agent": {"python": len}}


def test_a_file_of_systems_and_settings(cli):
    write("ours.yaml", "sandbox: off\ntrials: 2\nsystems: [{name: quiet, agent: {command: [cat]}}]")
    assert cli("run", "starter:errands", "--agent", "ours.yaml", "--dry-run", "--json").json["trials"] == 108


@pytest.mark.parametrize(
    ("words", "says"),
    [
        (["starter:erands"], "Did you mean 'errands'?"),
        (["starter:errands", "--model", "m"], "Add --agent"),
        (["starter:errands", "--agent", "nowhere:solve"], "no module 'nowhere'"),
        (["starter:errands", "--agent", "cat", "--endpoint", "http://127.0.0.1:1"], "openai:URL"),
        (["starter:errands", "--agent", "tasks.yaml"], "tasks.yaml:1: a ready-made suite has its own tasks"),
        (["starter:errands", "--agent", ""], "--agent is empty"),
        (["starter:errands", "--agent", "openai:http://127.0.0.1:1"], "needs --model NAME."),
        (["starter:errands", "--agent", "pi", "--model", "m"], "needs --model NAME and --endpoint"),
        (["suite.yaml", "--agent", "cat"], "names its own systems"),
    ],
)
def test_mistakes(cli, words, says):
    write("tasks.yaml", "tasks: []")
    ran = cli("run", *words)
    assert (ran.code, says in ran.err) == (2, True)


def test_agents_of_one_name_are_numbered():
    systems = with_agents({}, ["python a/x.py", "python b/x.py"], {})["systems"]
    assert [system["name"] for system in systems] == ["python x.py", "python x.py-2"]


@pytest.mark.parametrize("revised", [False, True])
def test_a_run_that_is_resumed_after_a_check_was_corrected_warns(revised, here, monkeypatch):
    suite = trialbook.starter("errands")
    with monkeypatch.context() as earlier:
        for name in own_checks() if revised else ():
            earlier.setitem(own_checks(), name, "an earlier one")
        trialbook.run(suite, book="b.db", limit=3, isolate=False)
    with closing(sqlite3.connect("b.db")) as db, db:
        db.execute("UPDATE trials SET status = 'infra_error' WHERE id = 1")
    trialbook.run(suite, book="b.db", resume=True, retry_errors=True, isolate=False)
    assert ("checks-revised" in {each.code for each in trialbook.score("b.db").warnings}) == revised
