"""τ²-bench results: one file, or `results.json` beside a folder of simulations."""

from collections.abc import Iterator
from typing import Any

import msgspec

from trialbook.formats.base import Format, Found, Reading
from trialbook.formats.files import File
from trialbook.formats.logs import common as logs
from trialbook.formats.logs.common import ChatMessage, conversation
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Plural
from trialbook.records.trial import Status, Trial, Verdict
from trialbook.tables.jsontext import parse

_STATUSES: dict[str, Status] = {
    "user_stop": "ok",
    "agent_stop": "ok",
    "max_steps": "timeout",
    "timeout": "timeout",
    "user_error": "infra_error",
    "infrastructure_error": "infra_error",
    "unexpected_error": "infra_error",
}


class _Usage(msgspec.Struct):
    prompt_tokens: logs.Count | None = None
    completion_tokens: logs.Count | None = None


class _Message(ChatMessage):
    usage: _Usage | None = None


class _Reward(msgspec.Struct):
    reward: float | None
    reward_breakdown: dict[str, float | None] | None = None


class _Simulation(msgspec.Struct):
    task_id: str | int
    id: str | None = None
    trial: logs.Count | None = None
    start_time: str | None = None
    duration: logs.Amount | None = None
    termination_reason: str | None = None
    agent_cost: float | None = None
    reward_info: _Reward | None = None
    messages: list[_Message] | None = None


class _Party(msgspec.Struct):
    implementation: str | None = None
    llm: str | None = None
    llm_args: dict[str, Any] | None = None


class _Environment(msgspec.Struct):
    domain_name: str | None = None


class _Info(msgspec.Struct):
    agent_info: _Party
    user_info: _Party | None = None
    environment_info: _Environment | None = None


class _Entry(msgspec.Struct):
    id: str


class _Results(msgspec.Struct):
    info: _Info
    timestamp: str | None = None
    simulations: list[msgspec.Raw] | None = None
    simulation_index: list[_Entry] | None = None


class Tau2BenchFormat(Format):
    name = "tau2-bench"
    description = "The results of τ²-bench"
    raw_scores = True

    def detect(self, file: File) -> bool:
        shapes = (
            {"info", "simulations"},
            {"info", "simulation_index"},
            {"termination_reason", "reward_info"},
        )
        return file.json_kind == "object" and any(shape <= file.keys for shape in shapes)

    def read(self, file: File, reading: Reading) -> Iterator[Found]:
        whole = "termination_reason" not in file.keys
        header = file if whole else file.nearby("../results.json")
        if header is None:
            raise TrialbookError(
                f"{file.name} is one simulation of τ²-bench. Its run's results.json must lie a folder up."
            )
        results: _Results = header.decode(_Results)
        reading.started = logs.moment(results.timestamp)
        agent, user = results.info.agent_info, results.info.user_info or _Party()
        domain = (results.info.environment_info or _Environment()).domain_name
        settings = {"llm_args": agent.llm_args or {}, "user": user.llm}
        never_ran = 0
        for simulation in _simulations(file, results, reading) if whole else [file.decode(_Simulation)]:
            never_ran += simulation.termination_reason == "infrastructure_error"
            yield Found(_trial(simulation, agent, domain), simulation.id, settings, header.name)
        if never_ran:
            reading.note(
                "headline-differs",
                Plural(
                    "{file}: τ²-bench leaves {count:,} infrastructure error out of its own figures, as "
                    "--errors exclude does.",
                    "{file}: τ²-bench leaves {count:,} infrastructure errors out of its own figures, as "
                    "--errors exclude does.",
                    count=never_ran,
                    file=file.name,
                ),
            )


def _simulations(file: File, results: _Results, reading: Reading) -> Iterator[_Simulation]:
    for number, raw in enumerate(results.simulations or (), 1):
        yield parse(raw, _Simulation, f"{file.name}, simulation {number}", notices=file.place.notices)
    if results.simulations:
        return
    if not results.simulation_index:
        reading.note("no-samples", Message("{file} lists no simulations.", file=file.name))
    for entry in results.simulation_index or ():
        stored = file.nearby(f"simulations/{entry.id}.json") if "/" not in entry.id else None
        if stored is None:
            raise TrialbookError(
                f"{file.name} lists simulations/{entry.id}.json, which is missing. Restore it."
            )
        if reading.alone:
            yield stored.decode(_Simulation)


def _trial(simulation: _Simulation, agent: _Party, domain: str | None) -> Trial:
    task = f"{domain}/{simulation.task_id}" if domain else str(simulation.task_id)
    trial = Trial("", task, simulation.trial, model=agent.llm, domain=domain, seconds=simulation.duration)
    trial.harness, trial.effort = agent.implementation, logs.effort_in(agent.llm_args)
    trial.cost_usd, trial.started = logs.price(simulation.agent_cost), logs.moment(simulation.start_time)
    graded = simulation.reward_info or _Reward(None)
    if graded.reward is not None:
        trial.reward, trial.passed = graded.reward, abs(graded.reward - 1) <= 1e-6
    parts = graded.reward_breakdown or {}
    trial.verdicts = [Verdict(name.lower(), value == 1) for name, value in parts.items() if value is not None]
    status = _STATUSES.get(simulation.termination_reason or "user_stop", "agent_error")
    if status != "ok":
        trial.status, trial.error = "ok" if trial.passed else status, simulation.termination_reason

    messages = simulation.messages or []
    usages = [message.usage for message in messages if message.role == "assistant" and message.usage]
    trial.input_tokens = logs.total(usage.prompt_tokens for usage in usages)
    trial.output_tokens = logs.total(usage.completion_tokens for usage in usages)
    # The conversation opens with a fixed greeting that no model wrote.
    greeted = (
        bool(messages)
        and messages[0].role == "assistant"
        and not (messages[0].tool_calls or messages[0].usage)
    )
    logs.take_steps(trial, conversation(trial, messages[greeted:]))
    return trial
