"""A quick start in two classes, for an agent that speaks `/agent/execute`. They store nothing."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from trialbook.agents.base import Attempt
from trialbook.agents.http import ANSWER_FIELDS, HttpAgent, HttpAgentSpec, steps_in
from trialbook.grading.rubric import expect_rubric
from trialbook.isolation.blocking import run_blocking
from trialbook.records.errors import TrialbookError
from trialbook.records.recording import Recording
from trialbook.records.secrets import Scrubber
from trialbook.records.trial import Trial
from trialbook.runner.context import ReadySystem, ReadyTask, RunContext
from trialbook.runner.executors.local import LocalExecutor
from trialbook.runner.scheduler import run_trials
from trialbook.suite.mistakes import validated
from trialbook.suite.systems import SystemSpec
from trialbook.suite.tasks import TaskSpec

_USUAL_TOOLS = ("web_search", "calculator")
_SYSTEM = "agent"
#: The seconds that a trial may spend waiting between its requests.
_LONGEST_WAITS = 120.0


class Fields(dict[str, Any]):
    """A dict whose keys can also be read as attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


@dataclass(frozen=True, slots=True)
class StepResult:
    step_number: int
    action: str
    observation: Any
    success: bool
    duration_ms: float | None


class _WatchedAgent(HttpAgent):
    """Keeps each trial's recording, which has the whole reply. Only a checked task needs an answer."""

    def __init__(self, spec: HttpAgentSpec, key: str | None, checked: set[str]) -> None:
        self.system = SystemSpec(name=_SYSTEM, agent=spec)
        super().__init__(spec, self.system, key)
        self.recordings: dict[str, Recording] = {}
        self._checked = checked

    async def answer(self, attempt: Attempt) -> str:
        self.recordings[attempt.task] = attempt.recording
        return await super().answer(attempt)

    def answer_in(self, reply: Any, attempt: Attempt) -> str:
        says_how_it_went = isinstance(reply, dict) and any(
            map(reply.get, (*ANSWER_FIELDS, "error", "refused"))
        )
        return super().answer_in(reply, attempt) if says_how_it_went or attempt.task in self._checked else ""


class _Evaluator:
    _steps = False

    def __init__(
        self,
        api_key: str | None,
        base_url: str | None = None,
        *,
        timeout: float = 30.0,
        retry_timeouts: bool = False,
    ) -> None:
        """`timeout` is for one request. A retry after it can repeat the agent's side effects."""
        base_url = base_url or os.environ.get("TRIALBOOK_BASE_URL")
        if not base_url:
            raise TrialbookError("the agent's URL is missing. Pass base_url=..., or set TRIALBOOK_BASE_URL.")
        self.base_url = base_url
        self.timeout = timeout
        self.retry_timeouts = retry_timeouts
        self._key = api_key and api_key.strip()
        if self._key and not self._key.isprintable():
            raise TrialbookError("api_key holds a line break or a control character. Check it.")
        self._spec(tries=1)

    def _spec(self, tries: int) -> HttpAgentSpec:
        settings = {
            "http": self.base_url,
            "steps": self._steps,
            "tries": tries,
            "request_timeout": self.timeout,
            "retry_timeouts": self.retry_timeouts,
        }
        return validated(HttpAgentSpec, settings, lambda _: type(self).__name__)

    def _run(self, tasks: list[Mapping[str, Any]], max_retries: int, concurrency: int) -> list[Fields]:
        if concurrency < 1:
            raise TrialbookError(f"concurrency must be 1 or more, not {concurrency}.")
        spec = self._spec(tries=max(max_retries, 1))
        seconds = spec.tries * self.timeout + _LONGEST_WAITS
        # Tasks are keyed by their position, because their ids may repeat.
        ready = {str(at): _ready(task, str(at), seconds) for at, task in enumerate(tasks)}
        agent = _WatchedAgent(spec, self._key, {key for key, task in ready.items() if task.rubric})
        context = RunContext(
            {_SYSTEM: ReadySystem(agent.system, agent)}, ready, Scrubber(filter(None, [self._key]))
        )
        trials: list[Trial] = []

        async def run_all() -> dict[str, str]:
            async with LocalExecutor(context).opened(concurrency) as executor:
                keys = ((_SYSTEM, key, 1) for key in ready)
                return await run_trials(context, executor, keys, concurrency, trials.append)

        stopped = run_blocking(run_all())
        by_key = {trial.task: trial for trial in trials}
        results = []
        for key, task in zip(ready, tasks, strict=True):
            trial = by_key.get(key) or Trial(_SYSTEM, key, status="infra_error", error=stopped[_SYSTEM])
            recording = agent.recordings.get(key) or Recording()
            results.append(self._result(task, trial, recording))
        return results

    def _result(self, task: Mapping[str, Any], trial: Trial, recording: Recording) -> Fields:
        wrong = next(
            (f"wrong answer: {verdict.reason}" for verdict in trial.verdicts if not verdict.met), None
        )
        error = trial.error or wrong
        result = Fields(
            success=error is None,
            task_id=task.get("id"),
            elapsed_ms=None if recording.seconds is None else recording.seconds * 1000,
            attempts=recording.tries,
            verified=task.get("expect") is not None,
        )
        if recording.reply is not None:
            result["result"] = recording.reply
        if error is not None:
            result["error"] = error
        return result


