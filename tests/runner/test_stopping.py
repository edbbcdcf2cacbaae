"""`run --until`, and what later readers make of its book."""

import json
import re
import shlex
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

import trialbook
from tests.conftest import ROOT
from tests.grading.judges.judged import codes, fair, judge_at
from tests.models.gateway.vendors import PRICES, cost_of, model
from tests.runs import Reply, serving, wait_until, write
from trialbook import TrialbookError
from trialbook.analysis.outcomes import derive
from trialbook.analysis.schemes import named, trial_value
from trialbook.analysis.sequential import Decided
from trialbook.analysis.trial_value import earned
from trialbook.book.reading import read_trials
from trialbook.records.drawing import draws

pytestmark = pytest.mark.usefixtures("here")

SEED = 7
UNTIL = ("run", "--book", "b.db", "--draw-seed", SEED, "--until")
RESUME = ("run", "--book", "b.db", "--resume")

#: `old` passes 40 % of the tasks, and `new` 80 %. While a task's name is in `stalled`, `new` waits there.
AGENTS = """
    import asyncio, os
    from trialbook import InfraError

    async def old(prompt):
        if os.path.exists("outage"):
            raise InfraError("down")
        return "ok" if int(prompt) % 10 in (0, 1, 2, 9) else "no"

    async def new(prompt):
        while os.path.exists(f"stalled-t{prompt}"):
            await asyncio.sleep(0.02)
        return "ok" if int(prompt) % 10 < 8 else "no"
"""


def write_suite(systems=("old", "new"), count=100, agents=AGENTS, task=lambda at: {}, **more):
    write("racers.py", agents)
    suite = {
        "trials": 2,
        "concurrency": 4,
        "systems": [{"name": name, "agent": {"python": f"racers:{name[:3]}"}} for name in systems],
        "tasks": [{"id": f"t{at}", "prompt": str(at), "expect": "ok", **task(at)} for at in range(count)],
    }
    write("suite.yaml", json.dumps(suite | more))


def order(count=100, trials=2):
    return list(draws([f"t{at}" for at in range(count)], trials, SEED))


def stored():
    """In the order in which they finished."""
    try:
        with closing(sqlite3.connect("file:b.db?mode=ro", uri=True)) as db:
            return db.execute(
                "SELECT system, task, trial FROM trials WHERE NOT replaced ORDER BY id"
            ).fetchall()
    except sqlite3.Error:
        return []


def is_a_whole_start_of_the_draw():
    expected = [(system, *draw) for draw in order() for system in ("old", "new")]
    return sorted(stored()) == sorted(expected[: len(stored())]) and len(stored()) % 2 == 0


def warned(found):
    return {warning["code"] for warning in found["warnings"]}


def test_a_winner_stops_the_run_and_every_reader_agrees(cli):
    write_suite(task=lambda at: {"domain": "ab"[at % 3 == 0]})
    run = cli(*UNTIL, "decided", "--json").json
    stop = run["stopping"]
    assert (run["finished"], stop["reached"], stop["winner"], stop["seed"]) == (True, True, "new", SEED)
    assert stop["trials"] == len(stored()) < stop["planned_trials"] / 2
    assert is_a_whole_start_of_the_draw()
    assert 0 < stop["difference"]["low"] < 0.4 < stop["difference"]["high"]

    assert cli("export", "b.db", "-o", "b.csv").code == 0
    for path, code in (("b.db", "stopped-early"), ("b.csv", "any-stop")):
        compared = cli("compare", path, "--json").json
        assert all(compared[key] == stop[key] for key in ("difference", "p_value", "verdict"))
        assert warned(compared) == {code}
    assert cli("compare", "b.db", "--scheme", "best", "--json").json["p_value"] == stop["p_value"]
    assert "free to stop early" in cli("export", "b.db", "--what", "labels").err
    assert "better on this suite" in cli("compare", "b.db").out
    gap = cli("choose", "b.db", "--json").json["systems"][1]["gap"]
    assert gap["high"] == pytest.approx(-stop["difference"]["low"])
    assert cli("check", "b.db", "--min", "pass@1=0.1").code == 0
    for command in ("score", "history", "audit", "show", "choose"):
        assert "stopped early" in cli(command, "b.db").err
    assert cli("report", "b.db", "-o", "r.html").code == 0
    assert "stopped early" in Path("r.html").read_text()

    # The same trials, as if nothing had decided where they end.
    table = trialbook.load("b.db")
    plain = trialbook.score(table.frame.drop("until_draw"), by="domain")["new"]
    ours = trialbook.score(table, by="domain")["new"]
    pairs = [(ours.metrics[key], plain.metrics[key]) for key in ("pass@1", "best", "seconds_per_task")]
    for valid, usual in [*pairs, (ours.by["domain"][0].score, plain.by["domain"][0].score)]:
        assert (valid.value, valid.any_stop, usual.any_stop) == (usual.value, True, False)
        assert valid.high - valid.low > usual.high - usual.low


