"""Joins the views of a trial into one list of steps, so that a call which was seen twice is one step.

There are three views: what the agent recorded itself, what its model calls show, and its spans. A tool call
in a model's reply becomes a step if no other view has it.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from operator import attrgetter
from typing import Any

from trialbook.records.plain import plain
from trialbook.records.tool_calls import SeenCall, seen_calls
from trialbook.records.transcript import ChatMessage, Transcript
from trialbook.records.trial import Step

#: Reads all fields of a step. A copy made with it is much quicker than `copy.copy`.
_step_values = attrgetter(*(each.name for each in fields(Step)))
USAGE = ("input_tokens", "output_tokens", "cached_tokens", "cost_usd")
#: What clients put before the name of an MCP server's tool.
_PREFIX = re.compile(r"^(?:(?:mcp_+)?trialbook_+|mcp__.+?__)")
#: How many seconds two clocks of one machine may be apart, given how they round.
_SLACK = 0.005


@dataclass(frozen=True, slots=True)
class Joined:
    steps: list[Step]
    messages: list[ChatMessage]
    #: The steps from spans that trialbook's meter did not see, and has therefore not paid for.
    unmetered: list[Step]


@dataclass(slots=True, eq=False)
class _Entry:
    """A copy of a step. It refers to others directly, since positions change while views are joined."""

    step: Step
    #: Its position among the recorded steps. None for one that only another view has.
    place: int | None = None
    metered: bool = False
    #: Whether its name is only a title, which gives way to the tool's name from another view.
    titled: bool = False
    parent: "_Entry | None" = None
    #: For a tool call: the model call that asked for it.
    asker: "_Entry | None" = None
    #: The entry that this one has become part of.
    into: "_Entry | None" = None

    def take(self, other: "_Entry") -> None:
        """Fills in what this view lacks from another view of the same call."""
        other.into, mine, theirs = self, self.step, other.step
        self.parent, self.asker = self.parent or other.parent, self.asker or other.asker
        if self.titled:
            mine.name, self.titled = theirs.name, False
        if mine.kind != "model":
            if mine.kind != "person" and isinstance(theirs.input, dict) and not isinstance(mine.input, dict):
                mine.input = theirs.input  # Checks look for arguments by name.
            if mine.error is None and mine.output is None:
                mine.output = theirs.output
            mine.error = mine.error or theirs.error
        lacking = ["input", "seconds", "started", "call_id", "message"]
        lacking += ["output"] if mine.kind == "model" else []
        for name in lacking if self.metered else [*lacking, *USAGE]:
            if getattr(mine, name) is None:
                setattr(mine, name, getattr(theirs, name))

    def joined(self) -> "_Entry":
        return self.into.joined() if self.into else self


def join_views(
    steps: Sequence[Step],
    transcript: Transcript,
    metered: Collection[Step],
    traced_steps: Sequence[Step],
    traced: Transcript,
    records_every_call: bool = False,
    titled: Collection[Step] = (),
) -> Joined:
    """Returns copies, and changes no view. `metered` are those of `steps` that trialbook's meter recorded.

    With `records_every_call`, a tool call that is missing from `steps` was never run.
    """
    if not (traced_steps or traced.messages) and (records_every_call or not (metered or transcript.messages)):
        return Joined([Step(*_step_values(step)) for step in steps], list(transcript.messages), [])
    own, spans = _entries(steps), _entries(traced_steps)
    from_meter, with_title = set(map(id, metered)), set(map(id, titled))
    for place, entry in enumerate(own):
        entry.place, entry.metered = place, id(steps[place]) in from_meter
        entry.titled = id(steps[place]) in with_title
    paid = [entry for entry in own if entry.metered]
    told = [entry for entry in own if entry.step.kind == "model" and not entry.metered]

    _join_told_model_calls(paid, told)
    transcript = _join_traced_model_calls(_left(paid + told), spans, transcript, traced)
    askers = [entry for entry in _left(own + spans) if entry.step.kind == "model"]
    if records_every_call:
        askers = [entry for entry in askers if entry.place is None]
    asked = [_asked(call, askers) for call in seen_calls(transcript, [e.step.message for e in askers])]
    _join_tool_calls(_actions(own), asked)
    _join_tool_calls(_actions(own) + _left(asked), _actions(spans))

    ordered = _in_order(_left(own), [entry.joined() for entry in asked], _left(spans))
    positions = {entry: position for position, entry in enumerate(ordered)}
    for entry in ordered:
        parent = entry.parent.joined() if entry.parent else None
        entry.step.parent = None if parent is None or parent is entry else positions[parent]
    unmetered = [entry.step for entry in spans if not entry.joined().metered]
    return Joined([entry.step for entry in ordered], list(transcript.messages), unmetered)


def _entries(steps: Sequence[Step]) -> list[_Entry]:
    entries = [_Entry(Step(*_step_values(step))) for step in steps]
    for entry in entries:
        if entry.step.parent is not None:
            entry.parent = entries[entry.step.parent]
    return entries


def _left(entries: Sequence[_Entry]) -> list[_Entry]:
    return [entry for entry in entries if entry.into is None]


def _actions(entries: Sequence[_Entry]) -> list[_Entry]:
    """A question to a person counts, since a model asks it with a tool. A simulated user's turn does not."""
    return [
        entry
        for entry in entries
        if entry.step.kind in ("tool", "action") or (entry.step.kind, entry.step.name) == ("person", "ask")
    ]


