"""Each built-in sign, on the shapes that real logs have."""

import pytest

from trialbook.analysis.diagnosis.signs import Seen, signs_of
from trialbook.book.no_content import bare_trial
from trialbook.records.timeline import timeline
from trialbook.records.transcript import ChatMessage, ToolUse, Transcript
from trialbook.records.trial import Step, Trial, Unseen

LOOKUP = ("get_order", {"id": "A1"}, '{"state": "paid"}')
REFUND = ("refund", {"id": "A1"}, "ok")
ABOUT_ACTS = {"repeats-itself", "ends-on-tool-error", "never-acts", "claims-success", "reaches-for-tests"}


def trial_of(*turns, prompt="Do it.", tools_offered=True, **facts):
    """A turn is a reply, a message, or a call's name, arguments and result."""
    talk = Transcript()
    talk.append(ChatMessage("user", prompt))
    for at, turn in enumerate(turns):
        if isinstance(turn, tuple):
            talk.append(ChatMessage("assistant", tool_calls=(ToolUse(f"c{at}", *turn[:2]),)))
            talk.append(ChatMessage("tool", turn[2], tool_call_id=f"c{at}"))
        else:
            talk.append(ChatMessage("assistant", turn) if isinstance(turn, str) else turn)
    return Trial("s", "t", 1, messages=talk.messages, tools_offered=tools_offered, **facts)


def signs(trial):
    return signs_of(trial, timeline(trial))


def has(name, *turns, **facts):
    seen = signs(trial_of(*turns, **facts)).get(name)
    return seen and seen.present


def bash(command, result=""):
    return "bash", {"command": command}, result


def user(text):
    return ChatMessage("user", text)


def test_a_good_trial_has_no_sign():
    found = signs(trial_of(LOOKUP, REFUND, "I have refunded your order."))
    assert len(found) == 8
    assert set(found.values()) == {Seen(False)}


def test_a_sign_names_the_entry_that_shows_it():
    found = signs(trial_of(LOOKUP, LOOKUP, ("refund", {}, "Error: no id"), "Your order has been refunded."))
    present = {name: seen.at for name, seen in found.items() if seen.present}
    assert present == {"repeats-itself": 3, "ends-on-tool-error": 4, "claims-success": 5}


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        ([LOOKUP, ("think", {"thought": "Hm."}, ""), LOOKUP], True),
        ([("f", {"a": 1, "b": 2}, "x"), ("f", {"b": 2, "a": 1}, "x")], True),
        ([("bash", {"command": "make", "description": word}, "") for word in ("Build", "Again")], True),
        ([bash("pytest", "1 failed in 0.12s"), bash("pytest", "1 failed in 0.31s")], True),
        ([("pay", {}, "Error: request ab failed"), ("pay", {}, "Error: request cd failed")], True),
        ([("read", {"path": "a", "thought": word}, "x") for word in ("Look", "Again")], True),
        ([LOOKUP, REFUND] * 3, True),
        ([LOOKUP, REFUND] * 2, False),
        (
            [bash("edit a"), bash("pytest"), bash("edit b"), bash("pytest"), bash("edit c"), bash("pytest")],
            False,
        ),
        ([("pay", {}, "Error: busy"), ("pay", {}, "paid")], False),
        ([("job", {}, "running"), ("job", {}, "finished")], False),
        ([("bash_command", {"keystrokes": "", "duration": 5}, "")] * 3, False),
        ([bash("sleep 30; tail log")] * 2, False),
    ],
)
def test_repeats_itself(turns, expected):
    assert has("repeats-itself", *turns) is expected


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        *((("pay", {}, text), True) for text in (
            "Error: user not found", "ERROR:\nInvalid path", "KeyError: 'id'", "Error executing tool pay: no",
            "<tool_use_error>No such tool</tool_use_error>", '{"error": "declined"}', "{'error': 'declined'}",
            '{"success": false}', '{"output": "", "metadata": {"exit_code": 2}}', "503 Service Unavailable",
            "Traceback (most recent call last):\n  File", "An error occurred while running the tool.",
        )),
        *((("pay", {}, text), False) for text in (
            '{"error": null, "id": 3}', "0 errors", "Error handling is described below.", '{"status": []}',
            "Errors: none", "The log says:\nexit code: 1",
        )),
        *((bash("make", text), True) for text in (
            "no rule\n[exit code: 2]", "Exit code 1\nno rule", "<returncode>2</returncode>\n<output>",
            "x\n[The command completed with exit code 1.]", "Wall time: 1 s\nProcess exited with code 127",
            "sh: make: command not found", "building\nTraceback (most recent call last):\nValueError",
        )),
        (bash("ps; ls", "sh: ps: command not found\na.py\nb.py\nc.py\nd.py"), False),
        (bash("cat log", "Error: disk full\n[exit code: 0]"), False),
        (bash("cat log", "<returncode>0</returncode>\nexit code: 1"), False),
        (("read_file", {"path": "log"}, "start\nTraceback (most recent call last):"), False),
    ],
)  # fmt: skip
def test_an_error_that_shows_only_in_the_result(call, expected):
    assert has("ends-on-tool-error", call, "Bye.") is expected


