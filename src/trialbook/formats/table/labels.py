"""The label table: one row for each judge's verdict on one criterion of one trial."""

from collections.abc import Iterable

import polars as pl

from trialbook.formats.base import NoTrialsError, Reading, WrongOptionError
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.messages import Plural
from trialbook.records.trial import CODE, Trial

LABEL_COLUMNS = ("system", "task", "trial", "criterion", "judge", "met")
#: The columns about the judged system and the task that a label table carries if they are known.
_ABOUT = ("model", "domain", "split", "cluster")
#: The column that marks the rows which are annotations. They count in no score, so they are not read back.
ANNOTATION = "annotation"
_ANNOTATIONS = ANSWER, SAMPLED, HAND_PICKED = "answer", "sampled label", "hand-picked label"
_TRIAL = ("system", "model", "harness", "effort", "task", "trial")


def as_trials(labels: pl.DataFrame, name: str, reading: Reading) -> pl.DataFrame:
    """Gathers each trial's labels as its criteria. Where judges overlap, one judge's verdicts count."""
    if ANNOTATION in labels.columns:
        labels = labels.filter(~pl.col(ANNOTATION).cast(pl.String).is_in(_ANNOTATIONS).fill_null(False))
        if labels.is_empty():
            raise NoTrialsError(f"{name} holds only annotations, which count in no score. Give their source.")
    if "judge" in labels.columns and 0 < (nameless := labels["judge"].null_count()) < labels.height:
        reading.note(
            "no-judge",
            Plural(
                "{file}: took {count:,} row with no judge as decided by code. Fill in 'judge' if a model or "
                "a person decided them.",
                "{file}: took {count:,} rows with no judge as decided by code. Fill in 'judge' if a model or "
                "a person decided them.",
                count=nameless,
                file=name,
            ),
        )
    defaults = {"judge": pl.lit(None, pl.String), "weight": pl.lit(1.0), "gate": pl.lit(False)}
    defaults["score"] = pl.lit(None, pl.Float64)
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
        judge = reading.options.judge or reading.choose_scorer(
            name, labels["judge"].drop_nulls(), preferred="human"
        )
        _check_judge(judge, labels["judge"], name)
        labels = _as_judged_by(judge, labels, trial, name, reading)
    reading.of_labels = True
    criteria = pl.struct(
        pl.col("criterion").alias("id"),
        "weight",
        "met",
        "gate",
        "judge",
        score=pl.when(pl.col("met").is_not_null()).then("score"),
    ).alias("criteria")
    of_task = [column for column in ("domain", "split", "cluster") if column in labels.columns]
    return labels.group_by(trial, maintain_order=True).agg(criteria, *map(pl.first, of_task))


def _as_judged_by(
    judge: str | None, labels: pl.DataFrame, trial: list[str], name: str, reading: Reading
) -> pl.DataFrame:
    """The verdicts of this judge, and those of code on the criteria that the judge did not decide.

    A criterion that only other judges decided stays in as undecided, or its trial would pass without it.
    """
    theirs, by_code = pl.col("judge").eq_missing(judge), pl.col("judge").is_null()
    criterion = (*trial, "criterion")
    counts = theirs | (by_code & ~theirs.any().over(criterion))
    labels = labels.with_columns(_counts=counts, _lacking=~(theirs | by_code).any().over(criterion))
    unseen = pl.col("_lacking").any().over(trial) & ~theirs.any().over(trial)
    if left_out := labels.filter(unseen).select(trial).n_unique():
        reading.note(
            "partly-labelled",
            Plural(
                "{file}: left out {count:,} trial that '{judge}' did not judge.",
                "{file}: left out {count:,} trials that '{judge}' did not judge.",
                count=left_out,
                file=name,
                judge=judge,
            ),
        )
    undecided = pl.col("_lacking") & pl.struct(criterion).is_first_distinct()
    return labels.filter(~unseen, pl.col("_counts") | undecided).with_columns(
        met=pl.when("_counts").then("met"), judge=pl.when("_counts").then("judge").otherwise(pl.lit(judge))
    )


def check_judge_counts(trials: pl.DataFrame, judge: str, enrolled: bool = False) -> None:
    """Refuses a file that has no verdicts of this judge, whose figures would be mistaken for the judge's.

    A judge that is `enrolled` in a book may have had no trial to grade.
    """
    judges = pl.col("criteria").list.eval(pl.element().struct.field("judge")).explode().drop_nulls().unique()
    by_file = trials.group_by("source_file", maintain_order=True).agg(judges)
    judged = [(name, pl.Series(names)) for name, names in by_file.iter_rows() if names]
    if not judged and not enrolled:
        judged = [(trials["source_file"][0], pl.Series(dtype=pl.String))]
    for name, names in judged:
        _check_judge(judge, names, name)


def _check_judge(judge: str | None, known: pl.Series, name: str) -> None:
    if judge is not None and judge not in (names := known.drop_nulls().unique().sort().to_list()):
        raise WrongOptionError(f"{name} has no verdicts of the judge '{judge}'. {suggest(judge, names)}")


def label_table(trials: pl.DataFrame) -> pl.DataFrame:
    """The trials' verdicts. After the table's own columns come `weight`, `gate` and the system's `model`.

    `score` is there only if a verdict has one.
    """
    rows = trials.select(*LABEL_COLUMNS[:3], *_ABOUT, "criteria").filter(pl.col("criteria").list.len() > 0)
    verdicts = rows.explode("criteria").unnest("criteria").rename({"id": "criterion"})
    named = verdicts.with_columns(pl.col("judge").fill_null(CODE))
    return named.select(
        *LABEL_COLUMNS,
        *(["score"] if named["score"].count() else []),
        "weight",
        "gate",
        *_ABOUT[:1],
        *(name for name in _ABOUT[1:] if named[name].count()),
    )


def with_annotations(labels: pl.DataFrame, trials: Iterable[Trial]) -> pl.DataFrame:
    """Adds a row for each answer and each label among the trials' annotations."""
    rows = [
        {name: getattr(trial, name) for name in (*LABEL_COLUMNS[:3], *_ABOUT) if name in labels.columns}
        | {"criterion": each.name, "judge": each.judge, "met": each.met}
        | ({} if each.score is None else {"score": each.score})
        | {ANNOTATION: ANSWER if each.kind == "answer" else HAND_PICKED if each.sample is None else SAMPLED}
        for trial in trials
        for each in trial.annotations
        if each.kind != "note"
    ]
    if not rows:
        return labels
    return pl.concat([labels, pl.DataFrame(rows, infer_schema_length=None)], how="diagonal_relaxed")
