"""The viewer on books, tables and logs, also while they change."""

import html
import json
import os
import re
import shutil
import threading
from collections import Counter
from functools import partial
from pathlib import Path

import pytest

import trialbook
from tests.runs import wait_until, write
from tests.viewer.books import new_book, trial, write_book
from tests.viewer.viewing import fetch, found, links, listed, page_at, served
from trialbook.api.load import load_trials
from trialbook.book.annotations import annotate
from trialbook.book.lock import is_being_written, only_writer
from trialbook.records.annotation import Annotation
from trialbook.records.transcript import ChatMessage
from trialbook.records.trial import Step, Verdict
from trialbook.viewer.indexing import Index
from trialbook.viewer.sources import Sources

pytestmark = pytest.mark.usefixtures("here")

TABLE = "system,task,reward,split,seconds\na,t10,0.9,dev,1\na,t2,0.4,test,\nb,t10,1,dev,3\nb,t2,0.6,test,2\n"


def tau_log(path, *texts):
    """A log that does not say when it began."""
    trials = [
        {"task_id": at, "reward": 1.0, "info": {}, "trial": 0, "traj": [{"role": "user", "content": text}]}
        for at, text in enumerate(texts)
    ]
    return write(path, json.dumps(trials))


@pytest.mark.parametrize(
    ("wanted", "passed", "count"),
    [
        ({}, ["b t10"], 4),
        ({"counting": {"pass_at": 0.5}}, ["a t10", "b t10", "b t2"], 4),
        ({"counting": {"split": "test"}}, [], 2),
        ({"reading": {"where": ["task=t10"]}}, ["b t10"], 2),
        ({"systems": ["a"], "counting": {"pass_at": 0.5}}, ["a t10"], 2),
    ],
)
def test_a_table_is_read_and_counted_as_score_does(wanted, passed, count):
    with served(write("t.csv", TABLE), **wanted) as address:
        assert (listed(address, status="passed"), found(address)) == (passed, count)
        assert "These trials have no transcripts." in page_at(address)
        assert ("keeps 2 of 4 trials" in page_at(address)) == ("reading" in wanted)
        assert "t10" in page_at(address, links(address)[0][1]) or "split" in wanted["counting"]
    assert os.listdir() == ["t.csv"]  # noqa: PTH208


def test_the_list_sorts_by_its_columns_with_unknown_values_last():
    with served(write("t.csv", TABLE)) as address:
        assert listed(address, sort="task") == ["a t2", "b t2", "a t10", "b t10"]
        assert listed(address, sort="time") == ["a t10", "b t2", "b t10", "a t2"]
        assert listed(address, sort="-time") == ["b t10", "b t2", "a t10", "a t2"]
        assert listed(address, sort="nonsense") == listed(address)


def test_an_ungraded_trial_neither_passed_nor_failed():
    with served(write("t.csv", "system,task,passed,seconds\na,t,1,1\nb,t,,1\n")) as address:
        assert [listed(address, status=each) for each in ("failed", "ungraded")] == [[], ["b t"]]


def test_a_folder_of_books_opens_at_its_newest_and_holds_them_all():
    Path("runs").mkdir()
    write_book("runs/new.db", [trial("t1", answer="second")], started=2.0)
    write_book("runs/old.db", [trial("t1", False, answer="first"), trial("t2")], started=1.0)
    with served("runs") as address:
        assert (listed(address), fetch(address, "/finished")[1]) == (["s@new t1"], "1")
        assert "second" in page_at(address, "/trials", id=1) and listed(address, system="s") == ["s@new t1"]
        assert 'href="/?run="' in page_at(address) and found(address, run="old") == 2
        every = links(address, run="")
    assert {name.split()[0] for name, _ in every} == {each.system for each in trialbook.score("runs").systems}
    shutil.make_archive("packed", "gztar", "runs")
    link = dict(every)["s@old t1"]
    for path in ("runs/old.db", "packed.tar.gz"):
        with served(path) as address:
            assert "first" in page_at(address, link)


