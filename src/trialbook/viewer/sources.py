"""One reading of the viewer's paths: a row for each trial, and a way to fetch any of them in full."""

import hashlib
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import polars as pl

from trialbook.analysis import trial_value
from trialbook.analysis.caveats import data_caveats
from trialbook.analysis.outcomes import IS_ERROR, REWARD, Outcomes, derive
from trialbook.analysis.schemes import Scheme
from trialbook.analysis.selection import select
from trialbook.api.counting import DEFAULT_SCHEME, Counting, matching, prepare
from trialbook.api.diagnose import diagnosis_scheme
from trialbook.api.load import ReadOptions, merged_table, open_reader
from trialbook.book.database import header_of, reading
from trialbook.book.progress import Progress, read_progress
from trialbook.book.reading import trials_in
from trialbook.formats.homes import Homes, with_places
from trialbook.formats.reader import Origin, Reader
from trialbook.formats.systems import short_names
from trialbook.formats.trial_rows import frame_of, row_of
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.records.table import TrialTable, conform
from trialbook.records.text import encodable
from trialbook.records.trial import Trial
from trialbook.records.where import parse_where

_KEY = ["system", "task", "trial"]
#: What a browser's form would change in a name, and the sign that separates the parts of a `ref`.
_ESCAPES = {sign: f"%{ord(sign):02X}" for sign in "%:\r\n\0"}


@dataclass(frozen=True, slots=True)
class Wanted:
    """What `view` was asked to show."""

    paths: Sequence[Path]
    reading: ReadOptions = field(default_factory=ReadOptions)
    counting: Counting = field(default_factory=Counting)
    systems: Sequence[str] | None = None
    scheme: str | None = None


@dataclass(frozen=True, slots=True)
class Book:
    #: A temporary copy, if the book is in an archive.
    path: Path
    run: str
    progress: Progress


