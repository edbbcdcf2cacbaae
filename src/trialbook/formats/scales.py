"""Brings scores that a source gives on another scale to 0..1."""

from collections import defaultdict
from typing import cast

import polars as pl

from trialbook.formats.gathering import Origin
from trialbook.formats.options import Options
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice

_USUAL_TOPS = (1.0, 5.0, 10.0, 100.0)
_ROUNDING = 1e-6


def fit_rewards(
    frame: pl.DataFrame, origins: list[Origin], options: Options, notices: list[Notice]
) -> pl.DataFrame:
    """One scorer's scale is judged over all of its files, so that they stay comparable."""
    low, high = _extent(frame["reward"])
    if options.score_range is None and low >= 0 and high <= 1:
        return frame
    scorers: dict[tuple[str, str], list[int]] = defaultdict(list)
    for index, origin in enumerate(origins):
        # Tables check their own rewards, because they can name the line.
        if origin.format not in ("book", "table"):
            scorers[origin.format, origin.reading.scorer or "reward"].append(index)
    for (_, scorer), indexes in scorers.items():
        its = pl.col("_origin").is_in(indexes)
        scores = frame.filter(its)["reward"].drop_nulls()
        where = origins[indexes[0]].file.name + (" and others" if indexes[1:] else "")
        bottom, top = _scale(scores, f"The score '{scorer}' in {where}", options, notices)
        fitted = ((pl.col("reward") - bottom) / (top - bottom)).clip(0, 1)
        frame = frame.with_columns(reward=pl.when(its).then(fitted).otherwise("reward"))
    return frame


def _extent(scores: pl.Series) -> tuple[float, float]:
    return cast(float, scores.min() or 0.0), cast(float, scores.max() or 0.0)


def _scale(scores: pl.Series, subject: str, options: Options, notices: list[Notice]) -> tuple[float, float]:
    low, high = _extent(scores)
    found = f"{subject} runs from {low:g} to {high:g}"
    if options.score_range:
        bottom, top = options.score_range
        if scores.len() and (low < bottom - _ROUNDING or high > top + _ROUNDING):
            raise TrialbookError(
                f"{found}, which is outside --score-range {bottom:g}:{top:g}. Widen the range."
            )
        return bottom, top
    if low >= -_ROUNDING and high <= 1 + _ROUNDING:
        return 0.0, 1.0
    nonzero = scores.filter(scores != 0)
    if nonzero.is_between(0, 1).sum() * 2 > nonzero.len():
        bottom, top, taken = 0.0, 1.0, "Most lie in 0..1, so the others were clipped to it"
    else:
        bottom, top = min(low, 0.0), next((top for top in _USUAL_TOPS if high <= top), high)
        taken = f"Took {bottom:g} as no credit and {top:g} as full credit"
    notices.append(Notice("score-range", f"{found}. {taken}. --score-range LOW:HIGH sets another scale."))
    return bottom, top
