"""Reads books, tables and other tools' logs.

The readers are imported where they are used, because a run scores its own table and needs none of them.
"""

import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypedDict, Unpack

import polars as pl

from trialbook.analysis.trial_value import with_outcomes
from trialbook.formats.options import Limits, Options, Progress
from trialbook.records.errors import TrialbookError
from trialbook.records.registry import FORMATS
from trialbook.records.table import TrialTable, as_stated
from trialbook.records.trial import Trial
from trialbook.records.where import Where, conditions_of, parse_where
from trialbook.tables.encoding import check_encoding

if TYPE_CHECKING:
    from trialbook.formats.reader import Reader
    from trialbook.tables.sheet import Sheet


class HasTable(Protocol):
    @property
    def table(self) -> TrialTable: ...


#: What `run` and `grade` return is a path too: that of its book.
StrPath: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = (
    StrPath | Sequence[StrPath] | TrialTable | pl.DataFrame | Sequence[Mapping[str, Any]] | HasTable
)


class ReadOptions(TypedDict, total=False):
    """The keywords of `load`."""

    columns: Mapping[str, str] | None
    merge: bool
    apart: bool
    skip_bad: bool
    scorer: str | None
    judge: str | None
    score_range: tuple[float, float] | None
    encoding: str | None
    where: Where | None
    prices: StrPath | Mapping[str, Any] | None
    limits: Limits | None
    progress: Progress | None


def load(
    *paths: StrPath | Iterable[StrPath], texts: bool = False, **options: Unpack[ReadOptions]
) -> TrialTable:
    """The trials in these runs, books, tables, logs, folders and archives, as one table.

    Args:
        texts: Add the columns `prompt`, `answer` and `reasons`.
        columns: Your tables' names for the trial table's columns, such as `{"task": "question"}`.
        merge: Pool the systems of one name, also from different books or with different settings.
        apart: Keep the systems of one name from different paths apart, as `name@path`.
        skip_bad: Leave out damaged files, each with a notice, and read the others.
        scorer: The score to take, where a log has several.
        judge: The model or person whose verdicts count, in place of the suite's judges.
        score_range: The scores that mean no credit and full credit, where those are not 0 and 1.
        encoding: The encoding of text files, such as `cp1251`, in place of the one that is detected.
        where: Keep the trials that meet these conditions, such as `["domain=retail", "system!=old-*"]`.
        prices: Price the trials that have tokens and no cost: a YAML file, its mapping, or `"listed"`.
        limits: Other limits on the size of JSON documents and archives.
        progress: Called with the file that is being read and the number of trials read so far.
    """
    from trialbook.formats import frames

    if not texts:
        return with_outcomes(as_table(_flat(paths), **options))
    with stream_in_full(_flat(paths), options) as (found, trials):
        return dataclasses.replace(found, frame=pl.concat(frames.with_texts(with_outcomes(found), trials)))


def load_steps(
    *paths: StrPath | Iterable[StrPath],
    system: str | None = None,
    task: str | None = None,
    trial: int | None = None,
    **options: Unpack[ReadOptions],
) -> pl.DataFrame:
    """A row for each step of the matching trials. `system`, `task` and `trial` join it to `load`'s table."""
    from trialbook.formats import frames

    with stream_in_full(_flat(paths), options, system=system, task=task, trial=trial) as (_, trials):
        return pl.concat(frames.STEPS.batches(trials))


def load_messages(
    *paths: StrPath | Iterable[StrPath],
    system: str | None = None,
    task: str | None = None,
    trial: int | None = None,
    **options: Unpack[ReadOptions],
) -> pl.DataFrame:
    """As `load_steps`, with a row for each message."""
    from trialbook.formats import frames

    with stream_in_full(_flat(paths), options, system=system, task=task, trial=trial) as (_, trials):
        return pl.concat(frames.MESSAGES.batches(trials))


