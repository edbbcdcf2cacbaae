"""Measures by simulation what `run --until` saves, and whether its verdicts and intervals hold.

    python benchmarks/stopping.py [--runs 1000] [--only saving|winners|coverage|cost]

Only the agents and the clock are simulated. The draw, the rule and the intervals are the product's own.
Exits with 1 on a miss.
"""

import argparse
import heapq
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl

from trialbook.analysis import intervals
from trialbook.analysis.comparison import difference
from trialbook.analysis.counting import by_task
from trialbook.analysis.figures import Figure
from trialbook.analysis.outcomes import derive
from trialbook.analysis.schemes import named
from trialbook.analysis.sequential import Decided
from trialbook.records.drawing import DRAW, Until
from trialbook.records.table import conform
from trialbook.records.trial import Trial, Verdict
from trialbook.runner.stopping import Stopper
from trialbook.suite.tasks import TaskSpec

TASKS, TRIALS, CONCURRENCY, RATE = 500, 3, 8, 0.6
SYSTEMS = ("baseline", "candidate")
#: The share of a trial's variance that lies between tasks, and how alike the systems find their difficulty.
CONSISTENCIES, LIKENESSES = (0.2, 0.5, 0.8), (1.0, 0.8, 0.6, 0.0)
HEADLINE = (0.5, 1.0)
LEAST_SAVING, MOST_FALSE_WINNERS, LEAST_COVERAGE = 8, 0.05, 0.93


@dataclass(frozen=True)
class World:
    gap: float
    consistency: float
    likeness: float
    tasks: int = TASKS
    trials: int = TRIALS

    def chances(self, rng: np.random.Generator) -> np.ndarray:
        """A new suite: each system's chance on each task, with means of exactly `RATE` and `RATE + gap`."""
        baseline, candidate = (self._sorted_chances(rng, rate) for rate in (RATE, RATE + self.gap))
        unlike = np.flatnonzero(rng.random(self.tasks) >= self.likeness)
        candidate[unlike] = rng.permutation(candidate[unlike])
        return np.stack([baseline, candidate])

    def _sorted_chances(self, rng: np.random.Generator, rate: float) -> np.ndarray:
        if self.consistency == 1:
            return (np.arange(self.tasks) >= round((1 - rate) * self.tasks)).astype(float)
        size = 1 / self.consistency - 1
        chances = np.sort(rng.beta(rate * size, (1 - rate) * size, self.tasks))
        mean = chances.mean()
        return chances * rate / mean if mean > rate else 1 - (1 - chances) * (1 - rate) / (1 - mean)


@cache
def _tasks(count: int) -> list[TaskSpec]:
    return [TaskSpec.model_validate({"id": str(at), "prompt": "go", "expect": "ok"}) for at in range(count)]


def _stopper(tasks: int, trials: int, until: Until) -> Stopper:
    pairs = [(system, task.id) for task in _tasks(tasks) for system in SYSTEMS]
    return Stopper(until, named("pass@1"), _tasks(tasks), pairs, trials)


def run(chances: np.ndarray, rng: np.random.Generator, **rule: object) -> list[Trial]:
    """A run's trials in the order drawn. Times are lognormal, and a failure takes three times as long."""
    stopper = _stopper(TASKS, TRIALS, Until(seed=int(rng.integers(10**9)), **{"rule": "decided", **rule}))
    keys = stopper.keys(lambda key: True, CONCURRENCY)
    now, flying, started = 0.0, [], []
    while True:
        while len(flying) < CONCURRENCY and (key := next(keys, None)):
            passed = bool(rng.random() < chances[SYSTEMS.index(key[0]), int(key[1])])
            seconds = rng.lognormal(-0.5) * (1 if passed else 3)
            trial = Trial(*key, verdicts=[Verdict("expect", passed)], passed=passed, seconds=seconds)
            heapq.heappush(flying, (now + seconds, len(started), trial))
            started.append(trial)
        if not flying:
            return started
        now, _, trial = heapq.heappop(flying)
        stopper.add(trial)


def saving(runs: int) -> Iterator[bool]:
    def times_fewer(world: World, **rule: object) -> float:
        rng = np.random.default_rng(1)
        used = [len(run(world.chances(rng), rng, **rule)) for _ in range(runs)]
        return float(2 * TASKS * TRIALS / np.median(used))

    def cell(saved: float) -> str:
        return f"{saved:.1f}× ({TASKS * TRIALS / saved:,.0f})"

    print("\nTimes fewer trials than the full run (median pairs), for a 10-point gap")
    _row("Consistency", *(f"Likeness {likeness:g}" for likeness in LIKENESSES))
    for consistency in CONSISTENCIES:
        saved = {like: times_fewer(World(0.1, consistency, like)) for like in LIKENESSES}
        _row(consistency, *map(cell, saved.values()))
        if consistency == HEADLINE[0]:
            yield saved[HEADLINE[1]] >= LEAST_SAVING
    print(f"\nThe same at consistency {HEADLINE[0]} and likeness {HEADLINE[1]:g}")
    for gap in (0.05, 0.2):
        _row(f"Gap {gap}", cell(times_fewer(World(gap, *HEADLINE))))
    _row("No gap, margin 0.1", cell(times_fewer(World(0, *HEADLINE), margin=0.1)))
    _row("Width 0.1", cell(times_fewer(World(0.1, *HEADLINE), rule="width", width=0.1)))


