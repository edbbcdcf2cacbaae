"""HTTP agents, commands and harnesses with a simulated user, or with a prompt of several messages."""

import json
import sys

import pytest

from tests.agents.harnesses.test_agent import SYSTEM
from tests.agents.turns import Turn, endpoint
from tests.runs import Reply, serving, trial_of, trials_of, write
from trialbook import TrialbookError

pytestmark = pytest.mark.usefixtures("here")

TALK = {"prompt": "Hello", "user": ["Order 7"], "expect": "x"}
HISTORY = [
    {"role": "user", "content": "Hello"},
    {"role": "assistant", "content": "Which?"},
    {"role": "user", "content": "Order 7"},
]


def replies(**first):
    return Reply({"result": "Which?", **first}), Reply({"result": "Done."})


def talk(script, task=TALK, **settings):
    with serving(*script) as server:
        return trial_of({"http": server.url, "backoff": 0, **settings}, task), server.requests


def test_the_usual_body_gains_the_history_and_an_id():
    with serving(*replies(), *replies()) as server:
        trials = trials_of({"http": server.url}, TALK, trials=2, concurrency=1)
    bodies = [request.json for request in server.requests]
    assert (bodies[1]["task"], bodies[1]["messages"]) == ("Order 7", HISTORY)
    a, b, c, d = (body["conversation_id"] for body in bodies)
    assert a == b != c == d
    assert trials[0].answer == "Which?\n\nDone."


def test_a_stateless_service_gets_the_messages():
    own = {"role": "system", "content": "Be kind."}
    body = {"messages": [own, "{messages}"], "earlier": "{history}", "last": "{prompt}", "turn": "{turn}"}
    _, requests = talk(replies(), body=body)
    assert requests[1].json == {
        "messages": [own, *HISTORY],
        "earlier": HISTORY[:2],
        "last": "Order 7",
        "turn": 2,
    }


def test_a_service_that_takes_only_a_prompt_gets_the_conversation_in_it():
    _, requests = talk(replies(), body={"q": "{prompt}"})
    assert requests[0].json == {"q": "Hello"}
    assert requests[1].json["q"].endswith("<assistant>\nWhich?\n</assistant>\n\n<user>\nOrder 7\n</user>")


def test_a_service_that_keeps_sessions_gets_only_what_is_new():
    settings = {"path": "/c/{conversation_id}?id={conversation_id}", "headers": {"X-Id": "{conversation_id}"}}
    _, requests = talk(replies(), {**TALK, "system_prompt": "Be brief."}, body={"q": "{prompt}"}, **settings)
    assert [request.json["q"] for request in requests] == ["Be brief.\n\nHello", "Order 7"]
    given = requests[0].headers["X-Id"]
    assert {request.path for request in requests} == {f"/c/{given}?id={given}"}


def test_the_latest_id_that_the_service_handed_out_is_sent_back():
    script = [Reply({"result": "a", "id": 5}), Reply({"result": "b"}), Reply({"result": "c", "id": "six"})]
    task = {**TALK, "user": ["1", "2", "3"]}
    _, requests = talk(script, task, body={"q": "{prompt}", "after": "{session_id}"}, session_id="id")
    assert [request.json.get("after", "missing") for request in requests] == ["missing", 5, 5, "six"]


def test_an_id_in_a_header():
    script = [Reply({"result": "a"}, headers={"X-Session": "s1"})]
    _, requests = talk(script, body={"q": "{prompt}"}, session_header="X-Session")
    assert [(r.headers["X-Session"], r.json["q"]) for r in requests] == [(None, "Hello"), ("s1", "Order 7")]


def test_a_session_that_must_be_opened_first():
    settings = {"session_start": {"path": "/threads"}, "path": "/threads/{session_id}/runs"}
    trial, requests = talk([Reply({"thread": "a/b?c"}), *replies()], session_id="thread", **settings)
    assert [request.path for request in requests] == ["/threads", *["/threads/a%2Fb%3Fc/runs"] * 2]
    assert trial.answer == "Which?\n\nDone."


def test_a_missing_id_does_not_start_the_conversation_over():
    trial, requests = talk(replies(), session_id="id")
    assert (trial.status, trial.error, len(requests)) == (
        "agent_error",
        "the reply has no session id in id",
        1,
    )


def test_usage_steps_and_faults_add_up_and_a_partial_total_is_unknown():
    step = {"action": "find", "call_id": "c1", "started": "2026-01-01T00:00:00Z"}
    first = {"result": "a", "usage": {"input_tokens": 5, "output_tokens": 1}, "steps": [step]}
    second = {"result": "b", "usage": {"input_tokens": 7}, "cost_usd": 1, "steps": [{"action": "pay"}]}
    trial, _ = talk([Reply({}, 500), Reply(first), Reply({}, 500), Reply(second)], steps=True)
    assert (trial.input_tokens, trial.output_tokens, trial.cost_usd, trial.faults) == (12, None, None, 2)
    assert [step.name for step in trial.steps] == ["find", "user", "pay", "user"]
    assert (trial.steps[0].call_id, trial.steps[0].started) == ("c1", 1767225600)


