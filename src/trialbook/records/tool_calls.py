"""Finds the tool calls that an agent made in its transcript, each with its result."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from trialbook.records.transcript import ChatMessage, ToolUse, Transcript


@dataclass(slots=True, eq=False)
class SeenCall:
    use: ToolUse
    #: Which of the given replies asked for it.
    reply: int
    #: The result and its position. None if no later request had it, as after the agent's last call.
    result: ChatMessage | None = None
    position: int | None = None


def seen_calls(transcript: Transcript, replies: Sequence[int | None]) -> list[SeenCall]:
    """Lists the calls in these replies, which are the positions of what a model said during the trial.

    A call elsewhere counts only if it was answered, and stands after a reply or in its place. That is how an
    agent that parses its model's text writes a call down. Examples that it was given stand before any reply.
    """
    messages = transcript.messages
    in_reply = {
        position: number
        for number, last in enumerate(replies)
        if last is not None
        for position in transcript.reply_ending_at(last)
    }
    # For each message that a reply follows or that comes after one: the number of that reply so far.
    latest: dict[int | None, int] = {}
    made: dict[int, list[SeenCall]] = {}
    by_id: dict[str | None, SeenCall] = {}
    by_name: defaultdict[str, list[SeenCall]] = defaultdict(list)
    calls: list[tuple[SeenCall, int]] = []
    for position, message in enumerate(messages):
        reply = in_reply.get(position, latest.get(message.parent))
        if reply is not None:
            latest[position] = reply
        if position in in_reply and message.parent is not None:
            latest[message.parent] = in_reply[position]
        if message.role == "tool":
            call = _answered(messages, position, made, by_id)
            if call and call.result is None:  # A later result is the first one, shortened to save room.
                call.result, call.position = message, position
        for use in message.tool_calls:
            call = None if position in in_reply else _resent(use, by_id, by_name[use.name])
            if call is None:
                call = SeenCall(use, -1 if reply is None else reply)
                if reply is not None:
                    calls.append((call, position))
                    by_name[use.name].append(call)
            made.setdefault(position, []).append(call)
            by_id[use.id] = call

    answered: defaultdict[int | None, list[ToolUse]] = defaultdict(list)
    for call, position in calls:
        if call.result:
            answered[messages[position].parent].append(call.use)
    # A reply that was asked for again, and whose call was answered the second time, is one call.
    return [
        call
        for call, position in calls
        if call.result
        or (
            position in in_reply
            and not any(_alike(call.use, use) for use in answered[messages[position].parent])
        )
    ]


def _alike(one: ToolUse, other: ToolUse) -> bool:
    return (one.name, one.arguments) == (other.name, other.arguments)


def _resent(use: ToolUse, by_id: dict[str | None, SeenCall], namesakes: list[SeenCall]) -> SeenCall | None:
    """Finds the call of which this is a copy, in a message that the client has rewritten."""
    if use.id in by_id and use.id is not None:
        return by_id[use.id]
    unanswered = [call for call in namesakes if call.result is None]
    candidates = unanswered + ([] if use.id else namesakes)
    # A client may repair arguments that were not JSON, or fill in defaults.
    return next(
        (call for call in candidates if _alike(call.use, use)), unanswered[-1] if unanswered else None
    )


def _answered(
    messages: list[ChatMessage],
    position: int,
    made: dict[int, list[SeenCall]],
    by_id: dict[str | None, SeenCall],
) -> SeenCall | None:
    """Finds a result's call by its id, or else by its place among the results that follow the calls."""
    result, place = messages[position], 0
    at = result.parent
    while at is not None and messages[at].role != "assistant":
        place += messages[at].role == "tool"
        at = messages[at].parent
    calls = [] if at is None else made.get(at, [])
    if at is not None and result.tool_call_id is not None:
        ids = [use.id or use.name for use in messages[at].tool_calls]
        if ids.count(result.tool_call_id) == 1:
            return calls[ids.index(result.tool_call_id)]
        if result.tool_call_id in ids:  # Some servers give all calls one id.
            return calls[place] if place < len(calls) else None
    if result.tool_call_id is not None and result.tool_call_id in by_id:
        return by_id[result.tool_call_id]
    return calls[place] if place < len(calls) else None
