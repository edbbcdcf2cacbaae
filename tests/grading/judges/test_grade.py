"""Grading a book again."""

import json
import sqlite3
import sys
from pathlib import Path

import pytest

import trialbook
from tests.grading.judges.judged import (
    COST,
    DOWN,
    NO,
    YES,
    Echo,
    asked,
    by_model,
    codes,
    fair,
    judge_at,
    suite_of,
    value,
)
from tests.runs import Reply, serving, write
from trialbook.api.grade import grade
from trialbook.api.load import load_labels
from trialbook.book.reading import read_trials

pytestmark = pytest.mark.usefixtures("here")


def history(book):
    query = "SELECT judge, met, text FROM verdicts JOIN wordings w ON w.id = wording WHERE trial_id = 1"
    return [(judge, met, json.loads(text)) for judge, met, text in sqlite3.connect(book).execute(query)]


def with_criteria(suite, *criteria):
    return {**suite, "tasks": [{**task, "criteria": list(criteria)} for task in suite["tasks"]]}


def test_another_judge_is_kept_beside_the_first_and_counts_only_when_asked_for(cli):
    with serving(by_model(a=fair, other=YES)) as server:
        criteria = [{"id": "polite", "judge": "It says sorry"}, {"id": "short", "not_contains": "!"}]
        trialbook.run(suite_of(judge_at(server), criteria=criteria, agent=(agent := Echo())), book="b.db")
        graded = cli("grade", "b.db", "--judge", "other", "--openai", server.url, "--json").json
        assert "No verdict was missing" in cli("grade", "b.db", "--judge", "other").out
    assert (agent.calls, len(server.requests)) == (2, 4)
    work = {"judge": "other", "verdicts": 2, "undecided": 0, "input_tokens": 200, "output_tokens": 20}
    assert graded["graded"] == [{**work, "cost_usd": pytest.approx(2 * COST)}]
    scores = [cli("score", "b.db", "--json", *flags).json for flags in ((), ("--judge", "other"))]
    assert [one["systems"][0]["score"]["value"] for one in (*scores, graded)] == [0.5, 1, 1]
    assert "other" in cli("show", "b.db", "--task", "t1", "--judge", "other").out
    assert load_labels("b.db").frame.filter(task="t1").select("criterion", "judge", "met").rows() == [
        ("polite", "a", False),
        ("polite", "other", True),
        ("short", "code", True),
    ]
    assert cli("export", "b.db", "--what", "labels", "-o", "labels.csv").code == 0
    for judge, score in (("a", 0.5), ("other", 1)):
        assert value(trialbook.score(trialbook.load("labels.csv", judge=judge))) == score
    for path in ("b.db", "labels.csv"):
        assert "Did you mean 'other'?" in cli("score", path, "--judge", "othre").err


def test_a_judge_that_no_source_has_is_refused(cli):
    write("trials.csv", "task,passed\na,1\n")
    ran = cli("score", "trials.csv", "--judge", "a")
    assert (ran.code, "has no verdicts of the judge 'a'" in ran.err) == (2, True)


def test_each_judges_failures_are_its_own():
    with serving(by_model(a=DOWN, other=YES, b=DOWN)) as server:
        run = trialbook.run(suite_of(judge_at(server, tries=1)))
        assert grade(run, judge_at(server, "other")).table.frame["status"].to_list() == ["ok"] * 2
        assert trialbook.load(run.book).frame["status"].to_list() == ["grader_error"] * 2
        run = trialbook.run(suite_of(judge_at(server, "other")))
        assert (
            grade(run, judge_at(server, "b", tries=1)).table.frame["status"].to_list() == ["grader_error"] * 2
        )
        assert value(trialbook.score(run.book)) == 1


def test_grading_goes_on_where_its_budget_or_its_key_gave_out(cli):
    with serving(YES, YES, YES, NO, Reply({}, 401), NO) as server:
        trialbook.run(suite_of(judge_at(server), ["x", "y", "z"]), book="b.db")
        for flags in (("--openai", server.url, "--budget", COST), ()):
            ran = cli("grade", "b.db", "--judge", "other", *flags)
            assert (ran.code, "leave out 2 trials that a judge has yet to grade" in ran.err) == (3, True)
        assert cli("grade", "b.db", "--judge", "other", "--json").json["graded"][0]["verdicts"] == 2
    assert len(server.requests) == 7
    assert sqlite3.connect("b.db").execute("SELECT total(spent_usd) FROM trials").fetchone()[
        0
    ] == pytest.approx(3 * COST)


def test_a_judges_key_does_not_follow_it_to_another_endpoint(monkeypatch):
    monkeypatch.setenv("JUDGE_KEY", "secret-one")
    with serving(DOWN) as first, serving(YES) as second:
        run = trialbook.run(suite_of(judge_at(first, tries=1, key_env="JUDGE_KEY")))
        assert value(grade(run, {"openai": second.url}).score) == 1
    assert [request.headers["authorization"] for request in second.requests] == [None, None]


