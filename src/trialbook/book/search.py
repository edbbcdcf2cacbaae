"""The viewer's index of trials' text, in a temporary database of its own.

SQLite keeps a database without a name in a file that only this process can open, and that is gone when the
process ends, even by a kill.
"""

import json
import operator
import sqlite3
import string
import threading
import zlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from trialbook.records.errors import TrialbookError

#: Trigrams find any text of three characters or more. `pairs` lists the shorter ones that a document has.
_TABLES = """
PRAGMA journal_mode = MEMORY; PRAGMA cache_size = -32000;
CREATE TABLE documents (id INTEGER PRIMARY KEY, stored BLOB NOT NULL);
CREATE VIRTUAL TABLE trigrams USING fts5(
    text, content = '', columnsize = 0, tokenize = 'trigram case_sensitive 1'
);
CREATE VIRTUAL TABLE pairs USING fts5(text, content = '', columnsize = 0, detail = none, tokenize = 'ascii');
"""
#: The tokenizer of `pairs` splits at ASCII signs. Folded text has none of their full-width forms.
_WIDE_SIGNS = {ord(sign): ord(sign) + 0xFEE0 for sign in string.punctuation}


class Document(NamedTuple):
    """What the index takes of a trial. Making one needs no lock, so searches go on meanwhile."""

    text: str
    pairs: str
    stored: bytes

    @classmethod
    def of(cls, text: str, stored: Any) -> "Document":
        """`text` is folded, and `stored` is any JSON value, which `SearchIndex.stored` gives back."""
        distinct = " ".join(set(text.split())).translate(_WIDE_SIGNS)
        pairs = {*distinct, *map(operator.add, distinct, distinct[1:])}
        return cls(text, " ".join(pairs), zlib.compress(json.dumps(stored).encode(), 1))


class SearchIndex:
    """Documents are numbered from 1 and never change. Threads can share it."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("", check_same_thread=False)
        self._lock = threading.Lock()
        self.size = 0
        try:
            self._db.executescript(_TABLES)
        except sqlite3.Error as error:
            raise TrialbookError(f"The viewer needs SQLite 3.34 or later, with FTS5 ({error}).") from None

    def add(self, documents: Iterable[Document]) -> range:
        """The numbers that the documents were given."""
        rows = [{"id": number, **each._asdict()} for number, each in enumerate(documents, self.size + 1)]
        try:
            with self._lock, self._db:
                self._db.executemany("INSERT INTO documents VALUES (:id, :stored)", rows)
                self._db.executemany("INSERT INTO trigrams (rowid, text) VALUES (:id, :text)", rows)
                self._db.executemany("INSERT INTO pairs (rowid, text) VALUES (:id, :pairs)", rows)
        except sqlite3.Error as error:
            raise TrialbookError(
                f"The index cannot be written: {error}. Set TMPDIR to a folder with more room."
            ) from None
        self.size += len(rows)
        return range(self.size - len(rows) + 1, self.size + 1)

    def holding(self, words: Sequence[str], after: int = 0) -> NDArray[np.int64]:
        """The numbers above `after` of the documents whose text has all of the folded words."""
        long = [word for word in words if len(word) > 2]
        short = [word.translate(_WIDE_SIGNS) for word in words if len(word) <= 2]
        found = [
            self._matching(table, its, after) for table, its in (("trigrams", long), ("pairs", short)) if its
        ]
        return found[0] if len(found) == 1 else found[0][np.isin(found[0], found[1], kind="table")]

    def _matching(self, table: str, words: Sequence[str], after: int) -> NDArray[np.int64]:
        # One text crosses into Python far sooner than a row for each number.
        query = f"SELECT group_concat(rowid) FROM {table} WHERE {table} MATCH ? AND rowid > ?"
        quoted = " ".join('"' + word.replace('"', '""') + '"' for word in words)
        with self._lock:
            (found,) = self._db.execute(query, (quoted, after)).fetchone()
        return np.fromstring(found or "", np.int64, sep=",")

    def stored(self, number: int) -> Any:
        with self._lock:
            (packed,) = self._db.execute("SELECT stored FROM documents WHERE id = ?", (number,)).fetchone()
        return json.loads(zlib.decompress(packed))

    def close(self) -> None:
        with self._lock:
            self._db.close()
