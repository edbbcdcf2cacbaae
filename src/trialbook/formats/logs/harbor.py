"""Harbor jobs: a folder for each trial, with its `result.json` and an ATIF trajectory."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from trialbook.formats.base import Format, Found, Reading
from trialbook.formats.files import File
from trialbook.formats.logs import atif
from trialbook.formats.logs import common as logs
from trialbook.formats.logs.conversation import field_of, records_in, text
from trialbook.models.failures import status_of_error
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Plural
from trialbook.records.text import encodable
from trialbook.records.trial import LoggedScore, Status, Trial
from trialbook.tables.cells import normal_header, number_in

#: The first pattern that matches an exception's name gives the status. Any other exception is the agent's
#: failure if the agent had started.
_STATUSES: tuple[tuple[str, Status], ...] = (
    ("^AgentTimeout", "timeout"),
    ("Refusal|^ContentPolicy", "refused"),
    ("^(Context(Window|Length)|Output(Token|Length))Exceeded|^NonZeroAgentExitCode", "agent_error"),
    ("^(Verifier|RewardFile|AddTestsDir|DownloadVerifierDir|Regrade)", "grader_error"),
    ("^(Api|API|UnknownApi|Network|Environment|AgentSetup|Sandbox|Healthcheck|Cancelled)", "infra_error"),
    ("^(GKE|SSHAccess|RuntimeRequest|MemoryLimit|Service|Vercel|DspyImport|MissingExtra)", "infra_error"),
    ("^(InternalServer|Unsupported|Unprocessable|BudgetExceeded|PermissionDenied)|^Timeout$", "infra_error"),
    ("Authentication|Credential|RateLimit|^(Model)?NotFound", "infra_error"),
)
_NOT_THE_AGENTS = ("infra_error", "grader_error")
#: For each trial. It is as much as a book keeps of a work folder by default.
_ARTIFACT_BYTES = 8 << 20
# Agents put their settings into `metadata`, among facts of the one trial such as its exit code.
_SETTING_IN_METADATA = re.compile(r"(^|_)(mode|arm|variant|preset|profile|strategy|effort|temperature)$")


class _Times(msgspec.Struct):
    started_at: str | None = None
    finished_at: str | None = None


class _Model(msgspec.Struct):
    name: str | None = None


class _Agent(msgspec.Struct):
    name: str | None = None
    version: str | None = None
    model_info: _Model | None = None


class _AgentConfig(msgspec.Struct):
    model_name: str | None = None
    kwargs: dict[str, Any] | None = None
    env: dict[str, Any] | None = None
    skills: list[Any] | None = None
    mcp_servers: list[Any] | None = None


class _Config(msgspec.Struct):
    agent: _AgentConfig | None = None
    job_id: str | None = None


class _Usage(msgspec.Struct):
    n_input_tokens: logs.Count | None = None
    n_cache_tokens: logs.Count | None = None
    n_output_tokens: logs.Count | None = None
    cost_usd: float | None = None
    metadata: dict[str, Any] | None = None


class _Verdict(msgspec.Struct):
    rewards: dict[str, float | None] | None = None
    #: Where the first versions kept their one reward.
    reward: float | None = None


class _Exception(msgspec.Struct):
    exception_type: str = "Exception"
    exception_message: str = ""
    exception_traceback: str | None = None


class _Stage(msgspec.Struct):
    step_name: str = ""
    agent_result: _Usage | None = None
    agent_execution: _Times | None = None
    exception_info: _Exception | None = None


class _Result(msgspec.Struct):
    task_name: str
    trial_name: str = ""
    agent_info: _Agent | None = None
    verifier_result: _Verdict | None = None
    id: str | None = None
    source: str | None = None
    config: _Config | None = None
    agent_result: _Usage | None = None
    exception_info: _Exception | None = None
    started_at: str | None = None
    agent_execution: _Times | None = None
    step_results: list[_Stage] | None = None
    #: Since version 0.26, Harbor leaves a trial out of its mean if this is false.
    reward_valid: bool | None = None


class _Evaluation(msgspec.Struct):
    #: The trials' names, by the reward's name and value.
    reward_stats: dict[str, dict[str, list[str]]] = {}
    exception_stats: dict[str, list[str]] = {}
    metrics: list[dict[str, Any]] = []


class _Stats(msgspec.Struct):
    evals: dict[str, _Evaluation] = {}


class _Job(msgspec.Struct):
    n_total_trials: logs.Count
    stats: _Stats
    trial_results: list[_Result] | None = None


class HarborFormat(Format):
    name = "harbor"
    description = "The folders of Harbor jobs and trials"
    raw_scores = True

    def detect(self, file: File) -> bool:
        if file.json_kind != "object":
            return False
        shapes = (
            {"trial_name", "agent_info"},
            {"task_name", "verifier_result"},
            {"n_total_trials", "stats"},
            {"trial_name", "task"},
            {"job_name"},
        )
        return any(shape <= file.keys for shape in shapes[: None if file.base == "config.json" else 3])

    def read(self, file: File, reading: Reading) -> Iterator[Found]:
        if not file.keys.isdisjoint(("agent_info", "verifier_result")):
            # The agent's own files lie below, and may look like anything.
            reading.owns_folder = (
                file.nearby("config.json") is not None or file.nearby("agent/trajectory.json") is not None
            )
            yield _found(file.decode(_Result), file, "", reading)
        elif "stats" in file.keys:
            yield from _job(file, reading)
        elif "trial_name" in file.keys:
            reading.owns_folder = True
            if file.nearby("result.json") is None:
                reading.note(
                    "unfinished-run",
                    Message(
                        "The trial beside {file} has no result.json, and is not counted.",
                        file=file.name,
                    ),
                )


def _job(file: File, reading: Reading) -> Iterator[Found]:
    """A job's trials are read from their own folders. Its summary shows which of them are missing."""
    job: _Job = file.decode(_Job)
    embedded = {result.trial_name: result for result in job.trial_results or ()}
    listed = dict.fromkeys(embedded)
    for key, evaluation in job.stats.evals.items():
        groups = [*evaluation.exception_stats.values()]
        groups += [names for by_value in evaluation.reward_stats.values() for names in by_value.values()]
        own_trials = dict.fromkeys(name for names in groups for name in names)
        listed |= own_trials
        _compare_mean(file, key, evaluation, len(own_trials), reading)
    absent = 0
    for name in listed:
        own = file.nearby(f"{name}/result.json") if "/" not in name else None
        if own is None and name in embedded:
            yield _found(embedded[name], file, None, reading)
        elif own is None:
            absent += 1
        elif reading.alone:
            yield _found(own.decode(_Result), file, f"{name}/", reading)
    if absent:
        reading.note(
            "missing-trials",
            Plural(
                "{file} lists {count:,} trial whose folders are missing, and are not counted. Give the whole "
                "folder of the job.",
                "{file} lists {count:,} trials whose folders are missing, and are not counted. Give the "
                "whole folder of the job.",
                count=absent,
                file=file.name,
            ),
        )
    if listed and len(listed) < job.n_total_trials:
        reading.note(
            "unfinished-run",
            Message(
                "{file}: {ended:,} of {planned:,} trials have ended.",
                file=file.name,
                ended=len(listed),
                planned=job.n_total_trials,
            ),
        )


