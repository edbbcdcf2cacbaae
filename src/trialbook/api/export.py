"""Writes trials, labels and trajectories to files."""

import gzip
import io
import json
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Literal, Unpack, cast

import polars as pl

from trialbook.analysis.trial_value import with_outcomes
from trialbook.api.load import Data, ReadOptions, StrPath, as_labels, as_table, paths_in, read_in_full
from trialbook.book.database import is_book
from trialbook.formats.base import status_stated
from trialbook.formats.logs.atif_export import to_atif
from trialbook.formats.table.writer import write_table
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.messages import Notice, Plural
from trialbook.records.table import TrialTable

What = Literal["trials", "labels", "trajectories"]

_KINDS = ("csv", "tsv", "jsonl", "parquet", "xlsx")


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
    **options: Unpack[ReadOptions],
) -> Exported:
    """Writes the trial table, the label table, or a folder with one ATIF trajectory for each trial.

    Args:
        data: Paths, or anything else that `score` takes.
        output: A file, replaced if it exists, or an open binary stream. For trajectories, a new folder.
        what: `trials`, `labels` or `trajectories`.
        format: `csv`, `tsv`, `jsonl`, `parquet` or `xlsx`. By default the file's ending, or CSV.
        options: As for `load`.
    """
    path = Path(output).expanduser() if isinstance(output, str | os.PathLike) else None
    try:
        if what == "trajectories":
            return _export_trajectories(data, path, options)
        kind = _kind(path, format)
        table = _table(data, what, options)
        if path is None:
            _write(table.frame, cast(IO[bytes], output), kind)
        else:
            _write_file(table, path, kind)
    except OSError as error:
        if path is None:
            raise
        raise TrialbookError(
            f"{path} cannot be written: {error.strerror or error}. Choose another place."
        ) from None
    return Exported(table.frame.height, table.notices)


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


def _table(data: Data, what: str, options: ReadOptions) -> TrialTable:
    if what == "trials":
        table = with_outcomes(as_table(data, **options))
        # A status that no source stated is left empty, so that it is not read back as a fact.
        return replace(table, frame=table.frame.with_columns(pl.when(status_stated(table)).then("status")))
    if what != "labels":
        raise TrialbookError(f"Cannot export '{what}'. {suggest(what, ('trials', 'labels', 'trajectories'))}")
    table = as_labels(data, **options)
    if table.frame.is_empty():
        raise TrialbookError(
            "These trials have no verdicts on criteria, so there are no labels. Export the trials."
        )
    trials = as_table(data, **options).frame
    if lost := trials.join(table.frame, on=["system", "task", "trial"], how="anti").height:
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


def _write_file(table: TrialTable, path: Path, kind: str) -> None:
    """Writes the file so that it appears whole or not at all."""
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
            _write(table.frame, cast(IO[bytes], out), kind)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _write(frame: pl.DataFrame, out: IO[bytes], kind: str) -> None:
    # Given the stream itself, polars would bypass gzip, and would hide that a pipe was closed.
    plain = io.BytesIO()
    write_table(frame, plain, kind)
    out.write(plain.getbuffer())


def _export_trajectories(data: Data, folder: Path | None, options: ReadOptions) -> Exported:
    if folder is None:
        raise TrialbookError("Trajectories are one file for each trial. Name a new folder with -o.")
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise TrialbookError(f"{folder} exists already. Trajectories go into a new or empty folder.")
    table, trials = read_in_full(_paths_of(data), options)
    if not any(trial.steps or trial.prompt or trial.answer for trial in trials):
        raise TrialbookError(
            "These trials have no steps, prompts or answers, so no trajectories. Export the trials."
        )
    folder.mkdir(parents=True, exist_ok=True)
    rows = table.frame.select("criteria_met", "criteria_total", "gate").iter_rows(named=True)
    for number, (trial, row) in enumerate(zip(trials, rows, strict=True), 1):
        # The number keeps the names distinct, however much of the ids is cut off.
        label = re.sub(r"[^A-Za-z0-9]+", "-", f"{trial.system[:50]} {trial.task[:80]} {trial.trial}").strip(
            "-"
        )
        name = f"{number:0{len(str(len(trials)))}}-{label}.json"
        (folder / name).write_text(json.dumps(to_atif(trial, row), indent=1), encoding="ascii")
    return Exported(len(trials), table.notices)


def _paths_of(data: Data) -> Sequence[StrPath]:
    """The paths to read steps from. A table has none, but a run's result names its book."""
    if (paths := paths_in(data)) is not None:
        return paths
    sources = () if isinstance(data, TrialTable) else as_table(data).sources
    if not sources or any(source.format != "book" for source in sources):
        raise TrialbookError("A table holds no steps. For trajectories, give the paths of the books or logs.")
    return [source.name for source in sources]