def test_resuming_a_book_that_reached_its_rule(cli):
    write_suite()
    first, count = cli(*UNTIL, "decided", "--json").json["stopping"], len(stored())
    assert cli(*RESUME, "--dry-run", "--json").json["trials"] == 0
    assert (cli(*RESUME, "--json").json["stopping"], len(stored())) == (first, count)
    assert "keeps its draw" in cli(*RESUME, "--draw-seed", 8).err

    narrow = cli(*RESUME, "--until", "width=30%", "--json").json
    assert (narrow["stopping"]["outcome"], is_a_whole_start_of_the_draw()) == ("narrow", True)
    widths = [each["score"]["high"] - each["score"]["low"] for each in narrow["systems"]]
    assert count < len(stored()) < 400
    assert 0.27 < max(widths) <= 0.3

    whole = cli(*RESUME, "--until", "end", "--json").json
    assert (len(stored()), warned(whole)) == (400, set())
    assert whole["systems"][0]["score"] == cli("run", "--json").json["systems"][0]["score"]


def test_a_stopped_book_against_a_full_one(cli):
    write_suite()
    cli("run", "--system", "new", "--book", "full.db")
    cli(*UNTIL, "width=0.35", "--system", "old")
    checked = cli("check", "b.db", "--baseline", "full.db", "--json")
    (condition,) = json.loads(checked.out)["conditions"]
    assert (checked.code, condition["figure"]["any_stop"]) == (1, True)
    assert condition["figure"]["low"] < -0.4 < condition["figure"]["high"] < 0


def test_equal_systems_stop_at_the_margin_or_run_to_the_end(cli):
    write_suite(("old", "old2"))
    ran = cli(*UNTIL, "decided", "--margin", "20%")
    assert (ran.code, "the two are within 20 points" in ran.out) == (0, True)
    assert len(stored()) < 200
    assert cli("check", "b.db", "--min", "pass@1=0.1").code == 0
    run = trialbook.run("suite.yaml", until="decided", limit=10)
    assert (run.finished, run.stopping.reached, run.stopping.outcome) == (True, False, "undecided")
    assert run.stopping.trials == 40
    assert trialbook.compare(run).difference.any_stop


QUICK_ONES_FAVOUR_NEW = """
    import asyncio, sqlite3

    async def slow_if_odd(prompt):
        quick = "SELECT count(*) FROM trials WHERE substr(task, 2) % 2 = 0"
        while int(prompt) % 2 and sqlite3.connect("b.db").execute(quick).fetchone()[0] < 40:
            await asyncio.sleep(0.1)

    async def old(prompt):
        await slow_if_odd(prompt)
        return "ok" if int(prompt) % 2 else "no"

    async def new(prompt):
        await slow_if_odd(prompt)
        return "no" if int(prompt) % 2 else "ok"
"""


def test_quick_trials_do_not_bias_the_stop(cli):
    write_suite(count=40, agents=QUICK_ONES_FAVOUR_NEW, trials=1, concurrency=80)
    stop = cli(*UNTIL, "decided", "--json").json["stopping"]
    assert (stop["outcome"], stop["difference"]["value"], stop["trials"]) == ("undecided", 0, 80)
    naive = Decided()
    for task in dict.fromkeys(task for _, task, _ in stored()[:40]):
        naive.add([1, 0] if int(task[1:]) % 2 else [0, 1], 1.0)
    assert naive.holds()


