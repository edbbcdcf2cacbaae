"""Turns whole trials into tables of their texts, their steps and their messages, a batch at a time."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from trialbook.formats.trial_rows import cell_of
from trialbook.records.plain import as_text, plain
from trialbook.records.table import TrialTable
from trialbook.records.trial import Trial

#: A batch ends at this many rows, or with the row that brings its text to this many characters.
_BATCH_ROWS, _BATCH_CHARACTERS = 5_000, 2_000_000

_KEY = {"system": pl.String(), "task": pl.String(), "trial": pl.Int64()}


@dataclass(frozen=True, slots=True)
class Layout:
    """A table that is made from whole trials."""

    schema: pl.Schema
    #: One trial's rows.
    rows: Callable[[Trial], Iterable[dict[str, Any]]]

    def batches(self, trials: Iterable[Trial]) -> Iterator[pl.DataFrame]:
        """The table in parts of bounded size. There is always one, so that the columns are known."""
        rows: list[dict[str, Any]] = []
        characters = 0
        for row in (row for trial in trials for row in self.rows(trial)):
            if len(rows) >= _BATCH_ROWS or characters >= _BATCH_CHARACTERS:
                yield self._frame(rows)
                rows, characters = [], 0
            rows.append(row)
            characters += _characters(row)
        yield self._frame(rows)

    def _frame(self, rows: list[dict[str, Any]]) -> pl.DataFrame:
        return pl.DataFrame({name: [_cell(row[name]) for row in rows] for name in self.schema}, self.schema)


def _characters(value: Any) -> int:
    if isinstance(value, dict | list):
        return sum(map(_characters, value.values() if isinstance(value, dict) else value))
    return len(value) if isinstance(value, str) else 0


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        return [{name: cell_of(inner) for name, inner in item.items()} for item in value]
    return cell_of(value)


def _numbered(trial: Trial, items: Iterable[Any], schema: pl.Schema) -> Iterator[dict[str, Any]]:
    """For each step or message, its trial, its position, and its fields that the schema names."""
    for position, item in enumerate(items):
        key = {"system": trial.system, "task": trial.task, "trial": trial.trial, "position": position}
        yield key | {name: getattr(item, name) for name in schema if name not in key}


def _step_rows(trial: Trial) -> Iterator[dict[str, Any]]:
    for row in _numbered(trial, trial.steps, STEPS.schema):
        yield row | {name: as_text(row[name]) for name in ("input", "output") if row[name] is not None}


def _message_rows(trial: Trial) -> Iterator[dict[str, Any]]:
    for row in _numbered(trial, trial.messages, MESSAGES.schema):
        calls = [
            {"id": call.id, "name": call.name, "arguments": _as_json(call.arguments)}
            for call in row["tool_calls"]
        ]
        files = [attachment.to_dict() for attachment in row["attachments"]]
        yield row | {"tool_calls": calls or None, "attachments": files or None}


def _as_json(value: Any) -> str | None:
    return None if value is None else json.dumps(plain(value), ensure_ascii=False)


def _text_rows(trial: Trial) -> Iterator[dict[str, Any]]:
    reasons = [
        {"criterion": each.criterion, "met": each.met, "judge": each.judge, "reason": each.reason}
        for each in trial.verdicts
    ]
    yield {"prompt": trial.prompt, "answer": trial.answer, "reasons": reasons or None}


STEPS = Layout(
    pl.Schema(
        {
            **_KEY,
            **dict.fromkeys(("position", "parent"), pl.Int64()),
            **dict.fromkeys(("kind", "name", "input", "output", "error"), pl.String()),
            **dict.fromkeys(("started", "seconds"), pl.Float64()),
            **dict.fromkeys(("input_tokens", "output_tokens", "cached_tokens"), pl.Int64()),
            "cost_usd": pl.Float64(),
            "call_id": pl.String(),
            "message": pl.Int64(),
        }
    ),
    _step_rows,
)

MESSAGES = Layout(
    pl.Schema(
        {
            **_KEY,
            **dict.fromkeys(("position", "parent"), pl.Int64()),
            **dict.fromkeys(("role", "content", "reasoning"), pl.String()),
            "tool_calls": pl.List(pl.Struct(dict.fromkeys(("id", "name", "arguments"), pl.String))),
            "tool_call_id": pl.String(),
            "is_error": pl.Boolean(),
            "attachments": pl.List(
                pl.Struct({"type": pl.String, "name": pl.String, "bytes": pl.Int64, "url": pl.String})
            ),
        }
    ),
    _message_rows,
)

#: The columns that the trial table gains on request.
TEXTS = Layout(
    pl.Schema(
        {
            "prompt": pl.String(),
            "answer": pl.String(),
            "reasons": pl.List(
                pl.Struct(
                    {"criterion": pl.String, "met": pl.Boolean, "judge": pl.String, "reason": pl.String}
                )
            ),
        }
    ),
    _text_rows,
)


def with_texts(table: TrialTable, trials: Iterable[Trial]) -> Iterator[pl.DataFrame]:
    """The trial table in batches, with the columns of `TEXTS`. `trials` are its rows in full."""
    frame = table.frame
    own = [name for name in TEXTS.schema if name in frame.columns]
    if all(source.format == "table" for source in table.sources):
        # A table has no texts but those in its columns, as when it was exported with them.
        added = [name for name in TEXTS.schema if name not in own]
    else:
        # A task's own column `answer` is more likely the expected answer than the agent's.
        frame, added = frame.rename({name: f"source_{name}" for name in own}), list(TEXTS.schema)
    start = 0
    for texts in TEXTS.batches(trials):
        yield frame.slice(start, texts.height).with_columns(texts.select(added).get_columns())
        start += texts.height