def load_trials(
    *paths: StrPath | Iterable[StrPath],
    system: str | None = None,
    task: str | None = None,
    trial: int | None = None,
    **options: Unpack[ReadOptions],
) -> list[Trial]:
    """The matching trials in full, with their steps, under the names and numbers that `load` gives them."""
    return read_in_full(_flat(paths), options, system=system, task=task, trial=trial)[1]


def load_labels(*paths: StrPath | Iterable[StrPath], **options: Unpack[ReadOptions]) -> TrialTable:
    """As `load`, but the frame is the label table: a row for each verdict."""
    from trialbook.formats.table import labels

    with _read(_flat(paths), options, labels=True) as (found, _):
        return dataclasses.replace(found, frame=labels.label_table(found.frame))


def as_labels(data: Data, **options: Unpack[ReadOptions]) -> TrialTable:
    """The label table of whatever `as_table` takes. A run's result leads back to its book."""
    from trialbook.formats.table import labels

    if (paths := paths_in(data)) is not None:
        return load_labels(*paths, **options)
    found = _refined(_as_table(data, options, labels=True), options, data)
    is_one = "criterion" in found.frame.columns and "criteria" not in found.frame.columns
    return found if is_one else dataclasses.replace(found, frame=labels.label_table(found.frame))


def as_table(data: Data, **options: Unpack[ReadOptions]) -> TrialTable:
    """The trial table of paths, runs, a DataFrame or a list of dicts, with only the stated outcomes."""
    has_table = hasattr(data, "table") and not options.get("judge")
    if not has_table and (paths := paths_in(data)) is not None:
        with _read(paths, options) as (found, _):
            return _public(found)
    return _refined(_judged(_as_table(data, options, labels=False), options), options)


def _as_table(data: Data, options: ReadOptions, labels: bool) -> TrialTable:
    if isinstance(data, TrialTable):
        return dataclasses.replace(data, frame=as_stated(data.frame))
    from trialbook.formats.table import format as table

    if isinstance(data, pl.DataFrame):
        return _from_sheet(table.sheet_of_frame(data, "The DataFrame"), options, labels)
    if isinstance(data, Sequence) and all(isinstance(row, Mapping) for row in data):
        rows: Any = enumerate(data, 1)
        return _from_sheet(
            dataclasses.replace(table.sheet_of_records(rows, "The list"), lines=None), options, labels
        )
    if isinstance(found := getattr(data, "table", None), TrialTable):
        return _as_table(found, options, labels)
    raise TrialbookError(
        f"Cannot read trials from this {type(data).__name__}. Give paths or runs, a polars DataFrame, "
        "a list of dicts (from pandas: `frame.to_dict('records')`), or what `load` or `run` returned."
    )


def _flat(given: Iterable[StrPath | Iterable[StrPath]]) -> list[StrPath]:
    paths: list[Any] = []
    for each in given:
        paths += each if isinstance(each, Iterable) and not isinstance(each, str) else [each]
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise TrialbookError(
                f"This {type(path).__name__} is no path. Give paths or runs, or a list of them."
            )
    return paths


def paths_in(data: Data) -> list[StrPath] | None:
    items: Any = [data] if isinstance(data, str | os.PathLike) else data
    if isinstance(items, Sequence) and all(isinstance(item, str | os.PathLike) for item in items):
        return list(items)
    return None


def files_of(data: Data, table: TrialTable) -> list[StrPath]:
    """The files that hold the table's trials in full. A table that was loaded from one book names it."""
    if paths := paths_in(data):
        # A run has its own table, so it can be scored even after its book has gone.
        return [path for path in paths if not hasattr(data, "table") or Path(path).is_file()]
    books = [each.name for each in table.sources if each.format == "book" and Path(each.name).is_file()]
    return [*books] if len(books) == len(table.sources) == 1 else []


