import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.agents.turns import Turn, calling, endpoint
from tests.isolation.sandbox.marks import marked_processes
from tests.runs import serving, trial_of, trials_of, wait_until, write
from trialbook import TrialbookError

pytestmark = pytest.mark.usefixtures("here")


def agent(*args, **settings):
    shutil.copy(Path(__file__).with_name("acp_agent.py"), "agent.py")
    return {"acp": [sys.executable, "agent.py", *args], **settings}


def task(prompt, **more):
    return {"prompt": prompt, "expect": "x", **more}


def test_messages_thoughts_and_calls_are_recorded():
    trial = trial_of(agent(), task("write", criteria=[{"file": "out.txt", "equals": "written"}]))
    assert (trial.answer, trial.verdicts[-1].met) == ("allow_once", True)
    assert [(m.role, m.content, m.reasoning, len(m.tool_calls)) for m in trial.messages] == [
        ("user", "write", None, 0),
        ("assistant", "I will write it.", "A file is wanted.", 1),
        ("tool", "7 bytes", None, 0),
        ("assistant", "allow_once", "That is all.", 0),
    ]
    (step,) = trial.steps
    assert (step.name, step.input, step.call_id, step.message) == ("write", {"path": "out.txt"}, "c1", 2)
    assert step.started >= trial.started
    assert trial.stderr == "a banner that is no message\n"


def test_a_turn_that_ends_with_a_call_has_its_last_message_once():
    trial = trial_of(agent(), task("finish"))
    assert trial.answer == "Saving it."
    assert [message.content for message in trial.messages] == ["finish", "Saving it.", "saved"]


def test_permission_can_be_refused():
    trial = trial_of(agent(permissions="reject"), task("write"))
    assert (trial.answer, [step.error for step in trial.steps]) == ("reject_once", ["permission was refused"])


def test_one_session_holds_all_turns_and_its_usage_adds_up():
    trial = trial_of(agent(), task("count", user=["count", "count"]))
    assert trial.answer == "turn 1\n\nturn 2\n\nturn 3"
    assert [message.role for message in trial.messages] == ["user", "assistant"] * 3
    assert (trial.input_tokens, trial.cached_tokens, trial.output_tokens, trial.cost_usd) == (30, 12, 6, 0.75)


@pytest.mark.parametrize("kind", ["able", "plain"])
def test_a_call_of_the_tasks_tool_is_one_step(kind):
    def refund(order: int):
        return f"paid back {order}"

    trial = trial_of(agent(kind), task("refund"), tools=[refund])
    assert trial.answer == "paid back 7", (trial.error, trial.stderr)
    assert [(step.name, step.input, step.call_id) for step in trial.steps] == [("refund", {"order": 7}, "c2")]


def test_the_gateways_counts_replace_the_agents_own():
    with serving(Turn("Hello.")) as model:
        trial = trial_of(agent(), task("ask"), system={"model": "m", "endpoint": endpoint(model)})
    assert [message.content for message in trial.messages] == ["ask", "Hello."]
    assert (trial.input_tokens, trial.output_tokens, trial.cost_usd) == (10, 3, None)


def test_a_call_with_only_a_title_gets_its_name_from_the_models_reply():
    with serving(calling("ls", path=".")) as model:
        trial = trial_of(agent(), task("ask"), system={"model": "m", "endpoint": endpoint(model)})
    assert [(step.name, step.input) for step in trial.steps if step.kind == "tool"] == [("ls", {"path": "."})]


def test_a_book_without_content_keeps_a_tools_name_and_no_title():
    with serving(calling("ls", path=".")) as model:
        system = {"model": "m", "endpoint": endpoint(model)}
        trials = trials_of(agent(), task("finish"), task("ask"), system=system, keep_content=False)
    assert [step.name for trial in trials for step in trial.steps if step.kind == "tool"] == ["tool", "ls"]


def test_the_opening_and_the_settings_reach_the_agent():
    write("a.png", "PNG")
    given = task("Look", system_prompt="Be brief.", attachments=["a.png"])
    able = trial_of(agent("locked", auth="key", mode="code"), given, system={"model": "large"})
    assert json.loads(able.answer) == {
        "text": "Look",
        "images": ["UE5H"],
        "files": [],
        "system": "Be brief.",
        "mode": "code",
        "m": "large",
    }
    plain = json.loads(trial_of(agent("plain"), given).answer)
    assert (plain["text"], plain["files"]) == ("Be brief.\n\nLook\n\nAttached: attachments/1-a.png", ["PNG"])


def test_endings_without_an_answer():
    endings = {
        "refusal": ("refused", "the agent refused"),
        "max_tokens": ("agent_error", "cut short"),
        "max_turn_requests": ("agent_error", "limit of model calls"),
        "cancelled": ("agent_error", "cancelled"),
        "die": ("agent_error", "exited with code 3 before it replied"),
        "raise": ("agent_error", "out of ideas"),
    }
    trials = {trial.task: trial for trial in trials_of(agent(), *(task(w, id=w) for w in endings))}
    for word, (status, error) in endings.items():
        assert (trials[word].status, error in trials[word].error) == (status, True), trials[word].error


def test_an_agent_that_is_not_logged_in_is_not_blamed():
    trial = trial_of(agent("locked"))
    assert (trial.status, "set `auth` to one of key" in trial.error) == ("infra_error", True)


@pytest.mark.slow
def test_a_time_out_cancels_the_turn_and_ends_every_process(here):
    trial = trial_of(agent(env={"MARK": str(here)}), task("hang"), timeout=20)
    assert (trial.status, [step.error for step in trial.steps]) == ("timeout", ["the call did not finish"])
    assert "told to stop" in trial.stderr
    wait_until(lambda: not marked_processes(here), seconds=10)


def test_a_program_that_never_speaks_the_protocol_times_out(here):
    trial = trial_of({"acp": ["sleep", "300"], "env": {"MARK": str(here)}}, timeout=0.5)
    assert trial.status == "timeout"
    wait_until(lambda: not marked_processes(here), seconds=10)


def test_mistakes_come_before_the_run(monkeypatch):
    with pytest.raises(TrialbookError, match="through the protocol"):
        trial_of(agent("{prompt}"))
    monkeypatch.setitem(sys.modules, "acp", None)
    with pytest.raises(TrialbookError, match=r"pip install 'trialbook\[acp\]'"):
        trial_of(agent())


def test_a_call_with_only_a_title_is_no_blind_pass():
    checks = ({"not_called": "refund"}, {"called": "save"})
    unsure, found = trials_of(agent(), *(task("finish", criteria=[check]) for check in checks))
    assert (unsure.unseen.cause, found.unseen) == ("unnamed", None)
