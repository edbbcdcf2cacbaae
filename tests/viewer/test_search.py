"""What the viewer's search finds, and how it shows it."""

import html
import json
import re
import threading
import unicodedata

import pytest

from tests.browsing import MARKUP
from tests.runs import wait_until
from tests.viewer.books import trial, write_book
from tests.viewer.viewing import listed, page_at, served
from trialbook.api.load import load_trials
from trialbook.book.annotations import annotate
from trialbook.records.annotation import Annotation
from trialbook.records.transcript import Attachment, ChatMessage, ToolUse
from trialbook.records.trial import Fault, Step, Verdict
from trialbook.viewer import library
from trialbook.viewer.indexing import Index


def said(*texts):
    return [ChatMessage("assistant", text, parent=at - 1 if at else None) for at, text in enumerate(texts)]


#: Each trial has the word `in-<its task>` in one place.
PLACES = {
    "answer": {"answer": "in-answer"},
    "message": {"messages": said("in-message")},
    "reasoning": {"messages": [ChatMessage("assistant", "x", "in-reasoning")]},
    "arguments": {
        "messages": [ChatMessage("assistant", tool_calls=(ToolUse("c", "f", {"a": ["in-arguments"]}),))]
    },
    "result": {"messages": [ChatMessage("tool", "in-result")]},
    "attachment": {
        "messages": [ChatMessage("user", attachments=(Attachment("image/png", "in-attachment.png"),))]
    },
    "input": {"steps": [Step("tool", "f", {"q": "in-input"})]},
    "output": {"steps": [Step("tool", "f", None, {"q": "in-output"})]},
    "broken": {"steps": [Step("tool", "f", error="in-broken")]},
    "error": {"error": "in-error"},
    "traceback": {"traceback": "File x\n  in-traceback"},
    "stderr": {"stderr": "in-stderr"},
    "fault": {"fault_log": [Fault("timeout", "in-fault")]},
    "reason": {"verdicts": [Verdict("c", True, reason="in-reason!")]},
    "criterion": {"verdicts": [Verdict("in-criterion", True)]},
    "expected": {"expected_actions": [ToolUse(None, "f", {"a": "in-expected"})]},
    "context": {"context": {"k": "in-context"}},
    "name": {"files": {"in-name.bin": b"\0"}},
    "file": {"files": {"a.txt": b"in-file"}},
    "note": {},
}
TEXTS = {
    "german": said(unicodedata.normalize("NFD", "So ein Ärger"), "in der Straße"),
    "english": said("a larger one", "no such\n  key"),
    "greek": said("Η οδός, İSTANBUL ve IŞIK"),
    "chinese": said("客户要求退款。"),
    "signs": said('50% of a_b NEAR(x) "quoted" c++ x\0y'),
    "escaped": [ChatMessage("tool", json.dumps({"city": "Zürich", "log": "first row\nsecond row"}))],
    "coloured": [ChatMessage("tool", "3 \x1b[31mFAIL\x1b[0mED")],
    "bold": said("- **Origin:** JFK, with `make` all"),
    "looping": [
        ChatMessage("assistant", tool_calls=(ToolUse(f"c{at}", "f", {}),), parent=at - 1 if at else None)
        for at in range(6)
    ],
    "scattered": said("another seat", "plenty", "there are not enough seats"),
    "markup": said(f"before {MARKUP} after"),
    "long": said("start", "filler " * 5000 + "needle " + "filler " * 5000 + "thread"),
}


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    trials = [trial(task, **where) for task, where in PLACES.items()]
    trials += [trial(task, messages=messages) for task, messages in TEXTS.items()]
    book = write_book(tmp_path_factory.mktemp("search") / "b.db", trials)
    annotate(load_trials(book, task="note")[0], Annotation("note", reason="in-note"))
    with served(book) as found:
        yield found


@pytest.mark.parametrize("task", PLACES)
def test_all_that_is_visible_is_found(address, task):
    assert listed(address, search=f"IN-{task.upper()}" + "!" * (task == "reason")) == [f"s {task}"]


