"""Writes trials, labels, steps, messages, tasks and trajectories to files."""

import gzip
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import IO, Literal, Unpack, cast, get_args

import msgspec
import polars as pl

from trialbook.analysis.trial_value import with_outcomes
from trialbook.api.load import Data, ReadOptions, StrPath, as_labels, as_table, paths_in, stream_in_full
from trialbook.formats import frames
from trialbook.formats.logs.atif_export import to_atif
from trialbook.formats.table.labels import with_annotations
from trialbook.formats.table.writer import XLSX_LETTERS, write_table
from trialbook.records.book_files import is_book
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.messages import Notice, Plural
from trialbook.records.table import TrialTable, status_stated
from trialbook.records.text import printable
from trialbook.records.trial import Trial

What = Literal["trials", "labels", "steps", "messages", "tasks", "trajectories"]

_KINDS = ("csv", "tsv", "jsonl", "parquet", "xlsx")
_LAYOUTS = {"steps": frames.STEPS, "messages": frames.MESSAGES}
#: The columns whose text a workbook may cut. A cut in another one would change what the table says.
_TEXTS = (
    *frames.TEXTS.schema,
    "input",
    "output",
    "error",
    "content",
    "reasoning",
    "tool_calls",
    "attachments",
)


@dataclass(frozen=True, slots=True)
class Exported:
    #: Rows of a table, or files of trajectories.
    count: int
    warnings: tuple[Notice, ...]


def export(
    data: Data,
    output: StrPath | IO[bytes],
    what: What = "trials",
    format: str | None = None,
    *,
    texts: bool = False,
    **options: Unpack[ReadOptions],
) -> Exported:
    """Writes a table of trials, labels, steps, messages or tasks, or a folder of trajectories.

    Args:
        data: Paths, or anything else that `score` takes.
        output: A file, replaced if it exists, or an open binary stream. For trajectories, a new folder.
        what: `trials`, `labels`, `steps`, `messages`, `tasks`, or `trajectories`, which are in ATIF.
        format: `csv`, `tsv`, `jsonl`, `parquet` or `xlsx`. By default the file's ending, else CSV, or
            JSONL for tasks.
        texts: Add the columns `prompt`, `answer` and `reasons` to the trial table.
        options: As for `load`.
    """
    if what not in get_args(What):
        raise TrialbookError(f"Cannot export '{what}'. {suggest(what, get_args(What))}")
    if texts and what != "trials":
        raise TrialbookError(f"--texts adds columns to the trial table, so it does not apply to {what}.")
    path = Path(output).expanduser() if isinstance(output, str | os.PathLike) else None
    try:
        if what == "trajectories":
            return _export_trajectories(data, path, options)
        if what == "tasks":
            return _export_tasks(
                data, output, path, _kind(path, format or (None if path else "jsonl")), options
            )
        kind = _kind(path, format)
        with (
            _batches(data, what, texts, options) as (table, batches),
            _opened(output, path, table) as out,
        ):
            written = write_table(batches, out, kind, _TEXTS if texts or what in _LAYOUTS else ())
    except OSError as error:
        if path is None:
            raise
        raise TrialbookError(
            f"{path} cannot be written: {error.strerror or error}. Choose another place."
        ) from None
    return Exported(written.rows, (*table.notices, *_cut_notices(written.cut_cells)))


def _export_tasks(data: Data, output: object, path: Path | None, kind: str, options: ReadOptions) -> Exported:
    from trialbook.api.task_export import as_cells, tasks_of

    with stream_in_full(_paths_of(data, "tasks"), options) as (table, trials):
        tasks, notices = tasks_of(table, trials)
    with _opened(output, path, table) as out:
        if kind == "jsonl":
            out.write(b"".join(msgspec.json.encode(task) + b"\n" for task in tasks))
        else:
            write_table([as_cells(tasks)], out, kind)
    # Tasks have no figures, so the warning about a biased score does not apply.
    told = [notice for notice in table.notices if notice.code != "biased-subset"]
    return Exported(len(tasks), (*told, *notices))


def _opened(output: object, path: Path | None, table: TrialTable) -> AbstractContextManager[IO[bytes]]:
    return _new_file(path, table) if path else nullcontext(_safe(cast(IO[bytes], output)))


def _safe(stream: IO[bytes]) -> IO[bytes]:
    return cast(IO[bytes], _Terminal(stream)) if hasattr(stream, "isatty") and stream.isatty() else stream


@dataclass(frozen=True, slots=True)
class _Terminal:
    """Spells out what a terminal would obey in an agent's text. Each write holds whole rows."""

    stream: IO[bytes]

    def write(self, rows: bytes) -> None:
        self.stream.write(printable(str(rows, "utf-8", "replace")).encode())


def _cut_notices(cells: int) -> Iterator[Notice]:
    if cells:
        message = Plural(
            "Cut {count:,} text to the {letters:,} letters that a cell holds. The other formats keep it "
            "whole.",
            "Cut {count:,} texts to the {letters:,} letters that a cell holds. The other formats keep them "
            "whole.",
            count=cells,
            letters=XLSX_LETTERS,
        )
        yield Notice("cells-cut", message)