def _compare_mean(file: File, key: str, evaluation: _Evaluation, trials: int, reading: Reading) -> None:
    """Gives Harbor's mean beside ours, if Harbor left trials out of it."""
    rewards = evaluation.reward_stats.get("reward") or next(iter(evaluation.reward_stats.values()), {})
    stated = next((metric.get("mean", metric.get("reward")) for metric in evaluation.metrics), None)
    if not rewards or not isinstance(stated, int | float):
        return
    valid = sum(map(len, rewards.values()))
    ours = sum((number_in(value) or 0) * len(names) for value, names in rewards.items()) / max(trials, 1)
    if valid < trials and abs(stated - ours) > 1e-4:
        message = Message(
            "{file} states a mean of {stated:.4g} for {key}, over the {valid:,} of its {trials:,} trials "
            "whose reward is valid. With the others as 0, it is {ours:.4g}.",
            file=file.name,
            stated=stated,
            key=key,
            valid=valid,
            trials=trials,
            ours=ours,
        )
        reading.note("headline-differs", message)


def _found(result: _Result, file: File, folder: str | None, reading: Reading) -> Found:
    config = result.config or _Config()
    agent, info = config.agent or _AgentConfig(), result.agent_info or _Agent()
    stages = result.step_results or []
    trial = Trial("", result.task_name, harness=info.name, domain=result.source)
    trial.model = (info.model_info.name if info.model_info else None) or agent.model_name
    trial.effort, trial.started = logs.effort_in(agent.kwargs), logs.moment(result.started_at)
    reading.started = min(filter(None, (reading.started, trial.started)), default=None)

    spans = [times for times in (result.agent_execution, *(s.agent_execution for s in stages)) if times]
    seconds = [
        logs.between(times.started_at, times.finished_at)
        for times in spans[: 1 if result.agent_execution else None]
    ]
    trial.seconds = sum(filter(None, seconds)) if seconds and None not in seconds else None
    usages = (
        [result.agent_result] if result.agent_result else [s.agent_result for s in stages if s.agent_result]
    )
    _take_usage(trial, usages)
    _take_outcome(trial, result, file, reading, started=bool(spans))
    places = [f"steps/{stage.step_name}/" for stage in stages if "/" not in stage.step_name] or [""]
    trajectories = [
        file.nearby(f"{folder}{place}agent/trajectory.json") for place in places if folder is not None
    ]
    trajectory_parts = _take_steps(trial, [found for found in trajectories if found], reading)

    declared = {
        "kwargs": agent.kwargs or {},
        "skills": agent.skills or [],
        "mcp_servers": agent.mcp_servers or [],
    }
    metadata = (usages[0].metadata if usages else None) or {}
    reported = {
        key: value for key, value in metadata.items() if _SETTING_IN_METADATA.search(normal_header(key))
    }
    version = {"version": None if info.version == "unknown" else info.version}
    # The settings that an agent reports may vary within a job, so only the declared ones identify a run.
    run = f"{config.job_id or '/'.join(file.folders[:-1])} {hash(repr((declared, agent.env)))}"
    settings = declared | {"env": agent.env or {}} | reported | version

    def complete(trial: Trial) -> None:
        atif.take_transcript(trajectory_parts, reading, trial)
        if folder is not None:
            for place in places:
                trial.logged_scores += _verifier_scores(file, folder, f"{place}verifier")
            trial.files = dict(_artifacts(file, folder, places))

    return Found(trial, result.id, settings, run, complete=complete)