def test_one_slow_trial_holds_the_draw_back_and_a_killed_run_goes_on(cli):
    write_suite()
    stalled = write(f"stalled-{order()[5][0]}", "")
    command = [sys.executable, "-m", "trialbook", *map(str, UNTIL), "decided"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            # Five whole draws, and the four that may be open, less the one trial.
            wait_until(lambda: len(stored()) >= 17)
            scored = cli("score", "b.db", "--json").json
        finally:
            process.send_signal(signal.SIGKILL)
    assert len(stored()) == 17
    assert [system["trials"] for system in scored["systems"]] == [5, 5]
    assert {"trials-ahead", "unfinished-run"} <= warned(scored)
    assert cli("check", "b.db", "--min", "pass@1=0").code == 1

    wait_until(lambda: "another run" not in cli(*RESUME, "--budget", 0).err)
    stalled.unlink()
    stop = cli(*RESUME, "--json").json["stopping"]
    assert (stop["winner"], stop["seed"], stop["trials"]) == ("new", SEED, len(stored()))
    assert is_a_whole_start_of_the_draw()


def test_the_suites_weighting_decides(cli):
    """`new` wins most tasks, and loses the small domain, which holds the heavy ones."""

    def task(at):
        rare = at % 4 == 0
        return {"prompt": "9" if rare else "5" if at % 4 == 1 or at % 8 == 2 else "0"} | (
            {"domain": "rare", "weight": 9} if rare else {"domain": "usual", "weight": 1}
        )

    for scheme in ("gdpx-strict", "lifeval-wtp"):
        write_suite(task=task, scheme=scheme, trials=5)
        run = trialbook.run("suite.yaml", until="decided", draw_seed=SEED)
        assert (run.stopping.winner, run.stopping.reached) == ("old", True)
        assert trialbook.compare(run.book).p_value == run.stopping.difference.p_value


def test_a_win_by_outage_is_flagged_and_can_be_retried(cli):
    write_suite(("old", "new"), task=lambda at: {"prompt": "9" if at % 2 else "0"})
    outage = write("outage", "")
    run = cli(*UNTIL, "decided", "--json").json
    assert (run["stopping"]["winner"], "verdict-rests-on-errors" in warned(run)) == ("new", True)
    outage.unlink()
    run = cli(*RESUME, "--retry-errors", "--json").json
    assert (run["stopping"]["winner"], "verdict-rests-on-errors" in warned(run)) == ("old", False)


def test_trials_that_await_a_judge_hold_the_rule_back():
    replies = [Reply({"error": "bad key"}, 401)]
    with serving(lambda request: replies[0] if replies else fair(request)) as server:
        judged = {"expect": None, "criteria": [{"id": "fine", "judge": "It says ok"}]}
        write_suite(task=lambda at: judged, judges=[judge_at(server)])
        write("suite.yaml", Path("suite.yaml").read_text().replace('"expect": null, ', ""))
        run = trialbook.run("suite.yaml", book="b.db", until="decided", draw_seed=SEED)
        assert (run.finished, run.stopping.trials, 0 < len(stored()) <= 8) == (False, 0, True)
        replies.clear()
        run = trialbook.run("suite.yaml", book="b.db", resume=True)
    assert (run.finished, run.stopping.winner, is_a_whole_start_of_the_draw()) == (True, "new", True)


@pytest.mark.parametrize("cause", ["system-stopped", "budget-spent"])
def test_a_run_that_is_cut_short_is_unfinished(cause):
    with serving(model) as good, serving(model if cause == "budget-spent" else Reply({}, 401)) as other:
        urls = {"a": good.url, "b": other.url}
        systems = [
            {"name": name, "model": "m", "agent": {"openai": f"{url}/v1"}} for name, url in urls.items()
        ]
        write_suite(prices=PRICES)
        suite = json.loads(Path("suite.yaml").read_text()) | {"systems": systems}
        run = trialbook.run(suite, book="b.db", until="decided", budget=7 * cost_of(100))
    assert (run.finished, run.stopping.reached) == (False, False)
    assert {cause, "unfinished-run"} <= codes(run)
    assert 0 < len(stored()) <= 11


def test_a_dry_run_gives_the_most(cli):
    write_suite()
    assert "400 trials" in (said := cli(*UNTIL, "decided", "--dry-run").out)
    assert ("the most" in said, Path("b.db").exists()) == (True, False)


@pytest.mark.parametrize(
    ("suite", "flags", "words"),
    [
        ({"systems": ["old"]}, "--until decided", "exactly two systems, and this run has 1"),
        ({"systems": ["old", "new", "new2"]}, "--until decided", "Pick two with --system"),
        ({"faults": {"tool_outage": 0.5}, "tools": {"t": "racers:old"}}, "--until decided", "old+faults"),
        ({"scheme": "pass^2"}, "--until decided", "not a mean of single trials"),
        ({"scheme": "cost_per_task"}, "--until width=0.1", "does not give each trial a score"),
        ({"scheme": "reward,errors=exclude"}, "--until decided", "leaves out errors"),
        ({"scheme": "gdpx"}, "--until decided", "no task has a `domain`"),
        ({}, "--until soon", "not 'soon'"),
        ({}, "--until width=nan", "not 'width=nan'"),
        ({}, "--until width=5", "write 5%"),
        ({}, "--until decided --margin 0", "above 0"),
        ({}, "--until width=0.1 --margin 0.1", "applies to --until decided"),
        ({}, "--margin 0.1", "Add --until"),
        ({}, "--until decided --only-failed a.db", "biased subset"),
    ],
)
def test_refusals_come_before_any_trial(cli, suite, flags, words):
    write_suite(count=3, **suite)
    ran = cli("run", "--book", "b.db", *flags.split())
    assert (ran.code, Path("b.db").exists()) == (2, False)
    assert words in " ".join(ran.err.split())


def test_an_ordinary_run_cannot_take_up_a_rule():
    write_suite(count=3)
    trialbook.run("suite.yaml", book="b.db")
    with pytest.raises(TrialbookError, match="began without --until"):
        trialbook.run("suite.yaml", book="b.db", resume=True, until="decided")


def test_the_rule_values_a_trial_as_the_table_does(cli):
    def design(answer):
        if answer == "x":
            raise ValueError("the grader broke")
        return {"met": "c" in answer, **({"objective": 20 * len(answer)} if "d" in answer else {})}

    def echo(prompt):
        return prompt if prompt != "crash" else 1 / 0

    rubrics = [
        [{"contains": "a", "gate": True}, {"contains": "b", "weight": 3}, {"python": design}],
        [{"contains": "a", "weight": 2}, {"contains": "b", "weight": -1}, {"contains": "c", "weight": 0}],
        [{"contains": "a", "gate": True, "weight": 0}, {"contains": "b", "weight": -1}],
    ]
    tasks = [
        {"id": f"{prompt}-{at}-{bound}", "prompt": prompt, "criteria": rubric, "domain": domain} | bound
        for prompt in ("a", "b", "ab", "acd", "abcd", "abcdefg", "x", "crash")
        for at, rubric in enumerate(rubrics)
        for domain, bound in (("Law", {}), ("other", {"bound": 70}))
    ]
    run = trialbook.run({"systems": [{"name": "s", "agent": {"python": echo}}], "tasks": tasks})
    for scheme in map(named, ("pass@1", "reward", "gated", "gated-reward", "gdpx")):
        table = derive(run.table.frame).frame.select(earned(scheme)).to_series()
        ours = pl.Series([trial_value(trial, scheme, trial.domain) for trial in read_trials(run.book)])
        assert ours.to_list() == pytest.approx(table.to_list())
        assert ours.n_unique() > 1


def test_scipy_stays_out_of_a_run():
    write_suite()
    code = (
        "import sys, trialbook; trialbook.run('suite.yaml', until='decided'); print('scipy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_the_page(cli):
    page = (ROOT / "docs/guides/stopping.md").read_text()
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    write_suite()
    for line in "".join(text for kind, text in blocks if kind == "sh").splitlines():
        assert cli(*shlex.split(line, comments=True)[1:]).code == 0, line
    for snippet in (text for kind, text in blocks if kind == "python"):
        exec(snippet, {})
    (shown,) = (text for kind, text in blocks if kind == "text")
    printed = cli("run", "--until", "decided", "--draw-seed", 1, "--concurrency", 1).out
    assert " ".join(printed.split()).endswith(" ".join(shown.split()))
