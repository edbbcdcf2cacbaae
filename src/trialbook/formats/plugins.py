"""Runs a plug-in's format so that its faults become errors that name the plug-in and the file."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, get_args

import polars as pl

from trialbook.formats.base import Format, Found, Reading
from trialbook.formats.files import File
from trialbook.formats.trial_rows import frame_of, row_of
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.records.table import SCHEMA
from trialbook.records.text import shorten
from trialbook.records.transcript import ChatMessage
from trialbook.records.trial import STATUSES, Fault, Step, StepRule, Trial, Verdict

#: Any other number in the trial table is a count or an amount, and cannot be negative.
_SIGNED = ("reward", "objective", "bound")
_NOT_NEGATIVE = [name for name, dtype in SCHEMA.items() if dtype.is_numeric() and name not in _SIGNED]
_LISTS = {"verdicts": Verdict, "steps": Step, "fault_log": Fault, "messages": ChatMessage}
#: Trials are checked together as a frame, this many at a time.
_BATCH = 2000


class _BadOutputError(Exception):
    """Says what a plug-in gave, in words that follow the plug-in's name."""


class CheckedFormat(Format):
    """A plug-in's format, with a check on everything that it raises, returns or yields."""

    def __init__(self, plugin: Format) -> None:
        self._plugin = plugin
        vars(self).update({name: getattr(plugin, name) for name in Format.__annotations__})

    def detect(self, file: File) -> bool:
        with self._blamed(file, "detect"):
            return bool(self._plugin.detect(file))

    def prepare(self, file: File, reading: Reading) -> None:
        with self._blamed(file, "prepare"):
            self._plugin.prepare(file, reading)

    def read(self, file: File, reading: Reading) -> Iterator[Found | pl.DataFrame]:
        with self._blamed(file, "read"):
            items = self._plugin.read(file, reading)
            if not isinstance(items, Iterable):
                raise _BadOutputError(f"returned {_shown(items)}, and must yield a Found for each trial")
            rows: list[dict[str, Any]] = []
            for item in items:
                if isinstance(item, pl.DataFrame):
                    _check_frame(item, self.raw_scores)
                else:
                    rows.append(_checked_row(item))
                    if item.complete:
                        item.complete = functools.partial(self._complete, file, item.complete)
                if len(rows) == _BATCH:
                    _check_rows(rows, self.raw_scores)
                    rows = []
                yield item
            _check_rows(rows, self.raw_scores)
            _check_reading(reading)

    def _complete(self, file: File, complete: Callable[[Trial], None], trial: Trial) -> None:
        with self._blamed(file, "complete"):
            complete(trial)
            _checked_row(Found(trial))

    def load_details(self, file: File, row: Mapping[str, Any], reading: Reading) -> Trial:
        with self._blamed(file, "load_details"):
            trial = self._plugin.load_details(file, row, reading)
            _checked_row(Found(trial))
            return trial

    @contextmanager
    def _blamed(self, file: File, method: str) -> Iterator[None]:
        subject = f"{file.name}: the format plug-in '{self.name}'"
        try:
            yield
        except TrialbookError:
            raise
        except _BadOutputError as error:
            raise TrialbookError(f"{subject} {error}. Repair or uninstall it.") from None
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".rstrip(".: ")
            raise TrialbookError(
                f"{subject} failed in '{method}' ({cause}). Check the file, or repair the plug-in."
            ) from error


def _shown(value: object) -> str:
    return shorten(repr(value), 60)


def _expect(value: object, kind: Any, what: str, wanted: str) -> None:
    if not isinstance(value, kind):
        raise _BadOutputError(f"gave {_shown(value)} as {what}, which must be {wanted}")


