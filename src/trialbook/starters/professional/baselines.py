"""Scripted workers. Each reads the files, overlooks some rules, and saves what it works out from the rest."""

from dataclasses import dataclass

from trialbook.agents.handle import TrialHandle
from trialbook.starters.dice import Dice
from trialbook.starters.professional.kinds import KINDS, prompt_of
from trialbook.starters.professional.model import write_csv


@dataclass(frozen=True)
class Worker:
    #: The chance that the worker follows each rule that is easy to overlook.
    finance_and_law: float
    elsewhere: float

    def __call__(self, prompt: str, trial: TrialHandle) -> str:
        ((domain, kind),) = ((domain, kind) for domain, kind in KINDS.items() if prompt == prompt_of(kind))
        attention = self.finance_and_law if domain in ("finance", "law") else self.elsewhere
        dice = Dice(trial.task, trial.number, attention)
        files = {name: trial.call("read_file", path=name) for name in kind.inputs}
        rows = kind.solve(files, lambda: dice.chance(attention))
        trial.call("write_file", path=kind.output, text=write_csv(kind.columns, rows))
        return f"Done. The result is in {kind.output}."


reference = Worker(finance_and_law=1, elsewhere=1)
specialist = Worker(finance_and_law=0.98, elsewhere=0.65)
generalist = Worker(finance_and_law=0.65, elsewhere=0.95)
hasty = Worker(finance_and_law=0.45, elsewhere=0.45)
