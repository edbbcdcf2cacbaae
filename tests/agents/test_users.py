from contextlib import suppress

import pytest

import trialbook
from tests.agents.turns import FORMATS, Turn, calling, endpoint, loop_trial
from tests.runs import Reply, serving, trial_of, trials_of

pytestmark = pytest.mark.usefixtures("here")

PLAYED = {"expect": "x", "user": {"instructions": "You are Ann, with order 7."}}


def turns_of(trial):
    return [(step.input, step.output) for step in trial.steps if step.kind == "person"]


def talker(prompt, trial):
    while prompt is not None:
        prompt = trial.say(f"<{prompt}>")


async def async_talker(prompt, trial):
    while prompt is not None:
        prompt = await trial.say(f"<{prompt}>")


def test_a_conversation_is_graded_on_its_final_state():
    def refund(order: int, state):
        state.append(order)

    task = {
        "user": [{"when": "sure", "answer": "Yes."}, {"when": "which order", "answer": "Order 7."}],
        "criteria": [{"python": lambda state: state == [7]}, {"steps": [{"tool": "refund"}]}],
    }
    turns = Turn("Which order?"), Turn("Sure?"), calling("refund", order=7), Turn("Done.")
    trial, requests = loop_trial(*turns, task=task, tools=[refund], setup=list)
    assert turns_of(trial) == [("Which order?", "Order 7."), ("Sure?", "Yes."), ("Done.", None)]
    assert [message["content"] for message in requests[1]["messages"]] == ["go", "Which order?", "Order 7."]
    assert trial.answer == "Which order?\n\nSure?\n\nDone."
    assert [verdict.met for verdict in trial.verdicts] == [True, True]
    assert (trial.interventions, trial.steps_total, trial.steps_correct) == (0, 1, 1)


@pytest.mark.parametrize("agent", [talker, async_talker])
def test_python_agents_converse(agent):
    *trials, alone = trials_of(
        agent, {"expect": "x", "user": ["a", 7]}, {"expect": "x"}, trials=2, concurrency=1
    )
    assert {trial.answer for trial in trials if trial.task == "t0"} == {"<go>\n\n<a>\n\n<7>"}
    assert (alone.status, alone.steps) == ("ok", [])


@pytest.mark.parametrize("wire", FORMATS)
def test_a_model_plays_the_user_at_a_cost_kept_apart(wire):
    prices = {"m": {"input": 1e6, "output": 0}, "u": {"input": 0, "output": 1e6}}
    with serving(Turn("Order 7."), Turn("Yes, do it. [END]")) as user:
        trial, requests = loop_trial(
            *map(Turn, ("Which?", "", "Done.")),
            wire=wire,
            task=PLAYED,
            prices=prices,
            user_model={**endpoint(user, wire), "model": "u"},
        )
    assert turns_of(trial) == [("Which?", "Order 7."), ("", "Yes, do it."), ("Done.", None)]
    assert ("You are Ann" in str(user.requests[0].json), "Ann" in str(requests)) == (True, False)
    assert (trial.input_tokens, trial.cost_usd, trial.user_cost_usd) == (30, 30, 6)
    assert sum(step.kind == "model" for step in trial.steps) == 3


@pytest.mark.parametrize(("said", "turns"), [("**[END]**", 1), ("More.", 3)])
def test_the_user_leaves(said, turns):
    task = {**PLAYED, "user": {**PLAYED["user"], "max_turns": 2}}
    with serving(Turn(said)) as user:
        trial = trial_of(talker, task, user_model={**endpoint(user), "model": "u"})
    assert (trial.status, len(turns_of(trial))) == ("ok", turns)


@pytest.mark.parametrize(
    "failure", [Reply({}, 500), Turn(ending="refused"), Turn("I w", ending="cut"), Turn()]
)
def test_the_users_failure_is_never_the_agents(failure):
    def agent(prompt, trial):
        with suppress(Exception):
            trial.say("Hello")
        return "x"

    with serving(failure) as user:
        trial = trial_of(agent, PLAYED, user_model={**endpoint(user), "model": "u", "tries": 1})
    assert (trial.status, trial.verdicts, trial.faults) == ("infra_error", [], 0)
    assert trial.error.startswith("the user's model failed")


@pytest.mark.parametrize(
    ("agent", "user", "words"),
    [
        (lambda prompt: "", ["a"], "cannot hold a conversation"),
        (talker, PLAYED["user"], "no model plays this user"),
        (talker, {"script": ["a"], "instructions": "b"}, "either a script"),
        (talker, [" "], "empty line"),
    ],
)
def test_mistakes_come_before_the_run(agent, user, words):
    with pytest.raises(trialbook.TrialbookError, match=words):
        trial_of(agent, {"expect": "x", "user": user})