def test_bad_usage_is_refused_with_its_fix(cli):
    with serving(YES) as server:
        trialbook.run(suite_of(judge_at(server)), book="b.db")
    trialbook.run(suite_of([], criteria=[{"contains": "x"}]), book="plain.db")
    for words, told in [
        (("b.db", "--judge", "new"), "add its endpoint with --openai URL"),
        (("b.db", "--judge", "a", "--model", "b"), "Give the new judge another name"),
        (("b.db", "--judge", "human", "--openai", server.url), "kept for other graders"),
        (("b.db", "--judge", "new", "--openai", "localhost"), "is not a URL"),
        (("b.db", "--judge", "new", "--openai", server.url, "--budget", 1), "has no price"),
        (("b.db", "--recheck"), "--suite"),
        (("plain.db",), "no trial has a `judge:` criterion"),
        (("absent/b.db",), "there is no such book"),
    ]:
        ran = cli("grade", *words)
        assert (ran.code, told in ran.err) == (2, True), ran.err


def test_only_a_reworded_criterion_is_judged_again_and_both_verdicts_stay():
    first, second = {"id": "p", "judge": "It says sorry"}, {"id": "q", "judge": "It says o"}
    with serving(fair) as server:
        suite = suite_of(judge_at(server), criteria=[first, second])
        run = trialbook.run(suite)
        corrected = with_criteria(suite, {**first, "judge": "It says n"}, {**second, "weight": 3})
        graded = grade(run, suite=corrected)
        assert [asked(request)[1] for request in server.requests[4:]] == ["It says n"] * 2
        assert value(trialbook.score(graded, scheme="reward")) == (3 / 4 + 1) / 2
        assert load_labels(run.book).frame.filter(task="t0")["met"].to_list() == [False, True]
        assert value(trialbook.score(grade(run, suite=suite), scheme="reward")) == (1 + 1 / 2) / 2
    assert len(server.requests) == 6
    assert history(run.book) == [
        ("a", 1, {"judge": "It says sorry"}),
        ("a", 1, {"judge": "It says o"}),
        ("a", 0, {"judge": "It says n"}),
    ]


def test_a_corrected_suite_brings_its_own_judges_and_is_the_one_to_resume():
    with serving(by_model(a=Reply({}, 401), other=YES)) as server:
        suite = suite_of(judge_at(server), agent=(agent := Echo()))
        run = trialbook.run(suite)
        corrected = {**suite, "judges": judge_at(server, "other")}
        assert grade(run, suite=corrected).table.frame.height == 1
        with pytest.raises(trialbook.TrialbookError, match=r"the suite has changed.*\(judges\)"):
            trialbook.run(suite, resume=True)
        assert (value(trialbook.run(corrected, resume=True)), agent.calls) == (1, 2)


def working(prompt, trial):
    trial.tools["save"](text=prompt)
    (trial.workdir / "out").mkdir()
    (trial.workdir / "out" / "a.txt").write_text(prompt)
    return prompt


def on_files(*criteria, agent=working, **more):
    suite = suite_of([], criteria=list(criteria), agent=agent, tools={"save": lambda text: "ok"}, **more)
    given = {"files": {"given.txt": "old"}, "grader_files": {"want.txt": "sorry"}}
    return {"sandbox": "off", **suite, "tasks": [{**task, **given} for task in suite["tasks"]]}


def cost_of(workdir):
    return {"met": True, "objective": len((workdir / "out" / "a.txt").read_text()), "bound": 2}


def test_checks_on_the_answer_steps_and_files_come_out_as_in_a_new_run():
    corrected = on_files(
        {"contains": "sorry", "gate": True},
        {"steps": [{"tool": "save", "args": {"text": "no"}}]},
        {"file": "out/a.txt", "equals": "no"},
        {"file": "given.txt", "equals": "old"},
        {"file": "absent.txt"},
        {"command": ["cmp", "out/a.txt", "want.txt"]},
        {"python": cost_of},
    )
    graded, fresh = grade(trialbook.run(on_files({"equals": "x"})), suite=corrected), trialbook.run(corrected)
    columns = ("status", "criteria", "objective", "bound", "steps_total", "steps_correct", "step_rule")
    assert graded.table.frame.select(columns).rows() == fresh.table.frame.select(columns).rows()
    assert graded.table.frame["objective"].to_list() == [5, 2]
    assert "not-graded-again" not in codes(graded)
    assert grade(graded, suite=corrected).work == ()
    assert grade(graded, suite=corrected, recheck=True).work[0].verdicts == 14


