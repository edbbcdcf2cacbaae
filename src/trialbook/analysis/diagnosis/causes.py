"""Names why one trial failed, so that trials which failed alike get the same label."""

import re

from trialbook.records.messages import Message
from trialbook.records.text import shorten
from trialbook.records.trial import Trial


def cause_of(trial: Trial) -> str:
    """The label of a failed trial's group. It is a `Message` where the words are ours."""
    if trial.error:
        return shorten(re.sub(r"\S*\d\S*", "…", trial.error[:1000].strip().partition("\n")[0]), 160)
    if missed := sorted({str(verdict.criterion) for verdict in trial.verdicts if verdict.spoils_pass}):
        return Message("Missed {criteria}", criteria=", ".join(missed))
    return Message("Failed, with no reason recorded")
