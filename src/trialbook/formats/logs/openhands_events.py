"""Builds the transcript and the steps from the history in a line of OpenHands' `output.jsonl`.

The events of its SDK have a `kind`. Those of the older application have an `action` or an `observation`.
"""

from collections import defaultdict
from typing import Any

from trialbook.formats.logs import common as logs
from trialbook.formats.logs.conversation import (
    Conversation,
    amount,
    count,
    field_of,
    read_messages,
    records_in,
    text,
)
from trialbook.models.wire.content import attachment, paragraphs, tool_use
from trialbook.records.transcript import Attachment, ChatMessage, Role, ToolUse
from trialbook.records.trial import Step, Trial

Json = dict[str, Any]

#: The SDK's events that answer a tool call, and the key of the text of those that are failures.
_RESULTS = {"ObservationEvent": "", "AgentErrorEvent": "error", "UserRejectObservation": "rejection_reason"}
#: The older application's own bookkeeping, which no model asks for.
_SILENT = ("change_agent_state", "recall", "condensation", "null", "agent_state_changed")


def take_history(output: Json, trial: Trial) -> None:
    history = output.get("history")
    items = history if isinstance(history, list) else []
    events = [event for item in items for event in records_in(item if isinstance(item, list) else [item])]
    _History(trial, events, output.get("metrics")).read()


class _History:
    def __init__(self, trial: Trial, events: list[Json], metrics: Any) -> None:
        self.trial, self.events, self.talk = trial, events, Conversation(trial)
        usages, costs = (records_in(field_of(metrics, name)) for name in ("token_usages", "costs"))
        self.usages = {text(usage.get("response_id")): usage for usage in usages}
        # Costs have no id, and a call without a price has no entry, so only a full list can be matched.
        pairs = zip(usages, costs, strict=True) if len(usages) == len(costs) else ()
        self.costs = {text(usage.get("response_id")): cost.get("cost") for usage, cost in pairs}
        latencies = records_in(field_of(metrics, "response_latencies"))
        self.latencies = {text(each.get("response_id")): each.get("latency") for each in latencies}
        #: The calls of one reply are separate events, and results may lie between them.
        self.replies: dict[str | None, list[Json]] = defaultdict(list)
        for event in filter(_is_call, events):
            self.replies[_response_id(event)].append(event)
        #: The step of each action by the event's identity, and the action by its id.
        self.steps: dict[int, Step] = {}
        self.actions = {str(event["id"]): event for event in events if _is_call(event) and "id" in event}

    def read(self) -> None:
        for event in self.events:
            kind, action = event.get("kind"), event.get("action")
            if _is_call(event):
                self._call(event)
            elif kind == "SystemPromptEvent":
                self.talk.say(_said("system", [event.get("system_prompt"), event.get("dynamic_context")]))
            elif kind == "MessageEvent":
                said = event.get("llm_message")
                role: Role = "assistant" if field_of(said, "role") == "assistant" else "user"
                parts = [*records_in(field_of(said, "content")), *records_in(event.get("extended_content"))]
                self.talk.add(_said(role, parts, said), self._model_call(event))
            elif action in ("system", "message"):
                role = (
                    "system"
                    if action == "system"
                    else "assistant"
                    if event.get("source") == "agent"
                    else "user"
                )
                parts = [
                    {
                        "text": field_of(event, "args", "content") or event.get("message"),
                        "image_urls": field_of(event, "args", "image_urls"),
                    }
                ]
                self.talk.add(_said(role, parts), self._model_call(event))
            elif text(kind) in _RESULTS or (text(event.get("observation")) or "null") not in _SILENT:
                self._result(event)

    def _model_call(self, event: Json) -> Step:
        step = self.talk.model_call(response=field_of(event, "tool_call_metadata", "model_response"))
        step.call_id = _response_id(event)
        if step.call_id is None:
            return step
        if usage := self.usages.get(step.call_id):
            step.name = text(usage.get("model")) or step.name
            step.input_tokens, step.output_tokens, step.cached_tokens = (
                count(usage.get(f"{name}_tokens")) for name in ("prompt", "completion", "cache_read")
            )
        step.cost_usd = logs.price(amount(self.costs.get(step.call_id)))
        step.seconds = amount(self.latencies.get(step.call_id))
        return step

    def _call(self, event: Json) -> None:
        if id(event) not in self.steps:
            together = self.replies[response] if (response := _response_id(event)) else [event]
            choices = records_in(field_of(event, "tool_call_metadata", "model_response", "choices"))
            if sent := records_in([choice.get("message") for choice in choices[:1]]):
                message = read_messages([sent[0] | {"role": "assistant"}])[0]
            else:
                thought = records_in(event.get("thought")) or [{"text": field_of(event, "args", "thought")}]
                message = _said("assistant", thought, event)
            asked: dict[str | None, ToolUse] = {use.id: use for use in message.tool_calls if use.id}
            message.tool_calls = tuple(asked.get(_call_id(each)) or _tool_use(each) for each in together)
            places = self.talk.reply(message, self._model_call(event))
            self.steps |= {id(each): self.trial.steps[at] for each, at in zip(together, places, strict=True)}
        step = self.steps[id(event)]
        step.started = logs.moment(text(event.get("timestamp")))
        if step.name == "finish":
            final = (text(field_of(step.input, name)) for name in ("message", "final_thought"))
            self.trial.answer = next(filter(None, final), self.trial.answer)

    def _result(self, event: Json) -> None:
        observed, failure = event.get("observation"), _RESULTS.get(text(event.get("kind")) or "")
        if failure:
            parts = [{"text": event.get(failure)}]
        elif isinstance(observed, dict):
            # Early versions of the SDK give each tool's observation fields of its own.
            parts = records_in(observed.get("content")) or [{"text": observed.get("output") or observed}]
        else:
            parts = [{"text": event.get("content"), "image_urls": field_of(event, "extras", "image_urls")}]
        message = _said("tool", parts)
        message.is_error = bool(failure or observed == "error" or field_of(observed, "is_error"))
        cause = self.actions.get(str(event.get("action_id") or event.get("cause")))
        message.tool_call_id = _call_id(cause or event)
        if not self.talk.waiting[message.tool_call_id]:
            self.talk.say(message)
            return
        step, ended = self.talk.result(message), logs.moment(text(event.get("timestamp")))
        if step.started is not None and ended is not None and ended >= step.started:
            step.seconds = round(ended - step.started, 6)


