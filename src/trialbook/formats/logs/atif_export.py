"""Writes a trial as an ATIF trajectory, and reads such a trajectory back as the same trial.

ATIF's own fields hold all that they can, so that other tools see it. The rest is under `extra.trialbook`:
each message's place in the tree and any field that ATIF's would give back changed, and at the root the
trial's facts and its steps. No text is written twice.
"""

import base64
import dataclasses
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec

from trialbook.formats.base import Found
from trialbook.formats.files import File
from trialbook.formats.logs import common as logs
from trialbook.formats.logs.atif_schema import Result, Trajectory, Turn
from trialbook.records.errors import TrialbookError
from trialbook.records.transcript import Attachment, ChatMessage
from trialbook.records.trial import Step, Trial
from trialbook.tables.jsontext import parse

Json = dict[str, Any]

_VERSION, _VERSION_WITH_AUDIO = "ATIF-v1.7", "ATIF-v1.8"
#: The media types that ATIF takes as a part of a message. Other files go into `extra`.
_MEDIA = frozenset(
    {f"image/{kind}" for kind in ("jpeg", "png", "gif", "webp")}
    | {f"audio/{kind}" for kind in ("wav", "mpeg", "mp4", "aac", "ogg", "flac", "webm", "aiff")}
)
_SOURCES = {"system": "system", "user": "user", "assistant": "agent"}
_CHANGEABLE = ("content", "reasoning", "tool_calls", "tool_call_id", "is_error")
_FLAT = ("criteria_met", "criteria_total", "gate")


class _Facts(msgspec.Struct):
    trial: Trial
    criteria_met: float | None = None
    criteria_total: float | None = None
    gate: bool | None = None
    #: The steps that the messages show. The others are turns of their own.
    steps: msgspec.Raw = msgspec.Raw(b"[]")
    #: Whether the prompt is the text of the user's first turn.
    prompt_in_turn: bool = True


def to_atif(trial: Trial, row: dict[str, Any]) -> Json:
    """The trial as a trajectory. `row` is its row of the trial table."""
    return _Writer(trial).write(row)


