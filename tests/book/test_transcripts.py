"""A book keeps transcripts whole, without keys, and in little more room than their text."""

import json
import random
import sqlite3
import time
import tracemalloc
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import trialbook
from tests.book.test_book import contents, full_trial
from tests.manual import blocks
from tests.runs import Reply, serving, write
from tests.viewer.viewing import found, served
from trialbook.book.database import reading
from trialbook.book.reading import read_trials
from trialbook.book.verdicts import given_verdicts
from trialbook.book.writing import writing
from trialbook.records.secrets import Scrubber
from trialbook.records.transcript import Attachment, ChatMessage, ToolUse
from trialbook.records.trial import Step, Verdict
from trialbook.runner.trial import make_storable

pytestmark = pytest.mark.usefixtures("here")

BOOK = Path("b.db")


def talkative(text):
    """A trial with this text in every place that can hold one."""
    files = (Attachment(text, text, b"\xff" + text.encode()), Attachment("image/png", url=text))
    call = ToolUse(text, text, {text: [text]})
    return replace(
        full_trial(),
        answer=f"{text}.",
        opening=[ChatMessage("system", text), ChatMessage("user", "p", attachments=files, parent=0)],
        context={text: text},
        expected_actions=[call],
        messages=[
            ChatMessage("user", text, attachments=files),
            ChatMessage("assistant", None, text, tool_calls=(call, ToolUse(None, "bare")), parent=0),
            ChatMessage("tool", text, tool_call_id=text, is_error=True, parent=1),
            ChatMessage("assistant", f"{text}.", parent=0),
        ],
        steps=[
            Step("agent", text, text, f"{text}.", started=1e9),
            Step("model", "m", None, None, None, 0.5, 1e9 + 1, 0, 10, 2, 0, 0.25, text, 1),
            Step("tool", "t", call.arguments, text, text, parent=0, call_id=text, message=2),
        ],
        files={text: text.encode(), "large": None},
        verdicts=[Verdict("a", True, reason=text, score=0.75), Verdict("b", False)],
    )


def store(*trials):
    with writing(BOOK, contents()) as writer:
        writer.add_all((replace(trial, trial=at), False) for at, trial in enumerate(trials, 1))


def query(sql):
    with closing(sqlite3.connect(BOOK)) as db:
        return db.execute(sql).fetchall()


@pytest.mark.parametrize("text", ["", "1", "null", 'ä "\\\n\0 😀', 'ä "\\\n\0 😀' * 30])
def test_a_transcript_comes_back_whole(text):
    trial = replace(talkative(text), state_json='{"a": 1}')
    store(trial, trial)
    assert list(read_trials(BOOK)) == [trial, replace(trial, trial=2)]
    with reading(BOOK) as db:
        assert [verdict.score for verdict in given_verdicts(db, 1)] == [0.75, None]
    stored = query("SELECT input, output FROM steps WHERE trial_id = 1 AND kind <> 'model'")
    assert [[*map(json.loads, row)] for row in stored] == [[text, f"{text}."], [{text: [text]}, text]]


def test_a_long_text_is_stored_once_for_the_whole_book():
    text = "long " * 20
    store(*[talkative(text)] * 3)
    # These are the text, the attachment, the file, the arguments, the context and the expected actions.
    assert query("SELECT count(*), count(DISTINCT value) FROM contents") == [(6, 6)]


