"""Writes the simulated trials that the docs use: three versions of an agent that designs brackets.

    python examples/designs/simulate.py    # writes designs/v1.jsonl, v2.jsonl and v3.jsonl

No model is involved. Each design meets twelve criteria or misses them by seeded chance.
"""

import json
import random
from pathlib import Path

TASKS, TRIALS = 60, 5
DOMAINS = ["frames"] * 3 + ["mounts"] * 2 + ["hinges"]
#: The factor on each version's chance of a mistake. The last two barely differ.
VERSIONS = {"v1": 2.0, "v2": 1.0, "v3": 0.97}
DETAILS = ["units", "tolerances", "material", "holes", "finish", "drawing", "parts-list", "notes"]


def criteria(chance: random.Random, risk: float) -> list[dict]:
    met = {name: chance.random() > 0.2 * risk for name in DETAILS}
    gates = {"holds-load": chance.random() > 1.4 * risk, "fits": chance.random() > 0.6 * risk}
    # Under pressure the agent gives up one of these two to keep the other.
    torn, keeps_light = chance.random() < 1.5 * risk, chance.random() < 0.5
    met |= {"light": not torn or keeps_light, "stiff": not (torn and keeps_light)}
    return [{"id": name, "met": held, "gate": name in gates} for name, held in (gates | met).items()]


def trials(version: str, carelessness: float):
    for number in range(TASKS):
        task = random.Random(f"task {number}")
        domain = DOMAINS[number % len(DOMAINS)]
        risk = carelessness * task.random() ** 1.5 * (0.9 if domain == "hinges" else 0.5)
        bound = round(50 + 100 * task.random())
        for trial in range(1, TRIALS + 1):
            chance = random.Random(f"{version} {number} {trial}")
            yield {
                "system": version,
                "task": f"bracket-{number + 1:02}",
                "trial": trial,
                "domain": domain,
                "split": "public" if number < 42 else "hidden",
                "criteria": criteria(chance, risk),
                "bound": bound,
                "objective": round(bound * (1 + 1.2 * chance.random()), 1),
                "seconds": round((20 + bound * chance.random()) / carelessness**0.5, 1),
                "cost_usd": round((0.02 + 0.001 * bound * chance.random()) / carelessness, 4),
            }


if __name__ == "__main__":
    folder = Path("designs")
    folder.mkdir(exist_ok=True)
    for version, carelessness in VERSIONS.items():
        lines = (json.dumps(trial) + "\n" for trial in trials(version, carelessness))
        (folder / f"{version}.jsonl").write_text("".join(lines))