def _kind(path: Path | None, chosen: str | None) -> str:
    ending = Path(path.name.lower().removesuffix(".gz")).suffix[1:] if path else "csv"
    kind = (chosen or ending).lower().replace("ndjson", "jsonl")
    if kind not in _KINDS:
        subject = f"--format {chosen}" if chosen else f"The ending of {path}"
        raise TrialbookError(
            f"{subject} is no table format. Choose from: {', '.join(_KINDS)}. "
            "For ATIF, give --what trajectories."
        )
    return kind


@contextmanager
def _batches(
    data: Data, what: str, texts: bool, options: ReadOptions
) -> Iterator[tuple[TrialTable, Iterable[pl.DataFrame]]]:
    """The table that was read, and the rows to write. Transcripts are read only as they are written."""
    if texts:
        with stream_in_full(_paths_of(data, "texts"), options) as (table, trials):
            yield table, frames.with_texts(_for_export(table), trials)
    elif what in _LAYOUTS:
        with stream_in_full(_paths_of(data, what), options) as (table, trials):
            batches = _LAYOUTS[what].batches(trials)
            if (first := next(batches)).is_empty():
                raise TrialbookError(f"These trials have no {what}. Export the trials.")
            yield table, chain([first], batches)
    else:
        table = _labels(data, options) if what == "labels" else _for_export(as_table(data, **options))
        yield table, [table.frame]


def _for_export(table: TrialTable) -> TrialTable:
    # A status that no source stated is left empty, so that it is not read back as a fact.
    status = pl.when(status_stated(table)).then("status")
    return replace(table, frame=with_outcomes(table).frame.with_columns(status))


def _labels(data: Data, options: ReadOptions) -> TrialTable:
    from trialbook.api.ask import annotated_trials

    verdicts = as_labels(data, **options)
    table = replace(
        verdicts, frame=with_annotations(verdicts.frame, annotated_trials(data, verdicts, options))
    )
    if table.frame.is_empty():
        raise TrialbookError(
            "These trials have no verdicts on criteria, so there are no labels. Export the trials."
        )
    trials = as_table(data, **options).frame
    if (
        lost := verdicts.frame.height
        and trials.join(verdicts.frame, on=["system", "task", "trial"], how="anti").height
    ):
        return replace(
            table,
            notices=(
                *table.notices,
                Notice(
                    "trials-without-labels",
                    Plural(
                        "There are no labels for {lost:,} of {count:,} trial, as when the agent crashed or "
                        "timed out. A score of this file would leave those out. To score, export the trials.",
                        "There are no labels for {lost:,} of {count:,} trials, as when the agent crashed or "
                        "timed out. A score of this file would leave those out. To score, export the trials.",
                        count=trials.height,
                        lost=lost,
                    ),
                ),
            ),
        )
    return table


@contextmanager
def _new_file(path: Path, table: TrialTable) -> Iterator[IO[bytes]]:
    """A stream to the file, which appears whole or not at all."""
    if path.exists() and not path.is_file():
        raise TrialbookError(f"{path} is not a file. Give a file's name, or leave out -o to print the table.")
    if path.is_file():
        with path.open("rb") as old:
            precious = is_book(old.read(100))
        if precious or any(Path(s.name).exists() and path.samefile(s.name) for s in table.sources):
            raise TrialbookError(
                f"{path} is {'a book' if precious else 'being read'}. Export to another file."
            )
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with gzip.open(partial, "wb") if path.suffix.lower() == ".gz" else partial.open("wb") as out:
            yield cast(IO[bytes], out)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _export_trajectories(data: Data, folder: Path | None, options: ReadOptions) -> Exported:
    if folder is None:
        raise TrialbookError("Trajectories are one file for each trial. Name a new folder with -o.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise TrialbookError(f"{folder} exists already. Trajectories go into a new or empty folder.")
    with stream_in_full(_paths_of(data, "trajectories"), options) as (table, trials):
        trials = _with_content(trials)
        folder.mkdir(parents=True, exist_ok=True)
        count = table.frame.height
        rows = table.frame.select("criteria_met", "criteria_total", "gate").iter_rows(named=True)
        for number, (trial, row) in enumerate(zip(trials, rows, strict=True), 1):
            # The number keeps the names distinct, however much of the ids is cut off.
            label = re.sub(r"[^A-Za-z0-9]+", "-", f"{trial.system[:50]} {trial.task[:80]} {trial.trial}")
            name = f"{number:0{len(str(count))}}-{label.strip('-')}.json"
            (folder / name).write_text(json.dumps(to_atif(trial, row), indent=1), encoding="ascii")
    return Exported(count, table.notices)


def _with_content(trials: Iterator[Trial]) -> Iterator[Trial]:
    """The same trials, after reading as far as the first that has something for a trajectory."""
    read = []
    for trial in trials:
        read.append(trial)
        if trial.steps or trial.messages or trial.prompt or trial.answer:
            return chain(read, trials)
    raise TrialbookError(
        "These trials have no steps, prompts or answers, so no trajectories. Export the trials."
    )


def _paths_of(data: Data, wanted: str) -> Sequence[StrPath]:
    if (paths := paths_in(data)) is None:
        raise TrialbookError(
            f"A table holds no steps. For {wanted}, give runs, or the paths of the books or logs."
        )
    return paths