@pytest.mark.parametrize(
    ("search", "tasks"),
    [
        *((search, ["german"]) for search in ("ärger", "ÄRGER strasse", "Ä", "german")),
        *((search, ["greek"]) for search in ("ΟΔΟΣ", "istanbul ışık")),
        *((search, ["chinese"]) for search in ("退款", "款", "。", "客户 退款", "要求退款")),
        *(
            (search, ["signs"])
            for search in ("%", "a_b", "near(x)", '"quoted"', 'd"', "++", "50% +", "x\\x00y")
        ),
        *((search, ["escaped"]) for search in ("zürich", '"first row second"')),
        ('"3 failed"', ["coloured"]),
        *((search, ["bold"]) for search in ('"origin: jfk"', '"make all"', "**origin")),
        ('"repeats itself"', ["looping"]),
        *((search, ["english"]) for search in ('"no such key"', "key larger")),
        *(
            (search, [])
            for search in ('"key such"', '"one no"', "ärger larger", "ärger OR larger", "lar*", "款退")
        ),
        *((search, []) for search in ("5_%", "text:larger", "^larger", "-larger", "x" * 3000)),
    ],
)
def test_words_in_any_case_and_script_and_signs_as_plain_text(address, search, tasks):
    assert listed(address, search=search) == [f"s {task}" for task in tasks]


def excerpts(address, search):
    pattern = r'class="excerpt">.*?href=".*?(#m\d+)?">.*?<span>(.*?)</span>'
    return re.findall(pattern, page_at(address, search=search), re.DOTALL)


def test_excerpts_show_each_word_and_link_to_its_message(address):
    anger = unicodedata.normalize("NFD", "Ärger")
    assert excerpts(address, "strasse ärger") == [
        ("#m1", f"So ein <mark>{anger}</mark>"),
        ("#m2", "in der <mark>Straße</mark>"),
    ]
    (_, first), (anchor, second) = excerpts(address, "needle thread")
    assert re.fullmatch("…(filler )+<mark>needle</mark>( filler)+…", first) and len(first) < 200
    assert (anchor, second.endswith("filler <mark>thread</mark>")) == ("#m2", True)
    ((_, marked),) = excerpts(address, "<img")
    assert "<img" not in marked and html.unescape(re.sub("</?mark>", "", marked)) == f"before {MARKUP} after"


@pytest.mark.parametrize("search", ["not enough seat", "seat enough not"])
def test_the_excerpt_is_where_the_words_stand_together(address, search):
    assert excerpts(address, search) == [
        ("#m3", "there are <mark>not</mark> <mark>enough</mark> <mark>seat</mark>s")
    ]


def test_a_search_that_finds_nothing_names_the_word_that_no_trial_has(address):
    assert re.findall("No trial has “(.*?)”", page_at(address, search="RECEIPT needle")) == ["receipt"]


def test_a_search_says_so_until_all_is_indexed_and_if_indexing_fails(here, monkeypatch):
    go_on, add = threading.Event(), Index.add

    def slowly(index, rows, trials):
        if index.trials and go_on.wait(60) and rows[-1]["task"] == "t39":
            raise OSError("the disk is full")
        add(index, rows, trials)

    monkeypatch.setattr(Index, "add", slowly)
    monkeypatch.setattr(library, "_QUICK_INDEX", 0)
    with served(
        write_book("b.db", [trial(f"t{at}", answer="word") for at in range(40)]), indexed=False
    ) as at:
        try:
            assert len(listed(at)) == 40 and "Indexing: 0 of 40" in page_at(at)
            assert "t39" in page_at(at, "/trials", id=40)
            assert "At least 0 trials" in page_at(at, search="word")
        finally:
            go_on.set()
        wait_until(lambda: re.search(r"At least [1-9]", page_at(at, search="word")))
        assert "the disk is full" in page_at(at, search="word")