class Sources:
    """The paths as they were at one moment. It holds temporary files until it is closed.

    `rows` is the trial table, followed by the trials of books that are in no figure yet. It also has:

    - `_run`: the name of the book or log, or of the path that holds the trial.
    - `_ref`: the trial's name in links, which is the same whatever else is viewed with it.
    - `_outcome`: `passed`, `failed`, `ungraded`, `waiting` for a judge, or `uncounted` by the scheme.
    - `_mark`: the style sheet's class for that outcome, which is `pass`, `fail`, `part` or `void`.
    - `_status`, `_passed` and `_reward`, as the scheme counts them.
    - `_version`: a number that changes with anything that is known of the trial.
    """

    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted
        self._lock = threading.Lock()
        with ExitStack() as self._open:
            self._reader = self._open.enter_context(open_reader(wanted.paths, wanted.reading, lambda _: True))
            self._homes = Homes(self._reader)
            self._read(self._reader)
            self._open = self._open.pop_all()

    def close(self) -> None:
        with self._lock:
            self._open.close()

    def trials(self, rows: Sequence[dict[str, Any]]) -> list[Trial | None]:
        """These rows' trials in full. None for one that its book has dropped since, to run it again."""
        with self._lock, ExitStack() as books:
            # A book is opened for each batch, because a reader that stays keeps its run from tidying it up.
            used = {row["_origin"] for row in rows} & self.books.keys()
            opened = {at: books.enter_context(reading(self.books[at].path)) for at in used}
            # Another run may have been written to the same path since.
            gone = {at for at, db in opened.items() if header_of(db).id != self.books[at].progress.header.id}
            found: list[Trial | None] = []
            for row in rows:
                if row["_origin"] in gone:
                    found.append(None)
                elif row["_origin"] in opened:
                    key = {"system": row["_own_system"], "task": row["task"], "trial": row["_own_trial"]}
                    stored = next(trials_in(opened[row["_origin"]], self._reader.options.judge, **key), None)
                    found.append(stored and self._whole(row, stored))
                else:
                    found.append(self._whole(row, self._reader.details_of(row)))
            return found

    def books_to_label(self) -> list[Path]:
        """The books in which a sample can be drawn: those of runs, and those of annotations on logs.

        Each copy of a book has labels of its own, so those that merging has dropped are among them.
        """
        used = set(self.rows["_origin"].unique())
        runs = {book.progress.header.id for at, book in self.books.items() if at in used}
        every = enumerate(self._reader.origins)
        origins = [at for at, origin in every if at in used or origin.reading.identity in runs]
        return list(dict.fromkeys(book for at in origins for book in self._homes.books_of(at)))

    def _whole(self, row: dict[str, Any], details: Trial | None) -> Trial:
        trial = self._homes.with_details(row, details)
        trial.waiting = row["_outcome"] == "waiting"
        return trial

    def _read(self, reader: Reader) -> None:
        own = _own_names(reader)
        origins = reader.origins
        if own.is_empty() and any(origin.format.name == "book" for origin in origins):
            notices = [notice for origin in origins for notice in origin.reading.notices]
            empty = conform(pl.DataFrame(schema={"_origin": pl.UInt32, "_as_read": pl.UInt32})).clear()
            table = TrialTable(empty, (*notices, *reader.notices))
        else:
            table = merged_table(reader, self.wanted.paths, self.wanted.reading)
        runs = _run_names(origins, own)
        self.books = {
            at: Book(origin.file.local, runs[at], read_progress(origin.file.local))
            for at, origin in _first_copies(origins, set(table.frame["_origin"].unique()))
        }
        names = own.select(_own_system="system", _own_trial="trial")[table.frame["_as_read"]]
        frame = table.frame.hstack(names).with_columns(pl.col("_own_system").fill_null(pl.col("system")))
        rows = pl.concat([self._counted(table, frame), *self._pending(own, frame)], how="diagonal_relaxed")
        if (split := self.scheme.split) is not None:
            rows = rows.filter(pl.col("split") == split)
        self.rows = self._named(rows, runs)

    def _counted(self, table: TrialTable, frame: pl.DataFrame) -> pl.DataFrame:
        """Sets `outcomes`, `scheme` and `notices` as `diagnose` has them, and gives each row its outcome."""
        self.notices: Sequence[Notice] = table.notices
        if frame.is_empty():
            self.outcomes: Outcomes = derive(frame)
            self.scheme = Scheme(DEFAULT_SCHEME, split=self.wanted.counting.get("split"))
        else:
            public = replace(table, frame=frame.select(pl.exclude("^_.*$")))
            trials = prepare(public, self.wanted.counting, self.wanted.systems)
            self.scheme, fallback = diagnosis_scheme(trials, self.wanted.scheme)
            self.outcomes = trials.outcomes
            self.notices = [*trials.table.notices, *fallback, *data_caveats(self.outcomes, self.scheme)]
        passed = trial_value.passes(self.scheme).cast(pl.Boolean)
        outcome = _first_of(
            ungraded=passed.is_null(),
            uncounted=trial_value.earned(self.scheme).is_null(),
            passed=passed,
            failed=pl.lit(True),
        )
        mark = _first_of(
            **{"pass": passed}, void=IS_ERROR | passed.is_null(), part=REWARD > 0, fail=pl.lit(True)
        )
        graded = self.outcomes.frame.select(
            *_KEY, _outcome=outcome, _mark=mark, _passed=passed, _reward=REWARD, _status="status"
        )
        return frame.join(graded, on=_KEY, maintain_order="left")

    def _pending(self, own: pl.DataFrame, frame: pl.DataFrame) -> Iterator[pl.DataFrame]:
        """The trials that a book's table leaves out: those waiting for a judge, or ahead of their draw."""
        for at, book in self.books.items():
            absent = book.progress.trials.join(own.filter(_origin=at), on=_KEY, how="anti")
            if not (book.progress.header.until or self._reader.options.judge):
                absent = absent.filter(waiting=1)  # The others finished after the table was read.
            with reading(book.path) as db:
                trials = [trial for id_ in absent["id"] for trial in trials_in(db, details=False, id=id_)]
            if not trials:
                continue
            names = frame.filter(_origin=at).select("_own_system", "system").unique().iter_rows()
            rows = conform(frame_of([{**row_of(trial), "_origin": at} for trial in trials]))
            rows = with_places(rows).with_columns(
                pl.col("system").replace(dict(names)),
                source_file=pl.lit(encodable(self._reader.origins[at].file.name)),
                _own_system="system",
                _own_trial="trial",
                _book_system="system",
                _book_trial="trial",
                _outcome=pl.Series(["waiting" if trial.waiting else "uncounted" for trial in trials]),
                _mark=pl.lit("void"),
                _status="status",
            )
            # A selection that keeps none of these few trials is no mistake.
            with suppress(TrialbookError):
                if systems := self.wanted.systems:
                    known = sorted({*frame["system"].unique(), *rows["system"]})
                    rows = rows.filter(pl.col("system").is_in(matching(systems, known)))
                yield select(TrialTable(rows), parse_where(self.wanted.reading.get("where"))).frame

    def _named(self, rows: pl.DataFrame, runs: Sequence[str]) -> pl.DataFrame:
        stamps = [
            book.progress.trials.select(
                "task",
                _origin=pl.lit(at, pl.UInt32),
                _own_system="system",
                _own_trial="trial",
                _id="id",
                _stamp="stamp",
            )
            for at, book in self.books.items()
        ]
        if stamps:
            keys = ["_origin", "_own_system", "task", "_own_trial"]
            rows = rows.join(pl.concat(stamps), on=keys, how="left", maintain_order="left")
        else:
            rows = rows.with_columns(_id=pl.lit(None, pl.Int64), _stamp=pl.lit(None, pl.String))
        rows = rows.with_columns(_content=pl.Series(self._contents(rows), dtype=pl.String))
        rows = rows.with_columns(_notes=self._annotated(rows))
        run_ids = pl.Series(self._run_ids(rows), dtype=pl.String)
        escaped = (pl.col(name).str.replace_many(_ESCAPES) for name in ("_own_system", "task"))
        ref = pl.concat_str(pl.lit(run_ids), *escaped, "_own_trial", separator=":")
        facts = [name for name in rows.columns if name[0] != "_" and name not in ("criteria", "tags")]
        nested = pl.struct("criteria", "tags").struct.json_encode()
        rows = rows.with_columns(
            _ref=ref,
            _run=pl.Series(runs, dtype=pl.String).gather(rows["_origin"]),
            _version=rows.select(
                *facts, "_outcome", "_stamp", "_content", "_notes", _nested=nested
            ).hash_rows(),
        )
        if rows["_ref"].n_unique() < rows.height:
            again = pl.int_range(pl.len()).over("_ref")
            rows = rows.with_columns(
                _ref=pl.concat_str("_ref", pl.when(again > 0).then(-again), ignore_nulls=True)
            )
        return rows.drop("_stamp", "_content", "_notes")

    def _contents(self, rows: pl.DataFrame) -> Iterator[str]:
        """A digest of what each trial of a log says, or else of what its row states."""
        stated = pl.concat_str(
            pl.col("status", "passed", "reward", "seconds", "input_tokens", "error").cast(pl.String),
            separator=" ",
            ignore_nulls=True,
        )
        spooled = rows["_detail"] if "_detail" in rows.columns else [None] * rows.height
        for at, detail, facts in zip(rows["_origin"], spooled, rows.select(stated).to_series(), strict=True):
            if at in self.books:
                yield ""
            elif detail is None:
                yield facts
            else:
                trial = self._reader.details[detail]
                said = [message.content for message in trial.messages] or [step.name for step in trial.steps]
                yield _digest(trial.prompt, trial.answer, said) if said or trial.answer else facts

    def _annotated(self, rows: pl.DataFrame) -> pl.Series:
        """A digest of each trial's annotations, where a book beside its log holds some."""
        origins = [at for at in rows["_origin"].unique() if self._homes.has_books(at)]
        digests = pl.repeat(_digest([]), rows.height, eager=True)
        places = rows["_origin"].is_in(origins).arg_true()
        trials = (trial for part in rows[places].iter_slices(100) for trial in self.trials(part.to_dicts()))
        found = [_digest(trial.annotations if trial else []) for trial in trials]
        return digests.scatter(places, found) if found else digests

    def _run_ids(self, rows: pl.DataFrame) -> Iterator[str]:
        """A book has an id, and many logs say when they began.

        Any other file may be overwritten by the next run, so the trial's content is part of its run's id.
        """
        origins = self._reader.origins
        known = {at: book.progress.header.id[:10] for at, book in self.books.items()}
        for at, origin in enumerate(origins):
            if at not in known and origin.reading.started is not None:
                known[at] = _digest(origin.format.name, origin.reading.started)
        paths = {at: str(Path(each.file.name).absolute()) for at, each in enumerate(origins)}
        for at, content in rows["_origin", "_content"].iter_rows():
            yield known.get(at) or _digest(paths[at], content)


