"""Keeps the catalogue up to date while runs go on, with one thread that reads and one that indexes.

The files are looked at only when a page asks, and read again only if they have changed. A transcript is
indexed again only if its trial has changed.
"""

import contextvars
import logging
import os
import secrets
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Literal

from trialbook.book.lock import is_being_written
from trialbook.formats.homes import book_beside
from trialbook.records.trial import Trial
from trialbook.viewer.catalogue import Catalogue, Table
from trialbook.viewer.indexing import Index
from trialbook.viewer.sources import Sources, Wanted

RunState = Literal["running", "finished", "stopped"]

#: After a look at the files, the next waits this many times as long as it took.
_REST = 5
_RETRY_SECONDS = 2.0
#: The seconds for which a request waits for a look, if the last one took no longer.
_QUICK_LOOK = 1.0
#: Requests wait for the index during its first seconds, so that a small source never shows a partial result.
_QUICK_INDEX = 5.0
#: The seconds that a batch of trials should take to index. Searches and trial pages wait for it.
_BATCH_SECONDS = 0.2

_log = logging.getLogger("trialbook.viewer")


class Library:
    def __init__(self, wanted: Wanted) -> None:
        self.wanted = replace(wanted, reading={**wanted.reading, "progress": None})
        #: Tells this process from one that had the same port before.
        self.instance = secrets.token_hex(4)
        #: Why the files could not be read again, and why the index has stopped.
        self.reading_error: str | None = None
        self.index_error: str | None = None
        self.index = Index()
        began = time.monotonic()
        self._files = _fingerprint(wanted.paths)
        self.catalogue = Catalogue(Table(Sources(wanted), 1, None), {})
        self._look_took = time.monotonic() - began
        self._next_look, self._index_patience = 0.0, time.monotonic() + _QUICK_INDEX
        self._looking, self._closed = False, False
        self._changed = threading.Condition()
        #: It is held while the sources are used or swapped.
        self._sources = threading.Lock()
        #: The run that the list starts with, or nothing for all of them.
        self.first_run = _newest_in_folder(wanted.paths, self.catalogue.table)
        self.states = self._states(set())
        self._indexer = _started(self._keep_indexing)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        self._indexer.join()
        with self._sources:
            self.catalogue.table.sources.close()
        self.index.close()

    def current(self, patient: bool = True) -> Catalogue:
        """The catalogue, after a look at the files and, if `patient`, a short wait for the index."""
        with self._changed:
            if not self._looking and time.monotonic() >= self._next_look:
                self._looking = True
                _started(self._look)
            if self._look_took < _QUICK_LOOK:
                self._changed.wait_for(lambda: not self._looking, _QUICK_LOOK)
            if patient:
                self._changed.wait_for(self._is_indexed, max(self._index_patience - time.monotonic(), 0))
            return self.catalogue

    def trials(self, refs: Sequence[str]) -> list[Trial | None]:
        """The trials in full. None for one that is gone."""
        with self._sources:
            table = self.catalogue.table
            there = [ref for ref in refs if ref in table.places]
            found = table.sources.trials(table.rows_at([table.places[ref] for ref in there]))
        return list(map(dict(zip(there, found, strict=True)).get, refs))

    def _is_indexed(self) -> bool:
        return not self.catalogue.unindexed or self.index_error is not None

    def _locked(self) -> set[Path]:
        paths = (book.path for book in self.catalogue.table.sources.books.values())
        return {path for path in paths if is_being_written(path) or is_being_written(path.resolve())}

    def _states(self, locked_before: set[Path]) -> dict[str, RunState]:
        locked = locked_before | self._locked()
        return {
            book.run: "running"
            if book.path in locked
            else "finished"
            if book.progress.complete
            else "stopped"
            for book in self.catalogue.table.sources.books.values()
        }

    def _look(self) -> None:
        began = time.monotonic()
        try:
            # The locks are tried first, or a run that ends just after the reading would seem to have died.
            locked = self._locked()
            if (files := _fingerprint(self.wanted.paths)) != self._files:
                self._read_again()
                self._files = files
            self.reading_error = None
            self.states = self._states(locked)
        except Exception as error:  # A file that is half written can fail in any way.
            self.reading_error = str(error) or type(error).__name__
        finally:
            with self._changed:
                self._look_took = time.monotonic() - began
                rest = max(_REST * self._look_took, _RETRY_SECONDS if self.reading_error else 0)
                self._looking, self._next_look = False, time.monotonic() + rest
                self._changed.notify_all()

    def _read_again(self) -> None:
        before = self.catalogue.table
        catalogue = Catalogue(Table(Sources(self.wanted), before.number + 1, before), self.index.trials)
        with self._sources, self._changed:
            if self._closed:
                catalogue.table.sources.close()
                return
            if self._is_indexed():
                self._index_patience = time.monotonic() + _QUICK_LOOK
            self.catalogue, self.index_error = catalogue, None
            before.sources.close()

    def _keep_indexing(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or not self._is_indexed())
                if self._closed:
                    return
                catalogue = self.catalogue
            try:
                self._index_for_a_while(catalogue)
            except (
                Exception
            ) as error:  # Whatever stops the index must be said, or searches would miss trials.
                _log.debug("Indexing stopped", exc_info=True)
                self.index_error = str(error) or type(error).__name__
            updated = Catalogue(catalogue.table, self.index.trials)
            with self._changed:
                if self.catalogue.table is updated.table:
                    self.catalogue = updated
                self._changed.notify_all()

    def _index_for_a_while(self, catalogue: Catalogue) -> None:
        """A new catalogue takes time in proportion to its trials, so a big source gets one less often."""
        table, known = catalogue.table, self.index.trials
        until, size, done = time.thread_time() + 0.5 + catalogue.size / 20_000, 8, 0
        while (places := catalogue.unindexed[done : done + size]) and time.thread_time() < until:
            began = time.monotonic()
            rows = table.rows_at(places)
            rows = [
                row for row in rows if not (was := known.get(row["_ref"])) or was.version != row["_version"]
            ]
            with self._sources:
                if self._closed or self.catalogue.table is not table:
                    return
                trials = table.sources.trials(rows)
            self.index.add(rows, trials)
            done += size
            size = min(2 * size, 256) if time.monotonic() - began < _BATCH_SECONDS else max(size // 2, 1)


def _started(work: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True)
    thread.start()
    return thread


def _newest_in_folder(paths: Sequence[Path], table: Table) -> str:
    """Someone who names one folder of books is nearly always after the run that they have just made."""
    books = table.sources.books.values()
    inside = [book for book in books if [book.path.parent] == list(paths)]
    if not inside or len(books) < 2 or set(table.facets["run"].names) - {book.run for book in books}:
        return ""
    return max(inside, key=lambda book: book.progress.header.started).run


def _fingerprint(paths: Sequence[Path]) -> int:
    return hash(tuple(_stats([*paths, *map(book_beside, paths)])))


def _with_log(path: Path) -> list[Path]:
    return [path, Path(f"{path.resolve()}-wal")]


def _stats(paths: Iterable[Path], above: tuple[Path, ...] = ()) -> Iterator[tuple[str, int, int, int]]:
    for path in paths:
        with suppress(OSError):
            if not path.is_dir():
                # Reading a book may make its empty log and touch its `-shm` file.
                for file in [path] if above else _with_log(path):
                    if file.is_file() and not file.name.endswith("-shm") and (stat := file.stat()).st_size:
                        yield os.fspath(file), stat.st_ino, stat.st_size, stat.st_mtime_ns
            elif (real := path.resolve()) not in above:
                yield from _stats(sorted(path.iterdir()), (*above, real))
