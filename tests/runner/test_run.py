import asyncio
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest

import trialbook
from tests.runs import Reply, serving, trial_of, trials_of, write
from trialbook.book.reading import read_header, read_trials

pytestmark = pytest.mark.usefixtures("here")

SUITE = """
    name: daily
    trials: 2
    systems:
      - {name: echo, agent: {python: "daily:echo"}}
      - {name: upper, agent: {python: "daily:upper"}}
    tasks:
      - {id: low-1, prompt: a, expect: a, domain: small, columns: {level: easy}}
      - {id: low-2, prompt: b, expect: b, domain: small}
      - {id: "up[1]", prompt: c, expect: C, domain: big}
      - {id: digit, prompt: 1, criteria: [{python: "daily:check"}]}
"""
CODE = """
    def echo(prompt): return prompt
    def upper(prompt): return prompt.upper()
    def check(answer): return True
"""


@pytest.fixture
def daily(here):
    write("daily.py", CODE)
    write("suite.yaml", SUITE)


def keys(book):
    return [(trial.system, trial.task, trial.trial) for trial in read_trials(Path(book))]


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


def test_run_prints_what_score_does(cli, daily):
    ran = cli("run", "suite.yaml", "--json")
    assert ran.json["systems"] == cli("score", ran.json["book"], "--json").json["systems"]
    assert {s["system"]: s["score"]["value"] for s in ran.json["systems"]} == {"echo": 0.75, "upper": 0.5}
    assert "16/16 trials, 62% passed\n" in ran.err
    assert "\x1b" not in ran.err
    assert "easy" in cli("score", ran.json["book"], "--by", "level").out


def test_a_book_is_one_file_and_never_overwritten(cli, daily):
    books = {cli("run", "--json").json["book"] for _ in range(2)}
    assert books == {str(path) for path in Path("runs").iterdir()}
    assert len(books) == 2
    book = Path(books.pop())
    before = book.read_bytes()
    again = cli("run", "--book", book)
    assert (again.code, "never overwritten" in again.err, book.read_bytes()) == (2, True, before)


def test_a_misspelt_about_is_noticed_before_the_run(cli, daily):
    write("suite.yaml", SUITE + "    about: {bilt_by: us}\n")
    assert "suite.yaml:11: There is no key 'bilt_by'. Did you mean 'built_by'?" in cli("run", "--dry-run").err


def test_selecting(cli, daily):
    ran = cli("run", "--task", "low-*", "--task", "up[1]", "--system", "upper", "--trials", 1, "--json").json
    assert keys(ran["book"]) == [("upper", "low-1", 1), ("upper", "low-2", 1), ("upper", "up[1]", 1)]
    assert "task-subset" in codes(cli("score", ran["book"], "--json").json)
    assert {task for _, task, _ in keys(cli("run", "--limit", 2, "--json").json["book"])} == {
        "low-1",
        "low-2",
    }


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (["--task", "lo"], "no task's id matches"),
        (["--system", "ecco"], "Did you mean 'echo'?"),
        (["--limit", "0"], "1 or more"),
        (["--trials", "0"], "1 or more"),
        (["--concurrency", "0"], "1 or more"),
        (["--retry-errors"], "Add --resume"),
        (["--resume"], "no book of 'daily'"),
        (["--resume", "--book", "daily.py"], "cannot be read as a book"),
        (["--only-failed", "gone.db"], "no such book"),
        (["--book", "daily.py/b.db"], "cannot write the book"),
    ],
)
def test_bad_flags(cli, daily, flags, says):
    ran = cli("run", *flags)
    assert (ran.code, says in ran.err) == (2, True)


def test_only_failed_is_labelled_for_good(cli, daily):
    cli("run", "--book", "all.db")
    cli("run", "--only-failed", "all.db", "--trials", 1, "--book", "again.db")
    assert keys("again.db") == [("echo", "up[1]", 1), ("upper", "low-1", 1), ("upper", "low-2", 1)]
    assert "biased-subset" in codes(cli("score", "again.db", "--json").json)