def _own_names(reader: Reader) -> pl.DataFrame:
    """What each row's own file calls it, before merging renames and renumbers. `_as_read` indexes it."""
    frames, start = reader.rows.flush(), 0
    names = [
        pl.DataFrame(schema={"_origin": pl.UInt32, "system": pl.String, "task": pl.String, "trial": pl.Int64})
    ]
    for at, frame in enumerate(frames):
        frames[at] = frame.with_row_index("_as_read", start)
        names.append(frame.select(name for name in names[0].columns if name in frame.columns))
        start += frame.height
    in_order = pl.int_range(1, pl.len() + 1).over("_origin", "system", "task")
    own = pl.concat(names, how="diagonal_relaxed")
    return own.with_columns(pl.col("trial").fill_null(in_order)) if own["trial"].has_nulls() else own


def _first_copies(origins: Sequence[Origin], used: set[int]) -> list[tuple[int, Origin]]:
    """The books, without the copies that merging has dropped."""
    books = [(at, origin) for at, origin in enumerate(origins) if origin.format.name == "book"]
    first = {origin.reading.identity: at for at, origin in reversed(books)}
    first |= {origin.reading.identity: at for at, origin in books if at in used}
    return [(at, origin) for at, origin in books if at in used or at in first.values()]


def _run_names(origins: Sequence[Origin], own: pl.DataFrame) -> list[str]:
    """A book is a run, and so is a log of several tasks. A file of one task belongs to its folder's run."""
    tasks = dict(own.group_by("_origin").agg(pl.col("task").n_unique()).iter_rows())
    whole = {
        each.file.name for at, each in enumerate(origins) if each.format.separate_runs or tasks.get(at, 0) > 1
    }
    paths = [each.file.name if each.file.name in whole else _holder(each) for each in origins]
    distinct = list(dict.fromkeys(paths))
    names = dict(zip(distinct, short_names(distinct), strict=True))
    return [names[path] for path in paths]


def _holder(origin: Origin) -> str:
    """The file or folder just below the given path that holds several trials' folders, else that path."""
    given = Path(origin.given)
    inside = Path(origin.file.name).relative_to(given).parts
    return str(given / inside[0] if len(inside) > 2 and given.is_dir() else given.absolute())


def _first_of(**conditions: pl.Expr) -> pl.Expr:
    return pl.coalesce(pl.when(holds).then(pl.lit(name)) for name, holds in conditions.items())


def _digest(*parts: object) -> str:
    return hashlib.blake2b(ascii(parts).encode(), digest_size=5).hexdigest()
