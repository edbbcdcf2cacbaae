"""A book of format 1 is read as it is, and is migrated whole or not at all."""

import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.book.test_formats import BOOK, OF_PATHS, restore
from tests.viewer.viewing import found, page_at, served
from trialbook.book.reading import read_trials
from trialbook.book.schema import FORMAT_VERSION, TABLES
from trialbook.book.writing import BookWriteError, writing

pytestmark = pytest.mark.usefixtures("here")


def query(sql, book=BOOK):
    with closing(sqlite3.connect(book)) as db:
        return db.execute(sql).fetchall()


def version():
    return query("PRAGMA user_version")[0][0]


def shape(db):
    return db.execute(
        """SELECT m.type, m.name, c.* FROM sqlite_master m LEFT JOIN pragma_table_info(m.name) c
           ORDER BY m.name, c.cid"""
    ).fetchall()


def test_reading_changes_no_byte(cli):
    restore(1)
    before, beside = BOOK.read_bytes(), set(BOOK.parent.iterdir())
    for command in {*OF_PATHS, "show --task refund --json", "score --judge human:script"} - {"view"}:
        ran = cli(*command.replace("old/book.db", str(BOOK)).split(), BOOK)
        assert "cannot be read" not in ran.err
        assert ran.code == 0 or command.split()[0] in ("compare", "choose", "history", "check"), ran.err
    with served(BOOK) as address:
        assert found(address, search="1042", task="refund") == 2
        assert "find_order" in page_at(address, "/trials", id=1)
    assert (BOOK.read_bytes(), set(BOOK.parent.iterdir())) == (before, beside)


@pytest.mark.parametrize(
    "command", ["run --resume --book", "grade --suite suite.yaml", "label --sample 3 --export s.csv"]
)
def test_the_first_write_migrates(cli, command):
    restore(1, then="DELETE FROM sampled WHERE item = 2;")
    released = "SELECT trial_id, position, kind, name, input, output, error, seconds FROM steps"
    before = list(read_trials(BOOK)), query(released), query("SELECT * FROM files")
    assert cli(*command.split(), BOOK).code == 0
    assert version() == FORMAT_VERSION
    assert (list(read_trials(BOOK))[:5], query(released), query("SELECT * FROM files")) == before
    with closing(sqlite3.connect(":memory:")) as new, closing(sqlite3.connect(BOOK)) as migrated:
        new.executescript(TABLES)
        assert shape(migrated) == shape(new)


def test_a_command_that_is_refused_does_not_migrate(cli):
    restore(1)
    assert (cli("grade", BOOK, "--judge", "nobody").code, version()) == (2, 1)


def test_a_migration_that_finds_the_disk_full_is_undone():
    restore(1)
    before = list(read_trials(BOOK))
    with writing(BOOK) as book:
        (pages,) = book.db.execute("PRAGMA page_count").fetchone()
        book.db.execute(f"PRAGMA max_page_count = {pages + 3}")
        with pytest.raises(BookWriteError, match="full"):
            book.save_header()
        assert (version(), list(read_trials(BOOK))) == (1, before)
        book.db.execute(f"PRAGMA max_page_count = {pages + 100}")
        book.save_header()
    assert (version(), list(read_trials(BOOK))) == (FORMAT_VERSION, before)


#: Kills itself before the statement with this number, and otherwise prints how many there were.
KILLED_WRITER = """
import os, pathlib, signal, sys
from trialbook.book.writing import writing

def count(statement):
    if len(statements) == int(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)
    statements.append(statement.strip())

statements = []
with writing(pathlib.Path(sys.argv[1])) as book:
    # With so small a cache, changed pages reach the disk before the commit, as in a large book.
    book.db.execute("PRAGMA cache_size = 1")
    book.db.set_trace_callback(count)
    book.save_header()
print(statements.index("COMMIT;"))
"""
_LARGE_FILE = "INSERT INTO files VALUES (1, 0, 'large', zeroblob(500000));"


def test_a_killed_migration_leaves_the_book_whole():
    def write_until(statement, book):
        restore(1, _LARGE_FILE, book)
        command = [sys.executable, "-c", KILLED_WRITER, book, str(statement)]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    restore(1, _LARGE_FILE)
    before = list(read_trials(BOOK))
    commit = int(write_until(-1, Path("spared.db")).stdout)
    for statement in (1, commit // 3, 2 * commit // 3, commit - 3, commit - 1, commit, commit + 1):
        book = Path(f"killed-{statement}.db")
        assert write_until(statement, book).returncode == -signal.SIGKILL
        if commit - 1 <= statement <= commit:
            assert Path(f"{book}-wal").stat().st_size > 400_000
        assert list(read_trials(book)) == before
        assert query("PRAGMA user_version", book) == [(1 if statement <= commit else FORMAT_VERSION,)]
        assert query("PRAGMA integrity_check", book) == [("ok",)]
        with writing(book) as writer:
            writer.save_header()
        assert (query("PRAGMA user_version", book), list(read_trials(book))) == ([(FORMAT_VERSION,)], before)
