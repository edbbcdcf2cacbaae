"""Merges a trial's messages and steps into one list, in which nothing appears twice.

The messages give the order. A tool call is an entry of its own, which holds its result. A step joins the
entry that it is about, and one that is about no message stands before the entry of the step after it.
"""

import json
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from trialbook.records.plain import plain
from trialbook.records.transcript import ChatMessage, ToolUse
from trialbook.records.trial import Step, Trial, is_action


@dataclass(slots=True, eq=False)
class Entry:
    """A message or a tool call with its step, or any one of the three alone."""

    #: For a tool call, its result.
    message: ChatMessage | None = None
    call: ToolUse | None = None
    step: Step | None = None
    #: How many steps it is nested in.
    depth: int = 0
    #: Whether it does not go on from the message before it.
    branches: bool = False
    #: The entry that it then goes on from. None for the start of another conversation.
    follows: "Entry | None" = None
    #: Its place in the timeline, from 1. Pages, links and citations name an entry by it.
    number: int = 0
    #: The position in the trial's messages of its message, or of the message that asked for its call.
    position: int | None = None
    #: Whether the call is the user's. A simulated user can have tools of its own.
    by_user: bool = False

    @property
    def action(self) -> ToolUse | None:
        """What the agent did here, if it called a tool or took another action."""
        if self.call is None and self.step and is_action(self.step):
            return ToolUse(self.step.call_id, self.step.name, self.step.input)
        return None if self.by_user else self.call

    @property
    def result(self) -> Any:
        """What the action gave back, as text or as a JSON value."""
        return self.message.content if self.message else self.step.output if self.step else None

    @property
    def failed(self) -> bool:
        """Whether the source marks it as an error. A result may also say so in its text alone."""
        return bool((self.step and self.step.error) or (self.message and self.message.is_error))


def timeline(trial: Trial) -> list[Entry]:
    entries, at_position = _conversation(trial.messages)
    homes = _homes(trial.steps, entries, at_position)
    before: dict[Entry, list[Entry]] = {}
    loose: list[Entry] = []
    for step, home in zip(trial.steps, homes, strict=True):
        depth = 0 if step.parent is None else len(_ancestors(step, trial.steps))
        if home is None:
            loose.append(Entry(step=step, depth=depth))
        else:
            home.depth, before[home], loose = depth, loose, []
    if any(step.parent is not None for step in trial.steps):
        entries = _inside_their_calls(entries, trial.steps, homes)
    entries = [*_merged(entries, before), *loose]
    followed = {entry.follows for entry in entries}
    entries = [entry for entry in entries if entry in followed or _says_something(entry)]
    for number, entry in enumerate(entries, 1):
        entry.number = number
    return entries


def _says_something(entry: Entry) -> bool:
    """A reply that only calls tools needs no entry, since its calls have theirs."""
    message, step = entry.message, entry.step
    if message is None or message.role != "assistant" or not message.tool_calls or entry.branches:
        return True
    measured = step and (step.seconds is not None or step.cost_usd is not None)
    facts = step and (measured or step.error or entry.depth or step.input_tokens or step.output_tokens)
    return bool(message.content or message.reasoning or message.attachments or facts)


def _conversation(messages: Sequence[ChatMessage]) -> tuple[list[Entry], list[Entry]]:
    """The entries, and for each message the one that holds it."""
    entries: list[Entry] = []
    at_position: list[Entry] = []
    # A turn is a message with its calls and their results, and is named by the message's position.
    turns: list[int] = []
    unanswered: dict[tuple[int | None, str | None], deque[Entry]] = defaultdict(deque)
    latest_turn = None
    for position, message in enumerate(messages):
        parent = message.parent if message.parent is not None and 0 <= message.parent < position else None
        turn = None if parent is None else turns[parent]
        if turn is not None and message.role == "tool" and (calls := unanswered[turn, message.tool_call_id]):
            entry = calls.popleft()
            entry.message = message
            turns.append(turn)
        else:
            entry = Entry(message, branches=turn != latest_turn, position=position)
            entry.follows = at_position[parent] if entry.branches and parent is not None else None
            entries.append(entry)
            latest_turn = position
            turns.append(position)
        at_position.append(entry)
        for call in message.tool_calls:
            entries.append(Entry(call=call, position=position, by_user=message.role == "user"))
            unanswered[position, call.id].append(entries[-1])
    return entries, at_position


