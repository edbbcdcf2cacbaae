"""What is left in the book of a suite with `keep_content: false`.

Everything here lists what stays, so that a field which is added later is left out until someone adds it.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from trialbook.book.database import SYSTEM_COLUMNS, TASK_COLUMNS, TRIAL_COLUMNS, Header
from trialbook.records.messages import Message, Notice
from trialbook.records.trial import Fault, Step, Trial, Verdict

SYSTEM_KEYS = ("name", *SYSTEM_COLUMNS, "faults_of", "harness_version", "stepless")
TASK_KEYS = ("id", *TASK_COLUMNS, "columns")
JUDGE_KEYS = ("name", "model", "effort")
_SETTINGS = ("name", "about", "scheme", "trials", "timeout", "concurrency", "prices", "caps", "keep_content")
_TRIAL_FIELDS = tuple(
    name for name in TRIAL_COLUMNS if name not in ("answer", "error", "traceback", "stderr")
)
_STEP_FIELDS = (
    *("kind", "name", "seconds", "started", "parent"),
    *("input_tokens", "output_tokens", "cached_tokens", "cost_usd"),
)

#: Stands for a step's error, so that a step which failed is not taken for one which worked.
NOT_KEPT = "[not kept]"


def no_content_notice(header: Header) -> Notice:
    message = Message(
        "The suite of '{run}' has `keep_content: false`, so its book holds no prompts, answers, transcripts, "
        "files, reasons or error texts.",
        run=header.name,
    )
    return Notice("no-content", message)


def only(keys: tuple[str, ...], spec: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in spec.items() if key in keys}


def bare_header(header: Header) -> Header:
    return replace(header, settings=only(_SETTINGS, header.settings), given_files={})


def bare_verdict(verdict: Verdict) -> Verdict:
    """Even a hash of the wording would give away an expected answer that is short enough to guess."""
    return replace(verdict, reason=None, wording="{}")


def bare_trial(trial: Trial) -> Trial:
    return Trial(
        **{name: getattr(trial, name) for name in _TRIAL_FIELDS},
        verdicts=[bare_verdict(verdict) for verdict in trial.verdicts],
        steps=[_bare_step(step) for step in trial.steps],
        unseen=trial.unseen,
        missed_gates=[bare_verdict(verdict) for verdict in trial.missed_gates],
        fault_log=[Fault(fault.kind, "", fault.reached_agent) for fault in trial.fault_log],
    )


def _bare_step(step: Step) -> Step:
    kept = {name: getattr(step, name) for name in _STEP_FIELDS}
    return Step(**kept, error=None if step.error is None else NOT_KEPT)
