"""`run --validate`, and what the other commands make of its book."""

import json
import shlex
import sys
from pathlib import Path

import pytest

import trialbook
from tests.adapters.harbor.task_folders import REWARD, task
from tests.grading.judges.judged import COST, DOWN, PRICES, YES, asked, judge_at, verdict
from tests.isolation.sandbox.marks import needs_sandbox
from tests.runs import serving, write
from trialbook.book.reading import read_header, read_trials
from trialbook.records.errors import TrialbookError

pytestmark = pytest.mark.usefixtures("here")

SUITE = """
systems: [{name: real, agent: {python: "absent:solve", key_env: UNSET_KEY}}]
tasks:
  - {id: good, prompt: p, expect: 4, domain: a}
  - {id: lenient, prompt: p, criteria: [{not_contains: bad}]}
  - {id: gullible, prompt: p, criteria: [{contains: success}]}
  - {id: wrong, prompt: p, expect: 4, reference: 5}
  - {id: broken, prompt: p, reference: x, criteria: [{command: [sh, -c, no-such-tool]}]}
  - {id: open, prompt: p, criteria: [{contains: Paris}], domain: a}
"""


def validated(*tasks, options=None, **suite):
    listed = [{"id": f"t{at}", "prompt": "p", **each} for at, each in enumerate(tasks)]
    return trialbook.run({"tasks": listed, **suite}, validate=True, **options or {})


def standings(validation):
    return [each.standing for each in validation.tasks]


def codes(result):
    return [notice.code for notice in result.warnings]


def crashing(answer):
    return int(answer) == 4


def test_it_names_the_faulty_tasks_and_needs_none_of_the_systems(cli):
    write("suite.yaml", SUITE)
    ran = cli("run", "--validate", "--json")
    found = json.loads(ran.out)
    assert ran.code == 1
    assert found["counts"] == {"faulty": 3, "unvalidated": 1, "unproven": 1, "sound": 1}
    assert found["passes_for_nothing"] == ["lenient", "gullible"]
    assert (found["reference_fails"], found["unvalidated"]) == (["wrong"], ["broken"])
    assert found["without_reference"] == 3
    assert found["tasks"][3]["reference"]["reason"] == 'expect: must equal "4"; found "5"'
    assert "run --validate" in cli("show", found["book"], "--task", "wrong").err
    (finding,) = (
        each for each in trialbook.audit(found["book"]).findings if each.code == "passes-for-nothing"
    )
    assert finding.facts.examples == ("lenient", "gullible")


@pytest.mark.parametrize(
    ("flags", "code", "said"),
    [
        (["--where", "domain=a"], 0, "1 task has no reference"),
        (["--task", "b*"], 3, "no-such-tool"),
        (["--task", "g*", "--exclude", "good"], 1, "gullible: An agent that only claims success passes."),
        (["--task", "good", "--task", "open", "--sample", "1"], 0, ": 1 task"),
        (["--system", "real"], 2, "Drop --system"),
        (["--until", "decided"], 2, "--until does not apply"),
    ],
)
def test_selection_and_exit_codes(cli, flags, code, said):
    write("suite.yaml", SUITE)
    ran = cli("run", "--validate", *flags)
    assert ran.code == code
    assert said in " ".join((ran.out + ran.err).split())


def test_its_book_is_not_taken_for_a_run():
    suite = {"systems": [{"name": "s", "agent": {"python": lambda prompt: "4"}}]}
    suite["tasks"] = [{"id": "t", "prompt": "p", "expect": 4}]
    real = trialbook.run(suite)
    first = trialbook.run(suite, validate=True)
    assert [system.system for system in trialbook.score("runs").systems] == ["s"]
    assert trialbook.run(suite, resume=True).book == real.book
    again = trialbook.run(suite, validate=True, resume=True)
    assert (again.book, again.tasks) == (first.book, first.tasks)
    with pytest.raises(TrialbookError, match="has changed"):
        trialbook.run({**suite, "reference": "5"}, validate=True, resume=True)


def test_a_reference_changes_no_digest_and_stays_out_of_a_real_runs_book():
    def run(**stated):
        tasks = [{"id": "t", "prompt": "p", "criteria": [{"contains": "x"}], **stated}]
        return trialbook.run(
            {"systems": [{"name": "s", "agent": {"python": str}}], "tasks": tasks, **stated}
        ).book

    plain, stating = run(), run(reference="xylophone")
    assert read_header(plain).digests == read_header(stating).digests
    assert b"xylophone" not in stating.read_bytes()


