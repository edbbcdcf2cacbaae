"""τ-bench result files: a list of `{task_id, trial, reward, info, traj}`."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec

from trialbook.formats.base import Format, Found, Reading
from trialbook.formats.files import File
from trialbook.formats.logs import common as logs
from trialbook.formats.logs.conversation import Conversation, field_of, read_messages, records_in, text
from trialbook.models.failures import status_of_error
from trialbook.models.wire.content import tool_use
from trialbook.records.trial import LoggedScore, Trial, Verdict

# The run is described only in the file's name, as `tau_bench/run.py` builds it.
_RUN_NAME = re.compile(
    r"(?P<strategy>tool-calling|act|react|few-shot)-(?P<model>.+)-(?P<temperature>\d+(?:\.\d+)?)"
    r"_range_.*?_user-(?P<user>.+)_\d+"
)
_DOMAIN_IN_NAME = re.compile(r"(?P<model>.+)[-_](?P<domain>airline|retail)")
_POLICY = re.compile(r"#\s*(airline|retail) agent policy", re.IGNORECASE)


class _Turn(logs.Turn):
    content: Any = None

    @property
    def failed(self) -> bool:
        return bool(self.error) or _is_error(logs.text_of(self.content))


class _RewardInfo(msgspec.Struct):
    info: dict[str, Any] | None = None


class _Info(msgspec.Struct):
    error: str | None = None
    traceback: str | None = None
    #: Null if the conversation had not ended when its steps ran out.
    reward_info: _RewardInfo | msgspec.UnsetType | None = msgspec.UNSET


class _Result(msgspec.Struct):
    task_id: int | str
    reward: float | None
    trial: logs.Count | None = None
    info: _Info | None = None
    traj: list[_Turn] | None = None


class TauBenchFormat(Format):
    name = "tau-bench"
    description = "The result files of τ-bench"
    raw_scores = True

    def detect(self, file: File) -> bool:
        return {"task_id", "reward", "traj"} <= file.keys

    def read(self, file: File, reading: Reading) -> Iterator[Found]:
        run, named = _RUN_NAME.match(file.stem), _DOMAIN_IN_NAME.fullmatch(file.stem)
        model = run["model"] if run else named["model"] if named else None
        settings = {"temperature": float(run["temperature"]), "user": run["user"]} if run else {}
        if named and not run:
            # A name such as `results-airline` may stand for another model in each folder.
            settings["run"] = "/".join(file.folders)
        reading.named_by_file = True
        # A trial that crashed has no messages, so the domain is looked for in the whole file first.
        policies = (_domain(result) for _, result in file.records(_Result, []))
        domain = next(filter(None, policies), named["domain"] if named else None)
        wholes = file.records(dict[str, Any], []) if reading.options.details else None
        for _, result in file.records(_Result, reading.notices):
            trial = _trial(result, model, _domain(result) or domain)
            trial.harness = run["strategy"] if run else None
            yield Found(
                trial, settings=settings, complete=partial(_complete, next(wholes)[1]) if wholes else None
            )


def _domain(result: _Result) -> str | None:
    policy = _POLICY.search(logs.text_of(result.traj[0].content) or "") if result.traj else None
    return policy[1].lower() if policy else None


def _trial(result: _Result, model: str | None, domain: str | None) -> Trial:
    info = result.info or _Info()
    task = f"{domain}/{result.task_id}" if domain else str(result.task_id)
    trial = Trial("", task, result.trial, model=model, domain=domain, reward=result.reward)
    if result.reward is not None:
        trial.passed = abs(result.reward - 1) <= 1e-6
    if info.error is not None:
        trial.status, trial.error, trial.traceback = (
            status_of_error(info.error),
            info.error,
            info.traceback,
        )
    elif info.reward_info is None and result.traj and not trial.passed:
        trial.columns["limit"] = "steps"
    checks = (info.reward_info.info if info.reward_info else None) or {}
    trial.verdicts = [
        Verdict(name, checks[f"r_{name}"] == 1) for name in ("actions", "outputs") if f"r_{name}" in checks
    ]
    logs.count_steps(trial, result.traj or ())
    logs.mark_idle_pass(trial, result.traj or ())
    return trial


def _is_error(result: str | None) -> bool:
    """τ-bench's tools report a failure only in their text."""
    return result is not None and result.startswith("Error")


def _complete(result: dict[str, Any], trial: Trial) -> None:
    talk = Conversation(trial)
    for raw in records_in(result.get("traj")):
        for message in read_messages([raw]):
            if message.role == "tool":
                message.is_error = message.is_error or bool(raw.get("error")) or _is_error(message.content)
            talk.add(message, name=text(raw.get("name")))
    actions = field_of(result, "info", "task", "actions")
    if isinstance(actions, list):
        trial.expected_actions = [
            tool_use(None, action.get("name"), action.get("kwargs")) for action in records_in(actions)
        ]
    if isinstance(outputs := field_of(result, "info", "reward_info", "info", "outputs"), dict):
        trial.logged_scores = [
            LoggedScore("outputs", met=bool(found), expected=output) for output, found in outputs.items()
        ]