@pytest.mark.parametrize("kind", ["book", "log", "table"])
def test_a_link_never_opens_the_trial_of_another_run_at_the_same_path(kind):
    def made(text):
        if kind == "book":
            Path("b.db").unlink(missing_ok=True)
            return write_book("b.db", [trial("t", answer=text)])
        return (
            tau_log("l.json", text) if kind == "log" else write("t.csv", f"task,passed,error\nt,0,{text}\n")
        )

    with served(made("monday")) as address:
        ((_, link),) = links(address)
    with served(*Path().iterdir()) as address:
        assert "monday" in page_at(address, link)
        path = made("tuesday")
        assert "tuesday" not in fetch(address, link)[1]
    with served(path) as address:
        status, page = fetch(address, link)
        assert (status, "another run" in page, "tuesday" in page) == (404, True, False)


def test_any_name_makes_a_link_to_its_own_trial():
    names = [("a:b", "c"), ("a", "b:c"), ("a", "b%3Ac"), ("a&id=1", "#ü ?/\n+")]
    trials = [trial(task, system=system, answer=f"answer-{at}") for at, (system, task) in enumerate(names)]
    with served(write_book("b.db", trials)) as address:
        pages = [page_at(address, link) for _, link in links(address)]
    assert [re.search(r"answer-(\d)", page)[1] for page in pages] == list("0123")


def test_a_growing_book_is_followed_and_only_changed_trials_are_read_again(monkeypatch):
    read, add, readings, start = [], Index.add, [], Sources.__init__
    monkeypatch.setattr(Index, "add", lambda *given: (read.extend(r["task"] for r in given[1]), add(*given)))
    monkeypatch.setattr(Sources, "__init__", lambda *given: (readings.append(1), start(*given))[1])
    with new_book("b.db", ["t0", "t1", "t2"]) as book, served("b.db") as address:
        assert "No trial has finished yet." in page_at(address) and "0 of 3 trials" in page_at(
            address, "/causes"
        )
        judged = trial("t1", None, waiting=True, answer="pending")
        book.add_all([(judged, False)])
        wait_until(lambda: listed(address, status="waiting", search="pending") == ["s t1"])
        assert fetch(address, "/finished")[1] == "0" and "pending" in page_at(address, links(address)[0][1])

        book.add_all(
            [(trial("t0"), False), (trial("t2", verdicts=[], status="infra_error", error="down"), False)]
        )
        wait_until(lambda: listed(address, search="down") == ["s t2"])
        judged.waiting, judged.verdicts = False, [Verdict("right", False, reason="too curt")]
        book.regrade(judged)
        book.add_all([(trial("t2", answer="retried"), True)])
        wait_until(lambda: listed(address, search="retried") == ["s t2"])
        assert (listed(address, search="down"), listed(address, search="curt", status="failed")) == (
            [],
            ["s t1"],
        )
        assert read.count("t0") == 1

        before = len(readings)
        assert len({fetch(address, "/state")[1] for _ in range(20)}) == 1 and len(readings) == before


def test_a_growing_log_is_followed_and_a_half_written_one_is_said_to_be():
    with served(tau_log("l.json", "one")) as address:
        ((_, link),) = links(address)
        write("l.json", '[{"task_id": 0, "rew')
        wait_until(lambda: "their earlier state" in page_at(address))
        assert "one" in page_at(address, link)
        tau_log("l.json", "one", "two")
        wait_until(lambda: len(listed(address, search="two")) == 1)
        assert "their earlier state" not in page_at(address, link)
        annotate(load_trials("l.json")[0], Annotation("note", reason="remarkable"))
        wait_until(
            lambda: [each for _, each in links(address, search="remarkable")] == [f"{link}&search=remarkable"]
        )


def test_looking_at_the_lock_never_keeps_a_run_from_it():
    book, done = Path("b.db"), threading.Event()

    def look():
        while not done.wait(0.001):
            is_being_written(book)

    Path("b.db.lock").touch()
    assert not is_being_written(book)
    looking = threading.Thread(target=look)
    looking.start()
    try:
        for _ in range(50):
            with only_writer(book):
                assert is_being_written(book)
    finally:
        done.set()
        looking.join()
    assert not is_being_written(book) and not Path("b.db.lock").exists()