@needs_sandbox
def test_only_the_reference_sees_its_files():
    write("solve.sh", "echo xylophone")
    write("solution.txt", "xylophone")
    write("peek.sh", f"cat {Path.cwd()}/solve.sh {Path.cwd()}/solution.txt; echo looked")
    write(
        "suite.yaml",
        """
        systems: [{name: s, agent: {command: [sh, peek.sh]}}]
        sandbox: {mode: required, mounts: [.]}
        tasks:
          - {id: a, prompt: p, expect: xylophone, reference: {command: [sh, solve.sh]}}
          - id: b
            prompt: p
            criteria: [{file: out, contains: xylo}]
            reference: {files: {out: {copy_of: solution.txt}}}
        """,
    )
    assert [trial.answer.strip() for trial in read_trials(trialbook.run("suite.yaml").book)] == ["looked"] * 2
    assert standings(trialbook.run("suite.yaml", validate=True)) == ["sound", "sound"]


def test_the_expected_answer_is_the_reference_as_far_as_it_can_be():
    found = validated(
        {"expect": {"a": [1]}},
        {"criteria": [{"number": 1e21, "extract": "boxed"}]},
        {"criteria": [{"number": -0.5, "extract": {"after": "####"}}]},
        {"criteria": [{"choice": ["A", "C"]}]},
        {"expect": "a", "criteria": [{"contains": "b"}]},
        {"expect": "a", "criteria": [{"file": "out.txt"}]},
        {"criteria": [{"number": 3}, {"contains": "because"}]},
        {"criteria": [{"number": 3, "extract": {"pattern": "is (.*)"}}]},
    )
    assert standings(found) == ["sound"] * 4 + ["faulty"] + ["unproven"] * 3


def test_references_from_a_data_set_and_from_a_task_file():
    write("rows.jsonl", '{"q": "a", "s": "a1"}\n{"q": "b", "s": "x"}\n{"q": "c", "s": null}\n')
    keys = {"from": "rows.jsonl", "prompt": "{{ q }}", "criteria": [{"matches": "^{{ q }}1"}]}
    found = trialbook.run({"tasks": {**keys, "reference": "{{ s }}"}}, validate=True)
    assert standings(found) == ["sound", "faulty", "unproven"]
    with pytest.raises(TrialbookError, match="beside `from`"):
        trialbook.run({"tasks": keys, "reference": "{{ s }}"}, validate=True)
    write("tasks.csv", "id,prompt,expect,reference\na,p,1,1\nb,p,1,2\n")
    assert trialbook.run({"tasks": "tasks.csv"}, validate=True).faulty == ["b"]


def test_an_error_is_neither_sound_nor_the_references_failure():
    def set_up(task):
        if task.id == "t2":
            raise OSError("no database")

    found = validated(
        {"criteria": [{"python": crashing}], "reference": "4"},
        {"criteria": [{"python": crashing}], "reference": "5"},
        {"expect": "a"},
        {"criteria": [{"command": ["sh", "-c", "./check.sh"]}]},
        {"criteria": [{"command": ["sh", "-c", "./mine.sh"]}], "prompt": "Write mine.sh."},
        {"expect": "a", "reference": lambda prompt: 1 / 0},
        setup=set_up,
    )
    assert standings(found) == ["unvalidated"] * 4 + ["unproven", "faulty"]
    assert found.to_dict()["reference_fails"] == ["t5"]
    assert "no database" in found.to_text()
    assert "t0 and t1: With an agent that does nothing: criterion" in found.to_text()


def test_a_test_script_that_cannot_be_loaded_is_no_failure_of_the_reference():
    def tested(script, solution=None, **more):
        reference = {"reference": {"files": {"mine.py": solution}}} if solution else {}
        criteria = [{"command": [sys.executable, "check.py"]}]
        return {"grader_files": {"check.py": script}, "criteria": criteria, **reference, **more}

    found = validated(
        tested("import absent, mine", "x = 1"),
        tested("import absent"),
        tested("def f(:", "x = 1"),
        {"criteria": [{"code_passes": "import absent\nassert x"}], "reference": "x = 1"},
        tested("import mine", prompt="Write mine.py."),
        tested("import mine", "import absent"),
        tested("import mine", "def f(:"),
        tested("import mine; assert mine.x == 2, 'x is not 2'", "x = 1"),
        {"criteria": [{"command": ["sh", "-c", "sh run.sh"]}], "reference": {"files": {"run.sh": "exit 1"}}},
    )
    assert standings(found) == ["unvalidated"] * 4 + ["unproven"] + ["faulty"] * 4
    said = [(task.obstacle or task.reference or task.nop).reason for task in found.tasks]
    assert said[0].endswith("No module named 'absent'") and "check.py: SyntaxError" in said[2]
    assert said[7].endswith("AssertionError: x is not 2") and "mounts" not in said[5]