def as_flags(reading: ReadOptions) -> list[str]:
    """The flags with which a command reads the same trials."""
    flags = [f"--{name.replace('_', '-')}" for name in ("merge", "apart", "skip_bad") if reading.get(name)]
    values = [
        *(("--column", f"{ours}={theirs}") for ours, theirs in (reading.get("columns") or {}).items()),
        *(("--where", condition) for condition in conditions_of(reading.get("where"))),
        *((f"--{name}", reading.get(name)) for name in ("scorer", "judge", "encoding")),
        ("--score-range", ":".join(format(end, "g") for end in reading.get("score_range") or ())),
    ]
    return [*flags, *(str(word) for pair in values if pair[1] for word in pair)]


def judges_of(paths: Iterable[StrPath]) -> set[str | None]:
    """Whose verdicts count in each: a result of `grade` may name a judge, and None is a book's own."""
    return {getattr(path, "judge", None) for path in paths}


def read_in_full(
    paths: Sequence[StrPath], options: ReadOptions, **wanted: str | int | None
) -> tuple[TrialTable, list[Trial]]:
    """The whole table, and in full the trials that have the wanted values."""
    with stream_in_full(paths, options, **wanted) as (found, trials):
        return found, list(trials)


@contextmanager
def stream_in_full(
    paths: Sequence[StrPath], options: ReadOptions, **wanted: str | int | None
) -> Iterator[tuple[TrialTable, Iterator[Trial]]]:
    """As `read_in_full`, but the trials come one at a time, in the table's order, while this is open."""

    from trialbook.formats.homes import Homes

    def keep(trial: Trial) -> bool:
        # A trace learns its task only when it is joined to its row, and a log's id may be given a prefix.
        task = wanted.get("task")
        return task is None or f"/{task}".endswith(f"/{trial.task}") or "trace_id" in trial.columns

    with _read(paths, options, keep) as (found, reader):
        matches = [pl.col(name) == value for name, value in wanted.items() if value is not None]
        rows = found.frame.filter(*matches) if matches else found.frame
        yield _public(found), map(Homes(reader).whole, rows.iter_rows(named=True))


def rows_in_full(rows: pl.DataFrame, data: Data, table: TrialTable, options: ReadOptions) -> Iterator[Trial]:
    """The trial of each of these rows of the table, in their order, with its steps where a file has them."""
    from trialbook.formats.trial_rows import trial_of

    key, paths, tasks = ("system", "task", "trial"), files_of(data, table), set(rows["task"])
    if not (paths and tasks and any(source.format != "table" for source in table.sources)):
        yield from (trial_of(row, None) for row in rows.iter_rows(named=True))
        return
    # Loading may have put a prefix before a log's task id, and a trace has no task id at all.
    tasks |= {task[at + 1 :] for task in tasks for at, sign in enumerate(task) if sign == "/"}
    with _read(paths, options, lambda t: t.task in tasks or "trace_id" in t.columns) as (found, reader):
        wanted = found.frame.join(rows.select(key), on=key)
        places = {each: at for at, each in enumerate(wanted.select(key).iter_rows())}
        for row in rows.iter_rows(named=True):
            at = places.get(tuple(row[name] for name in key))
            yield trial_of(row, None if at is None else reader.details_of(wanted.row(at, named=True)))


@contextmanager
def _read(
    paths: Sequence[StrPath],
    options: ReadOptions,
    keep: Callable[[Trial], bool] | None = None,
    labels: bool = False,
) -> Iterator[tuple[TrialTable, "Reader"]]:
    with open_reader(paths, options, keep, labels) as reader:
        yield merged_table(reader, paths, options), reader


@contextmanager
def open_reader(
    paths: Sequence[StrPath],
    options: ReadOptions,
    keep: Callable[[Trial], bool] | None = None,
    labels: bool = False,
) -> Iterator["Reader"]:
    """A reader that has read the paths. While open, it gives the trials that `keep` chose in full."""
    from trialbook.formats.reader import Reader

    if not paths:
        raise TrialbookError(
            "Nothing to read. Give the path of a book, a table or a log, or of their folder."
        )
    if not (labels or options.get("judge")):
        judge, *others = judges_of(paths)
        if others:
            raise TrialbookError(
                "These runs count the verdicts of different judges. Name one with `judge`, or give each "
                "run as an argument of its own to `score` or `compare`."
            )
        options = {**options, "judge": judge}
    chosen = dataclasses.replace(_options(options), details=keep is not None, labels=labels)
    reader = Reader(chosen, keep, options.get("progress"))
    with ExitStack() as cleanup:
        cleanup.callback(reader.release)
        reader.read([Path(path).expanduser() for path in paths], cleanup)
        yield reader