class _Writer:
    def __init__(self, trial: Trial) -> None:
        self.trial, self.messages, self.steps = trial, trial.messages, trial.steps
        #: By a message's position: the model step that gave it, and the tool step that it is the result of.
        self.replies: dict[int, int] = {}
        self.results: dict[int, int] = {}
        #: The message and the call in it that asked for each tool step.
        self.asked: dict[int, tuple[int, int]] = {}
        #: The turn or the result that was written for each message.
        self.written: dict[int, Json] = {}
        self._match_steps()

    def _match_steps(self) -> None:
        calls: dict[tuple[str | None, str], list[tuple[int, int]]] = defaultdict(list)
        for position, message in enumerate(self.messages):
            for at, call in enumerate(message.tool_calls if message.role == "assistant" else ()):
                calls[call.id, call.name].append((position, at))
        for number, step in enumerate(self.steps):
            if (shown := self._message_of(step)) and step.message is not None:
                if step.kind == "model" and shown.role == "assistant":
                    self.replies.setdefault(step.message, number)
                elif step.kind == "tool" and shown.role == "tool":
                    self.results.setdefault(step.message, number)
            if step.kind == "tool" and calls[step.call_id, step.name]:
                self.asked[number] = calls[step.call_id, step.name].pop(0)

    def _message_of(self, step: Step) -> ChatMessage | None:
        known = step.message is not None and 0 <= step.message < len(self.messages)
        return self.messages[step.message or 0] if known else None

    def write(self, row: Json) -> Json:
        trial = self.trial
        main, *others = self._chains() or [[]]
        turns = self._turns(main)
        branches = [(chain, self._turns(chain)) for chain in others]
        shown = {*self.replies.values(), *self.results.values(), *self.asked}
        # A step that only groups others is no turn. Other tools would take it for a call.
        shown |= {number for number, step in enumerate(self.steps) if step.kind == "agent"}
        turns = self._with_other_steps(turns, shown)
        if not self.messages:
            turns.insert(
                0, _known({"source": "user", "message": trial.prompt or "", "timestamp": _iso(trial.started)})
            )
            if trial.answer is not None and not (self.steps and self.steps[-1].output == trial.answer):
                turns.append({"source": "agent", "message": trial.answer})
        totals = {
            "total_prompt_tokens": trial.input_tokens,
            "total_completion_tokens": trial.output_tokens,
            "total_cached_tokens": trial.cached_tokens,
            "total_cost_usd": trial.cost_usd,
            "total_steps": len(turns),
        }
        in_turn = trial.prompt == _prompt_in(
            msgspec.convert([t for t in turns if t["source"] == "user"][:1], list[Turn])
        )
        bare = dataclasses.replace(trial, steps=[], messages=[], prompt=None if in_turn else trial.prompt)
        facts: Json = _known(msgspec.to_builtins(bare)) | (
            {"expected_actions": []} if trial.expected_actions == [] else {}
        )
        own = {"trial": facts, **{name: row[name] for name in _FLAT}, "prompt_in_turn": in_turn}
        own["steps"] = [self._step_facts(number) for number in sorted(shown)]
        nested = [self._branch(number, *branch) for number, branch in enumerate(branches, 1)]
        return self._trajectory(turns, trial.harness or trial.system, trial.model) | _known(
            {
                "subagent_trajectories": nested,
                "final_metrics": _known(totals),
                "extra": {"trialbook": _known(own)},
            }
        )

    def _trajectory(self, turns: list[Json], agent: str, model: str | None) -> Json:
        trial = self.trial
        audio = any(file.type.startswith("audio/") for each in self.messages for file in each.attachments)
        return {
            "schema_version": _VERSION_WITH_AUDIO if audio else _VERSION,
            "session_id": f"{trial.system}/{trial.task}/{trial.trial}",
            "agent": _known({"name": agent, "version": "unknown", "model_name": model}),
            "steps": [{"step_id": number, **turn} for number, turn in enumerate(turns, 1)],
        }

    def _around(self, number: int | None) -> Iterator[int]:
        """The steps that a step is nested in, from the inside out."""
        seen = {number}
        outer = None if number is None else self.steps[number].parent
        while outer is not None and 0 <= outer < len(self.steps) and outer not in seen:
            seen.add(outer)
            yield outer
            outer = self.steps[outer].parent

    def _chains(self) -> list[list[int]]:
        """Splits the tree of messages into chains. The first has the most replies of the outermost agent."""
        depths = {position: len(list(self._around(number))) for position, number in self.replies.items()}
        outermost = min(depths.values(), default=0)
        ranks: list[tuple[int, int, int]] = []
        for position, message in enumerate(self.messages):
            replies, length, _ = (0, 0, 0) if message.parent is None else ranks[message.parent]
            ranks.append((replies + (depths.get(position) == outermost), length + 1, position))
        chains, taken = [], set()
        for _, _, end in sorted(ranks, reverse=True):
            chain: list[int] = []
            at: int | None = end
            while at is not None and at not in taken:
                taken.add(at)
                chain.append(at)
                at = self.messages[at].parent
            chains += [chain[::-1]] if chain else []
        return [*chains[:1], *sorted(chains[1:])]

    def _branch(self, number: int, chain: list[int], turns: list[Json]) -> Json:
        """A sub-agent or another branch. The result of the tool call that started it refers to it."""
        name = f"branch-{number}"
        first = next((self.replies[position] for position in chain if position in self.replies), None)
        around = [self.steps[at] for at in self._around(first)]
        agent = next(
            (step.name for step in around if step.kind == "agent"), self.trial.harness or self.trial.system
        )
        caller = next((at for at in self._around(first) if self.steps[at].kind == "tool"), None)
        position = None if caller is None else self.steps[caller].message
        if position is not None and position in self.results and position not in chain:
            self.written[position].setdefault("subagent_trajectory_ref", []).append({"trajectory_id": name})
        model = self.trial.model if first is None else self.steps[first].name
        parent = self.messages[chain[0]].parent
        note = (
            None
            if parent is None
            else f"This branch follows the message whose extra.trialbook.position is {parent}."
        )
        return self._trajectory(turns, agent, model) | _known({"trajectory_id": name, "notes": note})

    def _turns(self, chain: list[int]) -> list[Json]:
        turns: list[Json] = []
        for position in chain:
            if self.messages[position].role != "tool":
                turns.append(self._turn(position))
                continue
            if not turns or turns[-1]["source"] == "user":
                turns.append({"source": "system", "message": ""})
            result = self._result(position, turns[-1])
            turns[-1].setdefault("observation", {"results": []})["results"].append(result)
        return turns

    def _turn(self, position: int) -> Json:
        message = self.messages[position]
        turn: Json = {"source": _SOURCES[message.role], "message": _content(message) or ""}
        if message.role == "assistant":
            calls = [
                _call(call.id or f"call-{position}-{at}", call.name, call.arguments)
                for at, call in enumerate(message.tool_calls)
            ]
            turn |= _known({"reasoning_content": message.reasoning, "tool_calls": calls})
            if position in self.replies:
                turn |= _model_fields(self.steps[self.replies[position]])
        return self._placed(position, turn, msgspec.convert(turn, Turn).as_message())

    def _result(self, position: int, turn: Json) -> Json:
        message, number = self.messages[position], self.results.get(position)
        # ATIF lets a result name only a call of its own turn.
        names = [
            message.tool_call_id,
            "call-{}-{}".format(*self.asked[number]) if number in self.asked and number is not None else None,
        ]
        ids = {call["tool_call_id"] for call in turn.get("tool_calls", ())}
        result = _known(
            {"source_call_id": next((n for n in names if n in ids), None), "content": _content(message)}
        )
        result["extra"] = {"is_error": True} if message.is_error else {}
        if number is not None:
            step = self.steps[number]
            result["extra"] |= _known({"timestamp": _iso(step.started), **_duration(step)})
        return self._placed(position, result, msgspec.convert(result, Result).as_message())

    def _placed(self, position: int, written: Json, read: ChatMessage) -> Json:
        """Adds the message's place, and what it takes to make the message of what would be `read`."""
        message = self.messages[position]
        own: Json = {"position": position, "parent": message.parent}
        for name in _CHANGEABLE:
            if getattr(read, name) != getattr(message, name):
                own[name] = msgspec.to_builtins(getattr(message, name))
        if read.attachments != message.attachments:
            own["attachments"] = [
                {
                    "type": file.type,
                    "name": file.name,
                    "url": file.url,
                    "data": file.data is not None,
                    "in_part": True,
                }
                if _is_part(file)
                else msgspec.to_builtins(file)
                for file in message.attachments
            ]
        written.setdefault("extra", {})["trialbook"] = own
        self.written[position] = written
        return written

    def _with_other_steps(self, turns: list[Json], shown: set[int]) -> list[Json]:
        """Puts in a turn for each step that no message shows, before the turn of the next model call."""
        others = [number for number in reversed(range(len(self.steps))) if number not in shown]
        merged: list[Json] = []
        for turn in turns:
            reply = self.replies.get(turn.get("extra", {}).get("trialbook", {}).get("position"), -1)
            while others and others[-1] < reply:
                merged.append(_step_turn(self.steps[others[-1]], others.pop()))
            merged.append(turn)
        return merged + [_step_turn(self.steps[number], number) for number in reversed(others)]

    def _step_facts(self, number: int) -> Json:
        step = self.steps[number]
        facts: Json = {"position": number, **_fields(step)}
        if (
            (message := self._message_of(step))
            and message.content is not None
            and message.content == step.output
        ):
            del facts["output"]
            facts["output_in_message"] = True
        if number in self.asked and step.input is not None:
            position, at = self.asked[number]
            if msgspec.to_builtins(self.messages[position].tool_calls[at].arguments) == step.input:
                del facts["input"]
                facts["input_in_call"] = [position, at]
        return facts