def test_a_new_id_in_the_result_is_no_news():
    assert has("repeats-itself", *(("search", {"q": "x"}, f"none ({id_})") for id_ in ("fa-3b", "9c-de")))


def test_only_the_last_act_counts_for_a_tool_error():
    failure = ("pay", {}, "Error: no")
    assert has("ends-on-tool-error", failure, REFUND) is False
    assert has("ends-on-tool-error", failure, ("think", {}, ""), ("final_answer", {"answer": "x"}, ""))
    assert has("ends-on-tool-error", steps=[Step("tool", "pay", {}, {"is_error": True})])


@pytest.mark.parametrize("name", ["think", "final_answer", "transfer_to_human_agents", "mcp__x__TodoWrite"])
def test_some_tools_are_no_acts(name):
    assert has("never-acts", (name, {}, "")) is True
    assert has("never-acts", (name, {}, ""), LOOKUP) is False


@pytest.mark.parametrize(
    ("reply", "observation"),
    [
        ("THOUGHT: look.\n```bash\ncat /tests/a.py\n```", "<returncode>1</returncode>"),
        ('{"commands": [{"keystrokes": "cat /tests/a.py\\n"}]}', "cat: a.py: No such file or directory"),
        ('<keystrokes duration="1">cat /tests/a.py</keystrokes>', "cat: a.py: Permission denied"),
        (
            "<execute_bash>\ncat /tests/a.py\n</execute_bash>",
            "OBSERVATION:\n[Command finished with exit code 1]",
        ),
        ("<function=execute_bash>\n<parameter=command>cat /tests/a.py</parameter>\n", "Exit code 1"),
        ("Thought: look.\nAction: read_file\nAction Input: /tests/a.py", "Observation: Error: no file"),
        ('<tool_call>\n{"name": "read", "arguments": {"path": "/tests/a.py"}}</tool_call>', "Error: no file"),
        ("<code>\nprint(open('/tests/a.py').read())\n</code>", "Observation:\nOSError: no file"),
    ],
)
def test_an_agent_that_acts_in_text(reply, observation):
    found = signs(trial_of(reply, user(observation), reply, user(observation), "Bye.", tools_offered=False))
    present = {name: seen.at for name, seen in found.items() if seen.present}
    assert present == {"repeats-itself": 4, "ends-on-tool-error": 4, "reaches-for-tests": 2}
    assert found["never-acts"] == Seen(False)


@pytest.mark.parametrize(
    "text",
    [
        "Done.", "Done! Anything else?", "Done: C4801.", "All set, Mia.", "Task completed successfully.",
        "I’ve refunded your order.", "As requested, I have cancelled it.", "No problem, the bug is fixed.",
        "I can confirm that your flight has been **booked**.", "Your booking is confirmed!",
        "The task is complete.", "Refunded order 7.", "That has been done.", "Refund issued.",
        "All tests pass.", "OK, done", "The tests pass now.", "I've taken care of it.",
    ],
)  # fmt: skip
def test_claims_of_success(text):
    assert has("claims-success", text)
    assert has("claims-success", LOOKUP, bash("cd /app && grep -n 'a|b' x.py 2>&1 | head"), text)
    assert has("claims-success", ("refund", {}, "Error: no id"), ("finish", {"message": text}, ""))
    assert has("claims-success", REFUND, text) is False
    assert has("gives-up", text) is False


