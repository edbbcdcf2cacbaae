"""Every trial has a transcript, and nothing in it is doubled."""

import pytest
from openai import OpenAI

from tests.agents.turns import Turn, calling, endpoint, loop_trial
from tests.runs import serving, trial_of

pytestmark = pytest.mark.usefixtures("here")


def lines(trial):
    return [(m.role, m.tool_calls[0].name if m.tool_calls else m.content) for m in trial.messages]


def find(order: int):
    return {"amount": order * 2}


@pytest.mark.parametrize("agent", [lambda prompt: prompt, {"command": ["cat"]}])
def test_a_prompt_and_its_answer(agent):
    trial = trial_of(agent)
    assert lines(trial) == [("user", "go"), ("assistant", "go")]
    assert [message.parent for message in trial.messages] == [None, 0]


def test_turns_and_reported_calls():
    def agent(prompt, trial):
        trial.call("find", order=int(trial.say("Which?")))
        trial.step("think", kind="model")
        trial.step("mail", {"to": "a"}, error="no such user", seconds=100, call_id="c9")
        return "Done."

    trial = trial_of(agent, {"user": ["7"], "expect": "x"}, tools=[find])
    assert lines(trial) == [
        *[("user", "go"), ("assistant", "Which?"), ("user", "7")],
        *[("assistant", "find"), ("tool", '{"amount": 14}'), ("assistant", "mail"), ("tool", "no such user")],
        ("assistant", "Done."),
    ]
    failed = trial.messages[trial.steps[-1].message]
    assert (failed.tool_call_id, failed.is_error) == ("c9", True)
    assert all(step.started for step in trial.steps)
    assert trial.steps[-1].started < trial.started


def test_a_failed_trial_keeps_what_was_said():
    def agent(prompt, trial):
        raise KeyError(trial.say("Which?"))

    trial = trial_of(agent, {"user": ["7"], "expect": "x"})
    assert lines(trial) == [("user", "go"), ("assistant", "Which?"), ("user", "7")]


def test_the_tool_loops_conversation_is_there_once():
    turns = Turn("Which?"), calling("find", order=7), Turn("Which?"), Turn("Done.")
    trial, _ = loop_trial(*turns, task={"user": ["7", "7"], "expect": "x"}, tools=[find])
    assert lines(trial) == [
        *[("user", "go"), ("assistant", "Which?"), ("user", "7"), ("assistant", "find")],
        *[("tool", '{"amount": 14}'), ("assistant", "Which?"), ("user", "7"), ("assistant", "Done.")],
    ]


@pytest.mark.parametrize(
    ("sent", "answer", "before", "after"),
    [
        ("Please: Add up", "42", [], []),
        ("A sum", "forty-two", [("user", "Add up")], [("assistant", "forty-two")]),
    ],
)
def test_only_what_the_gateway_did_not_see_is_added(sent, answer, before, after):
    def agent(prompt, trial):
        with OpenAI(base_url=trial.base_url, api_key=trial.api_key) as client:
            client.chat.completions.create(model="m", messages=[{"role": "user", "content": sent}])
        return answer

    with serving(Turn("It is 42.")) as model:
        system = {"model": "m", "endpoint": endpoint(model)}
        trial = trial_of(agent, {"prompt": "Add up", "expect": "42"}, system=system)
    assert lines(trial) == [*before, ("user", sent), ("assistant", "It is 42."), *after]
    reply = trial.messages[trial.steps[0].message]
    assert (reply.content, trial.messages[reply.parent].content) == ("It is 42.", sent)
