import json

import pytest

import trialbook


def result(task, trial, passed, *calls, expected=()):
    """One trial, as τ-bench writes it."""
    talk = [{"role": "user", "content": f"Hello, this is attempt {trial}."}]
    for at, (name, arguments) in enumerate(calls):
        call = {
            "id": f"c{at}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        talk.append({"role": "assistant", "content": None, "tool_calls": [call]})
        talk.append({"role": "tool", "tool_call_id": f"c{at}", "name": name, "content": "ok"})
    actions = [{"name": name, "kwargs": arguments} for name, arguments in expected]
    info = {"task": {"actions": actions}}
    return {"task_id": task, "trial": trial, "reward": float(passed), "info": info, "traj": talk}


FIND, RIGHT = ("get_order", {"id": "A"}), ("refund", {"id": "A", "amount": 5})


@pytest.fixture
def log(tmp_path):
    results = [
        result(1, 0, False, ("cancel", {}), expected=[RIGHT]),
        result(2, 0, False, FIND, expected=[RIGHT]),
        result(3, 0, True, RIGHT, expected=[RIGHT]),
        result(1, 1, True, FIND, RIGHT, expected=[RIGHT]),
        result(2, 1, True, FIND, RIGHT, expected=[RIGHT]),
        result(3, 1, True, FIND, RIGHT, expected=[RIGHT]),
        result(1, 2, False, FIND, ("refund", {"id": "A", "amount": 50}), expected=[RIGHT]),
    ]
    (path := tmp_path / "agent.json").write_text(json.dumps(results))
    return path


def test_diagnose_compares_the_two_trials_of_a_task_that_stay_alike_the_longest(log):
    (system,) = trialbook.diagnose(log).to_dict()["systems"]
    assert system["mixed_tasks"] == 2
    assert [(each["task"], each["failed"], each["passed"]) for each in system["partings"]] == [
        (
            "1",
            {"trial": 2, "at": 3, "did": "refund(amount=50)"},
            {"trial": 1, "at": 3, "did": "refund(amount=5)"},
        ),
        (
            "2",
            {"trial": 0, "at": None, "did": "takes no further action"},
            {"trial": 1, "at": 3, "did": 'refund(id="A", amount=5)'},
        ),
    ]


def test_diagnose_gives_each_failed_trials_first_difference_from_the_expected_actions(log):
    found = trialbook.diagnose(log)
    differences = found.to_dict()["systems"][0]["first_differences"]
    assert {
        (each["task"], each["trial"]): (each["kind"], each["tool"], each["at"]) for each in differences
    } == {
        ("1", 0): ("unexpected", "cancel", 2),
        ("1", 2): ("wrong-arguments", "refund", 3),
        ("2", 0): ("missing", "refund", None),
    }
    assert "It need not be what decided the trial." in " ".join(found.to_text().split())


def test_show_ends_a_failed_trial_with_both(log):
    shown = trialbook.show(log, task="1", trial=2)
    assert shown.to_dict()["first_difference"]["arguments"] == [
        {"path": "amount", "expected": 5, "actual": 50}
    ]
    assert "At 3: refund: amount is 50, expected 5." in shown.to_text()
    assert "#1 passed, at 3:  refund(amount=5)" in shown.to_text()
    assert trialbook.show(log, task="3").parting is None


def test_equal_transcripts_with_different_outcomes_point_to_the_grader(tmp_path):
    results = [result(1, 0, True, RIGHT), result(1, 0, False, RIGHT) | {"trial": 1}]
    (path := tmp_path / "agent.json").write_text(json.dumps(results))
    assert "#1 failed and #0 passed with one transcript" in trialbook.diagnose(path).to_text()
