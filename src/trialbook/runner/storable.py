"""Takes keys out of a trial's text, and only then cuts it to size, so that no half of a key is left."""

from trialbook.isolation.output import LOG_SIZE
from trialbook.records.secrets import Scrubber
from trialbook.records.text import shorten
from trialbook.records.trial import Trial

_MESSAGE_SIZE = 1000


def make_storable(trial: Trial, scrubber: Scrubber) -> Trial:
    def message(text: str) -> str:
        return shorten(scrubber.text(text), _MESSAGE_SIZE)

    def log(text: str) -> str:
        text = scrubber.text(text)
        return text if len(text) <= LOG_SIZE else f"[earlier output was cut]\n{text[-LOG_SIZE:]}"

    trial.answer = trial.answer and scrubber.text(trial.answer)
    trial.error = trial.error and message(trial.error)
    trial.traceback = trial.traceback and log(trial.traceback)
    trial.stderr = trial.stderr and log(trial.stderr)
    trial.files = {scrubber.text(name): data and scrubber.data(data) for name, data in trial.files.items()}
    trial.unkept = [scrubber.text(name) for name in trial.unkept]
    for verdict in trial.verdicts:
        verdict.wording = scrubber.text(verdict.wording)
        verdict.reason = verdict.reason and message(verdict.reason)
    for fault in trial.fault_log:
        fault.detail = message(fault.detail)
    for step in trial.steps:
        step.name = message(step.name)
        step.input, step.output = scrubber.json(step.input), scrubber.json(step.output)
        step.error = step.error and message(step.error)
    return trial