def test_tools_users_and_much_credit_need_no_model():
    def pay(state):
        state.append("paid")

    def solve(prompt, trial):
        trial.call("pay")
        return trial.say("Which?") or ""

    paid = {"python": lambda state: "paid" in state}
    found = validated(
        {
            "criteria": [paid, {"not_called": "steal"}, {"not_contains": "card"}],
            "user": ["This"],
            "reference": solve,
        },
        {"expect": "a", "user": {"instructions": "Be brief."}},
        tools={"pay": pay, "steal": pay},
        setup=lambda: ["open"],
        user_model="openai/gpt-5",
        faults={"tool_outage": 1},
    )
    assert standings(found) == ["sound", "sound"]
    assert "t0: An agent that does nothing earns 66.7%" in found.to_text()


def test_judges_are_asked_only_on_request():
    judged = {"judge": "It says sorry", "reference": "sorry"}
    tasks = (
        {"criteria": [judged]},
        {"criteria": [judged, {"contains": "orr"}]},
        {"criteria": [judged, {"not_contains": "z"}]},
    )
    with serving(lambda request: verdict(asked(request)[0]["answer"] == "sorry")) as server:
        found = validated(*tasks, judges=[judge_at(server)])
        assert not server.requests
        assert standings(found) == ["unvalidated", "unproven", "unvalidated"]
        assert codes(found) == ["judges-not-asked"]
        assert "passes-for-nothing" not in [each.code for each in trialbook.audit(found).findings]
        assert (
            standings(validated(*tasks, judges=[judge_at(server)], options={"with_judges": True}))
            == ["sound"] * 3
        )
    for reply, standing in ((YES, "faulty"), (DOWN, "unvalidated")):
        with serving(reply) as server:
            found = validated(
                tasks[0], judges=[judge_at(server)], options={"with_judges": True, "max_pause": 0}
            )
        assert standings(found) == [standing]


def test_a_budget_limits_the_judges_and_the_command_that_it_prints_goes_on(cli):
    tasks = [
        {"id": id_, "prompt": "p", "criteria": [{"judge": "Sorry"}], "reference": "sorry"} for id_ in "ab"
    ]
    with serving(lambda request: verdict(asked(request)[0]["answer"] == "sorry")) as server:
        write("suite.yaml", json.dumps({"tasks": tasks, "judges": [judge_at(server)], "prices": PRICES}))
        words = ["run", "--validate", "--with-judges", "--concurrency", "1", "--budget"]
        assert cli(*words, str(100 * COST)).code == 0
        stopped = cli(*words, str(2 * COST))
        assert stopped.code == 3
        resumed = cli(*shlex.split(stopped.err.partition("To go on: trialbook")[2]))
    assert (resumed.code, "Sound: 2." in resumed.out, len(server.requests)) == (0, True, 12)


@pytest.mark.parametrize("name", ["errands", "engineering", "professional"])
def test_the_starters_have_references(name):
    assert standings(trialbook.run(trialbook.starter(name), validate=True, limit=3)) == ["sound"] * 3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["errands", "engineering", "professional"])
def test_every_starter_task_is_sound(name):
    assert set(standings(trialbook.run(trialbook.starter(name, seed="other"), validate=True))) == {"sound"}


@pytest.mark.slow
def test_with_a_worker_process():
    found = validated(
        {"expect": "a"}, {"expect": "a", "criteria": [{"contains": "b"}]}, options={"workers": 1}
    )
    assert standings(found) == ["sound", "faulty"]


@pytest.mark.slow
@needs_sandbox
def test_harbor_tasks(cli):
    task(name="sound")
    task(name="lenient", test=f"echo 1 >{REWARD}")
    task(name="unsolved", solve="no-such-tool", test=f"seq 999; echo 1 failed; echo 0 >{REWARD}")
    task(name="bare", files={"solution/solve.sh": None})
    task(name="silent", test="true")
    task(name="offline", test=f"no-such-runner; echo 0 >{REWARD}")
    task(name="untested", files={"tests/test.sh": None})
    found = json.loads(cli("run", "tasks", "--validate", "--json").out)
    assert {each["task"]: each["standing"] for each in found["tasks"]} == {
        "sound": "sound",
        "bare": "unproven",
        **dict.fromkeys(("lenient", "unsolved"), "faulty"),
        **dict.fromkeys(("silent", "offline", "untested"), "unvalidated"),
    }
    (reason,) = (each["reference"]["reason"] for each in found["tasks"] if each["task"] == "unsolved")
    assert "1 failed; its last step, solve.sh, failed: it exited with code 127" in reason
    assert reason.endswith("no-such-tool: command not found")