def _asked(call: SeenCall, askers: Sequence[_Entry]) -> _Entry:
    step = Step("tool", call.use.name, plain(call.use.arguments), call_id=call.use.id, message=call.position)
    if call.result and call.result.is_error:
        step.error = call.result.content or "the call failed"
    elif call.result:
        step.output = call.result.content
    asker = askers[call.reply]
    return _Entry(step, parent=asker.parent, asker=asker)


class _Pairing:
    """Pairs the entries of two views, by one rule after another. Each entry is used once."""

    def __init__(self, kept: Sequence[_Entry], others: Sequence[_Entry]) -> None:
        self.kept, self.others = list(kept), list(others)
        self.pairs: list[tuple[_Entry, _Entry]] = []

    def by(
        self, key: Callable[[_Entry], Hashable], fits: Callable[[_Entry, _Entry], bool] = lambda a, b: True
    ) -> None:
        """Pairs entries with equal keys in their order. The key None matches nothing."""
        if not (self.kept and self.others):
            return
        waiting: defaultdict[Hashable, list[_Entry]] = defaultdict(list)
        for entry in self.kept:
            waiting[key(entry)].append(entry)
        waiting.pop(None, None)
        paired: set[_Entry] = set()
        for other in self.others:
            candidates = waiting.get(key(other), [])
            if found := next((entry for entry in candidates if fits(entry, other)), None):
                candidates.remove(found)
                self.pairs.append((found, other))
                paired |= {found, other}
        self.kept = [entry for entry in self.kept if entry not in paired]
        self.others = [entry for entry in self.others if entry not in paired]


def _join_told_model_calls(paid: list[_Entry], told: list[_Entry]) -> None:
    """An agent may record its model calls itself. It may call other models too, which are not metered."""
    pairing = _Pairing(paid, told)
    pairing.by(lambda entry: entry.step.call_id)
    pairing.by(lambda entry: entry.step.name)
    if len(pairing.kept) == len(pairing.others):
        pairing.by(lambda _: True)
    for entry, other in pairing.pairs:
        entry.take(other)
        # A suite's checks may know the step by the agent's name for it.
        entry.step.name, entry.step.error = other.step.name, other.step.error or entry.step.error


def _join_traced_model_calls(
    models: list[_Entry], spans: list[_Entry], transcript: Transcript, traced: Transcript
) -> Transcript:
    """Returns the transcript of both views, to which the spans' `message` then refers."""
    of_spans = set(spans)

    def said(entry: _Entry) -> Hashable:
        if entry.step.message is None:
            return None
        reply = (traced if entry in of_spans else transcript).messages[entry.step.message]
        return (reply.content or "").strip(), *(call.name for call in reply.tool_calls)

    def tokens(entry: _Entry) -> Hashable:
        return (
            None if entry.step.input_tokens is None else (entry.step.input_tokens, entry.step.output_tokens)
        )

    def could_be(entry: _Entry, span: _Entry) -> bool:
        return _overlap(entry.step, span.step) is not False

    pairing = _Pairing(models, [entry for entry in spans if entry.step.kind == "model"])
    pairing.by(lambda entry: entry.step.call_id, could_be)
    pairing.by(lambda entry: entry.step.call_id)
    pairing.by(said, could_be)
    pairing.by(tokens, could_be)
    pairing.by(lambda _: True, lambda entry, span: _wraps(span.step, entry.step))
    # A step that the agent recorded itself has no time, and often nothing but a name.
    pairing.by(lambda _: True, lambda entry, span: entry.step.started is None and entry.step.message is None)

    same = {
        span.step.message: entry.step.message
        for entry, span in pairing.pairs
        if span.step.message is not None and entry.step.message is not None
    }
    replies = {s.step.message for s in spans if s.step.kind == "model" and s.step.message is not None}
    merged, moved = _merge_transcripts(transcript, traced, same, replies - same.keys())
    for span in spans:
        span.step.message = moved.get(span.step.message)
    for entry, span in pairing.pairs:
        entry.take(span)
    return merged


def _overlap(one: Step, other: Step) -> bool | None:
    """Whether the two ran at the same time. None if that cannot be told."""
    if one.started is None or one.seconds is None or other.started is None or other.seconds is None:
        return None
    return max(one.started, other.started) <= _SLACK + min(
        one.started + one.seconds, other.started + other.seconds
    )


def _wraps(span: Step, call: Step) -> bool:
    """Whether the span lasted through the middle of the call, and nothing says that it is another call."""
    if span.started is None or span.seconds is None or call.started is None or call.seconds is None:
        return False
    differs = (
        None not in (span.output_tokens, call.output_tokens) and span.output_tokens != call.output_tokens
    )
    related = span.name in call.name or call.name in span.name
    inside = span.started <= call.started + call.seconds / 2 <= span.started + span.seconds
    return inside and (related or not differs)