def _is_call(event: Json) -> bool:
    action = event.get("action")
    asks = event.get("source") == "agent" and action not in (None, "system", "message", *_SILENT)
    return asks or event.get("kind") == "ActionEvent"


def _response_id(event: Json) -> str | None:
    return text(event.get("llm_response_id") or field_of(event, "tool_call_metadata", "model_response", "id"))


def _call_id(event: Json) -> str | None:
    """The model's id for the call, or else the id of its event, which the result names as its cause."""
    given = text(event.get("tool_call_id") or field_of(event, "tool_call_metadata", "tool_call_id"))
    return given or (str(event["id"]) if _is_call(event) and "id" in event else None)


def _tool_use(event: Json) -> ToolUse:
    if "tool_name" not in event:
        return tool_use(_call_id(event), event.get("action"), event.get("args"))
    call = event.get("tool_call")
    written = field_of(call, "arguments") or field_of(call, "function", "arguments")
    return tool_use(_call_id(event), event["tool_name"], written or event.get("action"))


def _said(role: Role, parts: list[Any], holder: Any = None) -> ChatMessage:
    """A message of text and images. `holder` is the record that has its reasoning."""
    texts = (logs.text_of(part.get("text")) for part in records_in(parts))
    images: list[Attachment] = []
    for part in records_in(parts):
        if isinstance(urls := part.get("image_urls"), list):
            images += [attachment("image/*", url=url) for url in urls if text(url)]
    thoughts = [text(block.get("thinking")) for block in records_in(field_of(holder, "thinking_blocks"))]
    summary = logs.text_of(field_of(holder, "responses_reasoning_item", "summary"))
    reasoning = text(field_of(holder, "reasoning_content")) or paragraphs(thoughts) or summary
    return ChatMessage(role, paragraphs(texts), reasoning, tuple(images))
