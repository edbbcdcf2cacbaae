"""The label table: one row for each judge's verdict on one criterion of one trial."""

import polars as pl

from trialbook.formats.base import Reading
from trialbook.records.errors import TrialbookError

LABEL_COLUMNS = ("system", "task", "trial", "criterion", "judge", "met")
#: Who decided a verdict that names no judge.
CODE = "code"
_TRIAL = ("system", "model", "harness", "effort", "task", "trial")


def as_trials(labels: pl.DataFrame, name: str, reading: Reading) -> pl.DataFrame:
    """Gathers each trial's labels as its criteria. Where judges overlap, one judge's verdicts count."""
    defaults = {"judge": pl.lit(None, pl.String), "weight": pl.lit(1.0), "gate": pl.lit(False)}
    labels = labels.with_columns(
        (pl.col(column).fill_null(value) if column in labels.columns else value).alias(column)
        for column, value in defaults.items()
    ).with_columns(judge=pl.col("judge").replace(CODE, None))
    trial = [column for column in _TRIAL if column in labels.columns]
    twice = labels.filter(pl.struct(*trial, "criterion", "judge").is_duplicated())
    if twice.height:
        raise TrialbookError(
            f"{name}: there are several verdicts on criterion '{twice['criterion'][0]}' of task "
            f"'{twice['task'][0]}'. Fill in 'judge' and 'trial' to tell them apart, or delete the extra rows."
        )
    if not reading.options.labels and labels.select(*trial, "criterion").is_duplicated().any():
        judge = reading.choose_scorer(name, labels["judge"].drop_nulls(), preferred="human")
        alone = ~pl.struct(*trial, "criterion").is_duplicated() & pl.col("judge").is_null()
        labels = labels.filter((pl.col("judge") == judge) | alone)
    reading.of_labels = True
    criteria = pl.struct(pl.col("criterion").alias("id"), "weight", "met", "gate", "judge").alias("criteria")
    of_task = [column for column in ("domain", "split", "cluster") if column in labels.columns]
    return labels.group_by(trial, maintain_order=True).agg(criteria, *map(pl.first, of_task))


def label_table(trials: pl.DataFrame) -> pl.DataFrame:
    """The trials' verdicts, with each criterion's `weight` and `gate` after the label table's own columns."""
    rows = trials.select("system", "task", "trial", "criteria").filter(pl.col("criteria").list.len() > 0)
    verdicts = rows.explode("criteria").unnest("criteria").rename({"id": "criterion"})
    return verdicts.with_columns(pl.col("judge").fill_null(CODE)).select(*LABEL_COLUMNS, "weight", "gate")