@pytest.mark.parametrize("text", ["", "{}", 'ä "\\\n\0 😀', 'ä "\\\n\0 😀' * 30])
def test_a_model_steps_output_is_not_stored_beside_the_same_reply(text):
    uses = (ToolUse("2", "z", {"a": None, "b": 1, "c": text}), ToolUse("1", text), ToolUse("3", "a", text))
    calls = [{"name": use.name, "arguments": use.arguments} for use in uses]
    said = {"reasoning": text, "text": f"{text}."} if text else {"text": "."}
    altered = [{"name": "z", "arguments": {"a": None, "b": True, "c": text}}, *calls[1:]]
    outputs = [({**said, "tool_calls": calls}, 0), (said, 1), ({**said, "tool_calls": altered}, 0), (said, 2)]
    trial = replace(
        full_trial(),
        answer=f"{text}.",
        messages=[ChatMessage("assistant", f"{text}.", text, tool_calls=each) for each in (uses, ())],
        steps=[Step("model", "m", output=output, message=at) for output, at in outputs],
    )
    store(trial)
    assert repr(list(read_trials(BOOK))) == repr([trial])
    assert query("SELECT output = -1 FROM stored_steps") == [(1,), (1,), (0,), (0,)]


def test_texts_with_one_checksum_are_told_apart():
    first, second = (f"{word}{'.' * 50}" for word in ("plumless", "buckeroo"))
    store(replace(full_trial(), messages=[ChatMessage("user", first), ChatMessage("user", second)]))
    assert query("SELECT count(DISTINCT checksum) FROM contents") == [(1,)]
    assert query("SELECT content FROM messages") == [(first,), (second,)]


def test_the_viewer_finds_text_in_steps_and_messages():
    said = replace(full_trial(), messages=[ChatMessage("assistant", "x", 'so "süß"' * 10)])
    store(said, replace(full_trial(), steps=[Step("tool", "t", {"a": 'so "süß"'})]), full_trial())
    with served(BOOK) as address:
        assert found(address, search='"süß"') == 2


def test_a_key_is_taken_out_of_every_place():
    key = "sk-0123456789abcdef"
    trial = talkative(f"with {key} in it")
    first = trial.messages[0]
    store(make_storable(trial, Scrubber([key])))
    assert key.encode() not in BOOK.read_bytes()
    assert list(read_trials(BOOK)) == [talkative("with [redacted] in it")]
    assert key in first.content, "An agent that timed out may still be using its messages."


def reply(content=None, call=None, call_id="c1", **more):
    function = call and {"name": call[0], "arguments": json.dumps(call[1])}
    calls = {"tool_calls": [{"id": call_id, "type": "function", "function": function}]} if call else {}
    message = {"role": "assistant", "content": content, **calls, **more}
    usage = {"prompt_tokens": 1000, "completion_tokens": 30}
    return Reply({"id": f"chatcmpl-{call_id}", "choices": [{"message": message}], "usage": usage})


def loop_suite(server, tools, task=None, **agent):
    return {
        "systems": [{"name": "s", "model": "m", "agent": {"openai": server.url, **agent}}],
        "prices": {"m": {"input": 1, "output": 2}},
        "tools": tools,
        "tasks": [{"id": "a", "prompt": "Read on.", "expect": "done", **(task or {})}],
    }


def test_a_trial_that_times_out_has_its_transcript_and_no_key(monkeypatch):
    key = "sk-0123456789abcdef"
    monkeypatch.setenv("SHOP_API_KEY", key)

    def wait(word: str):
        """Waits."""
        time.sleep(4)

    with serving(reply(key, ("wait", {"word": key}), key, reasoning_content=key)) as server:
        trialbook.run(loop_suite(server, [wait], {"timeout": 2}), book=BOOK)
    (trial,) = read_trials(BOOK)
    assert (trial.status, trial.messages[1].reasoning) == ("timeout", "[redacted]")
    assert key.encode() not in BOOK.read_bytes()


