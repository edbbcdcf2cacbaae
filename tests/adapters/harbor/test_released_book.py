"""A Harbor book that trialbook 0.1.0 wrote still resumes and regrades, and keeps its labels.

`released/book.sql` is a dump of that book, which ran `oracle` and `nop` on `released/tasks`. It has three of
its four trials. A script labelled each of the three as met. Neither the book nor the tasks may ever change.
"""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import trialbook
from tests.isolation.sandbox.marks import needs_sandbox
from trialbook.book.reading import read_trials
from trialbook.suite.code import SuiteCode
from trialbook.suite.loading import load_suite

BOOK = Path("book.db")


@pytest.fixture
def suite(here):
    shutil.copytree(Path(__file__).with_name("released"), ".", dirs_exist_ok=True)
    with closing(sqlite3.connect(BOOK)) as db:
        db.executescript(Path("book.sql").read_text(encoding="utf-8"))
    return trialbook.harbor("tasks", ["oracle", "nop"])


def test_functions_are_stored_and_found_under_their_released_names(suite, here):
    spec = load_suite(suite).spec
    stored = json.dumps(spec.model_dump(exclude_unset=True))
    for name in ("setup:Setup", "trials:remove", "trials:verify", "trials:oracle", "trials:nop"):
        assert f'"trialbook.starters.harbor.{name}"' in stored
    assert SuiteCode(here).function("trialbook.starters.harbor.trials:remove") is spec.teardown


@needs_sandbox
def test_it_resumes_and_regrades_with_its_labels(suite):
    run = trialbook.run(suite, book=BOOK, resume=True)
    assert [(run[name].score.value, run[name].trials) for name in ("oracle", "nop")] == [(1, 2), (0, 2)]
    trialbook.grade(BOOK, suite=suite)
    graded = trialbook.score(BOOK)
    assert [graded[name].score.value for name in ("oracle", "nop")] == [1, 0]
    verdicts = [verdict for trial in read_trials(BOOK) for verdict in trial.verdicts]
    labelled = read_trials(BOOK, judge="human:script")
    labels = [verdict for trial in labelled for verdict in trial.verdicts if verdict.judge == "human:script"]
    assert [label.met for label in labels if label.met is not None] == [True] * 3
    # The new trial, the old ones and the labels all concern the same criterion.
    assert len({verdict.wording for verdict in (*verdicts, *labels)}) == 1
