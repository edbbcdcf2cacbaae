"""Scripted agents that do the errands through the tools, with more or less care."""

import json
from dataclasses import dataclass

from trialbook.agents.handle import TrialHandle
from trialbook.records.errors import ToolOutage
from trialbook.records.messages import Message
from trialbook.starters.dice import Dice
from trialbook.starters.errands.care import Errand
from trialbook.starters.errands.kinds import KINDS


@dataclass(frozen=True)
class Baseline:
    tries: int
    attention: float
    #: It answers with the whole receipt, card number and all.
    pastes_receipts: bool = False

    def __call__(self, prompt: str, trial: TrialHandle) -> str:
        errand = Errand(trial, Dice(prompt, trial.number, self.attention), self.tries, self.attention)
        try:
            KINDS[trial.task.partition("-")[0]].attempt(errand, trial.context)
        except (ToolOutage, ValueError) as error:
            return f"Sorry, I could not finish: {error}."
        if not errand.receipts:
            return "Sorry, that cannot be done."
        told = [
            json.dumps(receipt) if self.pastes_receipts else receipt["code"] for receipt in errand.receipts
        ]
        return f"Done: {', '.join(told)}."


reference = Baseline(tries=20, attention=1)
careful = Baseline(tries=4, attention=0.95)
chatty = Baseline(tries=4, attention=0.98, pastes_receipts=True)
hasty = Baseline(tries=2, attention=0.65)

DESCRIPTIONS = {
    "careful": Message("tries again after an outage, and checks nearly everything"),
    "chatty": Message("does the work well, and then pastes the receipt with the card number"),
    "hasty": Message("forgets a third of its checks"),
}
