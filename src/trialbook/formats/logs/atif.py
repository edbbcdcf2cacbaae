"""Reads ATIF, the trajectory format of Harbor."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby
from pathlib import PurePosixPath
from typing import Any

from trialbook.formats.base import Format, Found, Reading
from trialbook.formats.files import File
from trialbook.formats.logs import atif_export
from trialbook.formats.logs import common as logs
from trialbook.formats.logs.atif_schema import ERROR_MARKS, Agent, Loader, Result, Totals, Trajectory, Turn
from trialbook.formats.logs.conversation import Conversation, amount, field_of, records_in, text
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Message
from trialbook.records.transcript import ChatMessage
from trialbook.records.trial import Step, Trial
from trialbook.tables.jsontext import parse

#: A trajectory and those that continue it, each with its file.
Parts = list[tuple[File, Trajectory]]

#: Sub-agents in files of their own may be nested this deep.
_DEEPEST = 50


class AtifFormat(Format):
    name = "atif"
    description = "Trajectories in ATIF"
    raw_scores = True

    def detect(self, file: File) -> bool:
        return file.json_kind == "object" and {"agent", "steps"} <= file.keys and "task" not in file.keys

    def read(self, file: File, reading: Reading) -> Iterator[Found]:
        trajectory: Trajectory = file.decode(Trajectory)
        if exported := atif_export.read_back(trajectory, file):
            yield exported
            return
        agent = trajectory.agent or Agent()
        trial = Trial("", trajectory.session_id or file.stem, model=agent.model_name, harness=agent.name)
        take_totals(trial, [trajectory])
        reading.ungraded = True
        reading.note(
            "no-outcomes",
            Message(
                "An ATIF trajectory holds no outcome. Give the folder of its job to get one.",
            ),
        )
        yield Found(trial, trajectory.session_id, complete=partial(_complete, file, trajectory, reading))


def _complete(file: File, trajectory: Trajectory, reading: Reading, trial: Trial) -> None:
    take_transcript([read_parts(file, trajectory)], reading, trial)


def read_parts(file: File, first: Trajectory | None = None) -> Parts:
    """The trajectory, and those that continue it."""
    parts: dict[str, tuple[File, Trajectory]] = {}
    current: File | None = file
    while current and current.name not in parts:
        part = first if first and not parts else current.decode(Trajectory)
        parts[current.name] = current, part
        current.release()
        following = (part.continued_trajectory_ref or "").rpartition("/")[2]
        current = current.nearby(following) if following else None
    return list(parts.values())


def take_totals(trial: Trial, parts: list[Trajectory]) -> None:
    """Sets the counts of steps, and the totals that the trial does not have yet."""
    own = [
        turn for part in parts for turn in part.steps if turn.source == "agent" and not turn.is_copied_context
    ]
    extras = [
        extra for turn in own for extra in (turn.extra, *(result.extra for result in turn.results)) if extra
    ]
    failed = None
    if any(mark in extra for extra in extras for mark in ERROR_MARKS):
        failed = sum(turn.failed(turn.result_of(call)) for turn in own for call in turn.tool_calls or ())
    logs.take_counts(trial, sum(len(turn.tool_calls or ()) for turn in own), failed)

    totals = parts[-1].final_metrics or Totals()
    metrics = [turn.metrics for turn in own if turn.metrics]
    if trial.input_tokens is None and trial.output_tokens is None:
        trial.input_tokens = totals.total_prompt_tokens or logs.total(m.prompt_tokens for m in metrics)
        trial.output_tokens = totals.total_completion_tokens or logs.total(
            m.completion_tokens for m in metrics
        )
        trial.cached_tokens = totals.total_cached_tokens or logs.total(m.cached_tokens for m in metrics)
    trial.cost_usd = trial.cost_usd or logs.price(totals.total_cost_usd)


def take_transcript(stages: list[Parts], reading: Reading, trial: Trial) -> None:
    """Sets the messages, the steps, the prompt and the answer. Each stage is a conversation of its own."""
    walk = _Walk(trial, reading, {file.name for parts in stages for file, _ in parts})
    for parts in stages:
        walk.read(parts, depth=0)
    trial.tools_offered = any(
        part.agent and part.agent.tool_definitions for parts in stages for _, part in parts
    )
    turns = [t for parts in stages for _, part in parts for t in part.steps if not t.is_copied_context]
    trial.prompt = next((logs.text_of(turn.message) for turn in turns if turn.source == "user"), None)
    said = (t for t in reversed(turns) if t.source == "agent" and t.message and not t.tool_calls)
    trial.answer = next((logs.text_of(turn.message) for turn in said), None)


class _Walk:
    """Goes through trajectories and those of their sub-agents, each once."""

    def __init__(self, trial: Trial, reading: Reading, seen: set[str]) -> None:
        self.trial, self.reading, self.seen, self.talk = trial, reading, seen, Conversation(trial)

    def read(self, parts: Parts, depth: int) -> None:
        talk = self.talk
        talk.last = None
        for file, part in parts:
            if part.steps and (part.steps[0].is_copied_context or part.steps[0].source == "system"):
                talk.last = None
            listed = parse(part.subagent_trajectories, list[Trajectory] | None, f"{file.name}, sub-agents")
            embedded, load = dict(enumerate(listed or ())), partial(content_beside, file)
            # Claude Code writes its sub-agents' turns among its own.
            ends: dict[str | None, int | None] = {None: talk.last}
            for copied, turns in groupby(part.steps, lambda turn: bool(turn.is_copied_context)):
                if copied:
                    history = [message for turn in turns for message in _messages(turn, load)]
                    talk.resend(history, [] if (end := ends[None]) is None else [end])
                    ends[None] = talk.last
                    continue
                for turn in turns:
                    aside = field_of(turn.extra, "is_sidechain")
                    chain = str(field_of(turn.extra, "agent_id")) if aside else None
                    replaced = field_of(turn.extra, "context_management", "boundary") == "replace"
                    talk.last = None if replaced else ends.get(chain)
                    callers = self._turn(turn, part.agent or Agent(), load)
                    ends[chain] = talk.last
                    for result, caller in callers:
                        for reference in records_in(result.subagent_trajectory_ref):
                            self._subagent(self._find(reference, file, embedded), caller, depth)
            for unnamed in embedded.values():
                self._subagent([(file, unnamed)], talk.within, depth)
            talk.last = ends[None]

    def _turn(self, turn: Turn, agent: Agent, load: Loader) -> list[tuple[Result, int | None]]:
        """Adds the turn. Returns each of its results with the step that a sub-agent in it belongs to."""
        talk, message = self.talk, turn.as_message(load)
        places: list[int] = []
        if turn.source == "agent":
            call = self._model_call(turn, agent) if turn.calls_model else None
            places = talk.reply(message, call)
            talk.waiting.clear()
            if call:
                call.output = message.content or message.reasoning
            elif places:
                self.trial.steps[places[0]].started = logs.moment(text(turn.timestamp))
        elif turn.message or not turn.results:
            talk.say(message)
        calls = list(zip(turn.tool_calls or (), places, strict=False))
        for use, place in calls:
            if turn.failed(turn.result_of(use)):
                self.trial.steps[place].error = "error"
        callers = []
        for result in turn.results:
            answered = [place for use, place in calls if turn.result_of(use) is result]
            callers.append((result, answered[0] if answered else talk.within))
            if not _is_output(result):
                continue
            output = result.as_message(load)
            output.is_error = turn.failed(result)
            position = talk.say(output)
            for step in (self.trial.steps[place] for place in answered):
                step.output, step.message, step.seconds = (
                    output.content,
                    position,
                    _seconds(field_of(result.extra, "duration_ms")),
                )
                step.error = step.error and (output.content or step.error)
        return callers

    def _model_call(self, turn: Turn, agent: Agent) -> Step:
        step = self.talk.model_call(turn.model_name or agent.model_name)
        step.started = logs.moment(text(turn.timestamp))
        if used := turn.metrics:
            step.input_tokens, step.output_tokens = used.prompt_tokens, used.completion_tokens
            step.cached_tokens, step.cost_usd = used.cached_tokens, logs.price(used.cost_usd)
            step.seconds = _seconds(used.extra and used.extra.duration_ms)
        return step

    def _find(self, reference: dict[str, Any], file: File, embedded: dict[int, Trajectory]) -> Parts:
        wanted = reference.get("trajectory_id")
        for at, trajectory in embedded.items():
            if wanted is not None and trajectory.trajectory_id == wanted:
                return [(file, embedded.pop(at))]
        path = text(reference.get("trajectory_path"))
        # The path may be that of the machine which ran the agent.
        found = path and (_beside(file, path) or _beside(file, PurePosixPath(path).name))
        if not found or found.name in self.seen:
            return []
        self.seen.add(found.name)
        try:
            return read_parts(found)
        except TrialbookError as error:
            if not self.reading.options.skip_bad:
                raise
            self.reading.note("skipped-file", Message("Skipped: {error}", error=str(error)))
            return []

    def _subagent(self, parts: Parts, caller: int | None, depth: int) -> None:
        if not parts:
            return
        file, first = parts[0]
        if depth >= _DEEPEST:
            raise TrialbookError(f"{file.name}: its sub-agents are nested more than {_DEEPEST} deep.")
        talk = self.talk
        before, talk.within = talk.within, caller
        talk.within = talk.step(Step("agent", (first.agent or Agent()).name or "agent"))
        self.read(parts, depth + 1)
        talk.within = before


def _messages(turn: Turn, load: Loader) -> list[ChatMessage]:
    return [turn.as_message(load), *(each.as_message(load) for each in turn.results if _is_output(each))]


def _is_output(result: Result) -> bool:
    """A result may do no more than refer to sub-agents."""
    return result.content is not None or result.source_call_id is not None


def _seconds(duration: Any) -> float | None:
    milliseconds = amount(duration)
    return None if milliseconds is None else milliseconds / 1000


def _beside(file: File, path: str) -> File | None:
    """The file at this path in or below the trajectory's folder.

    An agent wrote the path and may have made links, so neither may lead to any other file of the user's.
    """
    relative = PurePosixPath(path)
    if relative.is_absolute() or ".." in relative.parts or not path.isprintable() or len(path.encode()) > 250:
        return None
    found = file.nearby(path)
    if (
        found
        and found.path
        and file.path
        and not found.path.resolve().is_relative_to(file.path.parent.resolve())
    ):
        return None
    return found


def content_beside(file: File, path: str) -> bytes | None:
    found = _beside(file, path)
    return found.read() if found and found.size <= file.limits.json_size else None