class AgentEvaluator(_Evaluator):
    """Runs tasks on `POST {base_url}/agent/execute`.

    A task is a dict with `id`, `description`, and optionally `context`, `tools` and `expect`. One without
    `expect` succeeds on any answer, and its result has `verified: False`.
    """

    def run_agent_task(self, task: Mapping[str, Any], max_retries: int = 3) -> Fields:
        """`max_retries` is the most requests that are sent, the first included."""
        return self._run([task], max_retries, 1)[0]

    def evaluate_batch(
        self, tasks: Iterable[Mapping[str, Any]], max_retries: int = 3, *, concurrency: int = 8
    ) -> Fields:
        """The results in the tasks' order, and totals. With no tasks, the rate and latency are None."""
        results = self._run(list(tasks), max_retries, concurrency)
        successful = sum(result["success"] for result in results)
        latencies = [result["elapsed_ms"] for result in results if result["elapsed_ms"] is not None]
        return Fields(
            total_tasks=len(results),
            successful=successful,
            failed=len(results) - successful,
            completion_rate=100 * successful / len(results) if results else None,
            avg_latency_ms=fmean(latencies) if latencies else None,
            results=results,
        )


class CoTEvaluator(_Evaluator):
    """Runs a task on `POST {base_url}/agent/cot-execute`, and counts the steps that succeeded."""

    _steps = True

    def execute_with_cot_tracking(self, task: str | Mapping[str, Any], max_retries: int = 3) -> Fields:
        """A task's result, with `steps`, and `msa` in percent, which is None where there are no steps."""
        return self._run([{"description": task} if isinstance(task, str) else task], max_retries, 1)[0]

    def _result(self, task: Mapping[str, Any], trial: Trial, recording: Recording) -> Fields:
        entries = steps_in(recording.reply) if trial.steps else []
        steps = [
            StepResult(
                entry.get("step_number", at), step.name, step.output, not step.error, entry.get("duration_ms")
            )
            for at, (entry, step) in enumerate(zip(entries, trial.steps, strict=True), 1)
        ]
        msa = 100 * (trial.steps_correct or 0) / trial.steps_total if trial.steps_total else None
        return Fields(super()._result(task, trial, recording), steps=steps, msa=msa)


def _ready(task: Mapping[str, Any], key: str, seconds: float) -> ReadyTask:
    if not isinstance(task, Mapping) or "description" not in task:
        raise TrialbookError(f"task {int(key) + 1} must be a dict with a 'description', which is the prompt.")
    values = {
        "id": key,
        "prompt": task["description"],
        "expect": task.get("expect"),
        "context": task.get("context") or {},
        "tools": _USUAL_TOOLS if task.get("tools") is None else task["tools"],
    }
    spec = validated(TaskSpec, values, lambda _: f"task {task.get('id', int(key) + 1)!r}")
    return ReadyTask(spec, expect_rubric(spec), seconds, dict.fromkeys(spec.tools or ()))
