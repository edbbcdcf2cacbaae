"""Joins traces to the table that holds their outcomes, by its `trace_id` column."""

import polars as pl

from trialbook.formats.gathering import Origin
from trialbook.records.errors import Notice, TrialbookError
from trialbook.records.text import counted

_OUTCOMES = ("passed", "reward", "criteria")


def join_outcomes(frame: pl.DataFrame, origins: list[Origin], notices: list[Notice]) -> pl.DataFrame:
    """A row and its trace become one trial. What the row states comes before what the trace does."""
    of_traces = [index for index, origin in enumerate(origins) if origin.format == "otel"]
    if not of_traces or len(of_traces) == len(origins):
        return frame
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
