"""Checks are objects in a registry, and a plug-in is validated when it loads and when it decides."""

import pickle
import sys

import pytest

import trialbook
from tests.runs import trial_of, write
from trialbook.grading.base import CheckKind, Decision
from trialbook.grading.identity import Question
from trialbook.records.errors import TrialbookError
from trialbook.records.registry import CHECKS
from trialbook.suite.loading import load_suite

HEAD = "from dataclasses import dataclass\nfrom trialbook.grading.base import CheckKind, Decision\n"
SHORT = """
@dataclass
class Mine(CheckKind):
    most: int
    {declared}
    async def decide(self, outcome):
        return {decision}
    def statement(self):
        return f"The answer has at most {{self.most}} letters."
"""


def agent(prompt):
    return "four"


@pytest.fixture
def install(here, monkeypatch):
    def install(source=SHORT, declared="", decision="Decision(len(outcome.answer) <= self.most)"):
        write("site/mine-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
        write("site/mine-1.dist-info/entry_points.txt", "[trialbook.checks]\nmine = my_checks:Mine\n")
        write("site/my_checks.py", HEAD + source.format(declared=declared, decision=decision))
        monkeypatch.syspath_prepend(here / "site")

    yield install
    sys.modules.pop("my_checks", None)
    CHECKS.refresh()


def task(**args):
    return {"id": "t", "prompt": "go", "criteria": [{"plugin": "mine", "args": args}]}


def suite(**args):
    return {"systems": [{"name": "s", "agent": {"python": agent}}], "tasks": [task(**args)]}


def test_every_built_in_check_follows_the_public_protocol():
    assert all(issubclass(CHECKS[name], CheckKind) for name in CHECKS.built_in)


def test_a_suite_with_criteria_can_be_pickled():
    spec = load_suite(suite(most=1)).spec
    assert pickle.loads(pickle.dumps(spec)) == spec


def test_a_plugin_decides_and_states_its_criterion(install):
    install()
    (verdict,) = trial_of(agent, task(most="4")).verdicts
    assert (verdict.met, Question.of(verdict).statement) == (True, "The answer has at most 4 letters.")


@pytest.mark.parametrize(
    ("args", "said"),
    [({}, "'most' is missing"), ({"mots": 1}, "Did you mean 'most'"), ({"most": "x"}, "a whole number")],
)
def test_its_args_are_validated_before_the_run(install, args, said):
    install()
    with pytest.raises(TrialbookError, match=f"args of 'mine'.*{said}"):
        trial_of(agent, task(**args))


@pytest.mark.parametrize(
    ("source", "declared", "said"),
    [
        ("Mine = 3", "", "it is a int"),
        ("def Mine(most): return 3", "", "lacks the method"),
        ("import absent_package", "", "No module named"),
        (SHORT.replace("async ", ""), "", "async def decide"),
        (SHORT.replace("@dataclass", ""), "", "@dataclass"),
        (SHORT, "looks_at = ('step',)", "Did you mean 'steps'"),
        (SHORT, "looks_at = 'steps'", "must be a tuple"),
    ],
)
def test_a_broken_plugin_is_refused_by_name(install, source, declared, said):
    install(source, declared)
    with pytest.raises(TrialbookError, match=f"'mine'.*{said}"):
        trial_of(agent, task(most=1))


BARE = "class Mine:\n    def __init__(self, most): pass\n    async def decide(self, _): return {decision}"


@pytest.mark.parametrize(
    ("source", "decision", "said"),
    [
        (BARE, "Decision(True, reward=7)", "'reward' must be a number from 0 to 1"),
        (SHORT, "Decision(True, reward=float('nan'))", "but is nan"),
        (SHORT, "Decision(True, objective=-1)", "'objective' must be"),
        (SHORT, "Decision('no')", "'met' must be True or False"),
        (SHORT, "Decision(None)", "'met' must be True or False"),
        (BARE, "True", "must return a Decision"),
        (BARE.replace("async ", ""), "Decision(True)", "async def"),
    ],
)
def test_a_bad_decision_is_a_grader_error_that_names_the_plugin(install, source, decision, said):
    install(source, decision=decision)
    trial = trial_of(agent, task(most=1))
    assert (trial.status, trial.reward, trial.verdicts[0].met) == ("grader_error", None, None)
    assert "plug-in 'mine'" in trial.error
    assert said in trial.error


def test_a_python_checks_reward_is_validated_too(here):
    trial = trial_of(agent, {"criteria": [{"python": lambda answer: Decision(True, reward=7)}]})
    assert (trial.status, trial.reward) == ("grader_error", None)


def test_a_plugin_that_looks_at_steps_needs_an_agent_that_records_them(install):
    install(declared="looks_at = ('steps',)")
    with pytest.raises(TrialbookError, match="records none"):
        trial_of(agent, task(most=1))


@pytest.mark.parametrize(("declared", "redone"), [("", True), ("regradable = False", False)])
def test_a_plugin_says_whether_it_can_be_graded_again(install, declared, redone):
    install(declared=declared)
    run = trialbook.run(suite(most=1) | {"setup": lambda: 1})
    graded = trialbook.grade(run, suite=suite(most=9) | {"setup": lambda: 1})
    assert bool(graded.work) == redone
    assert ("not-graded-again" in [notice.code for notice in graded.warnings]) != redone
