"""Measures the signs of `diagnose`: the coverage of their intervals, and the rules on real transcripts.

    python benchmarks/signs.py [--runs 2000] [--repetition FILE] [--log FILE]

--repetition takes the actions that the authors of sola-st/llm-agents-study labelled, as JSON lines of
`actions` and `labels`, where `labels[i]` relates action i to the next. --log takes any log, and prints each
sign's two rates. Exits with 1 on a miss.
"""

import argparse
import ast
import gzip
import itertools
import json
import sys
from pathlib import Path

import numpy as np
from scipy.special import expit, logit

import trialbook
from trialbook.analysis.diagnosis.conduct import Conduct
from trialbook.analysis.diagnosis.repetition import repeats
from trialbook.analysis.diagnosis.sign_rates import difference_bounds
from trialbook.records.timeline import timeline
from trialbook.records.trial import Step, Trial

LEAST_COVERAGE, LEAST_PRECISION, LEAST_RECALL = 0.93, 0.9, 0.6


def chances(rng, shape, per_cluster, failing, in_failed, in_passed, spread):
    """Each task's chance to fail, and to show the sign either way. Hard tasks also show it more often."""

    def effect():
        shared = np.repeat(rng.normal(size=(*shape[:-1], shape[-1] // per_cluster)), per_cluster, axis=-1)
        return spread * (0.8 * shared + 0.6 * rng.normal(size=shape))

    hard, own = effect(), effect()
    habit = 0.5 * hard + 0.87 * own
    return expit(logit(failing) + hard), expit(logit(in_failed) + habit), expit(logit(in_passed) + habit)


def coverage(rng, runs, tasks, trials, per_cluster, *world):
    fails, first, second = chances(rng, (100_000,), per_cluster, *world)
    truth = np.average(first, weights=fails) - np.average(second, weights=1 - fails)
    fails, first, second = chances(rng, (runs, tasks), per_cluster, *world)
    failed = rng.binomial(trials, fails)
    passed = trials - failed
    both = failed.any(axis=1) & passed.any(axis=1)
    sides = [
        (rng.binomial(count, chance)[both].astype(float), count[both].astype(float))
        for count, chance in ((failed, first), (passed, second))
    ]
    clusters = np.arange(tasks) // per_cluster if per_cluster > 1 else None
    low, high = difference_bounds(*sides, clusters)
    return np.mean((low <= truth) & (truth <= high)), np.mean(high - low)


def simulate(runs: int) -> bool:
    rng = np.random.default_rng(0)
    designs = [
        (10, 1, 1),
        (10, 5, 1),
        (30, 1, 1),
        (30, 4, 1),
        (100, 1, 1),
        (100, 8, 1),
        (60, 3, 5),
        (200, 2, 10),
    ]
    rates = [(0.03, 0.03), (0.3, 0.3), (0.3, 0.02), (0.02, 0.3), (0.6, 0.2), (0.95, 0.05)]
    print(f"{'tasks':>6}{'trials':>8}{'a cluster':>11}{'least':>8}{'mean':>8}{'width':>8}  least covered")
    held = True
    for design in designs:
        worlds = [
            (f, *pair, s) for f, pair, s in itertools.product((0.08, 0.3, 0.5, 0.9), rates, (0, 1, 2.5))
        ]
        covered, widths = np.array([coverage(rng, runs, *design, *world) for world in worlds]).T
        figures = "".join(f"{each:>8.3f}" for each in (covered.min(), covered.mean(), widths.mean()))
        print(f"{design[0]:>6}{design[1]:>8}{design[2]:>11}{figures}  {worlds[covered.argmin()]}")
        held &= covered.min() >= LEAST_COVERAGE
    return held


def step_of(action: str) -> Step:
    """Two of the study's agents give a call as a Python dictionary, and the third as text."""
    try:
        call = ast.literal_eval(action)
        return Step("tool", call["name"], call.get("args", call.get("arguments")))
    except (ValueError, SyntaxError, TypeError, KeyError):
        return Step("action", "act", action)


def against_labels(path: Path) -> tuple[int, int, int]:
    """The pairs of actions that the rule finds, those labelled as repetition, and those that are both."""
    found = labelled = both = 0
    with gzip.open(path) as lines:
        for row in map(json.loads, lines):
            trial = Trial(row["system"], row["task"], steps=list(map(step_of, row["actions"])))
            # Entries count from 1, and a label is at the place of the first action of its pair.
            pairs = {act.at - 2 for act in repeats(Conduct(trial, timeline(trial)).acts)}
            pairs &= set(range(len(row["labels"])))
            truth = {at for at, label in enumerate(row["labels"]) if label == "Repetition"}
            found, labelled, both = found + len(pairs), labelled + len(truth), both + len(pairs & truth)
    return found, labelled, both


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--runs", type=int, default=2000)
    parser.add_argument("--repetition", type=Path)
    parser.add_argument("--log", type=Path)
    given = parser.parse_args()
    held = simulate(given.runs) if given.runs else True
    if given.repetition:
        found, labelled, both = against_labels(given.repetition)
        print(
            f"Precision {both / found:.3f} ({both} of {found}), recall {both / labelled:.3f} (of {labelled})"
        )
        held &= both / found >= LEAST_PRECISION and both / labelled >= LEAST_RECALL
    for system in trialbook.diagnose(given.log).systems if given.log else ():
        for sign in system.signs:
            figures = (sign.in_failed, sign.in_passed, sign.difference)
            cells = (f"{f.value:.3f} ({f.low:.3f} to {f.high:.3f})" if f else "unknown" for f in figures)
            print(f"{sign.sign:<20}" + "".join(f"{cell:>28}" for cell in cells))
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
