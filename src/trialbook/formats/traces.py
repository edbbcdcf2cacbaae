"""Joins traces to the table that holds their outcomes, by its `trace_id` column."""

import polars as pl

from trialbook.formats.copies import HAS_OUTCOME
from trialbook.formats.gathering import Origin
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.records.text import counted

_OUTCOMES = ("passed", "reward", "criteria")


def join_outcomes(frame: pl.DataFrame, origins: list[Origin], notices: list[Notice]) -> pl.DataFrame:
    """A row and its trace become one trial. What the row states comes before what the trace does."""
    of_traces = [index for index, origin in enumerate(origins) if origin.format == "otel"]
    if not of_traces:
        return frame
    frame = frame if len(of_traces) == len(origins) else _join(frame, of_traces, notices)
    if frame.filter(pl.col("_origin").is_in(of_traces)).height and not frame.select(HAS_OUTCOME.any()).item():
        message = (
            "The traces hold no evaluation results. Add a table with the columns trace_id, task and passed."
        )
        notices.append(Notice("no-outcomes", message))
    return frame


def _join(frame: pl.DataFrame, of_traces: list[int], notices: list[Notice]) -> pl.DataFrame:
    is_trace = pl.col("_origin").is_in(of_traces)
    keyed = frame.with_columns(_trace=pl.col("trace_id").str.to_lowercase().str.replace_all("-", ""))
    rows, traces = keyed.filter(~is_trace), keyed.filter(is_trace)
    named = rows["_trace"].drop_nulls()
    if named.is_empty():
        return frame
    matched = named.filter(named.is_in(traces["_trace"].implode()))
    if matched.is_duplicated().any():
        twice = matched.filter(matched.is_duplicated())[0]
        raise TrialbookError(
            f"Several rows have the trace_id '{twice}'. Give each trace one row of outcomes."
        )

    joined = rows.join(
        traces.unique("_trace", keep="first"),
        on="_trace",
        how="left",
        suffix=" traced",
        maintain_order="left",
    )
    row_grades = pl.any_horizontal(pl.col(*_OUTCOMES, "criteria_met").is_not_null())
    merged = joined.select(
        pl.when(row_grades).then(name).otherwise(f"{name} traced").alias(name)
        if name in _OUTCOMES
        else pl.coalesce(name, f"{name} traced")
        for name in frame.columns
    )
    # The span's error is no failure where the row says that the trial passed.
    passed = pl.col("passed").fill_null(pl.col("reward") >= 1)
    merged = merged.with_columns(status=pl.when(passed).then(joined["status"]).otherwise("status"))
    if "_task_is_trace" in frame.columns:
        traced_task = pl.when(pl.col("_task_is_trace") == 1).then(joined["task traced"])
        merged = merged.with_columns(task=pl.coalesce(traced_task, "task"))
    alone = traces.filter(~pl.col("_trace").is_in(matched.implode())).drop("_trace")
    message = f"Joined {counted(matched.len(), 'trace')} to rows of outcomes by trace_id."
    if alone.height or named.len() > matched.len():
        message += (
            f" Traces with no row: {alone.height:,}. Rows with no trace: {named.len() - matched.len():,}."
        )
    notices.append(Notice("traces-joined", message))
    return pl.concat([merged, alone])