def _verifier_scores(file: File, folder: str, verifier: str) -> Iterator[LoggedScore]:
    """The verifier's reward with what it printed, and each test of its CTRF report, the failed ones first."""

    def content(name: str) -> str | None:
        data = atif.content_beside(file, f"{folder}{verifier}/{name}")
        return data.decode(errors="replace").strip() or None if data else None

    reward = content("reward.json") or content("reward.txt")
    output = "\n\n".join(filter(None, map(content, ("test-stdout.txt", "test-stderr.txt"))))
    if reward or output:
        yield LoggedScore(verifier, reward, output=output or None)
    # The report is the task's own, and a damaged one takes nothing from the trial's outcome.
    with suppress(msgspec.DecodeError, RecursionError):
        tests = records_in(field_of(msgspec.json.decode(content("ctrf.json") or "null"), "results", "tests"))
        for test in sorted(tests, key=lambda test: test.get("status") != "failed"):
            status = text(test.get("status"))
            reason = "\n".join(filter(None, (text(test.get(key)) for key in ("message", "trace"))))
            met = {"passed": True, "failed": False}.get(status or "")
            yield LoggedScore(text(test.get("name")) or "test", status, met, reason=reason or None)


def _artifacts(file: File, folder: str, places: list[str]) -> Iterator[tuple[str, bytes | None]]:
    """The files that Harbor collected from the environment. Those that do not fit are only named."""
    room = _ARTIFACT_BYTES
    for place in places:
        for name, found in file.place.below(file, f"{folder}{place}artifacts"):
            if name != "manifest.json":
                content = None
                with suppress(OSError):  # A container's files may belong to another user.
                    content = found.stored() if found.size <= room else None
                room -= len(content or b"")
                yield encodable(f"{place}{name}"), content


