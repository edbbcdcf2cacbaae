"""The trials that a label table is about."""

import polars as pl

from trialbook.analysis.judges.verdicts import TRIAL
from trialbook.records.messages import Notice
from trialbook.records.table import TrialTable, conform
from trialbook.records.text import counted
from trialbook.records.trial import CODE

#: What a source states of a trial's outcome. It would overrule every judge's verdicts.
_STATED = ("passed", "reward", "criteria_met", "criteria_total", "gate")
_OF_THE_TASK = ("domain", "split", "cluster", "weight")


def trials_of(labels: pl.DataFrame, known: TrialTable | None) -> tuple[pl.DataFrame, list[Notice]]:
    """A trial table of the labelled trials, and of those that failed before any verdict.

    `known` is the same data read as trials. It has what labels lack: statuses, and the tasks' columns.
    """
    own = [name for name in ("model", "domain", "split", "cluster") if name in labels.columns]
    labelled = labels.group_by(TRIAL, maintain_order=True).agg(
        pl.col(own).drop_nulls().first(), _judged=(pl.col("judge") != CODE).any()
    )
    if known is None:
        return conform(labelled.drop("_judged")).with_columns(status=pl.lit("ok")), []
    frame = known.frame.filter(pl.col("system").is_in(labelled["system"].implode()))
    others = frame.join(labelled, on=TRIAL, how="anti").filter(
        pl.col("criteria").list.len().fill_null(0) == 0
    )
    failed = others.filter(pl.col("status") != "ok")
    trials = labelled.join(frame, on=TRIAL, how="left", suffix="_known", maintain_order="left")
    books = pl.Series([source.name for source in known.sources if source.format == "book"], dtype=pl.String)
    # A book states only what code decided. In another source the stated outcome may be some judge's.
    stands = ~pl.col("_judged") | pl.col("source_file").is_in(books.implode())
    trials = trials.with_columns(
        *(pl.coalesce(f"{name}_known", name).alias(name) for name in own),
        *(pl.when(stands).then(name).alias(name) for name in _STATED),
        pl.col("status").fill_null("ok"),
    )
    # One that only code has seen, and that the source does not count yet, waits for its judge.
    trials = trials.filter(pl.col("_judged") | pl.col("source_file").is_not_null())
    trials = pl.concat([trials.select(frame.columns), failed])
    trials = trials.with_columns(
        pl.col(name).fill_null(pl.col(name).min().over("system", "task")) for name in _OF_THE_TASK
    )
    notices = [notice for notice in known.notices if notice.code == "unjudged-trials"]
    if unjudged := others.height - failed.height:
        message = f"Left out {counted(unjudged, 'trial')} with no verdict on any criterion."
        notices.append(Notice("trials-without-verdicts", message))
    return trials, notices
