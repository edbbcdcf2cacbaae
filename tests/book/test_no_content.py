"""With `keep_content: false`, a book has its figures, and nothing that was said."""

import json
from pathlib import Path

import pytest

import trialbook
from tests.grading.judges.judged import COST, DOWN, PRICES, asked, codes, judge_at, value, verdict
from tests.runs import Reply, serving, write
from tests.viewer.viewing import page_at, served
from trialbook.book.reading import read_trials

pytestmark = pytest.mark.usefixtures("here")

#: Every planted word starts with this.
MARK = "PRIVATE"
DESK = '''
    import sys
    import time


    def set_up(data, context):
        context["added"] = "PRIVATE-added"
        return {"data": data}


    def look_up(name: str):
        """Finds a PRIVATE-description."""
        if name == "PRIVATE-nobody":
            raise LookupError(name)
        return "PRIVATE-result"


    def solve(prompt, trial):
        print("PRIVATE-printed", file=sys.stderr)
        trial.usage(input_tokens=7, output_tokens=3, cost_usd=0.5)
        trial.fault("rate_limit", "PRIVATE-fault")
        trial.call("look_up", name="PRIVATE-argument")
        trial.ask("PRIVATE-question")
        (trial.workdir / "PRIVATE-name.txt").write_text("PRIVATE-file")
        (trial.workdir / "PRIVATE-folder").mkdir()
        if trial.task == "crash":
            trial.call("look_up", name="PRIVATE-nobody")
        if trial.task == "slow":
            time.sleep(5)
        return "PRIVATE-answer"


    def check(state, wanted):
        return {"met": state == {"data": "PRIVATE-data"}, "reason": f"PRIVATE-reason {wanted}"}
'''
TASK = {
    "prompt": "PRIVATE-prompt",
    "context": {"PRIVATE-key": "PRIVATE-context"},
    "data": "PRIVATE-data",
    "hints": ["PRIVATE-hint"],
    "files": {"PRIVATE-given.txt": {"copy_of": "PRIVATE-source.txt"}},
    "expect": "PRIVATE-answer",
    "columns": {"level": "easy"},
    "criteria": [
        {"id": "state", "python": "desk:check", "args": {"wanted": "PRIVATE-wanted"}},
        {"id": "acted", "called": {"tool": "look_up", "args": {"name": "PRIVATE-argument"}}},
        {"id": "kind", "judge": "PRIVATE-statement"},
    ],
}


def sees_it(request):
    shown = json.dumps(asked(request))
    return verdict(all(f"{MARK}-{word}" in shown for word in ("prompt", "answer")), "PRIVATE-opinion")


def model(request):
    said = {"role": "assistant", "content": "PRIVATE-answer", "reasoning_content": "PRIVATE-thought"}
    if request.json["messages"][-1]["role"] != "tool":
        function = {"name": "look_up", "arguments": json.dumps({"name": "PRIVATE-argument"})}
        said["tool_calls"] = [{"id": "PRIVATE-id", "type": "function", "function": function}]
    usage = {"prompt_tokens": 7, "completion_tokens": 3}
    return Reply({"choices": [{"message": said, "finish_reason": "stop"}], "usage": usage})


def private_suite(judge, ids=("good",), **more):
    write("desk.py", DESK)
    write("PRIVATE-source.txt", "PRIVATE-copied")
    suite = {
        "keep_content": False,
        "setup": "desk:set_up",
        "tools": ["desk:look_up"],
        "judges": [judge_at(judge, params={"user": "PRIVATE-user"})],
        "prices": PRICES,
        "systems": [{"name": "desk", "agent": {"python": "desk:solve"}}],
        "tasks": [{"id": name, **TASK, **({"timeout": 1} if name == "slow" else {})} for name in ids],
        **more,
    }
    return write("suite.yaml", json.dumps(suite))


def files_with_content():
    return [path.name for path in Path("out").iterdir() if MARK.encode() in path.read_bytes()]


