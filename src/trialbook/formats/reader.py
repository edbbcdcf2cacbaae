"""Reads every file under the user's paths, each in its format, into one set of rows.

`merge` then makes the trial table of those rows.
"""

import csv
import lzma
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import polars as pl

from trialbook.formats import folders
from trialbook.formats.base import Format, Found, NoTrialsError, Reading, WrongOptionError, known_formats
from trialbook.formats.files import File
from trialbook.formats.options import Options
from trialbook.formats.plugins import CheckedFormat
from trialbook.formats.settings import redact, split_secrets
from trialbook.formats.table.format import is_plain_table
from trialbook.formats.trial_rows import RowBuffer, row_of
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.records.registry import FORMATS
from trialbook.records.text import counted, encodable
from trialbook.records.trial import Trial

#: Told the file in hand, and how many trials have been read so far.
Progress = Callable[[str, int], None]

_DAMAGE = (
    *(
        OSError,
        EOFError,
        UnicodeError,
        NotImplementedError,
        OverflowError,
        RecursionError,
        struct.error,
        csv.Error,
    ),
    *(zlib.error, lzma.LZMAError, zipfile.BadZipFile, tarfile.TarError),
)
#: A file with one of these endings that no format knows is damaged, and not merely something else.
_RESULT_SUFFIXES = {".json", ".jsonl", ".ndjson", ".eval", ".db", ".parquet", ".xlsx", ".zip", ".tar", ".tgz"}
#: These may be sound and hold results, in a form that is not read.
_OTHER_SUFFIXES = {".xml", ".xz", ".bz2", ".zst", ".7z", ".rar"}
_MOST_NESTED_ARCHIVES = 3


@dataclass(slots=True)
class Origin:
    """The trials of one file that share their settings. Their rows hold its index in `_origin`."""

    file: File
    format: Format
    reading: Reading
    #: The path that the user gave, which is the file or holds it.
    given: str
    settings: dict[str, dict[str, Any]] = field(default_factory=dict)
    run: str | None = None


