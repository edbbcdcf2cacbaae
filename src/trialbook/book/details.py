"""Writes and reads a trial's details: its messages, steps, faults, files and extras."""

import json
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from trialbook.book.schema import ANSWER, REPLY
from trialbook.records.annotation import Annotation, Draw, standing
from trialbook.records.transcript import Attachment, ChatMessage, ToolUse
from trialbook.records.trial import Fault, Step, Trial, Unseen, Verdict

#: A shorter value stays in its row, because an entry in `contents` would take about as much room.
_SHORTEST_SHARED = 48

# A tool's result is shown to the model in this spelling, so that its step and its message share one text.
_to_json = json.JSONEncoder(ensure_ascii=False).encode


def add_details(db: sqlite3.Connection, trial_id: int, trial: Trial) -> None:
    writer = _Writer(db, trial_id, trial.answer)
    # The task's opening has negative positions, which keep it apart from the transcript.
    for position, message in enumerate([*trial.opening, *trial.messages], -len(trial.opening)):
        writer.add_message(position, message)
    for position, step in enumerate(trial.steps):
        writer.add_step(position, step, trial.messages)
    for position, fault in enumerate(trial.fault_log):
        writer.insert("faults", position, fault.kind, fault.detail, fault.reached_agent)
    for position, (name, content) in enumerate(trial.files.items()):
        writer.insert("stored_files", position, name, writer.shared(content))
    if trial.state_json is not None:
        writer.insert("stored_extras", "state", writer.shared(trial.state_json))
    if trial.context is not None:
        writer.insert("stored_extras", "context", writer.shared(_to_json(trial.context)))
    if trial.expected_actions is not None:
        actions = _to_json([asdict(action) for action in trial.expected_actions])
        writer.insert("stored_extras", "expected_actions", writer.shared(actions))
    if trial.tools_offered:
        writer.insert("stored_extras", "tools_offered", "true")
    if trial.unseen or trial.missed_gates:
        add_step_findings(db, trial_id, trial)


def add_step_findings(db: sqlite3.Connection, trial_id: int, trial: Trial) -> None:
    """Stores what the checks of steps could not see, and the gates that a failed agent missed."""
    db.execute(
        "DELETE FROM stored_extras WHERE trial_id = ? AND key IN ('unseen', 'missed_gates')", (trial_id,)
    )
    writer = _Writer(db, trial_id, None)
    if trial.unseen:
        writer.insert("stored_extras", "unseen", _to_json(asdict(trial.unseen)))
    if trial.missed_gates:
        writer.insert(
            "stored_extras", "missed_gates", _to_json([asdict(each) for each in trial.missed_gates])
        )


def read_missed_gates(db: sqlite3.Connection, trial_id: int | None = None) -> dict[int, list[Verdict]]:
    """By the trial's id, for one trial or for all."""
    query = "SELECT trial_id, value FROM extras WHERE key = 'missed_gates'"
    rows = db.execute(query) if trial_id is None else db.execute(f"{query} AND trial_id = ?", (trial_id,))
    return {at: [Verdict(**each) for each in json.loads(text)] for at, text in rows}


class _Writer:
    """Writes the rows of one trial."""

    __slots__ = ("_answer", "_db", "_trial_id")

    def __init__(self, db: sqlite3.Connection, trial_id: int, answer: str | None) -> None:
        self._db, self._trial_id, self._answer = db, trial_id, answer

    def insert(self, table: str, *values: object) -> None:
        self._db.execute(f"INSERT INTO {table} VALUES (?{', ?' * len(values)})", (self._trial_id, *values))

    def add_message(self, position: int, message: ChatMessage) -> None:
        shared = self.shared
        self.insert(
            "stored_messages",
            position,
            message.role,
            self._answer_or_shared(message.content),
            shared(message.reasoning),
            shared(message.tool_call_id),
            int(message.is_error),
            message.parent,
        )
        for at, call in enumerate(message.tool_calls):
            arguments = None if call.arguments is None else _to_json(call.arguments)
            self.insert("stored_tool_calls", position, at, shared(call.id), call.name, shared(arguments))
        for at, file in enumerate(message.attachments):
            content, url = shared(file.data), shared(file.url)
            self.insert("stored_attachments", position, at, file.type, file.name, content, url)

    def add_step(self, position: int, step: Step, messages: list[ChatMessage]) -> None:
        self.insert(
            "stored_steps",
            position,
            step.kind,
            step.name,
            self.shared(_text_or_json(step.input)),
            int(isinstance(step.input, str)),
            REPLY if _repeats_reply(step, messages) else self._answer_or_shared(_text_or_json(step.output)),
            int(isinstance(step.output, str)),
            self.shared(step.error),
            step.seconds,
            step.started,
            step.parent,
            step.input_tokens,
            step.output_tokens,
            step.cached_tokens,
            step.cost_usd,
            self.shared(step.call_id),
            step.message,
        )

    def shared(self, value: str | bytes | None) -> str | bytes | int | None:
        """A short value itself, or the id of a long one in `contents`, where it is added if it is new."""
        if value is None:
            return None
        data = value.encode() if isinstance(value, str) else value
        if len(data) < _SHORTEST_SHARED:
            return value
        # The checksum only narrows the search, so two values that have the same one are still told apart.
        row = zlib.crc32(data), value
        known = self._db.execute("SELECT id FROM contents WHERE checksum = ? AND value = ?", row).fetchone()
        if known:
            return int(known[0])
        return self._db.execute("INSERT INTO contents VALUES (NULL, ?, ?)", row).lastrowid

    def _answer_or_shared(self, text: str | None) -> str | bytes | int | None:
        return ANSWER if text and text == self._answer else self.shared(text)