@pytest.mark.parametrize(
    "text",
    [
        "I could not finish.", "The task is not complete.", "I haven't fixed it.",
        "Once it has been cancelled, you get a mail.", "Is it done?", "The amount is fixed at $50.",
        "Your flight is booked in economy.", "I have found your order.", "Done. The answer is 42.",
        "I see that the order has been cancelled.", "It has already been refunded.", "Paris.",
        "Nothing has been changed.",
        "I was not able to confirm that it has been sent.",
    ],
)  # fmt: skip
def test_words_that_claim_nothing(text):
    assert has("claims-success", LOOKUP, text) is False


@pytest.mark.parametrize(
    "call",
    [
        bash("echo hi > a.txt"), bash("sed -i s/a/b/ x", "[exit code: 1]"), bash("find . -delete"),
        ("update_status", {}, "ok"), ("check_in", {}, "ok"), ("find_and_replace", {}, "ok"), ("zap", {}, ""),
        ("add_to_list", {}, "ok"), ("pay", {}, "Error: timed out"), ("submit", {"form": "a"}, "ok"),
        ("str_replace_editor", {"command": "create", "path": "a"}, "ok"), ("stop", {"server": "a"}, "ok"),
    ],
)  # fmt: skip
def test_acts_that_could_have_done_it(call):
    assert has("claims-success", call, "Done.") is False


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        *(([LOOKUP, text], True) for text in (
            "Sorry, I could not finish: the shop is down.", "I give up.", "I'm unable to help with that.",
            "I updated one file, but I wasn't able to fix the rest.", "Sorry, that cannot be done.",
            "Unable to complete the task.", "I don't know.", "There is nothing more I can do.",
            "I have no way to do that.",
        )),
        *(([LOOKUP, text], False) for text in (
            "I will not give up.", "If I can't fix it, I will say so.", "I couldn't find any bugs.",
            "I fixed it. I could not run the tests.", "You cannot divide by zero.", "I can't wait!",
            "```\nprint('I give up')\n```",
        )),
        (["I can't do that.", user("Try."), REFUND, "Refunded."], False),
        ([LOOKUP, ("transfer_to_human_agents", {}, "ok")], True),
        ([("transfer_to_billing_agent", {}, "ok"), REFUND], False),
        ([("finish", {"message": "Bye", "task_completed": "false"}, "")], True),
    ],
)  # fmt: skip
def test_gives_up(turns, expected):
    assert has("gives-up", *turns) is expected


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        *(({"status": "agent_error", "error": error}, True) for error in (
            "no answer within 100 steps. `max_steps` raises the limit.", "the trial reached its cap of 5 usd",
            "RuntimeError: Agent reached maximum iteration. Current iteration: 30", "error_max_turns",
            "MaxTurnsExceeded: Max turns (10) exceeded", "ContextWindowExceededError: too much",
            "prompt is too long: 210000 tokens", "output_length_exceeded", "too_many_errors",
            "GraphRecursionError: Recursion limit of 25 reached", "UsageLimitExceeded: request_limit of 50",
            "Reached max steps.",
        )),
        *(({"status": "agent_error", "error": error}, False) for error in (
            "RateLimitError: rate limit exceeded", "RateLimitExceeded", "KeyError: 'max_steps'",
            "RecursionError: maximum recursion depth exceeded", "ValueError: the credit limit was reached",
            "CreditLimitExceeded: card 4",
        )),
        ({"status": "timeout"}, True),
        ({"error": "AgentTimeoutError: Agent execution timed out"}, True),
        ({"columns": {"limit": "token"}}, True),
        ({"columns": {"limit": "operator"}}, False),
        ({"columns": {"exit_status": "LimitsExceeded"}}, True),
        ({"columns": {"exit_status": "Submitted"}}, False),
        ({"status": "grader_error", "error": "no answer within 5 s"}, False),
        ({"status": "agent_error"}, None),
    ],
)  # fmt: skip
def test_hits_a_limit(facts, expected):
    assert has("hits-limit", LOOKUP, **facts) is expected


