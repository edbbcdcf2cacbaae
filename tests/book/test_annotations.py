"""Annotations on the trials of books, logs and tables."""

import json
import shutil
import sqlite3
from pathlib import Path

import pytest

import trialbook
from trialbook.api.load import load_trials
from trialbook.book.annotations import annotate, annotations_of
from trialbook.records.annotation import Annotation
from trialbook.records.errors import TrialbookError

pytestmark = pytest.mark.usefixtures("here")

TABLE = "system,task,passed,answer\ns,a,1,x\ns,a,0,x\ns,b,1,y\n"


def note(text):
    return Annotation("note", judge="human", reason=text)


def notes(*paths, **options):
    trials = load_trials(*paths, **options)
    return {(t.task, t.trial): [each.reason for each in t.annotations] for t in trials if t.annotations}


def table(name="logs/one.csv", text=TABLE):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


def test_a_book_shows_a_persons_latest_note_and_label(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789abcdef")
    tasks = [{"id": "t", "prompt": "hi", "expect": "hi"}]
    run = trialbook.run({"systems": [{"name": "s", "agent": {"python": lambda p: p}}], "tasks": tasks})
    (trial,) = load_trials(run)
    labels = [Annotation("label", "expect", trial.verdicts[0].wording, "human", met) for met in (True, False)]
    assert annotate(trial, note("one"), *labels, note("sk-0123456789abcdef")) == run.book.resolve()
    assert annotations_of(trial) == [note("[redacted]"), labels[1]]
    assert load_trials(run)[0].annotations == annotations_of(trial)
    assert trialbook.score(run.book).systems[0].score.value == 1
    assert json.dumps(trialbook.show(run, task="t").to_dict()["trial"]["annotations"]).count('"note"') == 1


def test_a_table_is_left_alone_and_its_notes_are_found_however_it_is_read():
    book = annotate(load_trials(table())[1], note("second"))
    assert (book.name, Path("logs/one.csv").read_text()) == ("one.csv.annotations.db", TABLE)
    expected = {("a", 2): ["second"]}
    other = table("logs/two.csv", TABLE)
    assert notes("logs/one.csv") == notes("logs/one.csv", where="passed=false") == expected
    assert notes(other) == {}
    Path(other).write_text(TABLE.replace(",y", ",z"))
    assert (
        notes("logs/one.csv", other, apart=True) == notes("logs/one.csv", other, book, apart=True) == expected
    )
    Path(other).unlink()
    assert notes("logs") == expected
    assert trialbook.load("logs").frame.height == trialbook.load("logs/one.csv", book).frame.height == 3
    shutil.move("logs", "moved")
    assert notes("moved/one.csv") == expected
    with pytest.raises(TrialbookError, match="only annotations"):
        trialbook.score("moved/one.csv.annotations.db")


def test_the_book_of_a_folder_lies_outside_it():
    table()
    book = annotate(load_trials("logs")[2], note("b"))
    assert (book, notes("logs/one.csv")) == (Path("logs.annotations.db").resolve(), {("b", 1): ["b"]})


def test_a_rewritten_trial_gets_no_old_annotation_and_a_grown_log_keeps_them():
    for trial in load_trials(table()):
        book = annotate(trial, note(trial.task))
    table(text=TABLE.replace(",y", ",other") + "s,c,1,z\n")
    assert notes("logs/one.csv") == {("a", 1): ["a"], ("a", 2): ["a"]}
    annotate(load_trials("logs/one.csv", task="b")[0], note("new"))
    assert notes("logs/one.csv")["b", 1] == ["new"]
    db = sqlite3.connect(book)
    assert db.execute("SELECT count(*) FROM annotations").fetchone() == (4,)
    db.close()
