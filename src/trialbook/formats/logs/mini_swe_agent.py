"""mini-swe-agent trajectories. A trajectory has no outcome, so it takes that of its SWE-bench report.

Version 1 writes each command into the text of a reply, and its output as the user's next message. Version 2
lists the commands under `extra.actions`, and keeps the messages in the form of the model's API.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from trialbook.formats.base import Format, Found, Reading
from trialbook.formats.files import File
from trialbook.formats.logs import common as logs
from trialbook.formats.logs import swe_bench
from trialbook.formats.logs.conversation import (
    Conversation,
    amount,
    field_of,
    read_messages,
    records_in,
    text,
    tokens_in,
)
from trialbook.records.messages import Message
from trialbook.records.transcript import ChatMessage
from trialbook.records.trial import Step, Trial

_COMMAND = re.compile(r"```(?:mswea_bash_command|bash)[ \t\r]*\n(.*?)\n```", re.DOTALL)
_RETURN_CODE = re.compile(r"<returncode>(-?\d{1,9})</returncode>")
_TIMED_OUT = "The last command <command>"
_SUBMITS = re.compile("COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT|MINI_SWE_AGENT_FINAL_OUTPUT")
#: Where a run is saved, and how it is started, does not define its agent.
_INCIDENTAL = ("output_path", "mode", "confirm_exit")


class _Response(msgspec.Struct):
    usage: Any = None


class _Action(msgspec.Struct):
    command: Any = None
    tool_call_id: str | None = None


class _Extra(msgspec.Struct):
    actions: list[_Action] | None = None
    response: _Response | str | None = None
    returncode: int | None = None


class _Message(msgspec.Struct):
    role: str | None = None
    type: str | None = None
    content: Any = None
    tool_call_id: str | None = None
    call_id: str | None = None
    #: A reply of the Responses API is kept whole, and has its usage here.
    usage: Any = None
    extra: _Extra | None = None

    @property
    def is_reply(self) -> bool:
        return self.role == "assistant" or (self.role is None and self.type != "function_call_output")

    @property
    def used(self) -> Any:
        response = self.extra.response if self.extra else None
        return response.usage if isinstance(response, _Response) else self.usage


class _Stats(msgspec.Struct):
    instance_cost: float | None = None


class _Info(msgspec.Struct):
    exit_status: str | None = None
    submission: str | None = None
    mini_version: str | None = None
    model_stats: _Stats | None = None
    config: dict[str, Any] | None = None


class _Trajectory(msgspec.Struct):
    messages: list[_Message]
    info: _Info
    instance_id: str | int | None = None


@dataclass(frozen=True, slots=True)
class _Command:
    text: Any
    call_id: str | None
    #: The places of the reply that gave it and of the message with its output.
    reply: int
    result: int | None
    #: None if the trajectory does not say.
    failed: bool | None


class MiniSweAgentFormat(Format):
    name = "mini-swe-agent"
    description = "The trajectories of mini-swe-agent"
    takes_reports = True

    def detect(self, file: File) -> bool:
        if file.json_kind == "array":
            return file.base.endswith(".traj.json") and {"role", "content"} <= file.keys
        if file.json_kind != "object" or not {"info", "messages"} <= file.keys:
            return False
        top = file.decode(dict[str, msgspec.Raw])
        if "trajectory_format" in top:
            return b"mini-swe-agent" in bytes(top["trajectory_format"])
        return b'"model_stats"' in bytes(top["info"]) and "trajectory" not in top

    def read(self, file: File, reading: Reading) -> Iterator[Found]:
        # The very first versions saved only the list of messages.
        bare = file.json_kind == "array"
        log = _Trajectory(file.decode(list[_Message]), _Info()) if bare else file.decode(_Trajectory)
        info, commands = log.info, list(_commands(log))
        task = file.stem.removesuffix(".traj") if log.instance_id is None else str(log.instance_id)
        # A batch run writes `RUN/ID/ID.traj.json`, and a leaderboard entry has `RUN/trajs/ID/`.
        depth = int(file.folders[-1:] == (task,))
        depth += file.folders[: len(file.folders) - depth][-1:] == ("trajs",)
        trial = _reported(file, task, "../" * depth) or Trial("", task)
        if trial.passed is None:
            reading.ungraded = True
            reading.note(
                "no-outcomes",
                Message(
                    "A mini-swe-agent trajectory holds no outcome. Without its SWE-bench report, it is "
                    "neither a pass nor a failure."
                ),
            )
        model, agent = field_of(info.config, "model"), field_of(info.config, "agent")
        options = field_of(model, "model_kwargs")
        trial.model, trial.harness = text(field_of(model, "model_name")), "mini-swe-agent"
        trial.effort = logs.effort_in(options if isinstance(options, dict) else None) or text(
            field_of(options, "reasoning", "effort")
        )
        trial.cost_usd = logs.price((info.model_stats or _Stats()).instance_cost)
        if info.exit_status:
            trial.columns["exit_status"] = info.exit_status
        _take_usage(trial, log.messages)
        failures = [command.failed for command in commands]
        logs.take_counts(trial, len(commands), None if None in failures else failures.count(True))
        settings = {
            "model": options,
            "agent": {k: v for k, v in agent.items() if k not in _INCIDENTAL}
            if isinstance(agent, dict)
            else None,
            "version": info.mini_version,
        }
        run = "/".join(file.folders[: len(file.folders) - depth])
        complete = partial(_complete, file, log, commands)
        yield Found(swe_bench.with_repository(trial), settings=settings, run=run, complete=complete)


def _reported(file: File, task: str, run: str) -> Trial | None:
    """The instance's own report, if it lies beside the trajectory or in the run's `logs`.

    Reports in other places are joined later, if they are among the files that are read.
    """
    if not re.fullmatch(r"\w[\w.-]{0,200}", task, re.ASCII):
        return None
    beside = [f"{task}.report.json", *(["report.json"] if file.folders[-1:] == (task,) else [])]
    for path in (*beside, f"{run}logs/{task}/report.json"):
        if (report := file.nearby(path)) and (trial := swe_bench.instance_in(report, task)):
            return trial
    return None


def _take_usage(trial: Trial, messages: list[_Message]) -> None:
    """A sum is known only if every call has its count."""
    calls = [tokens_in(m.used) for m in messages if m.is_reply or (m.extra and m.extra.response)]
    trial.input_tokens, trial.output_tokens = (
        logs.total(call[at] for call in calls) if all(call[at] is not None for call in calls) else None
        for at in (0, 1)
    )
    if trial.input_tokens is not None:
        trial.cached_tokens = logs.total(cached for _, _, cached in calls)


def _commands(log: _Trajectory) -> Iterator[_Command]:
    messages = log.messages
    for at, message in enumerate(messages):
        actions = message.extra.actions if message.extra else None
        if actions is None and message.role == "assistant":
            blocks = _COMMAND.findall(logs.text_of(message.content) or "")
            ran = at + 1 < len(messages) and _failed(messages[at + 1]) is not None
            # A reply with none or several is refused, unless the run had a pattern of its own.
            actions = [_Action(blocks[0].strip())] if len(blocks) == 1 else [_Action()] if ran else []
        if not message.is_reply:
            continue
        for place, action in enumerate(actions or (), at + 1):
            result = messages[place] if place < len(messages) else None
            if result and (
                result.is_reply
                or result.role == "exit"
                or (result.tool_call_id or result.call_id) != action.tool_call_id
            ):
                result = None
            failed = _failed(result) if result else None
            # The command that submits ends the run, and is listed as if it had not run.
            last = not any(later.is_reply for later in messages[at + 1 :]) if failed is not False else False
            if last and log.info.exit_status in (None, "Submitted") and _SUBMITS.search(str(action.command)):
                failed = False
            yield _Command(action.command, action.tool_call_id, at, place if result else None, failed)


def _failed(result: _Message) -> bool | None:
    if result.extra and result.extra.returncode is not None:
        return result.extra.returncode != 0
    said = logs.text_of(result.content) or ""
    if code := _RETURN_CODE.match(said):
        return int(code[1]) != 0
    return True if said.startswith(_TIMED_OUT) else None


def _complete(file: File, log: _Trajectory, commands: list[_Command], trial: Trial) -> None:
    whole = file.decode(Any)
    talk = Conversation(trial)
    results: dict[int | None, tuple[Step, _Command]] = {}
    for at, raw in enumerate(whole if isinstance(whole, list) else whole["messages"]):
        response = field_of(raw, "extra", "response")
        if log.messages[at].is_reply:
            _take_reply(talk, raw, raw.get("extra"), response or raw)
            for command in (command for command in commands if command.reply == at):
                step = Step("tool", "bash", {"command": command.text}, call_id=command.call_id)
                talk.step(step)
                results[command.result] = step, command
        elif raw.get("role") != "exit":
            if isinstance(response, dict):
                # A reply that could not be parsed is paid for, and is then left out of the history.
                before = talk.last
                _take_reply(talk, _choice(response) or response, raw["extra"], response)
                talk.last = before
            for message in read_messages([raw]):
                position = talk.say(message)
                trial.prompt = trial.prompt or (message.content if message.role == "user" else None)
                if at in results:
                    step, command = results[at]
                    step.output, step.message = message.content, position
                    step.error = (message.content or "error") if command.failed else None
                    message.is_error = bool(command.failed) and message.role == "tool"
    # After an exception, version 1 writes its text where the submission would be.
    submitted = log.info.exit_status == "Submitted"
    trial.answer = (log.info.submission if submitted else None) or trial.answer


def _choice(response: Any) -> dict[str, Any]:
    choices = records_in(field_of(response, "choices"))
    return next(iter(records_in([choice.get("message") for choice in choices])), {})


def _take_reply(talk: Conversation, raw: dict[str, Any], extra: Any, response: Any) -> None:
    # Version 1 keeps only the text in the history, and the reasoning in the response.
    given = {"output": raw["output"]} if "output" in raw else _choice(response) | raw
    reply, *others = read_messages([given]) or [ChatMessage("assistant")]
    step = talk.model_call(response=response)
    step.started = amount(field_of(response, "created") or field_of(response, "created_at"))
    step.cost_usd = logs.price(amount(field_of(extra, "cost") or field_of(response, "usage", "cost")))
    step.output, step.message = reply.content, talk.say(reply)
    talk.step(step)
    talk.trial.answer = reply.content or talk.trial.answer
    for message in others:
        talk.say(message)