@dataclass
class Reader:
    options: Options
    #: Which trials to keep in full. Their rows hold their index in `details` in `_detail`.
    keep: Callable[[Trial], bool] | None = None
    progress: Progress | None = None

    rows: RowBuffer = field(default_factory=RowBuffer)
    origins: list[Origin] = field(default_factory=list)
    details: list[Trial] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)
    count: int = 0
    _owned: set[PurePosixPath] = field(default_factory=set)
    _in_hand: File | None = None
    _prepared: list[tuple[File, Format, Reading, str]] = field(default_factory=list)
    _shared: dict[str, dict[Any, Any]] = field(default_factory=dict)

    def read(self, paths: Iterable[Path], cleanup: ExitStack) -> None:
        for path in paths:
            self._owned.clear()
            for file in folders.files_at(path, self.options, cleanup, self.notices):
                self._visit(file, str(path), depth=0)
        for file, found, reading, given in self._prepared:
            with self._reported(file, reading):
                self._read(file, found, reading, given)
        if self.passed_over:
            listed = ", ".join(list(self.passed_over)[:3]) + (
                " and more" if len(self.passed_over) > 3 else ""
            )
            message = f"Passed over {counted(len(self.passed_over), 'file')} with no trials: {listed}."
            if not self.origins:
                message += f" {next(iter(self.passed_over.values()))}"
            self.notices.append(Notice("passed-over", message))

    def release(self) -> None:
        """Removes the temporary copies that are left."""
        if self._in_hand:
            self._in_hand.release()
        for origin in self.origins:
            origin.file.release()

    def details_of(self, row: Mapping[str, Any]) -> Trial | None:
        """The whole trial behind a row of the merged table, if its steps were kept or can be fetched."""
        origin = self.origins[row["_origin"]]
        if origin.format.loads_details:
            return origin.format.load_details(origin.file, row, origin.reading)
        return None if row.get("_detail") is None else self.details[row["_detail"]]

    def _visit(self, file: File, given: str, depth: int) -> None:
        if self._owned and not self._owned.isdisjoint(PurePosixPath(file.name).parents):
            return
        reading = Reading(self.options, alone=file.name == given)
        inside: list[File] = []
        with self._reported(file, reading):
            inside = self._open(file, reading, given, depth)
        if reading.owns_folder:
            self._owned.add(PurePosixPath(file.name).parent)
        known = len(self.origins)
        for member in inside:
            self._visit(member, given, depth + 1)
        # The steps in a book are fetched later, so an archive that holds one stays open.
        if not (self.keep and any(origin.format.loads_details for origin in self.origins[known:])):
            file.release()

    @contextmanager
    def _reported(self, file: File, reading: Reading) -> Iterator[None]:
        """Turns what goes wrong with one file into an error that names it, or a notice."""
        try:
            yield
        except NoTrialsError as error:
            if reading.alone:
                raise
            self.passed_over[file.name] = str(error)
        except TrialbookError as error:
            self._bad(error, reading.alone)
        except _DAMAGE as error:
            cause = getattr(error, "strerror", None) or error
            self._bad(
                TrialbookError(f"{file.name} cannot be read: {cause}. Copy or write it again."), reading.alone
            )

    def _bad(self, error: TrialbookError, alone: bool) -> None:
        if isinstance(error, WrongOptionError) or (alone and not self.options.skip_bad):
            raise error
        if not self.options.skip_bad:
            raise TrialbookError(f"{error} --skip-bad reads the other files without it.") from None
        self.notices.append(Notice("skipped-file", f"Skipped: {error}"))

    def _open(self, file: File, reading: Reading, given: str, depth: int) -> list[File]:
        """Reads the file, or returns its members if it is an archive."""
        self._in_hand = file
        self._tell(file, 0)
        found = self._detect(file)
        if found and file.path is None:
            _ = file.digest  # Its archive will be closed when copies are looked for.
        if found and found.spans_files:
            reading.shared = self._shared.setdefault(found.name, {})
            found.prepare(file, reading)
            self._prepared.append((file, found, reading, given))
        elif found:
            self._read(file, found, reading, given)
        elif not folders.is_archive(file):
            _refuse(file, reading.alone)
        elif depth < _MOST_NESTED_ARCHIVES:
            return folders.members(file)
        else:
            raise TrialbookError(f"{file.name} lies inside {depth} archives. Unpack the outer ones.")
        return []

    @cached_property
    def _plugins(self) -> list[Format]:
        return [CheckedFormat(FORMATS.plugin(name)) for name in FORMATS.plugins]

    def _candidates(self, file: File) -> Iterator[Format]:
        """The formats in the order in which they are asked. Each is imported only when its turn comes."""
        names = ["table"] if is_plain_table(file) else FORMATS.built_in
        yield from (FORMATS[name] for name in names if not FORMATS[name].catch_all)
        yield from sorted(self._plugins, key=lambda plugin: plugin.catch_all)
        yield from (FORMATS[name] for name in names if FORMATS[name].catch_all)

    def _detect(self, file: File) -> Format | None:
        return next((candidate for candidate in self._candidates(file) if candidate.detect(file)), None)

    def _read(self, file: File, found: Format, reading: Reading, given: str) -> None:
        """Nothing is kept until the whole file is read, so a skipped file leaves no trace."""
        origins: list[Origin] = []
        seen: list[tuple[Any, int, set[str]]] = []
        rows = RowBuffer()
        pending: list[dict[str, Any]] = []

        def origin_of(item: Found | None) -> tuple[int, set[str]]:
            key = item and (item.settings, item.run)
            for other, index, secrets in reversed(seen[-50:]):
                if other == key:
                    return index, secrets
            settings, secrets = split_secrets(item.settings if item else {})
            seen.append((key, len(self.origins) + len(origins), secrets))
            origins.append(Origin(file, found, reading, given, settings, item.run if item else None))
            return seen[-1][1:]

        for item in found.read(file, reading):
            if isinstance(item, pl.DataFrame):
                rows.frames.append(item.with_columns(_origin=pl.lit(origin_of(None)[0], pl.UInt32)))
                self._tell(file, item.height)
                continue
            pending.append(self._row(item, *origin_of(item)))
            self._tell(file, 1)
            if len(pending) >= 10_000:
                rows.extend(pending)
                pending = []
        self.origins += origins
        if rows.frames:
            self.rows.flush().extend(rows.frames)
        self.rows.extend(pending)
        if not origins:
            self.notices += reading.notices

    def _row(self, found: Found, origin: int, secrets: set[str]) -> dict[str, Any]:
        trial = found.trial
        for name in ("system", "model", "harness", "error", "columns"):
            setattr(trial, name, redact(getattr(trial, name), secrets))
        row = {**row_of(trial), **found.cells, "_origin": origin}
        if found.id is not None:
            row["trial_id"] = encodable(found.id)
        if self.keep and self.keep(trial):
            row["_detail"] = len(self.details)
            self.details.append(redact(trial, secrets))
        return row

    def _tell(self, file: File, more: int) -> None:
        self.count += more
        if self.progress:
            self.progress(file.name, self.count)


def _refuse(file: File, alone: bool) -> None:
    """Raises for a file of no known format, unless it is one of the notes and logs that any folder holds."""
    if not file.head.strip():
        if alone or file.suffix in _RESULT_SUFFIXES | {".csv", ".tsv", ".xml"}:
            raise TrialbookError(f"{file.name} is empty. Write it again, or remove it.")
        return
    unknown = f"{file.name} is in no format that trialbook knows. {known_formats()}"
    if file.json_kind is None and file.suffix == ".json":
        file.decode(object)
        raise NoTrialsError(unknown)
    other_database = file.head.startswith(b"SQLite format 3\0") and len(file.head) >= 512
    if file.json_kind is not None or file.suffix in _OTHER_SUFFIXES or other_database:
        raise NoTrialsError(unknown)
    if alone or file.suffix in _RESULT_SUFFIXES:
        raise TrialbookError(unknown)