def merged_table(reader: "Reader", paths: Sequence[StrPath], options: ReadOptions) -> TrialTable:
    """The table of what the reader has read, still with its own columns, which begin with an underscore."""
    from trialbook.formats.merge import merge_trials

    options = {**options, "judge": reader.options.judge}
    found = _judged(merge_trials(reader, ", ".join([os.fspath(path) for path in paths[:3]])), options)
    return _refined(found, options, paths if reader.options.labels else None)


def _refined(found: TrialTable, options: ReadOptions, labels_of: Data | None = None) -> TrialTable:
    """Applies `where` and `prices`. `labels_of` is given if `found` holds every judge's verdicts on it."""
    if filters := parse_where(options.get("where")):
        from trialbook.analysis.selection import OUTCOME_COLUMNS, select

        if labels_of is not None and any(each.column in OUTCOME_COLUMNS for each in filters):
            # A trial's outcome comes from the verdicts that count, and not from those of every judge.
            kept = as_table(labels_of, **options)
            frame = found.frame.join(kept.frame, on=["system", "task", "trial"], how="semi")
            found = dataclasses.replace(found, frame=frame, notices=kept.notices)
        else:
            found = select(found, filters)
    if labels_of is None and (prices := options.get("prices")):
        from trialbook.api.pricing import with_prices

        found = with_prices(found, prices)
    return found


def _judged(found: TrialTable, options: ReadOptions) -> TrialTable:
    from trialbook.formats.table import labels

    if judge := options.get("judge"):
        enrolled = any(judge in source.about.get("judge_models", ()) for source in found.sources)
        labels.check_judge_counts(found.frame, judge, enrolled)
    return found


def _options(given: ReadOptions) -> Options:
    from trialbook.formats.table import columns as table_columns

    if unknown := given.keys() - ReadOptions.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument '{min(unknown)}'")
    chosen: dict[str, Any] = {
        name: value
        for name, value in given.items()
        if value is not None and name not in ("progress", "where", "prices")
    }
    if "encoding" in chosen:
        chosen["encoding"] = check_encoding(chosen["encoding"])
    options = Options(**chosen)
    table_columns.check_roles(options.columns)
    if options.merge and options.apart:
        raise TrialbookError("--merge and --apart contradict each other. Give one of them.")
    if options.score_range and not 0 < options.score_range[1] - options.score_range[0] < float("inf"):
        raise TrialbookError("--score-range needs the lower score first, such as 0:10.")
    return options


def _from_sheet(sheet: "Sheet", options: ReadOptions, of_labels: bool) -> TrialTable:
    from trialbook.formats.base import Reading
    from trialbook.formats.files import File
    from trialbook.formats.merge import merge_trials
    from trialbook.formats.reader import Origin, Reader
    from trialbook.formats.table import labels
    from trialbook.formats.table.rows import typed_rows

    reader = Reader(dataclasses.replace(_options(options), labels=of_labels))
    reading, file = Reading(reader.options, alone=True), File.in_memory("trials")
    rows = typed_rows(sheet, reading)
    rows = labels.as_trials(rows, sheet.name, reading) if "met" in rows.columns else rows
    reader.origins.append(Origin(file, FORMATS["table"], reading, file.name))
    reader.rows.frames.append(rows.with_columns(_origin=pl.lit(0, pl.UInt32)))
    return _public(merge_trials(reader, sheet.name.lower()))


def _public(found: TrialTable) -> TrialTable:
    own = [name for name in found.frame.columns if name.startswith("_")]
    return dataclasses.replace(found, frame=found.frame.drop(own))
