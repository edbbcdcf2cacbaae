import itertools
import re
import sqlite3
from contextlib import closing
from operator import attrgetter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import trialbook
from tests.conftest import ROOT
from tests.viewer.viewing import listed, served
from trialbook.book.database import Header
from trialbook.book.reading import read_trials
from trialbook.book.schema import FORMAT_VERSION
from trialbook.book.table import read_table
from trialbook.book.verdicts import as_condition
from trialbook.book.writing import BookWriteError, Contents, writing
from trialbook.records.book_files import is_book
from trialbook.records.table import SCHEMA
from trialbook.records.transcript import Attachment, ChatMessage, ToolUse
from trialbook.records.trial import RESERVED_COLUMNS, Fault, Step, Trial, Verdict, verdicts_pass

TASK = {"id": "007", "prompt": "p", "domain": "d", "weight": 2.0, "tags": ["x"], "columns": {"level": "easy"}}


def contents():
    header = Header("id", "suite", 0.0, "0", {}, {}, trials=1)
    return Contents(header, [{"name": "s'; --", "model": "m"}], [TASK], [("s'; --", "007")])


def full_trial():
    described = {name: value for name, value in TASK.items() if name != "id"}
    return Trial(
        *("s'; --", "007", 1, "grader_error"),
        **described,
        model="m",
        verdicts=[Verdict("a", True, 2.0, True), Verdict("b", None, -1.0, reason="broke")],
        steps=[Step("tool", "t", {"a": [0]}, 0, seconds=0.5), Step("person", "ask", "", False, "nobody")],
        fault_log=[Fault("timeout", "slow", reached_agent=False)],
        answer="a\0b",
        seconds=1.5,
        faults=1,
    )


@pytest.fixture
def book(tmp_path):
    path = tmp_path / "odd name?#.db"
    with writing(path, contents()) as writer:
        writer.add_all([(full_trial(), False)])
    return path


def test_a_trial_comes_back_whole(book):
    assert is_book(book.read_bytes()[:100])
    assert list(read_trials(book)) == [full_trial()]
    assert list(read_trials(book, task="7")) == []


def test_the_table_has_facts_and_no_scores(book):
    (row,) = read_table(book).frame.to_dicts()
    assert (row["task"], row["level"], row["tags"], row["model"]) == ("007", "easy", ["x"], "m")
    assert (row["passed"], row["reward"], row["cost_usd"]) == (None, None, None)
    assert [(c["id"], c["met"], c["gate"]) for c in row["criteria"]] == [
        ("a", True, True),
        ("b", None, False),
    ]


def test_a_trial_cannot_be_stored_twice(book):
    with writing(book) as writer, pytest.raises(BookWriteError):
        writer.add_all([(full_trial(), False)])
    assert list(read_trials(book)) == [full_trial()]


def test_a_newer_format_is_refused_by_name(book):
    sqlite3.connect(book).execute(f"PRAGMA user_version = {FORMAT_VERSION + 1}").connection.close()
    with pytest.raises(trialbook.TrialbookError, match=f"format {FORMAT_VERSION + 1}.*Upgrade"):
        trialbook.score(book)


def test_a_cut_off_book_is_a_clear_error(book):
    book.write_bytes(book.read_bytes()[:6000])
    with pytest.raises(trialbook.TrialbookError, match="cannot be read as a book"):
        trialbook.score(book)


def test_reserved_columns_are_the_tables():
    assert set(SCHEMA) == RESERVED_COLUMNS


kinds = st.sampled_from([(1.0, False), (2.0, True), (0.0, True), (0.0, False), (-1.0, False)])


@given(st.lists(st.tuples(st.booleans(), kinds), max_size=3), st.booleans(), kinds.filter(any))
def test_progress_resume_and_score_agree_on_what_passes(tmp_path_factory, others, met, counting):
    verdicts = [Verdict(str(at), m, *kind) for at, (m, kind) in enumerate([(met, counting), *others])]
    path = tmp_path_factory.mktemp("book") / "b.db"
    with writing(path, contents()) as writer:
        writer.add_all([(Trial("s'; --", "007", 1, verdicts=verdicts), False)])
        ((_, on_resume),) = writer.finished().values()
    assert verdicts_pass(verdicts) == on_resume == trialbook.score(path).systems[0].score.value


def test_only_the_book_package_holds_sql():
    source = ROOT / "src/trialbook"
    sql = re.compile(r"\b(SELECT|INSERT|UPDATE|DELETE|PRAGMA) \S|\bdb\.execute")
    found = {
        path.relative_to(source).parts[0] for path in source.rglob("*.py") if sql.search(path.read_text())
    }
    assert found == {"book"}


@pytest.mark.parametrize("rule", ["spoils_pass", "missed"])
def test_a_rule_in_sql_agrees_with_the_verdicts_own(rule):
    query = f"SELECT {as_condition(attrgetter(rule))} FROM (SELECT ? AS met, ? AS weight, ? AS gate) c"
    with closing(sqlite3.connect(":memory:")) as db:
        for row in itertools.product((None, False, True), (-7, -0.01, 0, 0.01, 1, 7), (False, True)):
            assert db.execute(query, row).fetchone()[0] == getattr(Verdict("c", *row), rule)


@pytest.mark.parametrize("text", ["said", "thought", "refund", 'Köln "Süd"', "receipt.png"])
def test_the_search_finds_text_in_messages(tmp_path, text):
    call, file = ToolUse("c", "refund", {"city": 'Köln "Süd"'}), Attachment("image/png", "receipt.png")
    trial = Trial(
        "s'; --", "007", 1, messages=[ChatMessage("assistant", "said", "thought", (file,), (call,))]
    )
    with writing(tmp_path / "b.db", contents()) as writer:
        writer.add_all([(trial, False)])
        with served(tmp_path / "b.db") as address:
            assert [listed(address, search=each) for each in (text, "other")] == [["s'; -- 007"], []]