def _repeats_reply(step: Step, messages: list[ChatMessage]) -> bool:
    """Whether the step's output is exactly what the view `steps` makes of its message."""
    if not isinstance(step.output, dict) or step.message is None or not 0 <= step.message < len(messages):
        return False
    reply = messages[step.message]
    calls = [{"name": call.name, "arguments": call.arguments} for call in reply.tool_calls]
    parts = {"reasoning": reply.reasoning, "text": reply.content, "tool_calls": calls}
    said = {name: part for name, part in parts.items() if part}
    # Python takes 1, 1.0 and True for equal.
    return bool(said) and said == step.output and _to_json(said) == _to_json(step.output)


def _text_or_json(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else _to_json(value)


def read_details(db: sqlite3.Connection, trial_id: int, trial: Trial) -> None:
    """Fills in the details of a trial that has been read from `trials`."""

    def rows(table: str, columns: str, order: str = "position") -> sqlite3.Cursor:
        return db.execute(f"SELECT {columns} FROM {table} WHERE trial_id = ? ORDER BY {order}", (trial_id,))

    calls, files = defaultdict(list), defaultdict(list)
    requested = rows("tool_calls", "message, call_id, name, arguments", "message, position")
    for at, call_id, name, arguments in requested:
        calls[at].append(ToolUse(call_id, name, _from_json(arguments)))
    for at, *file in rows("attachments", "message, type, name, content, url", "message, position"):
        files[at].append(Attachment(*file))
    for view, messages in (("openings", trial.opening), ("messages", trial.messages)):
        said = rows(view, "position, role, content, reasoning, tool_call_id, is_error, parent")
        for at, role, content, reasoning, call_id, failed, parent in said:
            parts = tuple(files[at]), tuple(calls[at])
            messages.append(ChatMessage(role, content, reasoning, *parts, call_id, bool(failed), parent))
    steps = rows(
        "steps",
        "kind, name, input, output, error, seconds, started, parent, "
        "input_tokens, output_tokens, cached_tokens, cost_usd, call_id, message",
    )
    trial.steps = [
        Step(kind, name, _from_json(given), _from_json(output), *rest)
        for kind, name, given, output, *rest in steps
    ]
    faults = rows("faults", "kind, detail, reached_agent")
    trial.fault_log = [Fault(kind, detail, bool(reached)) for kind, detail, reached in faults]
    trial.files = dict(rows("files", "name, content"))
    extras = dict(rows("extras", "key, value", "key"))
    trial.state_json, trial.context = extras.get("state"), _from_json(extras.get("context"))
    trial.tools_offered = "tools_offered" in extras
    trial.annotations = read_annotations(db, trial_id)
    if "unseen" in extras:
        trial.unseen = Unseen(**json.loads(extras["unseen"]))
    if "expected_actions" in extras:
        trial.expected_actions = [ToolUse(**action) for action in json.loads(extras["expected_actions"])]


def read_annotations(db: sqlite3.Connection, trial_id: int) -> list[Annotation]:
    return standing([annotation for _, annotation in annotation_rows(db, trial_id)])


def annotation_rows(db: sqlite3.Connection, trial_id: int | None = None) -> Iterator[tuple[int, Annotation]]:
    """Those of one trial or of all, the earliest first, each with its trial's id."""
    query = f"""SELECT trial_id, seed, population, kind, name, (SELECT text FROM wordings WHERE id = wording),
                       judge, met, score, value, reason, cited, sample,
                       cost_usd, input_tokens, output_tokens, given
                FROM annotations a LEFT JOIN samples s ON s.id = a.sample
                {"" if trial_id is None else "WHERE trial_id = :trial"} ORDER BY a.id"""
    for at, seed, population, *row in db.execute(query, {"trial": trial_id}):
        met, score, value, reason, cited = row[4:9]
        row[4:9] = (
            None if met is None else bool(met),
            score,
            _from_json(value),
            reason,
            tuple(_from_json(cited) or ()),
        )
        row.append(None if seed is None else Draw(seed, population))
        yield at, Annotation(*row)


def _from_json(text: str | None) -> Any:
    return None if text is None else json.loads(text)