def _take_steps(trial: Trial, trajectories: list[File], reading: Reading) -> list[atif.Parts]:
    """Sets the counts of steps, and returns the trajectories of each stage."""
    try:
        stages = [atif.read_parts(found) for found in trajectories]
    except TrialbookError as error:
        if not reading.options.skip_bad:
            raise
        reading.note(
            "skipped-file", Message("Skipped: {error} Its trial counts, without steps.", error=str(error))
        )
        return []
    if stages:
        atif.take_totals(trial, [part for parts in stages for _, part in parts])
    return stages


def _take_usage(trial: Trial, usages: list[_Usage]) -> None:
    # Agents that do not report their usage leave zeros.
    if any(usage.n_input_tokens or usage.n_output_tokens for usage in usages):
        trial.input_tokens = logs.total(usage.n_input_tokens for usage in usages)
        trial.output_tokens = logs.total(usage.n_output_tokens for usage in usages)
        trial.cached_tokens = logs.total(usage.n_cache_tokens for usage in usages)
    if all(usage.cost_usd is not None for usage in usages):
        trial.cost_usd = logs.price(sum(usage.cost_usd or 0 for usage in usages))


def _status(error: _Exception, started: bool) -> Status:
    named = next((status for name, status in _STATUSES if re.search(name, error.exception_type)), None)
    # A refused request may be a full context, which only its message shows.
    own = started and error.exception_type != "BadRequestError"
    said = f"{error.exception_type}: {error.exception_message}"
    return named or status_of_error(said, "agent_error" if own else "infra_error")


def _take_outcome(trial: Trial, result: _Result, file: File, reading: Reading, started: bool) -> None:
    verdict = result.verifier_result or _Verdict()
    rewards = verdict.rewards or ({} if verdict.reward is None else {"reward": verdict.reward})
    if scorer := reading.choose_scorer(file.name, sorted(rewards), preferred="reward"):
        trial.reward = rewards[scorer]
        trial.columns |= {
            f"score_{normal_header(name)}": str(v) for name, v in rewards.items() if name != scorer
        }
    raised = (result.exception_info, *(stage.exception_info for stage in result.step_results or ()))
    invalid = result.reward_valid is False
    errors = [(error, _status(error, started)) for error in raised if error]
    if errors:
        # Of a trial's several exceptions, the one that voids its reward says the most.
        error, status = max(errors, key=lambda pair: invalid and pair[1] in _NOT_THE_AGENTS)
        trial.error = f"{error.exception_type}: {error.exception_message}"
        trial.traceback, trial.columns["exception"] = error.exception_traceback, error.exception_type
        if (trial.reward or 0) < 1:
            trial.status = status
    elif trial.reward is None:
        trial.status = "grader_error"
    if invalid and trial.reward is not None:
        trial.columns["invalid_reward"], trial.reward = str(trial.reward), None
        trial.status = status if errors else "grader_error"
    if invalid:
        reading.note(
            "invalid-rewards",
            Message(
                "Harbor leaves trials with no valid reward out of its mean. They count as 0 here, and "
                "--errors exclude leaves out those that were not the agent's fault."
            ),
        )
    if 0 < (trial.reward or 0) < 1:
        reading.note(
            "headline-differs",
            Message(
                "Harbor's own mean gives partial credit, as --scheme reward does, and pass@1 does not.",
            ),
        )
