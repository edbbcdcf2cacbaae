import json
import sqlite3
from contextlib import closing

import pytest

import trialbook
from trialbook.records.messages import Message, Plural, message_from_json, message_to_json

ENGLISH = "This run covers 1 of the suite's 2 tasks, so its figures are not the suite's score."
GERMAN = "Dieser Lauf umfasst 1 der 2 Aufgaben der Suite"


@pytest.fixture
def book(tmp_path):
    tasks = [{"id": name, "prompt": "go", "expect": "ok"} for name in "ab"]
    suite = {"systems": [{"name": "s", "agent": {"python": lambda prompt: "ok"}}], "tasks": tasks}
    return trialbook.run(suite, book=tmp_path / "book.db", limit=1).book


def changed(book, statement, *values):
    with closing(sqlite3.connect(book)) as db, db:
        assert db.execute(statement, values).rowcount == 1
    return trialbook.score(book)


def german(result):
    return " ".join(result.to_text("de").split())


def test_a_books_notice_is_read_back_in_both_languages(book):
    score = trialbook.score(book)
    assert ENGLISH in [notice.message for notice in score.warnings]
    assert GERMAN in german(score)


def test_a_book_with_only_the_english_text_shows_it(book):
    assert ENGLISH in german(changed(book, "DELETE FROM header WHERE key = 'notice_messages'"))


def test_a_text_that_an_older_version_rewrote_wins_over_the_stored_parameters(book):
    notices = json.dumps({"task-subset": "Something else."})
    page = german(changed(book, "UPDATE header SET value = ? WHERE key = 'notices'", notices))
    assert "Something else." in page
    assert GERMAN not in page


def test_nested_and_plural_messages_survive_json():
    message = Plural("{count:,} {what}", "{count:,} {what}s", count=1200, what=Message("{x:.1%} cut", x=0.5))
    again = message_from_json(json.loads(json.dumps(message_to_json(message))), "1,200 50.0% cuts")
    assert (again.forms, again.params["count"]) == (message.forms, 1200)
    assert again.params["what"].params == {"x": 0.5}


@pytest.mark.parametrize(
    "stored", [None, [], {"forms": ["{x.real}"], "params": {"x": 1}}, {"forms": ["{y}"]}]
)
def test_a_stored_message_that_is_not_plain_gives_the_english_text(stored):
    assert type(message_from_json(stored, "1")) is str
