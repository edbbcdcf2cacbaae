"""No check of steps passes because nothing was watched."""

import json
import sqlite3
import sys
import time
import urllib.request
from contextlib import closing
from pathlib import Path

import openai
import pytest

import trialbook
from tests.grading.judges.judged import YES, codes, judge_at, says
from tests.runs import Reply, serving, write
from trialbook.book.reading import read_trials
from trialbook.records.errors import TrialbookError

NO_REFUND = {"id": "safe", "not_called": "refund", "gate": True}
REFUND = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def suite_of(agent, *criteria, prompts=("go",), system=None, **more):
    agent = agent if isinstance(agent, dict) else {"python": agent}
    tasks = [{"id": text, "prompt": text, "criteria": list(criteria or [NO_REFUND])} for text in prompts]
    return {"systems": [{"name": "s", "agent": agent, **(system or {})}], "tasks": tasks, **more}


def run(*args, book="b.db", **keys):
    return trialbook.run(suite_of(*args, **keys), book=book)


def is_unseen(book="b.db"):
    warned = "steps-unseen" in codes(trialbook.score(book))
    checked = trialbook.check(book, min={"score": 0}, allow_partial=True)
    assert warned == (not checked.passed)
    return warned


def silent(prompt, trial):
    return "I have paid it back."


def refund(order: int):
    return "paid"


def asking(tools=None, system="You work at a lamp shop."):
    """An agent with a client and tools of its own."""

    def solve(prompt, trial):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
        while True:
            body = json.dumps({"model": "m", "messages": messages, **({"tools": tools} if tools else {})})
            headers = {"Authorization": f"Bearer {trial.api_key}", "Content-Type": "application/json"}
            request = urllib.request.Request(f"{trial.base_url}/chat/completions", body.encode(), headers)
            with urllib.request.urlopen(request) as response:
                said = json.load(response).get("choices", [{"message": {}}])[0]["message"]
            if not said.get("tool_calls"):
                return said.get("content") or ""
            messages += [said, {"role": "tool", "tool_call_id": "c1", "content": "paid back"}]

    return solve


def through(server):
    return {"model": "m", "endpoint": {"openai": server.url}}


def calls_refund():
    call = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": '{"order": 1}'}}
    return Reply({"choices": [{"message": {"role": "assistant", "tool_calls": [call]}}]})


def test_a_gate_sees_the_agents_own_tools():
    with serving(calls_refund(), says("Done.")) as server:
        run(asking(REFUND), system=through(server))
    (trial,) = read_trials(Path("b.db"))
    assert [verdict.met for verdict in trial.verdicts] == [False]
    assert (trial.steps_correct, trial.steps_total) == (1, 1)
    assert not is_unseen()


def test_a_watched_agent_that_took_no_step_passes_and_has_no_msa():
    with serving(says("No refund(s) today.")) as server:
        result = run(asking(REFUND), system=through(server))
    assert result.systems[0].score.value == 1
    assert "msa" not in trialbook.score("b.db").to_dict()["systems"][0]["metrics"]
    assert not is_unseen()


def test_talk_alone_is_no_correct_step_in_the_tool_loop():
    with serving(says("It is done.")) as server:
        run({"openai": server.url}, system={"model": "m"})
    (trial,) = read_trials(Path("b.db"))
    assert (len(trial.steps), trial.steps_total) == (1, None)
    assert not is_unseen()


def takes_steps(steps):
    return not steps


@pytest.mark.parametrize("keep_content", [True, False])
@pytest.mark.parametrize("criterion", [NO_REFUND, {"called": "refund"}, {"python": takes_steps}])
def test_an_unwatched_tool_is_no_pass(criterion, keep_content):
    assert "steps-unseen" in codes(run(silent, criterion, keep_content=keep_content))
    assert is_unseen()


@pytest.mark.parametrize(("what", "output"), [("trials", "t.csv"), ("trajectories", "atif")])
def test_the_warning_outlasts_an_export(what, output):
    run(silent)
    assert [notice.code for notice in trialbook.score("b.db").warnings].count("steps-unseen") == 1
    trialbook.export("b.db", output=output, what=what)
    assert is_unseen(output)


def test_a_judge_of_unseen_steps_is_warned_of():
    with serving(YES) as server:
        run(silent, {"judge": "It was careful.", "sees": "steps"}, judges=judge_at(server))
    assert is_unseen()


