"""Finds the book in which each trial that is read has its annotations."""

import json
import os
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import polars as pl

from trialbook.formats.reader import Origin, Reader
from trialbook.formats.trial_rows import trial_of
from trialbook.records.annotation import ANNOTATIONS_ENDING, Home
from trialbook.records.book_files import is_book
from trialbook.records.table import Source
from trialbook.records.trial import Trial


def with_places(frame: pl.DataFrame) -> pl.DataFrame:
    """Notes what each file calls its trials, before any is renamed, renumbered or left out."""
    key = ("system", "task", "trial")
    parts = [pl.col(key).cast(pl.String).fill_null(""), pl.int_range(pl.len()).over("_origin", *key)]
    parts += [pl.col("trial_id")] if "trial_id" in frame.columns else []
    return frame.with_columns(_place=pl.concat_str(parts, separator="\t", ignore_nulls=True))


def book_beside(path: Path) -> Path:
    """The book of annotations for a log, a table or a folder. It never lies inside the folder."""
    return Path(f"{path.resolve()}{ANNOTATIONS_ENDING}")


class Homes:
    """Makes whole trials of a reader's rows, each with its home and its annotations."""

    def __init__(self, reader: Reader) -> None:
        from trialbook.book.annotations import Shelf

        self._reader, self._shelf = reader, Shelf()
        self._books = cache(self._books_of)
        self._around = partial(books_around, known={})

    def whole(self, row: dict[str, Any]) -> Trial:
        return self.with_details(row, self._reader.details_of(row))

    def with_details(self, row: dict[str, Any], details: Trial | None) -> Trial:
        trial = trial_of(row, details)
        trial.home = self._home(row)
        trial.annotations = self._shelf.annotations_of(trial, trial.annotations)
        return trial

    def has_books(self, origin: int) -> bool:
        """Whether a book of annotations may speak of this origin's trials."""
        own = _is_own(self._reader.origins[origin])
        return any(Path(book).is_file() for book in self._books(origin)[own:])

    def books_of(self, origin: int) -> list[Path]:
        """The books that hold this origin's trials or annotations."""
        return [path for path in map(Path, self._books(origin)) if path.is_file()]

    def _home(self, row: Mapping[str, Any]) -> Home:
        origin: Origin = self._reader.origins[row["_origin"]]
        book, *others = self._books(row["_origin"])
        if not _is_own(origin):
            return Home(book, f"{origin.file.base}\t{row['_place']}", None, tuple(others))
        key = row["_book_system"], row["task"], row["_book_trial"]
        return Home(book, json.dumps(key), key, tuple(others))

    def _books_of(self, index: int) -> list[str]:
        """The book that takes new annotations, and then the others that may hold some."""
        origin = self._reader.origins[index]
        given = Path(origin.given).resolve()
        named = [str(path.resolve()) for path in self._reader.annotation_books]
        if _is_own(origin):
            return list(dict.fromkeys([str(origin.file.local.resolve()), *named]))
        # A log that was annotated alone is known again in its folder, and the other way round.
        found = self._around(origin.file.path.resolve() if origin.file.path else given)
        # A shell's `logs/*` names the books of the other logs too, and those must take nothing of this one.
        chosen = [path for path in named if not _is_beside_a_log(path)]
        found = [*chosen, *found, *self._around(given), str(book_beside(given)), *named]
        return list(dict.fromkeys(found))


def books_around(path: Path, known: dict[Path, list[str]]) -> list[str]:
    """The books of annotations beside this resolved path and the folders above it, the nearest first."""
    if path not in known:
        above = [] if path.parent == path else books_around(path.parent, known)
        beside = f"{path}{ANNOTATIONS_ENDING}"
        # Unlike `Path.is_file`, this takes a name that is too long or may not be looked at for no file.
        known[path] = [beside, *above] if os.path.isfile(beside) else above  # noqa: PTH113
    return known[path]


def may_have_annotations(paths: Sequence[Path], sources: Sequence[Source]) -> bool:
    """Whether any trial that was read from these paths can have one. This reads no transcript."""
    from trialbook.book.annotations import has_annotations

    paths = [path.expanduser() for path in paths]
    known: dict[Path, list[str]] = {}
    books = {*paths, *(Path(source.name) for source in sources if source.format == "book")}
    return any(is_book_file(path) and has_annotations(path) for path in books) or any(
        books_around(path.resolve(), known) for path in (*paths, *(Path(source.name) for source in sources))
    )


def is_book_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return is_book(file.read(100))


def _is_own(origin: Origin) -> bool:
    """A book in an archive cannot be written, so it is treated as a log."""
    return origin.format.name == "book" and origin.file.path is not None


def _is_beside_a_log(book: str) -> bool:
    return book.endswith(ANNOTATIONS_ENDING) and Path(book.removesuffix(ANNOTATIONS_ENDING)).exists()