def test_a_mended_grader_is_noticed_and_run_again():
    write("checks.py", "def ok(answer):\n    return answer.missing")
    suite = write(
        "suite.yaml", json.dumps(suite_of([], criteria=[{"python": "checks:ok"}], agent="os.path:basename"))
    )
    run = trialbook.run(suite)
    for body, score in (("answer == 'no'", 0.5), ("True", 1)):
        write("checks.py", f"def ok(answer):\n    return {body}")
        assert value(grade(run, suite=suite).score) == score
    assert [(trial.status, trial.traceback) for trial in read_trials(run.book)] == [("ok", None)] * 2
    assert [met for _, met, _ in history(run.book)] == [None, 0, 1]


def test_a_check_on_a_state_that_is_gone_is_named_to_every_later_reader():
    criteria = [{"id": "db", "python": lambda state: state == range(1)}]
    suite = suite_of([], criteria=criteria, setup=lambda task: range(1))
    run = trialbook.run(suite)
    changed = {"id": "db", "python": lambda state: state == 2, "weight": 3}
    new = {"id": "new", "python": lambda state: False}
    grade(run, suite=with_criteria(suite, changed, new, {"contains": "sorry"}))
    later = trialbook.score(run.book, scheme="reward")
    (told,) = [notice.message for notice in later.warnings if notice.code == "not-graded-again"]
    assert (
        "'db' in 2 trials, because it looks at the trial's state, which is gone (its earlier verdict stands)"
        in told
    )
    assert "'new' in 2 trials, because it looks at the trial's state, which is gone (it is left out)" in told
    assert value(later) == (1 + 3 / 4) / 2
    assert grade(run, suite=with_criteria(suite, new)).table.frame["status"].to_list() == ["grader_error"] * 2
    restored = grade(run, suite=suite)
    assert (value(restored.score), "not-graded-again" in codes(restored)) == (1, False)


@pytest.mark.parametrize(
    ("act", "keep_mib", "lacks"),
    [
        (lambda folder: (folder / "given.txt").unlink(), 1, "given.txt"),
        (lambda folder: (folder / "link").symlink_to("given.txt"), 1, "link"),
        (lambda folder: (folder / "given.txt").chmod(0o755), 1, "given.txt"),
        (lambda folder: (folder / "empty").mkdir(), 1, "empty"),
        (lambda folder: (folder / "large").write_bytes(b"x" * 2000), 0.001, "large"),
        (lambda folder: None, 0, "the work folder"),
    ],
)
def test_no_check_runs_in_a_folder_that_differs_from_the_agents(act, keep_mib, lacks):
    def agent(prompt, trial):
        act(trial.workdir)
        return prompt

    more = {"agent": agent, "sandbox": {"mode": "off", "keep_mib": keep_mib}}
    run = trialbook.run(on_files({"contains": "o"}, **more))
    graded = grade(run, suite=on_files({"contains": "o"}, {"command": [sys.executable, "-c", ""]}, **more))
    assert graded.work == ()
    assert any(
        f"the book does not hold {lacks} as the agent left it" in note.message for note in graded.warnings
    )


def test_attachments_are_not_the_agents_files_and_no_check_runs_without_them():
    Path("a.png").write_bytes(b"PNG")

    def suite(*criteria):
        agent = {"command": ["cp", "attachments/1-a.png", "copy"]}
        task = {"id": "a", "prompt": "Copy it.", "attachments": ["a.png"], "criteria": list(criteria)}
        return {"systems": [{"name": "s", "agent": agent}], "tasks": [task]}

    trialbook.run(suite({"command": ["cmp", "attachments/1-a.png", "copy"]}), book="b.db")
    corrected = suite({"command": ["cmp", "copy", "attachments/1-a.png"]}, {"file": "copy", "equals": "PNG"})
    graded = grade("b.db", suite=corrected)
    (trial,) = read_trials(Path("b.db"))
    assert (trial.files, [verdict.met for verdict in trial.verdicts]) == ({"copy": b"PNG"}, [True, True])
    assert any("does not hold attachments/1-a.png" in note.message for note in graded.warnings)


def test_a_suite_whose_tasks_the_agents_never_met_is_refused():
    suite = suite_of([], criteria=[{"contains": "o"}])
    suite["tasks"][0]["files"] = {"in.txt": {"copy_of": str(write("in.txt", "one"))}}
    run = trialbook.run(suite)
    before = run.book.read_bytes()[100:]
    write("in.txt", "two")
    first, second = suite["tasks"]
    for tasks, told in [
        ([first, {**second, "prompt": "else"}], "task 't1' has other `prompt`"),
        ([first], "has the task 't1', and this suite lacks it"),
        ([first, second], "task 't0' has other `files`"),
    ]:
        with pytest.raises(trialbook.TrialbookError, match=told):
            grade(run, suite={**suite, "tasks": tasks})
    assert run.book.read_bytes()[100:] == before
