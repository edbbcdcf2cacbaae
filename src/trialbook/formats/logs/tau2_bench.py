"""τ²-bench results: one file, or `results.json` beside a folder of simulations."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import msgspec

from trialbook.formats.base import Format, Found, Reading
from trialbook.formats.files import File
from trialbook.formats.logs import common as logs
from trialbook.formats.logs.conversation import (
    Conversation,
    amount,
    field_of,
    read_messages,
    records_in,
    text,
    tokens_in,
)
from trialbook.models.wire.content import tool_use
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message, Plural
from trialbook.records.transcript import ChatMessage
from trialbook.records.trial import LoggedScore, Status, Step, Trial, Verdict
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
#: By a part of the reward: the key of its checks, and the key in each that says what it expects.
_CHECKS = {
    "communicate": ("communicate_checks", "info"),
    "nl_assertion": ("nl_assertions", "nl_assertion"),
    "env_assertion": ("env_assertions", "env_assertion"),
}


#: Decodes one simulation as the given type.
_Decode = Callable[[Any], Any]


class _Usage(msgspec.Struct):
    prompt_tokens: logs.Count | None = None
    completion_tokens: logs.Count | None = None


class _Message(logs.Turn):
    usage: _Usage | None = None


class _Reward(msgspec.Struct):
    reward: float | None = None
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
    policy: Any = None


class _Info(msgspec.Struct):
    agent_info: _Party = msgspec.field(default_factory=_Party)
    user_info: _Party | None = None
    environment_info: _Environment | None = None


class _Entry(msgspec.Struct):
    id: str


class _Results(msgspec.Struct):
    info: _Info = msgspec.field(default_factory=_Info)
    timestamp: str | None = None
    tasks: msgspec.Raw = msgspec.Raw(b"null")
    simulations: list[msgspec.Raw] | None = None
    simulation_index: list[_Entry] | None = None


class Tau2BenchFormat(Format):
    name = "tau2-bench"
    description = "The results of τ²-bench"
    raw_scores = True

    def detect(self, file: File) -> bool:
        shapes = (
            {"info", "simulations"},
            {"tasks", "simulations"},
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
        tasks = cache(partial(_tasks, results, header.name))
        for decode in _simulations(file, results, reading) if whole else [file.decode]:
            simulation: _Simulation = decode(_Simulation)
            complete = partial(_complete, decode, results.info, tasks)
            never_ran += simulation.termination_reason == "infrastructure_error"
            yield Found(
                _trial(simulation, agent, domain), simulation.id, settings, header.name, complete=complete
            )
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


def _simulations(file: File, results: _Results, reading: Reading) -> Iterator[_Decode]:
    for number, raw in enumerate(results.simulations or (), 1):
        yield partial(parse, raw, name=f"{file.name}, simulation {number}", notices=file.place.notices)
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
            yield stored.decode


def _trial(simulation: _Simulation, agent: _Party, domain: str | None) -> Trial:
    task = f"{domain}/{simulation.task_id}" if domain else str(simulation.task_id)
    trial = Trial(
        "", task, simulation.trial, model=agent.llm, domain=domain, seconds=simulation.duration or None
    )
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
    logs.count_steps(trial, messages[greeted:])
    logs.mark_idle_pass(trial, messages)
    return trial


def _tasks(results: _Results, name: str) -> dict[str, dict[str, Any]]:
    return {str(task.get("id")): task for task in records_in(parse(results.tasks, Any, name))}


def _complete(decode: _Decode, info: _Info, tasks: Callable[[], dict[str, Any]], trial: Trial) -> None:
    simulation = decode(dict[str, Any])
    talk = Conversation(trial)
    # The log does not keep the system prompt, but it keeps the policy that the prompt is made of.
    policy = text(simulation.get("policy")) or text((info.environment_info or _Environment()).policy)
    listed = records_in(simulation.get("messages"))
    if policy and not any(raw.get("role") == "system" for raw in listed):
        talk.say(ChatMessage("system", policy))
    for at, raw in enumerate(listed):
        for each in records_in(raw.get("tool_messages")) or [raw]:
            _take_message(talk, each, first=at == 0)

    actions = field_of(tasks().get(str(simulation.get("task_id"))), "evaluation_criteria", "actions")
    checks = field_of(simulation, "reward_info", "action_checks")
    if checks:
        # These are the actions that the trial was graded by, even if the task has been revised since.
        actions = [check.get("action") for check in records_in(checks)]
    if isinstance(actions, list):
        trial.expected_actions = [
            tool_use(None, action.get("name"), action.get("arguments"))
            for action in records_in(actions)
            if action.get("requestor") != "user"
        ]
    trial.logged_scores = [
        LoggedScore(
            name,
            met=check["met"] if isinstance(check.get("met"), bool) else None,
            expected=logs.text_of(check.get(wanted)),
            reason=text(check.get("justification")),
        )
        for name, (key, wanted) in _CHECKS.items()
        for check in records_in(field_of(simulation, "reward_info", key))
    ]


def _take_message(talk: Conversation, raw: dict[str, Any], first: bool) -> None:
    role = raw.get("role")
    for message in read_messages([raw | {"tool_call_id": raw.get("id"), "is_error": raw.get("error")}]):
        if role == "user":
            # In some domains the user has tools too. Their calls are no steps of the agent.
            calls = records_in(raw.get("tool_calls"))
            message.tool_calls = tuple(
                tool_use(*map(call.get, ("id", "name", "arguments"))) for call in calls
            )
            talk.add(message)
        elif raw.get("requestor") == "user" or (
            first and role == "assistant" and not (raw.get("tool_calls") or raw.get("usage"))
        ):
            talk.say(message)
        elif role == "assistant":
            choice = next(iter(records_in(field_of(raw, "raw_data", "choices"))), raw.get("raw_data"))
            message.reasoning = message.reasoning or text(field_of(choice, "message", "reasoning_content"))
            talk.add(message, _model_call(talk, raw))
        else:
            talk.add(message)


def _model_call(talk: Conversation, raw: dict[str, Any]) -> Step:
    step = talk.model_call(response=raw.get("raw_data"))
    if raw.get("usage"):
        step.input_tokens, step.output_tokens, _ = tokens_in(raw["usage"])
    step.cost_usd, step.seconds = (
        logs.price(amount(raw.get("cost"))),
        amount(raw.get("generation_time_seconds")),
    )
    # A message is stamped when it has arrived.
    if step.seconds is not None and (ended := logs.moment(text(raw.get("timestamp")))):
        step.started = ended - step.seconds
    return step