def assert_counts_are_those_of_diagnose(address, *paths):
    diagnosis = trialbook.diagnose(list(paths))
    for system in diagnosis.systems:
        own = partial(found, address, run="", system=system.system)
        assert own(status="failed") == system.failed == sum(cause.trials for cause in system.causes)
        assert [own(cause=each.label) for each in system.causes] == [each.trials for each in system.causes]
        overview = page_at(address, "/causes", run="", system=system.system).partition('id="signs"')[2]
        rows = re.findall(r"sign=([\w-]+)\">(.*?)</tr>", overview, re.DOTALL)
        shown = {
            (sign, side): int(count) / int(among)
            for sign, row in rows
            for side, cell in zip(("failed", "passed"), row.split('<td class="r">')[1:], strict=True)
            for count, among in re.findall(r"<small>([1-9]\d*) of (\d+)", cell.replace(",", ""))
        }
        rates = {
            (each.sign, side): getattr(each, f"in_{side}")
            for each in system.signs
            for side in ("failed", "passed")
        }
        assert shown == pytest.approx({key: rate.value for key, rate in rates.items() if rate and rate.value})
    suspects = page_at(address, "/causes", run="").partition('id="suspects"')[2]
    flagged = [each.task for each in diagnosis.review.tasks if each.flagged] if diagnosis.review else []
    assert [html.unescape(task) for task in re.findall(r'task=.*?">(.*?)<', suspects)] == flagged[:200]
    return diagnosis


def test_a_trial_that_nothing_graded_is_a_graders_error_as_in_diagnose():
    with served(write("t.csv", "task,passed,seconds\na,1,1\nb,,1\nc,0,1\n")) as address:
        assert_counts_are_those_of_diagnose(address, "t.csv")
        ((_, link),) = links(address, cause="Grader error")
        assert 'class="cause">Grader error' in page_at(address, link)


def test_a_run_that_begins_later_in_the_folder_is_pointed_to():
    Path("runs").mkdir()
    for at in range(2):
        write_book(f"runs/old{at}.db", [trial("t")], started=at)
    with served("runs") as address, new_book("runs/next.db", ["t"], started=2):
        wait_until(lambda: '<a href="/?run=next">' in page_at(address))


def test_a_trials_page_has_the_signs_that_found_it_and_leads_to_its_like():
    idle = trial("idle", False, messages=[ChatMessage("assistant", "Hello.")])
    with served(write_book("b.db", [idle, trial("busy", steps=[Step("tool", "look", "a", "b")])])) as address:
        ((_, link),) = links(address, sign="never-acts", task="idle")
        page = page_at(address, link)
        assert "Never acts" in page.partition('class="signs"')[2].partition("</ul>")[0]
        assert 'href="/?sign=never-acts"' in page and 'href="/?cause=Missed+right"' in page


def test_causes_signs_and_suspects_are_those_of_diagnose():
    loop, names = [Step("tool", "look", "same", "same")] * 6, ["Ada", "Bo", "Cy", "Di", "Ed", "Flo"]
    trials = []
    for rank in range(8):
        for at in range(30):
            met = rank * 4 > at if at else rank < 3  # Only the weakest systems pass the first task.
            made = trial(f"t{at}", met, f"s{rank}", steps=loop[: 1 if met or at % 2 else None])
            if not met and at > 23:
                made.status, made.verdicts, made.error = (
                    "agent_error",
                    [],
                    f"no customer {names[at - 24]} here",
                )
            trials.append(made)
    with served(write_book("b.db", trials)) as address:
        diagnosis = assert_counts_are_those_of_diagnose(address, "b.db")
        causes = Counter(cause.label for system in diagnosis.systems for cause in system.causes)
        assert len(causes) == 2 and found(address, sign="repeats-itself") > 0
        assert [task.task for task in diagnosis.review.tasks if task.flagged] == ["t0"]
        assert listed(address, suspect="yes") == [f"s{rank} t0" for rank in range(8)]
        overview = page_at(address, "/causes")
        assert all(f'href="/?{key}=' in overview for key in ("cause", "sign", "task", "suspect"))