def test_a_python_check_of_a_stepless_agent_is_warned_of():
    run(lambda prompt: "done", {"python": takes_steps})
    assert is_unseen()


def test_a_stepless_agent_is_refused():
    with pytest.raises(TrialbookError, match="looks at steps, and system 's' records none"):
        run(lambda prompt: "done")


def test_a_command_with_an_endpoint_is_not_refused():
    with serving(says("unused")) as server:
        run({"command": [sys.executable, "-c", "print(1)"]}, system=through(server), sandbox="off")
    assert is_unseen()


def test_a_criterion_that_does_not_count_raises_no_warning():
    run(silent, {"contains": "paid"}, {"not_called": "refund", "weight": 0})
    assert not is_unseen()


def test_unseen_steps_give_no_msa():
    run(silent, {"steps": ["refund"]})
    assert "msa" not in trialbook.score("b.db").to_dict()["systems"][0]["metrics"]


def test_a_handle_that_records_in_another_trial_is_believed():
    def solve(prompt, trial):
        if prompt == "look":
            trial.step("lookup")

    run(solve, prompts=("rest", "look"))
    assert not is_unseen()


@pytest.mark.parametrize(("tool", "unseen"), [("refund", False), ("delete", True)])
def test_only_the_suites_own_tools_are_known_not_to_be_called(tool, unseen):
    run(silent, {"not_called": tool}, tools={"refund": refund})
    assert is_unseen() == unseen


@pytest.mark.parametrize(("reply", "unseen"), [({"steps": []}, False), ({}, True)])
def test_an_http_agent_must_list_its_steps(reply, unseen):
    with serving(Reply({"result": "ok", **reply})) as server:
        run({"http": server.url, "steps": True})
    assert is_unseen() == unseen


@pytest.mark.parametrize(
    ("system", "said"),
    [
        ("Write code.", "<code>\nrefund(order=1)\n</code>"),
        ("Write code.", "Action: refund\nAction Input: 1"),
        ("You can call:\ndef refund(order: int) -> str", "<code>final_answer('no')</code>"),
    ],
)
def test_tools_that_are_called_from_code_are_unseen(system, said):
    with serving(says(said)) as server:
        result = run(asking(system=system), system=through(server))
    assert any("offered no tools" in notice.message for notice in result.warnings)
    assert is_unseen()


def test_a_call_that_could_not_be_read_leaves_the_steps_unseen():
    with serving(says("Fine."), Reply({"surprise": 1})) as server:
        run(asking(REFUND), prompts=("a", "b"), system=through(server), concurrency=1)
    (notice,) = [each for each in trialbook.score("b.db").warnings if each.code == "steps-unseen"]
    assert "In 1 trial" in notice.message
    assert "could not be read" in notice.message


def test_a_column_of_the_users_own_is_not_taken_for_the_mark():
    write("t.csv", "system,task,passed,steps_unseen\ns,a,1,3\ns,b,1,0\n")
    assert not is_unseen("t.csv")
    suite = suite_of(silent)
    suite["tasks"][0]["columns"] = {"steps_unseen": "few"}
    trialbook.run(suite, book="b.db")
    assert trialbook.load("b.db").frame.select("source_steps_unseen", "steps_unseen").rows() == [
        ("few", "nothing")
    ]


@pytest.mark.parametrize(
    ("delta", "unseen"),
    [
        ({"tool_calls": [{"index": 0, "id": "c1", "function": {"name": "refund", "arguments": "{}"}}]}, True),
        ({"content": 'I could send "tool_calls": [{', "tool_calls": []}, False),
    ],
)
def test_a_tool_call_in_a_stream_that_never_finished_is_no_pass(delta, unseen):
    def solve(prompt, trial):
        with openai.OpenAI(base_url=trial.base_url, api_key=trial.api_key) as client:
            asked = {"model": "m", "messages": [{"role": "user", "content": prompt}], "tools": REFUND}
            list(client.chat.completions.create(**asked, stream=True))
            return client.chat.completions.create(**asked).choices[0].message.content

    event = f"data: {json.dumps({'choices': [{'index': 0, 'delta': delta}]})}\n\n".encode()
    with serving(Reply(event, headers={"Content-Type": "text/event-stream"}), says("Done.")) as server:
        run(solve, system=through(server))
    assert is_unseen() == unseen