def _merge_transcripts(
    transcript: Transcript, traced: Transcript, same: dict[int, int], new_replies: set[int]
) -> tuple[Transcript, dict[int | None, int]]:
    """Adds the calls that only spans showed. Also returns the new positions of the traced messages.

    `same` has the replies that both views have. Spans often reword messages, so the rest of those calls is
    left out.
    """
    if not transcript.messages:
        return traced, {position: position for position in range(len(traced.messages))}
    moved: dict[int | None, int] = dict(same.items())
    if not new_replies:
        return transcript, moved
    wanted: set[int] = set()
    for reply in new_replies:
        at: int | None = reply
        while at is not None and at not in wanted and at not in same:
            wanted.add(at)
            at = traced.messages[at].parent
    merged = transcript.copy()
    for at, message in enumerate(traced.messages):
        if at in wanted or (message.role == "tool" and message.parent in wanted):
            wanted.add(at)
            parent = moved.get(message.parent)
            if at in new_replies:
                moved[at] = merged.add(replace(message), parent)
            elif (position := merged.add_history([replace(message)], parent)) is not None:
                moved[at] = position
    return merged, moved


def _join_tool_calls(kept: list[_Entry], others: list[_Entry]) -> None:
    def name(entry: _Entry) -> str:
        return _PREFIX.sub("", re.sub(r"[^A-Za-z0-9_-]", "_", entry.step.name))

    def equal(entry: _Entry, other: _Entry) -> bool:
        return entry.step.input == other.step.input and _in_time(entry, other)

    def agrees(entry: _Entry, other: _Entry) -> bool:
        return not _contradict(entry.step.input, other.step.input) and _in_time(entry, other)

    pairing = _Pairing(kept, others)
    pairing.by(lambda entry: entry.step.call_id and (entry.step.call_id, name(entry)), agrees)
    pairing.by(lambda entry: entry.step.call_id and (entry.step.call_id, name(entry)))
    pairing.by(name, equal)
    pairing.by(lambda entry: entry.step.call_id)
    pairing.by(name, agrees)
    # A harness reports its model's calls, with names and ids of its own. Other agents' steps may be other
    # actions, and a tool whose name got lost in one would slip past a check that forbids it.
    pairing.kept = [entry for entry in pairing.kept if entry.place is not None and entry.step.call_id]
    pairing.by(
        lambda _: True, lambda entry, other: _in_time(entry, other) and _quotes(entry.step, other.step)
    )
    if len(pairing.kept) == len(pairing.others):
        pairing.by(lambda _: True, _in_time)
    for entry, other in pairing.pairs:
        entry.take(other)
        if other.asker and other.step.call_id:
            entry.step.call_id = other.step.call_id


def _in_time(entry: _Entry, other: _Entry) -> bool:
    """Whether these can be one call. What ran before a model was called is not what that model asked for."""
    if _overlap(entry.step, other.step) is False:
        return False
    ran, asker = (entry, other.asker) if other.asker else (other, entry.asker)
    if asker is None:
        return True
    if ran.step.started is not None and asker.step.started is not None:
        return ran.step.started >= asker.step.started - _SLACK
    return ran.place is None or asker.place is None or ran.place > asker.place - 2


def _contradict(one: Any, other: Any) -> bool:
    """Whether an argument has two values. A tool may fill in defaults, and turn "1" into 1."""
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return False
    shared = one.keys() & other.keys()
    return any(
        one[key] != other[key]
        and str(one[key]).lower() != str(other[key]).lower()
        and (_contradict(one[key], other[key]) or not isinstance(one[key], dict | list))
        for key in shared
    )


def _quotes(one: Step, other: Step) -> bool:
    """Whether the longest text in one call's arguments is in the other's, however it is quoted there."""
    mine, theirs = list(_texts(one.input)), list(_texts(other.input))
    return any(
        (longest := max(part, key=len, default="")) and longest in "".join(whole)
        for part, whole in ((mine, theirs), (theirs, mine))
    )


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield re.sub(r"\W", "", value)
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _in_order(own: list[_Entry], asked: list[_Entry], spans: list[_Entry]) -> list[_Entry]:
    """Keeps the recorded order. Spans go in by their time, and a tool call follows its model call."""
    waiting = deque(sorted(spans, key=_start))
    timeline: list[_Entry] = []
    for entry in own:
        while waiting and entry.step.started is not None and _start(waiting[0]) <= entry.step.started:
            timeline.append(waiting.popleft())
        timeline.append(entry)
    timeline += waiting

    ranks = {entry: (rank, 0) for rank, entry in enumerate(timeline)}
    latest: dict[_Entry, tuple[int, int]] = {}
    for number, entry in enumerate(asked, 1):
        assert entry.asker is not None
        asker = entry.asker.joined()
        after = latest.get(asker, ranks[asker])
        if entry not in ranks or ranks[entry] < ranks[asker]:
            ranks[entry] = after[0], number
        latest[asker] = max(after, ranks[entry])
    return sorted(ranks, key=ranks.__getitem__)


def _start(entry: _Entry) -> float:
    return float("inf") if entry.step.started is None else entry.step.started