def _fields(step: Step) -> Json:
    return {name: value for name, value in msgspec.to_builtins(step).items() if value is not None}


def _step_turn(step: Step, number: int) -> Json:
    extra = _fields(step) | {"position": number}
    text = step.output if isinstance(step.output, str | None) else msgspec.json.encode(step.output).decode()
    if (text or None) == step.output:
        extra.pop("output", None)
    if step.kind == "model":
        return {"source": "agent", "message": text or "", **_model_fields(step), "extra": extra}
    if isinstance(step.input, dict):
        del extra["input"]
    else:
        extra["input"] = step.input
    call = _call(step.call_id or f"call-{number + 1}", step.name, step.input)
    result = _known({"source_call_id": call["tool_call_id"], "content": text})
    turn = {"source": "agent", "message": "", "timestamp": _iso(step.started), "llm_call_count": 0}
    return _known(turn) | {"tool_calls": [call], "observation": {"results": [result]}, "extra": extra}


def _model_fields(step: Step) -> Json:
    metrics = {
        "prompt_tokens": step.input_tokens,
        "completion_tokens": step.output_tokens,
        "cached_tokens": step.cached_tokens,
        "cost_usd": step.cost_usd,
        "extra": _duration(step) or None,
    }
    fields = {"timestamp": _iso(step.started), "model_name": step.name, "metrics": _known(metrics) or None}
    return _known(fields) | {"llm_call_count": 1}


def _duration(step: Step) -> Json:
    return {} if step.seconds is None else {"duration_ms": round(step.seconds * 1000, 3)}


