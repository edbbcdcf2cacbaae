"""Writes the simulated trials that the page on choosing uses: four invented models in three harnesses.

    python examples/choosing/simulate.py    # writes grid.csv

No model is involved. Each trial passes or fails by seeded chance.
"""

import csv
import random
from pathlib import Path

TASKS, TRIALS = 200, 3
#: Each model's skill, and its USD for a task.
MODELS = {"atlas-large": (0.74, 1.2), "atlas-small": (0.73, 0.3), "birch": (0.45, 0.4), "cedar": (0.25, 0.05)}
#: The factor by which each harness multiplies the cost.
HARNESSES = {"loop": 1.0, "planner": 1.6, "terminal": 0.8}
NOT_RUN = {("cedar", "planner")}
POOR_FIT = {("birch", "terminal"): -0.14}


def trials(model: str, harness: str):
    skill, price = MODELS[model]
    skill += POOR_FIT.get((model, harness), 0)
    for task in range(TASKS):
        difficulty = random.Random(f"task {task}").random()
        for trial in range(TRIALS):
            chance = random.Random(f"{model} {harness} {task} {trial}")
            work = HARNESSES[harness] * (0.5 + difficulty) * chance.uniform(0.7, 1.3)
            passed = skill + chance.uniform(-0.15, 0.15) > difficulty
            yield model, harness, f"ticket-{task + 1:03}", passed, round(price * work, 4), round(60 * work, 1)


if __name__ == "__main__":
    with Path("grid.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["model", "harness", "task", "passed", "cost_usd", "seconds"])
        for model in MODELS:
            for harness in HARNESSES:
                if (model, harness) not in NOT_RUN:
                    rows.writerows(trials(model, harness))