@pytest.mark.parametrize(
    ("old", "new", "part"),
    [
        ("expect: b", "expect: B", "tasks"),
        ("daily:upper", "daily:echo", "systems"),
        ("trials: 2", "trials: 3", "trials"),
    ],
)
def test_resume_refuses_a_changed_suite(cli, daily, old, new, part):
    cli("run")
    write("suite.yaml", SUITE.replace(old, new))
    ran = cli("run", "--resume")
    assert (ran.code, f"has changed since this run began ({part})" in ran.err) == (2, True)


def test_resume_allows_comments_and_concurrency_and_keeps_the_selection(cli, daily):
    book = cli("run", "--limit", 1, "--json").json["book"]
    write("suite.yaml", SUITE + "    # a comment\n    concurrency: 2\n")
    assert cli("run", "--resume", "--json").json["book"] == book
    assert len(keys(book)) == 4
    assert "Drop --limit" in cli("run", "--resume", "--limit", 2).err


def test_retry_errors_runs_only_those_and_keeps_the_earlier_attempts(cli, daily):
    write(
        "daily.py",
        CODE.replace("return True", "return 1 / 0").replace("prompt.upper()", "{'1': '1'}[prompt]"),
    )
    cli("run", "--book", "b.db")
    before = {(t.system, t.task, t.trial): t for t in read_trials(Path("b.db"))}
    assert sum(trial.status == "grader_error" for trial in before.values()) == 4

    write("daily.py", CODE)
    assert "retried-errors" not in codes(cli("run", "--resume", "--book", "b.db", "--json").json)
    assert {"retried-errors", "code-changed"} <= set(
        codes(cli("run", "--resume", "--retry-errors", "--book", "b.db", "--json").json)
    )
    after = {(t.system, t.task, t.trial): t for t in read_trials(Path("b.db"))}
    assert after.keys() == before.keys()
    assert {key[1] for key in after if after[key] != before[key]} == {"digit"}
    assert {trial.status for trial in after.values()} == {"ok", "agent_error"}
    assert sqlite3.connect("b.db").execute("SELECT count(*) FROM trials").fetchone() == (20,)


def test_concurrency_is_a_ceiling_and_is_reached():
    now, most = 0, 0

    async def agent(prompt):
        nonlocal now, most
        now += 1
        most = max(most, now)
        await asyncio.sleep(0.2)
        now -= 1

    trials_of(agent, trials=9, concurrency=3)
    assert most == 3


@pytest.mark.parametrize("agent", [lambda p: "ok", lambda p: 1 / 0, lambda p: time.sleep(30)])
def test_tear_down_follows_every_trial(agent):
    seen = []
    trial_of(
        agent,
        timeout=1,
        setup=lambda task: task.id,
        teardown=lambda state, trial: seen.append((state, trial)),
    )
    assert seen == [("t0", 1)]


def test_a_failed_set_up_is_not_the_agents_failure():
    trial = trial_of(lambda prompt: "ok", setup=lambda: 1 / 0)
    assert (trial.status, trial.answer, trial.seconds) == ("infra_error", None, None)
    assert trial.error == "set-up: ZeroDivisionError: division by zero"


def suite_of(agent, **more):
    return {
        "systems": [{"name": "s", "agent": {"python": agent}}],
        "tasks": [{"id": "t", "prompt": "a", "expect": "a"}],
        **more,
    }


def test_a_failed_tear_down_is_reported_and_the_verdict_stands():
    run = trialbook.run(suite_of(lambda prompt: prompt, teardown=lambda: 1 / 0))
    assert run["s"].score.value == 1
    assert "teardown-failed" in [notice.code for notice in run.warnings]


def test_a_run_inside_a_running_loop_gives_a_result_that_other_functions_take():
    async def notebook_cell():
        return trialbook.run(suite_of(lambda prompt: prompt, trials=2))

    run = asyncio.run(notebook_cell())
    assert (run.finished, trialbook.score(run, scheme="pass^2")["s"].score.value) == (True, 1)
    assert "pass@1" in repr(run)
    assert "pass^2" in run.to_frame()["metric"]