def winners(runs: int) -> Iterator[bool]:
    """The rule is asked after every draw, which no timing of trials can outdo."""
    print("\nRuns that name a winner where there is no gap")
    _row("Tasks × trials", "Consistency", "Likeness", "Betting", "Ordinary interval", "Finite population")
    worlds = [World(0, *pair) for pair in ((0.2, 0.0), HEADLINE, (0.5, 0.6), (0.8, 1.0), (1, 0.0))]
    for world in (*worlds, World(0, 0.5, 0.6, 50, 30), World(0, 0.5, 0.6, 20, 5)):
        rng, found = np.random.default_rng(2), []
        for _ in range(2 * runs):
            drawn = np.concatenate([rng.permutation(world.tasks) for _ in range(world.trials)])
            worths = (rng.random((2, len(drawn))) < world.chances(rng)[:, drawn]).astype(float)
            gaps = worths[1] - worths[0]
            found.append([_decides(worths[:, gaps != 0]), _peeking(gaps), _finite_population(gaps)])
        shares = np.mean(found, axis=0)
        size = f"{world.tasks} × {world.trials}"
        _row(size, world.consistency, world.likeness, *(f"{share:.1%}" for share in shares))
        yield shares[0] <= MOST_FALSE_WINNERS


def _decides(worths: np.ndarray) -> bool:
    """It is given no ties, which would move no bet and take most of the time."""
    rule = Decided()
    for pair in worths.T.tolist():
        rule.add(pair, 1.0)
        if rule.holds():
            return True
    return False


def _peeking(gaps: np.ndarray) -> bool:
    """Mean ± 1.96 standard errors, looked at after every pair from the 20th."""
    count, total = np.arange(1, len(gaps) + 1), gaps.cumsum()
    return bool((total**2 > 1.96**2 * ((gaps**2).cumsum() - total**2 / count))[19:].any())


def _finite_population(gaps: np.ndarray) -> bool:
    """Bets that treat the full run's outcomes as fixed, and draw from them without replacement."""
    left = np.clip(-(gaps.cumsum() - gaps) / np.arange(len(gaps), 0, -1), -0.99, 0.99)
    stakes = np.linspace(0.05, 0.95, 10)[:, None]
    wealths = (np.log1p(stakes * (gaps - left) / (left - end)).cumsum(axis=1) for end in (-1, 1))
    return any(np.exp(np.minimum(each, 50)).mean(axis=0).max() > 2 / intervals.ALPHA for each in wealths)


def coverage(runs: int) -> Iterator[bool]:
    runs //= 2
    print("\nIntervals that hold the suite's true figure after the stop (ordinary intervals in brackets)")
    _row("Rule", "Gap", "Difference", "pass@1", "pass^2", "Seconds")
    rules = [("decided", gap, {}) for gap in (0.03, 0.05, 0.1, 0.2)]
    rules += [("margin 0.1", 0.08, {"margin": 0.1}), ("width 0.2", 0.1, {"rule": "width", "width": 0.2})]
    for name, gap, rule in rules:
        rng, world, held = np.random.default_rng(3), World(gap, 0.5, 0.8), []
        for _ in range(runs):
            frame = _frame(run(chances := world.chances(rng), rng, **rule))
            held.append([_held(each, chances) for each in (frame, frame.drop(DRAW))])
        known = np.ma.masked_invalid(np.array(held, dtype=float))
        ours, usual = known.mean(axis=0)
        enough = known.count(axis=0)[0] >= runs / 4
        _row(
            name,
            gap,
            *(f"{a:.1%} ({b:.1%})" if ok else "" for a, b, ok in zip(ours, usual, enough, strict=True)),
        )
        yield ours[enough].min() >= LEAST_COVERAGE


def _frame(trials: list[Trial]) -> pl.DataFrame:
    names = ("system", "task", "trial", "status", "passed", "seconds")
    frame = pl.DataFrame({name: [getattr(trial, name) for trial in trials] for name in names})
    return conform(frame).with_columns((pl.int_range(pl.len()) // 2 + 1).alias(DRAW))


def _held(frame: pl.DataFrame, chances: np.ndarray) -> list[float]:
    """NaN for a figure that the run stopped too early to give."""

    def holds(figure: Figure | None, truth: float) -> float:
        return figure.low <= truth <= figure.high if figure else np.nan

    schemes = [named(name) for name in ("pass@1", "pass^2", "seconds_per_task")]
    baseline, candidate = by_task(derive(frame), schemes)
    change = difference(baseline.tally(schemes[0]), candidate.tally(schemes[0])).change
    before, after = chances.mean(axis=1)
    truths = after, (chances[1] ** 2).mean(), 3 - 2 * after
    own = (
        holds(candidate.tally(scheme).figure(), truth) for scheme, truth in zip(schemes, truths, strict=True)
    )
    return [holds(change, after - before), *own]


def cost(runs: int) -> Iterator[bool]:
    print("\nCPU that the draw and the rule take for a trial, over 20,000 trials")
    rules = {"decided": Until("decided", 0), "margin": Until("decided", 0, margin=0.001)}
    for name, until in (rules | {"width": Until("width", 0, width=0.001)}).items():
        stopper, began = _stopper(10_000, 1, until), time.process_time()
        for system, task, number in stopper.keys(lambda key: True, CONCURRENCY):
            passed = int(task) % 4 in (0, 1 + SYSTEMS.index(system))
            stopper.add(Trial(system, task, number, verdicts=[Verdict("expect", passed)]))
        _row(name, f"{(time.process_time() - began) / 20_000 * 1e6:.0f} µs")
    yield True


def _row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def main() -> int:
    parts = {part.__name__: part for part in (saving, winners, coverage, cost)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--runs", type=int, default=1000, help="For each cell. Twice that for winners, half for coverage."
    )
    parser.add_argument("--only", choices=parts)
    given = parser.parse_args()
    met = [met for name, part in parts.items() if given.only in (None, name) for met in part(given.runs)]
    print("\nEvery target is met." if all(met) else "\nA target is missed.")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