def _homes(steps: Sequence[Step], entries: list[Entry], at_position: list[Entry]) -> list[Entry | None]:
    """Gives each step to the entry that it is about: by its message, else by its id, else by its content."""
    # These are lazy, because the first rule mostly places every step, and spelling arguments is slow.
    by_message = (
        (("message", at, entry.message is not None and entry.message.role == "assistant"), entry)
        for at, entry in enumerate(at_position)
    )
    by_id = ((("id", entry.call.id), entry) for entry in entries if entry.call)
    by_content = ((key, entry) for entry in entries if (key := _content_of(entry)))

    homes: list[Entry | None] = [None] * len(steps)
    for rule, keyed in ((_by_message, by_message), (_by_id, by_id), (_by_content, by_content)):
        if not (left := [at for at, step in enumerate(steps) if not homes[at] and step.kind != "agent"]):
            break
        found: dict[Hashable, deque[Entry]] = defaultdict(deque)
        for key, entry in keyed:
            found[key].append(entry)
        for at in left:
            candidates = found.get(rule(steps[at]))
            while candidates and not homes[at]:
                if (entry := candidates.popleft()).step is None:
                    entry.step, homes[at] = steps[at], entry
    return homes


def _content_of(entry: Entry) -> Hashable:
    if entry.call:
        return "call", entry.call.name, _spelled(entry.call.arguments)
    message = entry.message
    return ("said", message.role, message.content) if message and message.content else None


def _by_message(step: Step) -> Hashable:
    return "message", step.message, step.kind == "model"


def _by_id(step: Step) -> Hashable:
    return ("id", step.call_id) if step.call_id and step.kind != "model" else None


def _by_content(step: Step) -> Hashable:
    if step.kind not in ("model", "person"):
        return "call", step.name, _spelled(step.input)
    role = "assistant" if step.kind == "model" else "user"
    return ("said", role, step.output) if isinstance(step.output, str) else None


def _spelled(arguments: Any) -> str:
    return json.dumps(plain(arguments), sort_keys=True)


def _ancestors(step: Step, steps: Sequence[Step]) -> list[int]:
    """The positions of the steps that it is nested in, from the inside out. A damaged log may have a ring."""
    around: dict[int, None] = {}
    while step.parent is not None and 0 <= step.parent < len(steps) and step.parent not in around:
        around[step.parent] = None
        step = steps[step.parent]
    return list(around)


def _inside_their_calls(
    entries: list[Entry], steps: Sequence[Step], homes: list[Entry | None]
) -> list[Entry]:
    """Moves a sub-agent's messages up to the tool call that it ran in, ahead of that turn's other calls."""
    calls: dict[Entry, Entry] = {}
    for step, home in zip(steps, homes, strict=True):
        around = (homes[at] for at in _ancestors(step, steps))
        if home and (call := next((each for each in around if each and each.call), None)):
            calls[home] = call
    # A message without a step goes with the reply that it leads up to.
    inside: dict[Entry | None, list[Entry]] = defaultdict(list)
    placed: set[Entry | None] = set()
    waiting: list[Entry] = []
    call = None
    for entry in entries:
        if entry.branches:
            inside[call] += waiting
            placed.update(waiting)
            waiting = []
        waiting.append(entry)
        if entry.step:
            call = calls.get(entry) if calls.get(entry) in placed else None
            inside[call] += waiting
            placed.update(waiting)
            waiting = []
    inside[call] += waiting

    ordered: list[Entry] = []
    pending = inside[None][::-1]
    while pending:
        ordered.append(pending.pop())
        pending += inside[ordered[-1]][::-1]
    return ordered


def _merged(entries: list[Entry], before: dict[Entry, list[Entry]]) -> Iterator[Entry]:
    """`before` has, for each entry with a step, the loose steps that came just before that one."""
    stepless: list[Entry] = []
    depth = 0
    for entry in entries:
        if entry.step is None:
            entry.depth = depth
            stepless.append(entry)
            continue
        # What is said to a sub-agent belongs inside it, and a call that failed comes after what it was sent.
        loose, depth = before[entry], entry.depth
        opened = max((at + 1 for at, each in enumerate(loose) if each.depth < depth), default=0)
        start = max((at for at, each in enumerate(stepless) if each.branches), default=0)
        for each in stepless[start:]:
            each.depth = each.depth if each.call else depth
        yield from (*stepless[:start], *loose[:opened], *stepless[start:], *loose[opened:], entry)
        stepless = []
    yield from stepless
