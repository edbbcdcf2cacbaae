"""Inspect tasks, with the real Inspect and with only loopback."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.agents.frameworks import installs
from tests.conftest import ROOT
from tests.isolation.sandbox.marks import needs_sandbox

pytestmark = [pytest.mark.slow, needs_sandbox]

PINS = ["inspect-ai==0.3.298", "openai==3.76.1"]
#: Each task's settings, the name of its score in Inspect's log, and the right value.
ALIKE = {
    "arithmetic": ({"args": {"template": "Think. {prompt}"}}, "match", 8 / 12),
    "capitals": ({}, "choice", 1 / 3),
    # Inspect rounds each F1 to two decimals.
    "phrases": ({}, "f1", (0.5 + 0.8 + 1 + 0.86 + 0.75 + 0.67) / 6),
    "graded": ({"grader": "openai-api/local/judge"}, "model_graded_qa", 3 / 12),
    "measures": ({}, "short", 1.0),
}
REFUSED = {
    "with_tools": "gives the model tools",
    "with_sandbox": "needs an Inspect sandbox",
    "with_agent": "only inside Inspect",
    "twice": "more than once",
    "graded": "is scored by a model",
    "absent": "is no Inspect task",
}


def case(name, settings=None, **more):
    return {"tasks": {"inspect": f"quiz.py@{name}", **(settings or {})}, **more}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inspect")
    shutil.copy(Path(__file__).with_name("quiz.py"), folder)
    rows = [
        {"input": f"Capital {n}?", "choices": ["Oslo", "Rome", "Bern"], "target": "ABC"[n % 3]}
        for n in range(9)
    ]
    (folder / "capitals.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    cases = {name: case(name, settings, both=True) for name, (settings, _, _) in ALIKE.items()}
    cases |= {f"refused {name}": case(name) for name in REFUSED}
    cases["shuffled"] = case("capitals", {"args": {"shuffle": True}})
    cases["other scorer"] = case("arithmetic", {"scorer": "includes"})
    cases["one message"] = case("arithmetic", {"one_message": True})
    cases["no number"] = case("measures", {"key": "mood"})
    cases["workers"] = case("capitals", options={"workers": 1})
    for name in ("arithmetic", "capitals", "measures", "graded"):
        cases[f"validated {name}"] = case(name, ALIKE[name][0], options={"validate": True})
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "PYTHONPATH": f"{ROOT / 'src'}:{ROOT}"}
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net", "--die-with-parent", "--"]
    program = [
        installs.python("inspect", PINS),
        "-m",
        "tests.adapters.inspect_ai.side_by_side",
        json.dumps(cases),
    ]
    done = subprocess.run(
        [*offline, *program], cwd=folder, env=env, capture_output=True, text=True, timeout=900
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return json.loads((folder / "found.json").read_text())


@pytest.mark.parametrize("name", ALIKE)
def test_the_prompts_and_the_score_are_inspects(found, name):
    ours, theirs = found[name]["ours"], found[name]["theirs"]
    _, score, right = ALIKE[name]
    assert ours.get("statuses") == {"ok": ours.get("trials")}, ours
    assert ours["asked"] == theirs["asked"]
    assert ours["score"] == pytest.approx(theirs["scores"][score]) == pytest.approx(right)


@pytest.mark.parametrize("name", REFUSED)
def test_a_task_that_needs_more_is_refused_by_name(found, name):
    error = found[f"refused {name}"]["ours"]["error"]
    assert error.startswith("suite.yaml:1: ")
    assert name in error
    assert REFUSED[name] in error


def test_a_solver_that_shuffles_is_refused(found):
    assert "at random" in found["shuffled"]["ours"]["error"]


def test_the_prompt_can_be_one_message(found):
    ours = found["one message"]["ours"]
    assert ours["asked"][0] == [["user", "You add numbers.\n\nBe exact. Add 0 and 1000."]]
    assert ours["score"] == pytest.approx(8 / 12)


def test_another_scorer_can_be_the_headline(found):
    assert found["other scorer"]["ours"]["score"] == found["arithmetic"]["theirs"]["scores"]["includes"] == 0


def test_a_score_that_is_no_number_is_the_graders_error(found):
    assert found["no number"]["ours"]["statuses"] == {"grader_error": 12}


def test_epochs_and_metadata_carry_over_and_what_does_not_is_said(found):
    assert found["arithmetic"]["ours"]["trials"] == 24
    assert "size" in found["arithmetic"]["ours"]["columns"]
    assert "inspect-settings" in found["phrases"]["ours"]["warnings"]
    assert "inspect-metrics" in found["measures"]["ours"]["warnings"]
    assert "inspect-grader" in found["graded"]["ours"]["warnings"]


def test_workers_load_the_task_for_themselves(found):
    assert found["workers"]["ours"]["score"] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("name", "standing"),
    [("arithmetic", "sound"), ("capitals", "sound"), ("measures", "faulty"), ("graded", "unvalidated")],
)
def test_validation_takes_the_target_for_the_reference(found, name, standing):
    assert found[f"validated {name}"]["ours"] == {"standings": [standing]}
