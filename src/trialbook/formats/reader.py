"""Reads every file under the user's paths, each in its format, into one set of rows.

`merge` then makes the trial table of those rows.
"""

import csv
import lzma
import re
import struct
import tarfile
import zipfile
import zlib
from collections import Counter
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
from trialbook.formats.options import Options, Progress
from trialbook.formats.plugins import CheckedFormat
from trialbook.formats.settings import redact, split_secrets
from trialbook.formats.table.format import is_plain_table
from trialbook.formats.trial_rows import RowBuffer, TrialSpool, row_of
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Notice, Plural, joined
from trialbook.records.registry import FORMATS
from trialbook.records.text import encodable, shorten
from trialbook.records.trial import Trial

#: What the standard library raises on a damaged file or archive.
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
#: A file with one of these endings may be sound and hold results, in a form that trialbook cannot read.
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
    """Gathers the rows of all files, and what is needed to merge them."""

    options: Options
    #: Which trials to keep in full. Their rows hold their index in `details` in `_detail`.
    keep: Callable[[Trial], bool] | None = None
    progress: Progress | None = None

    rows: RowBuffer = field(default_factory=RowBuffer)
    origins: list[Origin] = field(default_factory=list)
    details: TrialSpool = field(default_factory=TrialSpool)
    notices: list[Notice] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)
    #: How many files of prose, code and the like were met, by their ending.
    ignored: Counter[str] = field(default_factory=Counter)
    count: int = 0
    #: The books of annotations among the files. They add no trials.
    annotation_books: list[Path] = field(default_factory=list)
    _owned_folders: set[PurePosixPath] = field(default_factory=set)
    _current: File | None = None
    _fetching: Reading | None = None
    _prepared: list[tuple[File, Format, Reading, str]] = field(default_factory=list)
    _shared: dict[str, dict[Any, Any]] = field(default_factory=dict)

    def read(self, paths: Iterable[Path], cleanup: ExitStack) -> None:
        """Reads every file in and below these paths. Temporary copies last until `cleanup` is closed."""
        for path in paths:
            self._owned_folders.clear()
            for file in folders.files_at(path, self.options, cleanup, self.notices):
                self._visit(file, str(path), depth=0)
        for file, found, reading, given in self._prepared:
            with self._reported(file, reading):
                self._read(file, found, reading, given)
        if self.passed_over:
            self.notices.append(Notice("passed-over", self._describe_passed_over()))

    def release(self) -> None:
        """Removes the temporary copies that are left."""
        if self._fetching:
            self._fetching.kept_open.close()
        if self._current:
            self._current.release()
        for origin in self.origins:
            origin.file.release()
        self.details.close()

    def details_of(self, row: Mapping[str, Any]) -> Trial | None:
        """The whole trial behind a row of the merged table, if its steps were kept or can be fetched."""
        origin: Origin = self.origins[row["_origin"]]
        if origin.format.loads_details:
            if self._fetching and self._fetching is not origin.reading:
                self._fetching.kept_open.close()
            self._fetching = origin.reading
            return origin.format.load_details(origin.file, row, origin.reading)
        trial = None if row.get("_detail") is None else self.details[int(row["_detail"])]
        if trial and row.get("_report") is not None:
            report = self.details[int(row["_report"])]
            trial.verdicts, trial.error = report.verdicts, report.error
        return trial

    def _describe_passed_over(self) -> str:
        files = ", ".join(list(self.passed_over)[:3])
        if len(self.passed_over) > 3:
            files = Message("{files} and more", files=files)
        message = Plural(
            "Passed over {count:,} file with no trials: {files}.",
            "Passed over {count:,} files with no trials: {files}.",
            count=len(self.passed_over),
            files=files,
        )
        # The files that were recognised have the most to say, so they come first.
        kinds: dict[str, str] = {}
        for name, why in self.passed_over.items():
            kinds.setdefault(re.sub(r"[\d,]+|\(.*\)", "", why.replace(name, "")), why)
        reasons = list(kinds.values())
        telling = [why for why in reasons if known_formats() not in why][:3]
        if self.origins:
            return joined([message, *(why for why in telling if " is partial" in why)], " ")
        return joined([message, *(telling or reasons[:1])], " ")

    def _visit(self, file: File, given: str, depth: int) -> None:
        """Reads one file, or each member if it is an archive. `given` is the path that the user gave."""
        if self._owned_folders and not self._owned_folders.isdisjoint(PurePosixPath(file.name).parents):
            return
        reading = Reading(self.options, alone=file.name == given)
        inside: list[File] = []
        with self._reported(file, reading):
            inside = self._open(file, reading, given, depth)
        if reading.owns_folder:
            self._owned_folders.add(PurePosixPath(file.name).parent)
        known = len(self.origins)
        for member in inside:
            self._visit(member, given, depth + 1)
        # If the steps of a member's trials are fetched later, its archive must stay open.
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
            self._skip_or_raise(error, reading.alone)
        except _DAMAGE as error:
            cause = getattr(error, "strerror", None) or error
            self._skip_or_raise(
                TrialbookError(f"{file.name} cannot be read: {cause}. Copy or write it again."), reading.alone
            )

    def _skip_or_raise(self, error: TrialbookError, alone: bool) -> None:
        if isinstance(error, WrongOptionError) or (alone and not self.options.skip_bad):
            raise error
        if not self.options.skip_bad:
            raise TrialbookError(f"{error} --skip-bad reads the other files without it.") from None
        self.notices.append(Notice("skipped-file", Message("Skipped: {error}", error=str(error))))

    def _open(self, file: File, reading: Reading, given: str, depth: int) -> list[File]:
        """Reads the file, or returns its members if it is an archive."""
        self._current = file
        self._report_progress(file, 0)
        found = self._detect(file)
        if found and file.path is None:
            _ = file.digest  # Copies are looked for after the archive is closed.
        if found:
            reading.shared = self._shared.setdefault(found.name, {})
        if found and found.spans_files:
            found.prepare(file, reading)
            self._prepared.append((file, found, reading, given))
        elif found:
            self._read(file, found, reading, given)
        elif not folders.is_archive(file):
            _refuse(file, reading.alone)
            self.ignored[file.suffix or file.base] += 1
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
        """Adds the file's rows. Nothing is kept until all are read, so a skipped file leaves no trace."""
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
                self._report_progress(file, item.height)
                continue
            pending.append(self._row(item, *origin_of(item)))
            self._report_progress(file, 1)
            if len(pending) >= 10_000:
                rows.extend(pending)
                pending = []
        self.origins += origins
        if rows.frames:
            self.rows.flush().extend(rows.frames)
        self.rows.extend(pending)
        if reading.only_annotates and file.path:
            self.annotation_books.append(file.path)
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
            if found.complete:
                found.complete(trial)
            row["_detail"] = self.details.add(redact(trial, secrets))
        return row

    def _report_progress(self, file: File, more: int) -> None:
        self.count += more
        if self.progress:
            self.progress(file.name, self.count)


def _refuse(file: File, alone: bool) -> None:
    """Raises an error for a file of no known format, unless it is prose, code or a plain log in a folder."""
    if not file.head.strip():
        if alone or file.suffix in _RESULT_SUFFIXES | {".csv", ".tsv", ".xml"}:
            raise TrialbookError(f"{file.name} is empty. Write it again, or remove it.")
        return
    start = shorten(" ".join(redact(file.ascii_head[:300], ()).split()), 60)
    looks = f"It is text that begins '{start}'" if start and start.isprintable() else "It is not text"
    unknown = (
        f"{file.name} is in no format that trialbook knows. {looks}. Write its trials as a table with the "
        f"columns 'task' and 'passed'. {known_formats()}"
    )
    if file.json_kind is None and file.suffix == ".json":
        file.decode(object)
        raise NoTrialsError(unknown)
    other_database = file.head.startswith(b"SQLite format 3\0") and len(file.head) >= 512
    if file.json_kind is not None or file.suffix in _OTHER_SUFFIXES or other_database:
        raise NoTrialsError(unknown)
    if alone or file.suffix in _RESULT_SUFFIXES:
        raise TrialbookError(unknown)
