"""Derives from each trial's facts what every scheme starts from."""

from dataclasses import dataclass

import polars as pl

from trialbook.records.messages import Notice
from trialbook.records.text import counted, shorten
from trialbook.records.trial import ERROR_STATUSES

#: 1 or 0. Null where only a threshold on the reward can decide.
VERDICT = pl.col("_verdict")
#: Null only for a system that nothing graded.
REWARD = pl.col("_reward")
#: `p`, the share of criteria met. Null for a graded trial without criteria.
MET = pl.col("_met")
#: `G`. Null where the task has no gate.
HELD = pl.col("_held")
#: `O′`.
OPTIMAL = pl.col("_optimal")
#: Null where the source does not say how its trials ended.
REFUSED = pl.col("_refused")

IS_ERROR = pl.col("status").is_in(ERROR_STATUSES)

_FIELD = pl.element().struct.field
_WEIGHT = _FIELD("weight").fill_null(1.0)
_GATE = _FIELD("gate").fill_null(False)
#: A penalty is satisfied when it is not incurred.
_SATISFIED = _FIELD("met") != (_WEIGHT < 0)
_COUNTS = _GATE | (_WEIGHT != 0)


@dataclass(frozen=True, slots=True)
class Outcomes:
    """The trial table's frame with the columns above, and with `status` settled."""

    frame: pl.DataFrame
    notices: tuple[Notice, ...] = ()

    def has(self, column: str) -> bool:
        return _has(self.frame, column)

    def where(self, condition: pl.Expr) -> "Outcomes":
        return Outcomes(self.frame.filter(condition), self.notices)

    @property
    def systems(self) -> list[str]:
        return self.frame["system"].unique(maintain_order=True).to_list()


def derive(frame: pl.DataFrame, status_stated: pl.Expr | bool = True) -> Outcomes:
    notices: list[Notice] = []
    frame = frame.with_columns(_refused=pl.when(status_stated).then(pl.col("status") == "refused"))
    frame = _with_rubric(frame)
    frame = _with_outcome(frame, notices)
    frame = _with_gates(frame, notices)
    frame = _with_optimality(frame, notices)
    return Outcomes(frame, tuple(notices))


def examples(names: pl.Series, most: int = 3) -> str:
    """`'a', 'b', 'c' and 4 more`."""
    unique = names.unique().sort()
    shown = ", ".join(f"'{shorten(str(name), 60)}'" for name in unique.head(most))
    return shown + (f" and {len(unique) - most:,} more" if len(unique) > most else "")


def _has(frame: pl.DataFrame, column: str) -> bool:
    return frame[column].null_count() < frame.height


def _with_rubric(frame: pl.DataFrame) -> pl.DataFrame:
    """What the criteria say, whether they are listed or given as counts."""
    total = pl.when(pl.col("criteria_total") > 0).then("criteria_total")
    met = pl.col("criteria_met") / total
    verdict: pl.Expr = pl.when(met.is_not_null()).then((met >= 1) & pl.col("gate").fill_null(True))
    held = pl.col("gate")
    if _has(frame, "criteria"):
        each = pl.col("criteria").list.eval
        frame = frame.with_columns(
            _earned=each(_WEIGHT * _FIELD("met").cast(pl.Float64)).list.sum(),
            _possible=each(_WEIGHT.clip(lower_bound=0)).list.sum(),
            _decided=each(_COUNTS).list.any() & ~each(_COUNTS & _FIELD("met").is_null()).list.any(),
            _flawless=each(_SATISFIED | ~_COUNTS).list.all(),
            _gated=each(_GATE).list.any(),
            _gates_held=each(_SATISFIED.fill_null(False) | ~_GATE).list.all(),
        )
        share = pl.when(pl.col("_possible") > 0).then(pl.col("_earned") / pl.col("_possible"))
        met = pl.when("_decided").then(share.otherwise(pl.col("_flawless").cast(pl.Float64))).otherwise(met)
        verdict = pl.when("_decided").then(pl.col("_flawless") & held.fill_null(True)).otherwise(verdict)
        held = pl.when("_gated").then(pl.col("_gates_held") & held.fill_null(True)).otherwise(held)
    return frame.with_columns(
        _met=met.clip(0, 1), _verdict=pl.coalesce("passed", verdict).cast(pl.Float64), _held=held
    )