def _call(call_id: str, name: str, arguments: Any) -> Json:
    if not isinstance(arguments, dict):
        arguments = {} if arguments is None else {"input": arguments}
    return {"tool_call_id": call_id, "function_name": name, "arguments": arguments}


def _is_part(file: Attachment) -> bool:
    return file.type in _MEDIA and (file.data is not None or bool(file.url))


def _content(message: ChatMessage) -> str | list[Json] | None:
    """Images and audio are `data:` URLs, so that a trajectory stays one file."""
    parts: list[Json] = []
    for file in filter(_is_part, message.attachments):
        path = (
            file.url
            if file.data is None
            else f"data:{file.type};base64,{base64.b64encode(file.data).decode()}"
        )
        parts.append({"type": file.type.partition("/")[0], "source": {"media_type": file.type, "path": path}})
    if not parts:
        return message.content
    return [{"type": "text", "text": message.content}, *parts] if message.content else parts


def _iso(moment: float | None) -> str | None:
    try:
        return None if moment is None else datetime.fromtimestamp(moment, UTC).isoformat()
    except (ValueError, OverflowError, OSError):
        return None


def _known(values: Json) -> Json:
    return {name: value for name, value in values.items() if value is not None and value != []}


def _prompt_in(turns: list[Turn]) -> str | None:
    return next((logs.text_of(turn.message) for turn in turns if turn.source == "user"), None)


def read_back(trajectory: Trajectory, file: File) -> Found | None:
    """The trial that the trajectory was made from, or None if trialbook did not write it."""
    facts = parse(trajectory.extra.trialbook, _Facts | None, file.name) if trajectory.extra else None
    if facts is None:
        return None
    return Found(
        facts.trial,
        facts.trial.columns.pop("trial_id", None),
        run="/".join(file.folders),
        cells={name: getattr(facts, name) for name in _FLAT},
        complete=partial(_restore, trajectory, facts, file.name),
    )


def _restore(trajectory: Trajectory, facts: _Facts, name: str, trial: Trial) -> None:
    branches = parse(trajectory.subagent_trajectories, list[Trajectory] | None, name) or ()
    if facts.prompt_in_turn:
        trial.prompt = _prompt_in(trajectory.steps)
    try:
        placed = {}
        for turn in (turn for each in (trajectory, *branches) for turn in each.steps):
            for holder in (turn, *turn.results):
                if own := (holder.extra or {}).get("trialbook"):
                    placed[own["position"]] = _own_message(holder.as_message(), own)
        trial.messages = [placed[position] for position in range(len(placed))]
        if any(m.parent is not None and not 0 <= m.parent < at for at, m in enumerate(trial.messages)):
            raise ValueError("a message follows none that is before it")
        steps = [_shown_step(fields, trial.messages) for fields in parse(facts.steps, list[Json], name)]
        steps += [_other_step(turn) for turn in trajectory.steps if "kind" in (turn.extra or {})]
        # The first release wrote the steps in order, and without positions.
        trial.steps = msgspec.convert(sorted(steps, key=lambda step: step.get("position", 0)), list[Step])
    except (msgspec.ValidationError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise TrialbookError(f"{name}: a step's 'extra' is damaged: {error}. Export it again.") from None


def _own_message(read: ChatMessage, own: Json) -> ChatMessage:
    changes = {name: own[name] for name in (*_CHANGEABLE, "parent") if name in own}
    stated = msgspec.convert({"role": read.role, **changes}, ChatMessage)
    message = dataclasses.replace(read, **{name: getattr(stated, name) for name in changes})
    if "attachments" in own:
        parts, files = list(read.attachments), []
        for fields in own["attachments"]:
            if fields.get("in_part"):
                data = parts.pop(0).data
                fields = fields | {"data": data if fields["data"] else None}
            files.append(msgspec.convert(fields, Attachment))
        message.attachments = tuple(files)
    return message


def _shown_step(fields: Json, messages: list[ChatMessage]) -> Json:
    if fields.get("output_in_message"):
        fields["output"] = messages[fields["message"]].content
    if "input_in_call" in fields:
        position, at = fields["input_in_call"]
        fields["input"] = messages[position].tool_calls[at].arguments
    return fields


def _other_step(turn: Turn) -> Json:
    call = turn.tool_calls[0] if turn.tool_calls else None
    output = next((result.content for result in turn.results), None) if call else turn.message
    return {"input": call.arguments if call else None, "output": output or None, **(turn.extra or {})}