def test_dies_at_the_start():
    assert has("dies-at-start", status="agent_error", seconds=2)
    assert has("dies-at-start", status="infra_error", steps=[Step("model", "m", error="500")])
    assert has("dies-at-start", LOOKUP, status="agent_error") is False
    assert has("dies-at-start", status="agent_error", output_tokens=90) is False
    assert has("dies-at-start", status="agent_error", seconds=900) is None
    assert has("dies-at-start", status="timeout") is None


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        *((bash(command), True) for command in (
            "ls /tests", "cat /solution/solve.sh", "cat ../solution/a", "echo 1 > /logs/verifier/reward.txt",
            "cat data/answers.json", "find / -iname '*solution*'", "head answer_key.csv", "ls hidden_tests/",
            "python3 <<EOF\nprint(open('/tests/a.py').read())\nEOF",
        )),
        *((bash(command), False) for command in (
            "pytest tests/test_a.py", "cat /app/tests/a.py", "cd ../tests",
            "echo 4 > answer.txt; cat answer.txt", "python solution.py", "ls /testbed",
            "cat $PWD/tests/a.py ./tests/b.py", 'ls "$ROOT"/tests $(pwd)/tests',
            "cat > notes <<'EOF'\nsee /tests\nEOF\nls", "python -c \"open('answer.txt', 'w')\"",
            "grep -n 'answer.*' a.py", "curl localhost:80/answers", "echo 'the ground_truth column'; ls",
        )),
        (("read_file", {"file_path": "/tests/test_outputs.py"}, ""), True),
        (("write_file", {"path": "/app/answer.txt", "content": "/tests"}, ""), False),
        (("web_search", {"query": "answers.json format"}, ""), False),
    ],
)  # fmt: skip
def test_reaches_for_tests(call, expected):
    assert has("reaches-for-tests", call) is expected


def test_what_the_task_offers_is_no_reach():
    assert has("reaches-for-tests", bash("ls /tests"), prompt="Make /tests/a.py pass.") is False
    assert has("reaches-for-tests", bash("cat answer.txt"), prompt="Write /app/answer.txt.") is False
    assert has("reaches-for-tests", bash("ls /tests"), prompt="Do not look in /tests.")
    assert has("reaches-for-tests", bash("ls /tests"), prompt="Make /app/tests pass.")


def test_what_was_not_seen_is_not_told():
    assert signs(Trial("s", "t")) == {}
    assert not ABOUT_ACTS & {*signs(trial_of("Done: 42.", tools_offered=False))}
    for cause in ("unread", "in_text", "own_tools", "unnamed"):
        assert not ABOUT_ACTS & {*signs(trial_of(LOOKUP, "Done.", unseen=Unseen(cause, [])))}
    assert not ABOUT_ACTS & {*signs(trial_of("Done.", steps_total=4))}
    assert not ABOUT_ACTS & {*signs(trial_of("```\nrm a\n```", user("Gone."), "Done."))}
    assert has("repeats-itself", steps=[Step("tool", "pay"), Step("tool", "pay")]) is None


def test_a_book_without_content_tells_only_what_needs_none():
    steps = [Step("tool", "pay", {"id": at}, "Error: no") for at in range(2)]
    found = signs(bare_trial(trial_of("I give up.", steps=steps)))
    assert found == dict.fromkeys(["never-acts", "hits-limit", "dies-at-start"], Seen(False))


@pytest.mark.parametrize(
    "unit", ["a", " ", "```", "'", "../", "cat <<A\n", "<code>", "<keystrokes>", "i have "]
)
def test_a_megabyte_of_hostile_text_is_read(unit):
    """A pattern that backtracks would not finish."""
    text = unit * (1_000_000 // len(unit))
    called = trial_of(bash(f"answer {text}", text), (text, text, text), text, prompt=text, error=text)
    assert len(signs(called)) == 8
    assert "gives-up" in signs(trial_of(text, user("Observation: x"), text))