def _with_outcome(frame: pl.DataFrame, notices: list[Notice]) -> pl.DataFrame:
    """Trials that failed or were not graded count as 0. A system that nothing graded stays unknown."""
    frame = frame.with_columns(_reward=pl.coalesce("reward", MET, VERDICT), _void=IS_ERROR)
    if overruled := frame.select((pl.col("_void") & pl.col("passed")).sum()).item():
        message = (
            f"{counted(overruled, 'trial')} with an infra or grader error had a pass, which is not counted."
        )
        notices.append(Notice("error-with-pass", message))
    if frame["_reward"].has_nulls():
        missing = REWARD.is_null() & (pl.col("status") == "ok")
        graded = (REWARD.is_not_null().any() | ~missing.any()).over("system")
        frame = frame.with_columns(
            status=pl.when(missing & graded).then(pl.lit("grader_error")).otherwise("status"),
            _void=graded & (pl.col("_void") | REWARD.is_null()),
        )
    if not frame["_void"].any():
        return frame
    zero = pl.when("_void").then(0.0)
    no_share = pl.when("_void").then(pl.when(MET.is_not_null().any().over("system")).then(0.0))
    return frame.with_columns(
        _reward=zero.otherwise(REWARD),
        _verdict=zero.otherwise(VERDICT),
        _met=no_share.otherwise(MET) if _has(frame, "_met") else MET,
    )


def _with_gates(frame: pl.DataFrame, notices: list[Notice]) -> pl.DataFrame:
    if not _has(frame, "_held"):
        return frame.with_columns(HELD.cast(pl.Float64))
    if frame["_held"].has_nulls():
        frame = _with_gated_tasks(frame, notices)
    frame = frame.with_columns(
        _gated=(pl.col("_gated") if frame["_held"].has_nulls() else True) & REWARD.is_not_null()
    )
    unknown = frame.select("task", "_gated", "_held", "_void").filter(
        "_gated", HELD.is_null(), ~pl.col("_void")
    )
    if unknown.height:
        message = (
            f"In {counted(unknown.height, 'trial')} of tasks with a gate ({examples(unknown['task'])}), "
            "nothing says whether it held. The gated figures count it as missed."
        )
        notices.append(Notice("gate-unknown", message))
    held = HELD.fill_null(False) & ~pl.col("_void")
    return frame.with_columns(_held=pl.when("_gated").then(held.cast(pl.Float64)))


def _with_gated_tasks(frame: pl.DataFrame, notices: list[Notice]) -> pl.DataFrame:
    """A trial that was never graded may not say whether its task has a gate, so its nearest neighbours do."""
    says = pl.when(HELD.is_not_null() | ~pl.col("_void")).then(HELD.is_not_null())
    lists_no_gate = pl.when(pl.col("criteria").list.len() > 0).then(False)
    known = pl.coalesce(
        says.max().over("system", "task"), says.max().over("task"), lists_no_gate.max().over("task")
    )
    # Other tasks tell only where all of them have a gate.
    frame = frame.with_columns(_gated=known).with_columns(
        _gated=pl.col("_gated").fill_null(pl.col("_gated").min().over("system")),
        _unsure=pl.col("_gated").is_null() & pl.col("_gated").n_unique().over("system").eq(3),
    )
    if (unsure := frame["task"].filter(frame["_unsure"])).len():
        message = (
            f"No trial of {examples(unsure)} was graded, and nothing says whether it has a gate. "
            "gate_rate leaves it out."
        )
        notices.append(Notice("gate-unstated", message))
    return frame.drop("_unsure")


def _with_optimality(frame: pl.DataFrame, notices: list[Notice]) -> pl.DataFrame:
    if not (_has(frame, "bound") or _has(frame, "optimality")):
        return frame.with_columns(_optimal=pl.lit(1.0))
    objective, given = pl.col("objective"), pl.col("optimality")
    bound = pl.coalesce("bound", *(pl.col("bound").max().over(keys) for keys in (("system", "task"), "task")))
    frame = frame.with_columns(_bound=bound)
    bound = pl.col("_bound")
    below = frame.select("task", "objective", "_bound").filter(objective < bound - 1e-9 * bound.abs())
    if below.height:
        message = (
            f"There is an error in the task {examples(below['task'])}: "
            f"an objective is below its proven bound in {counted(below.height, 'trial')}. "
            "Check the bound and the grader. Such a trial counts as optimal."
        )
        notices.append(Notice("objective-below-bound", message))
    ratio = pl.when(objective <= bound).then(1.0).otherwise(bound / objective)
    unbounded = bound.is_null() & given.is_null().all().over("task")
    return frame.with_columns(_optimal=pl.coalesce(given, ratio, unbounded.cast(pl.Float64)).clip(0, 1))
