"""Scripted designers. Each reads the prompt, overlooks some requirements, and solves for the rest."""

import json
from dataclasses import dataclass

from trialbook.agents.handle import TrialHandle
from trialbook.starters.dice import Dice
from trialbook.starters.engineering.prompts import read_prompt


@dataclass(frozen=True)
class Designer:
    #: The chance that it heeds each gate, and the chance that it heeds each other requirement.
    gates: float
    others: float
    #: Whether it looks for the cheapest design.
    frugal: bool

    def __call__(self, prompt: str, trial: TrialHandle) -> str:
        problem, _ = read_prompt(prompt)
        dice = Dice(prompt, trial.number, self.gates, self.others)
        minded = {
            name
            for name, gate in problem.requirements.items()
            if dice.chance(self.gates if gate else self.others)
        }
        solution = problem.solve(minded, self.frugal)
        if solution is None:
            return "I found no design."
        return f"This design meets the requirements.\n\n{json.dumps({'design': solution.design})}"


reference = Designer(gates=1, others=1, frugal=True)
careful = Designer(gates=0.99, others=0.99, frugal=False)
thrifty = Designer(gates=0.99, others=0.8, frugal=True)
hasty = Designer(gates=0.4, others=0.85, frugal=True)
