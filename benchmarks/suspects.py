"""Measures how well the ranking of suspect tasks finds faulty ones, and how few sound ones it flags.

    python benchmarks/suspects.py [--runs 20] [--data ../shared/data/matrices] [--only planted|fixed]

`planted` simulates tables with and without faulty tasks, and exits with 1 on a miss. `fixed` scores the
ranking against the tasks of τ²-bench that its makers later fixed. It has no target, so as not to be tuned to.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import expit
from scipy.stats import rankdata

from trialbook.analysis.diagnosis.suspects import suspect_tasks
from trialbook.api.counting import prepare

#: Systems, tasks, the most trials of a task, and the share of the pairs of system and task that were tried.
SETTINGS = [
    (2, 50, 5, 1),
    (5, 50, 4, 1),
    (10, 100, 1, 1),
    (10, 100, 5, 0.6),
    (30, 100, 3, 1),
    (134, 500, 1, 1),
]
MOST_FALSE_FLAGS = 0.01


def simulated(
    rng: np.random.Generator, systems: int, tasks: int, repeats: int, tried: float, faulty: int
) -> pl.DataFrame:
    """The first tasks are faulty. Sound ones differ in slope, and each system has its own knack for each."""
    ability = rng.normal(size=(systems, 1))
    logits = rng.lognormal(0, 0.3, tasks) * (ability - rng.normal(-0.3, 1.5, tasks))
    chance = expit(logits + rng.normal(0, 0.8, logits.shape))
    for task in range(faulty):
        sound = chance[:, task]
        # Unfair tests, a broken environment, a wrong answer, and a grader that guesses.
        chance[:, task] = (sound * rng.uniform(0.1, 0.6), 0, (1 - sound) / 2, rng.uniform(0.2, 0.6))[task % 4]
    counts = rng.integers(-(-repeats // 2), repeats + 1, chance.shape) * (rng.random(chance.shape) < tried)
    system, task = (np.repeat(each.ravel(), counts.ravel()) for each in np.indices(chance.shape))
    passed = rng.random(len(task)) < chance[system, task]
    return pl.DataFrame({"system": system, "task": task, "passed": passed}).cast(
        {"system": pl.String, "task": pl.String}
    )


def ranked(data: pl.DataFrame | Path) -> pl.DataFrame:
    """Each task's suspicion, beside the baseline: the share of its trials that fail, by system."""
    trials = prepare(data, {})
    found = suspect_tasks(trials.outcomes, trials.scheme("pass@1"))
    each = trials.outcomes.frame.group_by("system", "task").agg(difficulty=1 - pl.col("passed").mean())
    rows = pl.DataFrame(
        [(it.task, it.suspicion, it.flagged) for it in found], ["task", "suspicion", "flagged"], orient="row"
    )
    return rows.join(each.group_by("task").agg(pl.col("difficulty").mean().round(9)), on="task")


def auc(tasks: pl.DataFrame, column: str) -> float:
    faulty = tasks["faulty"].to_numpy()
    ranks = rankdata(tasks[column].to_numpy())[faulty]
    return float((ranks.mean() - (len(ranks) + 1) / 2) / (~faulty).sum())


def hits(tasks: pl.DataFrame, column: str) -> float:
    """The faulty tasks among the first 10. Tasks that tie share their places."""
    first, last = (rankdata(-tasks[column].to_numpy(), method) for method in ("min", "max"))
    return float(((11 - first) / (last - first + 1)).clip(0, 1) @ tasks["faulty"].to_numpy())


def planted(runs: int) -> bool:
    print("systems tasks trials tried   AUC (difficulty)  faulty flagged  flags right  sound flagged  tables")
    met = True
    for at, setting in enumerate(SETTINGS):
        rng, faulty = np.random.default_rng(at), setting[1] * 12 // 100
        is_faulty = pl.col("task").cast(int) < faulty
        tables = [
            ranked(simulated(rng, *setting, faulty)).with_columns(faulty=is_faulty) for _ in range(runs)
        ]
        clean = np.array([ranked(simulated(rng, *setting, 0))["flagged"].mean() for _ in range(runs)])
        ours, plain = (np.mean([auc(each, by) for each in tables]) for by in ("suspicion", "difficulty"))
        whole = pl.concat(tables)
        found, right = whole.filter("faulty")["flagged"].mean(), whole.filter("flagged")["faulty"].mean()
        print(
            "{:7} {:5} {:6} {:5.0%}".format(*setting),
            f"{ours:5.2f} ({plain:.2f}) {found:21.0%} {'–' if right is None else f'{right:.0%}':>12}",
            f"{clean.mean():14.2%} {(clean > 0).mean():7.0%}",
        )
        met &= clean.mean() <= MOST_FALSE_FLAGS and (setting[0] < 10 or ours > plain)
    return met


def fixed(folder: Path) -> None:
    labels = pl.read_csv(folder / "tau2-fixed-tasks.csv").select(
        "domain", "task", faulty=pl.col("fixed").cast(pl.Boolean)
    )
    tasks = ranked(folder / "tau2.csv").join(labels, on="task")
    print("domain   tasks  fixed  flagged   AUC (difficulty)  first 10 (difficulty)")
    for (domain,), part in [
        *tasks.sort("domain").group_by("domain", maintain_order=True),
        (("both",), tasks),
    ]:
        print(
            f"{domain:8} {part.height:5} {part['faulty'].sum():6} {part['flagged'].sum():8}",
            f"{auc(part, 'suspicion'):5.2f} ({auc(part, 'difficulty'):.2f})",
            f"{hits(part, 'suspicion'):15.1f} ({hits(part, 'difficulty'):.1f})",
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared/data/matrices")
    parser.add_argument("--only", choices=["planted", "fixed"])
    options = parser.parse_args()
    met = options.only == "fixed" or planted(options.runs)
    if options.only != "planted" and options.data.is_dir():
        fixed(options.data)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