def _checked_row(found: Found) -> dict[str, Any]:
    """The trial's row, once the parts that a row does not hold are known to have their types."""
    _expect(found, Found, "a trial", "a Found or a polars DataFrame")
    trial = found.trial
    _expect(trial, Trial, "'Found.trial'", "a Trial")
    for name in ("id", "run"):
        _expect(getattr(found, name), str | None, f"'Found.{name}'", "text")
    for name in ("settings", "cells"):
        _expect(getattr(found, name), Mapping, f"'Found.{name}'", "a mapping")
    _expect(trial.columns, dict, "'columns'", "a dict")
    _expect(trial.started, int | float | None, "'started'", "seconds since 1970")
    for name in ("prompt", "answer", "error", "traceback", "stderr"):
        _expect(getattr(trial, name), str | None, f"'{name}'", "text")
    for name, kind in _LISTS.items():
        _expect(getattr(trial, name), list | tuple, f"'{name}'", "a list")
        for item in getattr(trial, name):
            _expect(item, kind, f"one of '{name}'", f"a {kind.__name__}")
    for verdict in trial.verdicts:
        _expect(verdict.criterion, str, "a verdict's 'criterion'", "text")
        _expect(verdict.met, bool | None, "a verdict's 'met'", "True, False or None")
    return {**row_of(trial), **found.cells}


def _check_rows(rows: list[dict[str, Any]], raw_scores: bool) -> None:
    if not rows:
        return
    try:
        frame = frame_of(rows)
    except (TypeError, pl.exceptions.PolarsError):
        _name_wrong_type(rows)
        raise
    _check_frame(frame, raw_scores)


def _name_wrong_type(rows: list[dict[str, Any]]) -> None:
    for row in rows:
        for name, value in row.items():
            try:
                frame_of([{name: value}])
            except (TypeError, pl.exceptions.PolarsError):
                wanted = SCHEMA.get(name, pl.String()).to_python().__name__
                raise _BadOutputError(
                    f"gave {_shown(value)} as '{name}' of task {_shown(row.get('task'))}, "
                    f"which must have the type {wanted}"
                ) from None


def _check_frame(frame: pl.DataFrame, raw_scores: bool) -> None:
    if frame.is_empty():
        return
    if "task" not in frame.columns or frame["task"].has_nulls():
        raise _BadOutputError("gave a trial with no task")
    typed = pl.DataFrame([_cast(series) for series in frame if series.name in SCHEMA])
    rules = [(name, pl.col(name) >= 0, "must not be negative") for name in _NOT_NEGATIVE]
    rules += [
        ("status", pl.col("status").is_in(STATUSES), f"must be one of {', '.join(STATUSES)}"),
        ("step_rule", pl.col("step_rule").is_in(get_args(StepRule)), "must be expected or no_error"),
        ("optimality", pl.col("optimality") <= 1, "must lie in 0..1"),
        ("reward", pl.col("reward").is_finite(), "must be a finite number, or None if it is unknown"),
    ]
    if not raw_scores:
        rule = "must lie in 0..1 unless the format declares raw_scores = True"
        rules.append(("reward", pl.col("reward").is_between(0, 1), rule))
    for part, whole in (("criteria_met", "criteria_total"), ("steps_correct", "steps_total")):
        if whole in typed.columns:
            rules.append((part, pl.col(part) <= pl.col(whole), f"must not be more than '{whole}'"))
    for name, holds, rule in rules:
        if name in typed.columns and (wrong := typed.filter(~holds)).height:
            raise _BadOutputError(
                f"gave {_shown(wrong[name][0])} as '{name}' of task {_shown(wrong['task'][0])}, which {rule}"
            )


def _cast(series: pl.Series) -> pl.Series:
    dtype = SCHEMA[series.name]
    try:
        cast = series.cast(dtype)
    except pl.exceptions.PolarsError:
        raise _BadOutputError(
            f"gave the column '{series.name}' the type {series.dtype}, which must be {dtype}"
        ) from None
    # Polars casts 0.5 to true and 1.5 to 1 without a complaint.
    if series.dtype.is_numeric() and (dtype == pl.Boolean or dtype.is_integer()):
        changed = series.filter(cast.cast(series.dtype) != series)
        if changed.len():
            raise _BadOutputError(f"gave {changed[0]} in the column '{series.name}', which must be {dtype}")
    return cast


def _check_reading(reading: Reading) -> None:
    _expect(reading.started, int | float | None, "'reading.started'", "seconds since 1970")
    for notice in reading.notices:
        _expect(notice, Notice, "a notice", "a Notice")
        _expect(notice.message, str, "a notice's message", "text")