def reading_run(calls, book, longest=800):
    """A trial of the tool loop with so many calls. Returns the bytes of its distinct text."""
    draw = random.Random(0)

    def texts(most):
        return [draw.randbytes(draw.randint(20, most // 2)).hex() for _ in range(calls)]

    pages, notes, thoughts, ids = texts(longest), texts(50), texts(longest // 2), texts(40)
    script = [
        reply(None, ("read", {"page": at, "note": notes[at]}), ids[at], reasoning_content=thoughts[at])
        for at in range(calls)
    ]

    def read(page: int, note: str):
        """One page."""
        return pages[page]

    def next_reply(request):
        request.json = None  # The server keeps its requests, and each has the whole history.
        return script[len(server.requests) - 1] if len(server.requests) <= calls else reply("done")

    with serving(next_reply) as server:
        trialbook.run(loop_suite(server, [read], max_steps=3 * calls), book=book)
    (trial,) = read_trials(Path(book))
    assert [message.content for message in trial.messages if message.role == "tool"] == pages
    assert (trial.verdicts[0].met, len(trial.steps)) == (True, 2 * calls + 1)
    return sum(map(len, [*pages, *notes, *thoughts, *ids]))


def test_a_book_is_little_larger_than_its_distinct_text():
    assert reading_run(150, BOOK) * 2.5 >= BOOK.stat().st_size
    rows = query(*blocks("docs/reference/book.md", "sqlite"))
    assert [json.loads(row[3])["page"] for row in rows if row[4]] == list(range(150))


@pytest.mark.slow
def test_a_book_grows_with_the_calls_and_not_with_their_square():
    reading_run(150, "short.db", longest=80)
    reading_run(1500, "long.db", longest=80)
    assert Path("long.db").stat().st_size <= 12 * Path("short.db").stat().st_size


@pytest.mark.parametrize(
    "table", ["contents", "stored_messages", "stored_tool_calls", "stored_attachments", "stored_steps"]
)
def test_score_reads_no_transcript(table):
    """The table gives way to a view that raises an error as soon as one of its values is read."""
    store(talkative("long " * 20))
    before = trialbook.score(BOOK).to_dict()
    keys = ("id", "trial_id", "position")
    columns = ", ".join(
        name if name in keys else f"abs(-9223372036854775807 - ({name} IS {name})) AS {name}"
        for (name,) in query(f"SELECT name FROM pragma_table_info('{table}')")
    )
    with closing(sqlite3.connect(BOOK)) as db:
        db.executescript(
            f"""PRAGMA legacy_alter_table = ON; ALTER TABLE {table} RENAME TO hidden;
                CREATE VIEW {table} AS SELECT {columns} FROM hidden"""
        )
    assert trialbook.score(BOOK).to_dict() == before
    with pytest.raises(trialbook.TrialbookError, match="integer overflow"):
        list(read_trials(BOOK))


def test_trials_are_read_in_memory_that_does_not_grow_with_the_book():
    store(*(replace(full_trial(), messages=[ChatMessage("user", f"{at:50000}")]) for at in range(200)))
    tracemalloc.start()
    try:
        size = sum(len(trial.messages[0].content) for trial in read_trials(BOOK))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (size, peak < 500_000) == (10_000_000, True)


def assert_nothing_is_lost(**where):
    """A trial that runs on a worker has the transcript and the state of one that runs here."""
    write(
        "shop.py",
        "def set_up():\n    return {1: ()}\n\n\ndef read(page: int):\n    'A page.'\n    return 'x'",
    )
    Path("dot.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(100))

    def model(request):
        done = request.json["messages"][-1]["role"] == "tool"
        return reply("done") if done else reply(None, ("read", {"page": 1}), reasoning_content="Hm.")

    with serving(model) as server:
        suite = {**loop_suite(server, ["shop:read"], {"attachments": ["dot.png"]}), "setup": "shop:set_up"}
        write("suite.yaml", json.dumps(suite))
        (local,), (remote,) = (
            read_trials(trialbook.run("suite.yaml", **keywords).book) for keywords in ({}, where)
        )
    assert (len(local.messages), len(local.messages[0].attachments[0].data)) == (4, 108)
    assert (remote.messages, remote.opening) == (local.messages, local.opening)
    assert remote.state_json == local.state_json is not None
    assert [(s.message, s.input_tokens) for s in remote.steps] == [(1, 1000), (2, None), (3, 1000)]


@pytest.mark.slow
def test_a_transcript_and_a_state_survive_the_way_from_a_worker():
    assert_nothing_is_lost(workers=1)
