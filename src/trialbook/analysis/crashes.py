"""Finds the runs in which many trials ended in an error, so that their scores measure the fault."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from trialbook.analysis.diagnosis.causes import cause_of
from trialbook.analysis.outcomes import IS_ERROR, REWARD, Outcomes
from trialbook.analysis.schemes import Scheme
from trialbook.records.error_wording import OVER_LIMIT
from trialbook.records.messages import Message, Notice, Plural, joined
from trialbook.records.trial import Trial

#: A run is broken if this share of its trials ended in an error, and at least this many.
BROKEN_SHARE, FEWEST = 0.1, 3
_MOST_NAMED = 3
#: A time-out that comes this much sooner than the system's typical answer is a fault, and no slow work.
_INSTANT = 0.1
#: An error names its limit within so many characters. What follows may be the agent's whole output.
_READ = 300

_STATUS, _SECONDS = pl.col("status"), pl.col("seconds")
_USUAL_SECONDS = _SECONDS.filter(_STATUS == "ok").median().over("system")
_FAULTY = (_STATUS == "agent_error") | ((_STATUS == "timeout") & (_SECONDS < _INSTANT * _USUAL_SECONDS))
_CRASHED = pl.col("_crashed")
_TOKENS = pl.col("input_tokens").fill_null(0) + pl.col("output_tokens").fill_null(0)
_SILENT = (_TOKENS == 0) & (pl.col("steps_total").fill_null(0) == 0) & (pl.col("cost_usd").fill_null(0) == 0)
#: An agent may report its usage only at its end. So missing usage says something only if other crashes of the
#: system have theirs.
_USAGE_KNOWN = pl.col("input_tokens").is_not_null() | (_CRASHED & (_TOKENS > 0)).any()


@dataclass(frozen=True, slots=True)
class BrokenRun:
    system: str
    ended: int
    trials: int
    #: How many of them crashed before any model call. None where the trials cannot tell.
    before_model: int | None


def crashed_runs(outcomes: Outcomes) -> list[BrokenRun]:
    """The systems whose agents often crashed, the worst first."""
    return _broken(_marked(outcomes), _CRASHED)


def _marked(outcomes: Outcomes) -> pl.DataFrame:
    """An agent that erred after its work had passed lost nothing, and one that met a limit did not crash."""
    at_limit = pl.col("error").str.head(_READ).str.contains(f"(?i){OVER_LIMIT.pattern}").fill_null(False)
    faulty = _FAULTY.fill_null(False) & ~((_STATUS == "agent_error") & at_limit)
    return outcomes.frame.with_columns(_crashed=faulty & (REWARD.fill_null(0) < 1))


def _broken(frame: pl.DataFrame, ended: pl.Expr) -> list[BrokenRun]:
    if frame.select(ended.sum()).item() < FEWEST:
        return []
    known = _CRASHED & _USAGE_KNOWN
    counts = frame.group_by("system").agg(
        ended=ended.sum(), trials=pl.len(), before_model=pl.when(known.any()).then((known & _SILENT).sum())
    )
    share = pl.col("ended") / pl.col("trials")
    broken = counts.filter(share >= BROKEN_SHARE, pl.col("ended") >= FEWEST)
    return [BrokenRun(*row) for row in broken.sort(share, "system", descending=[True, False]).iter_rows()]


def kinds_of_crash(outcomes: Outcomes, system: str) -> dict[str, int]:
    """The system's most frequent errors, under the labels that `diagnose` gives them."""
    crashed = _marked(outcomes).filter(pl.col("system") == system, _CRASHED, pl.col("error").is_not_null())
    kinds: Counter[str] = Counter()
    for error, status, count in crashed.group_by("error", "status").len().sort("error", "status").iter_rows():
        kinds[cause_of(Trial(system, "", status=status, error=error))] += count
    return dict(kinds.most_common(_MOST_NAMED))


def crash_notices(outcomes: Outcomes) -> Iterator[Notice]:
    if runs := crashed_runs(outcomes):
        message = Message(
            "Many trials crashed, and count as failures: {runs}. `trialbook diagnose` groups their errors.",
            runs=_listed(runs),
        )
        yield Notice("crashes", message)


def without_advice(notice: Notice) -> Notice:
    """The notice as `diagnose` gives it, which need not point to itself."""
    if notice.code != "crashes":
        return notice
    return Notice(
        notice.code, Message("Many trials crashed, and count as failures: {runs}.", **notice.params)
    )


def broken_run_notices(outcomes: Outcomes, scheme: Scheme) -> Iterator[Notice]:
    """For a comparison of setups, which would lay a broken run's low score to its model or harness."""
    ended = _CRASHED | IS_ERROR if scheme.errors == "fail" else _CRASHED
    if outcomes.frame["system"].n_unique() > 1 and (runs := _broken(_marked(outcomes), ended)):
        message = Message(
            "Do not take a broken run for the effect of a harness or a model. Many trials ended in an error: "
            "{runs}. The scores, costs and effects here include them. Mend the cause and run again, or leave "
            "such a system out with --system.",
            runs=_listed(runs),
        )
        yield Notice("broken-run", message)


def _listed(runs: list[BrokenRun]) -> str:
    parts: list[str] = []
    for run in runs[:_MOST_NAMED]:
        part = Message(
            "{part:,} of {trials:,} of '{system}'", part=run.ended, trials=run.trials, system=run.system
        )
        if run.before_model:
            part = Message("{trials} ({early:,} before any model call)", trials=part, early=run.before_model)
        parts.append(part)
    if more := len(runs[_MOST_NAMED:]):
        parts.append(
            Plural("and those of {count:,} more system", "and those of {count:,} more systems", count=more)
        )
    return joined(parts)
