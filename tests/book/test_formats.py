"""Books of every released format open, and those of a later one are refused."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import trialbook
from tests.book.keep_format import ANSWER, FORMATS, IMAGE, PAGE
from trialbook.book.reading import read_trials
from trialbook.book.schema import FORMAT_VERSION, TABLES
from trialbook.grading.kept_state import state_from_json
from trialbook.records.transcript import ToolUse

pytestmark = pytest.mark.usefixtures("here")

RELEASED = range(1, FORMAT_VERSION + 1)
BOOK = Path("runs/book.db")


def restore(version=FORMAT_VERSION, then="", book=BOOK):
    shutil.copytree(FORMATS / str(version), ".", dirs_exist_ok=True)
    book.parent.mkdir(exist_ok=True)
    with closing(sqlite3.connect(book)) as db:
        db.executescript(Path("book.sql").read_text(encoding="utf-8") + then)


def layout(script):
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(script)
        return {" ".join(sql.split()) for (sql,) in db.execute("SELECT sql FROM sqlite_master") if sql}


def test_each_format_has_its_book():
    kept = {path.parent.name for path in FORMATS.glob("*/book.sql")}
    assert kept == set(map(str, RELEASED)), "Run: python -m tests.book.keep_format"


def test_the_tables_change_only_with_the_format():
    kept = (FORMATS / str(FORMAT_VERSION) / "book.sql").read_text(encoding="utf-8")
    assert layout(TABLES) == layout(kept), "Raise FORMAT_VERSION, and migrate the earlier formats."


@pytest.mark.parametrize("version", RELEASED)
def test_a_kept_book_opens_whole(version):
    restore(version)
    refund, curt, note, late, done = read_trials(BOOK)
    assert refund.answer == "We are sorry. 19.90 € is on its way."
    assert [(step.name, step.input, step.output) for step in refund.steps] == [
        ("find_order", {"order": "1042"}, {"amount": 19.9})
    ]
    assert [(fault.kind, fault.detail) for fault in refund.fault_log] == [
        ("rate_limit", "429 from the model")
    ]
    assert [(v.criterion, v.met, v.judge) for v in curt.verdicts] == [
        ("amount", True, None),
        ("polite", False, "a"),
    ]
    assert (note.files, note.interventions) == ({"note.bin": b"\x00\xffBlue."}, 1)
    assert (late.status, done.task) == ("timeout", "007")

    # Of their trials, refund passes 1 of 2, note 1 of 2, and 007 its only one. The curt refund earns 3/4.
    metrics = trialbook.score(BOOK)["desk"].metrics
    assert metrics["pass@1"].value == pytest.approx((1 / 2 + 1 / 2 + 1) / 3)
    assert metrics["reward"].value == pytest.approx((7 / 8 + 1 / 2 + 1) / 3)
    assert metrics["cost_per_task"].value == pytest.approx(0.25)


@pytest.mark.parametrize("version", RELEASED)
def test_a_kept_book_has_its_labels_and_can_be_resumed(cli, version):
    restore(version)
    (judge,) = cli("judges", BOOK, "--json").json["judges"]
    assert (judge["judge"], judge["labels"], judge["agreement"]["value"]) == ("a", 2, 0.5)
    before = list(read_trials(BOOK))
    assert cli("run", "--resume", "--json").json["finished"]
    *same, last = read_trials(BOOK)
    assert (same, last.task, last.trial, last.status) == (before, "007", 2, "ok")


def test_the_model_calls_that_format_1_counted_are_no_steps(cli):
    restore(
        1,
        """INSERT INTO steps (trial_id, position, kind, name, error) VALUES
               (1, 1, 'model', 'm', NULL), (1, 2, 'tool', 'pay', 'no'), (1, 3, 'person', 'user', NULL),
               (2, 1, 'model', 'm', '429'), (3, 0, 'model', 'm', NULL), (4, 1, 'model', 'm', NULL);
           UPDATE trials SET steps_total = 3, steps_correct = 2 WHERE id = 1;
           UPDATE trials SET steps_total = 2, steps_correct = 1 WHERE id = 2;
           UPDATE trials SET steps_total = 1, steps_correct = 1, step_rule = 'no_error' WHERE id = 3;
           UPDATE trials SET steps_total = 4, step_rule = 'expected' WHERE id = 4;""",
    )
    right = [(2, 1, "no_error"), (4, 1, "expected"), (1, 1, "no_error"), (None,) * 3, (None,) * 3]

    def counts():
        whole = [(each.steps_total, each.steps_correct, each.step_rule) for each in read_trials(BOOK)]
        assert trialbook.load(BOOK).frame.select("steps_total", "steps_correct", "step_rule").rows() == whole
        return whole

    stored = BOOK.read_bytes()
    assert (counts(), BOOK.read_bytes()) == (right, stored)
    assert cli("run", "--resume").code == 0
    assert counts()[:5] == right


@pytest.mark.parametrize("version", RELEASED[1:])
def test_a_kept_transcript_opens_whole(version):
    with closing(sqlite3.connect("t.db")) as db:
        db.executescript((FORMATS / str(version) / "transcript.sql").read_text(encoding="utf-8"))
    (trial,) = read_trials(Path("t.db"))
    system, user, asking, result, answer = trial.messages
    assert (system.content, result.content, answer.content) == ("Be brief.", PAGE, ANSWER)
    assert (asking.reasoning, asking.tool_calls) == ("Hm.", (ToolUse("c1", "read", {"page": 7}),))
    assert user.attachments[0].data == trial.opening[1].attachments[0].data == IMAGE
    calls = [{"name": "read", "arguments": {"page": 7}}]
    assert [(step.output, step.message, step.input_tokens) for step in trial.steps] == [
        ({"reasoning": "Hm.", "text": "One moment.", "tool_calls": calls}, 2, 1000),
        (PAGE, 3, None),
        (ANSWER, 4, 1000),
    ]
    assert (trial.context, state_from_json(trial.state_json)) == ({"shelf": 2}, {"read": {7}})


def test_header_keys_of_a_later_version_are_no_damage_and_are_kept(cli):
    restore(then="""INSERT INTO header VALUES ('novelty', '{"a": 1}');""")
    assert (cli("score", BOOK).code, cli("run", "--resume").code) == (0, 0)
    with closing(sqlite3.connect(BOOK)) as db:
        assert db.execute("SELECT value FROM header WHERE key = 'novelty'").fetchall() == [('{"a": 1}',)]


OF_PATHS = [
    *("score", "show", "compare", "history", "bridge --from pass@1 --to reward", "judges", "choose", "audit"),
    *("report -o r.html", "check --min pass@1=0", "plan", "export", "view"),
    "check old/book.db --baseline",
]
OF_BOOKS = ["grade", "label", "run --resume --book", "run --only-failed"]


@pytest.mark.parametrize(
    "command",
    [
        *(f"{command} {path}" for command in OF_PATHS for path in (BOOK, BOOK.parent)),
        *(f"{command} {BOOK}" for command in OF_BOOKS),
        "run --resume",
    ],
)
def test_a_later_format_is_refused_by_name(cli, command):
    for old in ("old/book.db", "runs/another.db"):
        restore(book=Path(old))
    restore(then=f"PRAGMA user_version = {FORMAT_VERSION + 1}; ALTER TABLE trials RENAME TO attempts;")
    before = BOOK.read_bytes()
    ran = cli(*command.split())
    assert (ran.code, ran.out, BOOK.read_bytes() == before) == (2, "", True)
    assert f"book.db: this book has format {FORMAT_VERSION + 1}" in ran.err
    assert "Upgrade trialbook" in ran.err