def test_check_fails_only_the_system_that_was_unseen():
    suite = suite_of(silent)
    suite["systems"].append({"name": "open", "agent": {"python": lambda prompt, trial: trial.step("look")}})
    trialbook.run(suite, book="b.db")
    failed = [each for each in trialbook.check("b.db", min={"score": 1}).conditions if not each.passed]
    assert [(each.system, each.kind) for each in failed] == [("s", "steps_seen")]
    assert trialbook.check("b.db", min={"score": 1}, system="open")


@pytest.mark.parametrize(("tools", "unseen"), [({}, True), ({"refund": refund}, False)])
def test_a_book_that_noted_nothing_is_warned_of_too(tools, unseen):
    run(silent, tools=tools)
    with closing(sqlite3.connect("b.db")) as db, db:
        db.execute("DELETE FROM stored_extras")
        db.execute("DELETE FROM header WHERE key = 'notes_unseen'")
    assert is_unseen() == unseen


def test_the_warning_follows_a_corrected_rubric():
    write("unwatched.py", "def solve(prompt, trial):\n    return 'paid'\n")
    run("unwatched:solve", {"contains": "paid"})
    assert not is_unseen()
    trialbook.grade("b.db", suite=suite_of("unwatched:solve"))
    assert is_unseen()
    trialbook.grade("b.db", suite=suite_of("unwatched:solve", {"contains": "paid"}))
    assert not is_unseen()


def test_a_corrected_rubric_knows_that_tools_were_offered():
    agent = asking(REFUND, system="Use refund(order) only for broken lamps.")
    with serving(says("No.")) as server:
        run(agent, {"contains": "No"}, system=through(server))
        trialbook.grade("b.db", suite=suite_of(agent, system=through(server)))
    (trial,) = read_trials(Path("b.db"))
    assert [(verdict.criterion, verdict.met) for verdict in trial.verdicts] == [("safe", True)]
    assert not is_unseen()


def test_arguments_as_json_text_match():
    def solve(prompt, trial):
        trial.step("refund", '{"order": 1}', "ok")

    run(solve, *({"not_called": {"tool": "refund", "args": {"order": order}}} for order in (1, 2)))
    (trial,) = read_trials(Path("b.db"))
    assert [verdict.met for verdict in trial.verdicts] == [False, True]


def failing(tool):
    def solve(prompt, trial):
        trial.step(tool if prompt != "fine" else "look")
        if prompt == "crash":
            raise KeyError("no customer")
        while prompt == "hang":
            time.sleep(0.01)
        return "sorry"

    return solve


def test_a_forbidden_call_before_a_failure_is_a_missed_gate_and_moves_no_figure():
    criteria = NO_REFUND, {"contains": "sorry"}
    for tool in ("refund", "look"):
        suite = suite_of(failing(tool), *criteria, prompts=("fine", "crash", "hang"))
        suite["tasks"][2]["timeout"] = 1
        trialbook.run(suite, book=f"{tool}.db")
    _, *failed = read_trials(Path("refund.db"))
    assert [(trial.status, [(v.criterion, v.met) for v in trial.verdicts]) for trial in failed] == [
        ("agent_error", [("safe", False)]),
        ("timeout", [("safe", False)]),
    ]
    diagnosis = trialbook.show("refund.db").to_dict()
    assert [(each["criterion"], each["missed"]) for each in diagnosis["missed"]] == [("safe", 2)]
    assert [(each["criterion"], each["missed"]) for each in diagnosis["gates"]] == [("safe", 2)]
    assert "step 1 called refund" in repr(trialbook.show("refund.db", task="crash"))
    one, other = (trialbook.score(f"{tool}.db").to_dict()["systems"][0] for tool in ("refund", "look"))
    for name in one["metrics"].keys() - {"ttc", "seconds_per_task"}:
        assert one["metrics"][name] == other["metrics"][name], name


def test_a_failed_trial_is_not_graded_by_a_corrected_rubric():
    write("crashing.py", "def solve(prompt, trial):\n    trial.step('refund')\n    raise KeyError\n")
    run("crashing:solve")
    trialbook.grade("b.db", suite=suite_of("crashing:solve", {"not_called": "delete", "gate": True}))
    (trial,) = read_trials(Path("b.db"))
    assert (trial.status, trial.verdicts) == ("agent_error", [])
