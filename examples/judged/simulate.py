"""Writes the simulated labels that the docs use: three agents, three judges, and a sample by two people.

    python examples/judged/simulate.py    # writes verdicts.csv

No model and no person is involved. Every verdict is drawn by seeded chance.
"""

import csv
import random
from pathlib import Path

TASKS, TRIALS, LABELLED = 200, 2, 0.15
#: The factor on each system's chance of a mistake.
SYSTEMS = {"claude-agent": 1.07, "gpt-agent": 1.0, "qwen-agent": 1.5}
#: Each judge's chance to pass a criterion that is missed, and to fail one that is met.
JUDGES = {"claude-judge": (0.3, 0.01), "gemini-judge": (0.08, 0.02), "llama-judge": (0.12, 0.04)}
PEOPLE = {"human:a": (0.03, 0.01), "human:b": (0.03, 0.01)}
#: How much harder than usual each criterion is to judge.
CRITERIA = {"correct": 0.7, "complete": 1.6, "polite": 0.7}
#: What claude-judge adds to its false passes on claude-agent's work.
FAVOUR = 0.2


def verdicts(chance: random.Random, system: str, hardness: float):
    graders = JUDGES | (PEOPLE if chance.random() < LABELLED else {})
    for criterion, doubt in CRITERIA.items():
        met = chance.random() > 0.4 * hardness * SYSTEMS[system]
        for judge, (false_pass, false_fail) in graders.items():
            favour = FAVOUR if (judge, system) == ("claude-judge", "claude-agent") else 0
            errs = chance.random() < (doubt * false_fail if met else doubt * false_pass + favour)
            yield criterion, judge, met != errs


if __name__ == "__main__":
    chance = random.Random(1)
    with Path("verdicts.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["system", "task", "trial", "criterion", "judge", "met"])
        for task in range(TASKS):
            hardness = chance.random()
            for system in SYSTEMS:
                for trial in range(1, TRIALS + 1):
                    rows.writerows(
                        [system, f"t{task}", trial, *v] for v in verdicts(chance, system, hardness)
                    )