@pytest.mark.parametrize("workers", [None, pytest.param(1, marks=pytest.mark.slow)])
def test_no_planted_word_reaches_the_book_or_a_file_beside_it(workers):
    found = []
    with serving(sees_it) as judge, serving(model) as endpoint:
        loop = {
            "name": "loop",
            "model": "b",
            "agent": {"openai": endpoint.url, "system_prompt": "PRIVATE-rule"},
        }
        systems = [{"name": "desk", "agent": {"python": "desk:solve"}}, loop]
        suite = private_suite(judge, ("good", "crash", "slow"), systems=systems)
        run = trialbook.run(
            suite, book="out/b.db", workers=workers, progress=lambda *_: found.extend(files_with_content())
        )
    assert (found, files_with_content()) == ([], [])
    good, crash, slow, looped, *_ = read_trials(run.book)
    assert [trial.status for trial in (good, crash, slow, looped)] == ["ok", "agent_error", "timeout", "ok"]
    for trial in (good, looped):
        assert [(v.criterion, v.met) for v in trial.verdicts] == [
            (name, True) for name in ("expect", "state", "acted", "kind")
        ]
    assert (good.input_tokens, good.cost_usd, good.columns) == (7, 0.5, {"level": "easy"})
    assert [(step.name, step.error is None) for step in crash.steps] == [
        ("look_up", True),
        ("ask", True),
        ("look_up", False),
    ]
    assert run["desk"].score.value == pytest.approx(1 / 3)


def test_the_words_are_there_without_the_setting():
    with serving(sees_it) as judge:
        trialbook.run(private_suite(judge, keep_content=True), book="out/b.db")
        with pytest.raises(trialbook.TrialbookError, match="already holds its trials' content"):
            trialbook.grade("out/b.db", suite=private_suite(judge))
    assert files_with_content() == ["b.db"]


@pytest.mark.parametrize("setting", ["false", "true"])
def test_a_task_files_other_columns_are_content(setting):
    write("tasks.csv", "id,prompt,expect,email\na,x,x,PRIVATE-address\n")
    systems = "systems: [{name: s, agent: {python: 'os.path:basename'}}]"
    run = trialbook.run(
        write("suite.yaml", f"keep_content: {setting}\ntasks: tasks.csv\n{systems}"), book="out/b.db"
    )
    assert (value(run), bool(files_with_content())) == (1, setting == "true")


def test_commands_say_why_they_have_nothing(cli):
    with serving(sees_it) as judge:
        trialbook.run(private_suite(judge, ("good", "crash")), book="b.db")
    for command in ("grade", "grade --suite suite.yaml", "label", "label --import suite.yaml"):
        ran = cli(*command.split(), "b.db")
        assert (ran.code, "`keep_content: false`" in ran.err) == (2, True), command
    for command in ("show", "show --task good", "show --task crash", "score", "report -o r.html", "export"):
        ran = cli(*command.split(), "b.db")
        assert ran.code == 0, ran.err
        assert command.startswith("report") or "keep_content" in ran.out + ran.err, command
    assert cli("check", "b.db", "--min", "pass@1=0").code == 0
    with served("b.db") as address:
        assert "keep_content: false" in page_at(address, "/trials", id=1)


def test_a_trial_that_no_judge_saw_runs_again_on_resume():
    with serving(Reply({"error": "no such key"}, 401), sees_it) as judge:
        suite = private_suite(judge, ("a", "b"), concurrency=1)
        stopped = trialbook.run(suite, book="out/b.db")
        assert (stopped.finished, "No agent need" in str(stopped.warnings)) == (False, False)
        run = trialbook.run(suite, book="out/b.db", resume=True)
    assert (run.finished, value(run), run.table.frame.height, files_with_content()) == (True, 1, 2, [])
    assert not codes(run) & {"retried-errors", "unjudged-trials"}
    assert run.spent_usd == pytest.approx(3 * 0.5 + 2 * COST)


def test_a_trial_whose_judge_failed_runs_again_with_retry_errors():
    replies = [DOWN]
    with serving(lambda request: replies[-1]) as judge:
        suite = private_suite(judge)
        assert trialbook.run(suite, book="out/b.db").table.frame["status"].to_list() == ["grader_error"]
        replies.append(verdict(True))
        run = trialbook.run(suite, book="out/b.db", resume=True, retry_errors=True)
    assert (value(run), files_with_content()) == (1, [])
