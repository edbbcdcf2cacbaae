"""Pairs of criteria that are each met alone but rarely together, such as cheap and quick."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.special import ndtri

from trialbook.analysis.figures import tidy
from trialbook.analysis.intervals import ALPHA

#: A pair is met together at most this often, as a share of what chance would give.
_RARELY = 0.85


@dataclass(frozen=True, slots=True)
class CoupledPair:
    """The rates are over the trials that were judged on both. `expected` is `both` if they were unrelated."""

    first: str
    second: str
    trials: int
    first_met: float
    second_met: float
    both: float
    expected: float


def coupled_pairs(verdicts: pl.DataFrame) -> list[CoupledPair]:
    """From one row a verdict (`row`, `criterion`, `missed`): the pairs furthest short of chance first."""
    varied = pl.col("missed").any().over("criterion") & ~pl.col("missed").all().over("criterion")
    verdicts = verdicts.group_by("row", "criterion").agg(pl.col("missed").any()).filter(varied)
    names = verdicts["criterion"].unique().sort()
    if len(names) < 2:
        return []
    # Sparse, because a suite may give each of thousands of tasks criteria of its own.
    from scipy.sparse import csr_array

    cells = verdicts["row"].to_numpy(), names.search_sorted(verdicts["criterion"]).to_numpy()
    missed = csr_array((verdicts["missed"].to_numpy().astype(np.int64), cells))
    met = csr_array((1 - verdicts["missed"].to_numpy().astype(np.int64), cells))
    alone = (met.T @ missed).tocsr()
    first, second = alone.multiply(alone.T).nonzero()
    first, second = first[first < second], second[first < second]
    if not len(first):
        return []
    both, neither = (
        (matrix.T @ matrix).tocsr()[first, second].astype(np.float64) for matrix in (met, missed)
    )
    one, other = both + alone[first, second], both + alone[second, first]
    trials = one + other - both + neither
    expected = one * other / trials
    deviation = np.sqrt(expected * (1 - one / trials) * (trials - other) / (trials - 1))
    # A one-sided test, corrected for the number of pairs: among many, some fall short by chance.
    beyond_chance = expected - both >= -ndtri(ALPHA / len(first)) * deviation
    rare = beyond_chance & (both <= _RARELY * expected)
    pairs = [
        CoupledPair(
            names[int(first[at])],
            names[int(second[at])],
            int(trials[at]),
            *(tidy(count[at] / trials[at]) for count in (one, other, both, expected)),
        )
        for at in np.flatnonzero(rare)
    ]
    return sorted(
        pairs, key=lambda pair: (-pair.trials * (pair.expected - pair.both), pair.first, pair.second)
    )