def test_a_book_is_readable_and_locked_while_it_is_written():
    def agent(prompt, trial):
        if trial.number == 2:
            try:
                seen.append(trialbook.score("b.db"))
                trialbook.run(suite, book="b.db", resume=True)
            except trialbook.TrialbookError as error:
                seen.append(str(error))
        return prompt

    seen, suite = [], suite_of(agent, trials=2, concurrency=1)
    trialbook.run(suite, book="b.db")
    assert (seen[0]["s"].trials, seen[0].warnings[0].code) == (1, "unfinished-run")
    assert "another run is writing" in seen[1]


def test_two_suites_with_modules_of_one_name_and_an_edit():
    def score_with(folder, answer):
        write(f"{folder}/agent.py", f"def solve(prompt): return '{answer}'")
        write(f"{folder}/suite.yaml", str(suite_of("agent:solve")))
        return trialbook.run(f"{folder}/suite.yaml")["s"].score.value

    assert [score_with("one", "a"), score_with("two", "b"), score_with("two", "a")] == [1, 0, 1]


def test_the_book_has_the_git_commit(cli, daily):
    def git(*words):
        identity = ["-c", "user.name=t", "-c", "user.email=t@example.invalid"]
        return subprocess.run(["git", *identity, *words], check=True, capture_output=True, text=True).stdout

    def state():
        header = read_header(Path(cli("run", "--json").json["book"]))
        return header.git_commit, header.git_dirty

    assert state() == (None, None)
    git("init")
    git("add", "daily.py")
    git("commit", "-m", "first")
    commit = git("rev-parse", "HEAD").strip()
    assert state() == (commit, False)
    write("daily.py", CODE + "    # edited")
    assert state() == (commit, True)


def test_keys_reach_no_book_and_no_output(cli, monkeypatch):
    monkeypatch.setenv("NAMED", "named-k3y")
    monkeypatch.setenv("OTHER_API_KEY", "guessed-k3y-0123456789")
    code = """
        import os
        def solve(prompt, trial):
            keys = os.environ["NAMED"] + os.environ["OTHER_API_KEY"]
            print(keys)
            trial.step(keys, {keys: [keys]}, keys, error=keys)
            if prompt == "raise":
                raise ValueError("." * 980 + keys)
            return keys
    """
    write("leaky.py", code)
    with serving(lambda request: Reply(dict(request.headers), 500)) as server:
        suite = f"""
            systems:
              - {{name: a, agent: {{python: "leaky:solve"}}}}
              - {{name: b, agent: {{http: "{server.url}", key_env: NAMED, tries: 1}}}}
              - {{name: c, agent: {{command: [env]}}}}
            tasks: [{{id: a, prompt: raise, expect: x}}, {{id: b, prompt: named-k3y, expect: x}}]
        """
        write("suite.yaml", suite)
        ran = cli("run", "--book", "b.db")
    everything = Path("b.db").read_bytes().decode("latin-1") + ran.out + ran.err
    assert (ran.code, "[redacted]" in everything) == (0, True)
    assert "named-k" not in everything
    assert "guessed-" not in everything


def test_plugins_are_found_through_entry_points(here, monkeypatch):
    write("site/extra-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: extra\nVersion: 1\n")
    points = "[trialbook.agents]\nparrot = extra:Parrot\n[trialbook.checks]\nlong = extra:Long\n"
    write("site/extra-1.dist-info/entry_points.txt", points)
    code = """
        from trialbook.grading.base import Decision

        class Parrot:
            records_steps = False
            def __init__(self, times): self.times = times
            async def answer(self, attempt): return attempt.prompt * self.times
            async def close(self): pass

        class Long:
            def __init__(self, least): self.least = least
            async def decide(self, outcome): return Decision(len(outcome.answer) >= self.least)
    """
    write("site/extra.py", code)
    monkeypatch.syspath_prepend(here / "site")
    criteria = [{"plugin": "long", "args": {"least": least}} for least in (4, 5)]
    trial = trial_of({"plugin": "parrot", "args": {"times": 2}}, {"criteria": criteria})
    assert (trial.answer, [verdict.met for verdict in trial.verdicts]) == ("gogo", [True, False])