def test_a_turn_that_fails_leaves_the_total_unknown():
    trial, _ = talk([Reply({"result": "a", "usage": {"input_tokens": 5}}), Reply({}, 400)])
    assert (trial.status, trial.input_tokens) == ("agent_error", None)


@pytest.mark.parametrize(("first", "seen"), [({"steps": []}, True), ({}, False)])
def test_steps_are_seen_only_if_every_turn_lists_them(first, seen):
    script = [Reply({"result": "a", **first}), Reply({"result": "b", "steps": []})]
    trial, _ = talk(script, {**TALK, "criteria": [{"not_called": "refund"}]}, steps=True)
    assert (trial.unseen is None) == seen


def test_a_services_own_template_is_left_alone():
    _, (first, _) = talk(replies(), body={"template": "So far: {history}", "q": "{prompt}"})
    assert first.json["template"] == "So far: {history}"


def test_attachments_travel_in_the_messages():
    write("a.png", "PNG")
    task = {"prompt": "Look", "system_prompt": "Be brief.", "attachments": ["a.png"], "expect": "x"}
    _, (request,) = talk(replies(), task, body={"system": "{system_prompt}", "messages": "{messages}"})
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,UE5H"}}
    message = {"role": "user", "content": [{"type": "text", "text": "Look"}, image]}
    assert request.json == {"system": "Be brief.", "messages": [message]}
    with pytest.raises(TrialbookError, match=r"attachments. Add \"\{messages\}\""):
        talk(replies(), task, body={"q": "{prompt}"})


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"body": {"q": "{prompt}", "id": "{session_id}"}}, "has no value"),
        ({"body": {"q": "{prompt}"}, "session_id": "id"}, "never sent back"),
        ({"path": "/{session_id}", "session_id": "id"}, "Add a `session_start`"),
        ({"session_id": "id", "session_header": "X-Id"}, "Remove one"),
        ({"body": {"q": "{history}"}}, "never sends the prompt"),
    ],
)
def test_mistakes_come_before_the_run(settings, words):
    with pytest.raises(TrialbookError, match=words):
        talk(replies(), **settings)


def test_a_command_keeps_its_folders_between_turns():
    script = 'cat >> log; echo . >> "$TRIALBOOK_STATE_DIR/n"; echo $TRIALBOOK_TURN $(cat "$1/n")'
    task = {**TALK, "criteria": [{"file": "log", "equals": "HelloOrder 7"}]}
    trial = trial_of({"command": ["sh", "-c", script, "sh", "{state_dir}"]}, task)
    assert (trial.answer, trial.verdicts[-1].met, list(trial.files)) == ("1 .\n\n2 . .", True, ["log"])


def test_a_command_gets_the_history_from_a_user_that_a_model_plays():
    script = (
        'if [ $TRIALBOOK_TURN = 1 ]; then echo "Which?"; else cat "$TRIALBOOK_MESSAGES_FILE"; echo "|$1"; fi'
    )
    with serving(Turn("Order 7 [END]")) as user:
        trial = trial_of(
            {"command": ["sh", "-c", script, "sh", "{messages}"]},
            {**TALK, "user": {"instructions": "You have order 7."}},
            user_model={**endpoint(user), "model": "u"},
        )
    assert [json.loads(text) for text in trial.messages[-1].content.split("|")] == [HISTORY, HISTORY]


def test_a_command_gets_earlier_turns_and_attachments():
    write("a.png", "PNG")
    task = {"prompt": HISTORY, "attachments": ["a.png"], "expect": "x"}
    trial = trial_of({"command": ["cat", "-", "attachments/1-a.png"]}, task)
    assert "<user>\nHello\n</user>" in trial.answer
    assert trial.answer.endswith("Order 7\n\nAttached: attachments/1-a.png\n</user>PNG")
    assert trial.files == {}


def test_a_scripts_own_variables_are_no_placeholders():
    script = "messages = turn = 1; print(f'{messages} {turn} {task}')"
    assert trial_of({"command": [sys.executable, "-c", script]}).answer == "1 1 t0\n"


def test_one_time_out_holds_for_all_turns():
    trial = trial_of({"command": ["sleep", "0.2"]}, {**TALK, "user": ["more"] * 100}, timeout=1)
    assert (trial.status, len(trial.steps) < 6) == ("timeout", True)


def test_a_harness_resumes_its_session_and_its_counts_add_up():
    result = {"type": "result", "subtype": "success", "session_id": "s9", "result": "%s"}
    event = json.dumps({**result, "usage": {"input_tokens": 5, "output_tokens": 1}})
    script = f"""\
        #!/bin/sh
        [ $1 = --version ] && exit
        echo "$*" >&2
        printf '{event}\\n' "$(cat)"
        """
    write("harness", script).chmod(0o755)
    system = {**SYSTEM, "endpoint": {"anthropic": "http://127.0.0.1:1"}}
    trial = trial_of({"harness": "claude-code", "program": "./harness"}, TALK, system=system)
    assert (trial.answer, trial.input_tokens) == ("Hello\n\nOrder 7", 10)
    assert ["--resume=s9" in line for line in trial.stderr.splitlines()] == [False, True]
    assert "--no-session-persistence" not in trial.stderr
