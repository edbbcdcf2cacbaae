"""Builds the transcript and the steps of one Inspect sample.

A sample's `messages` are only its last conversation. Its events also have every model call with what was sent
to it, and spans that say which tool or sub-agent made the call.
"""

import mimetypes
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from trialbook.formats.logs import common as logs
from trialbook.formats.logs.conversation import Conversation, amount, count, field_of, records_in, text
from trialbook.models.wire.content import attachment, paragraphs, tool_result, tool_use
from trialbook.records.transcript import Attachment, ChatMessage
from trialbook.records.trial import LoggedScore, Step, Trial

Json = dict[str, Any]

_ATTACHMENT = "attachment://"
_MEDIA = ("image", "audio", "video", "document")
_SCORING = ("scorers", "scorer")
_SHORT_REPLY = 200
_RIGHT_OR_WRONG = {"C": True, "I": False, "N": False, "true": True, "false": False}


def whole_input(given: int, made: int, total: int, cached: int) -> int:
    """Older logs count cached tokens as input for some providers. The total shows which."""
    return given + (0 if total == given + made and given >= cached else cached)


def take_sample(trial: Trial, sample: Json) -> None:
    """Sets the messages, the steps, the prompt, the answer and what the scorers wrote."""
    _Sample(trial, sample).read()


@dataclass(slots=True)
class _Span:
    #: The position of the step that the span's events are nested in.
    within: int | None = None
    scoring: bool = False
    #: For a sub-agent, the span's own step.
    step: Step | None = None
    #: The position of the step that the span itself is nested in.
    outer: int | None = None


@dataclass
class _Sample:
    trial: Trial
    sample: Json
    spans: dict[str | None, _Span] = field(default_factory=dict)
    #: The spans of tools and subtasks whose own event is yet to come, by its kind and name.
    unclaimed: dict[tuple[str | None, str | None], list[_Span]] = field(default_factory=dict)
    #: The latest history, the number of messages up to each of its entries, and their positions. The next
    #: one mostly begins with it, and that part need not be read again.
    sent: list[Json] = field(default_factory=list)
    lengths: list[int] = field(default_factory=lambda: [0])
    path: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.talk = Conversation(self.trial)
        stored = self.sample.get("attachments")
        self.attachments: Mapping[str, Any] = stored if isinstance(stored, dict) else {}
        self.pool = records_in(field_of(self.sample, "events_data", "messages"))

    def read(self) -> None:
        given, events = self.sample.get("input"), records_in(self.sample.get("events"))
        final = self._listed(self.sample.get("messages"), self.sample.get("message_refs"))
        # The model's turns in the input are examples, and not its own work.
        examples = sum(message.get("role") == "assistant" for message in records_in(given))
        turns = [at for at, message in enumerate(final) if message.get("role") == "assistant"]
        start = turns[examples - 1] + 1 if 0 < examples <= len(turns) else 0
        if any(
            event.get("event") == "model" and ("input" in event or "input_refs" in event) for event in events
        ):
            self._events(events, None)
        if any(step.kind == "model" for step in self.trial.steps):
            self._history(final)
        else:
            self.talk, self.sent = Conversation(self.trial), []
            self._history(final[:start])
            for raw in final[start:]:
                for at, message in enumerate(self._messages(raw)):
                    call = self.talk.model_call(raw.get("model"))
                    self.talk.add(message, call, None if at else text(raw.get("function")))
        own = [self._messages(raw)[0] for raw in final[start:] if raw.get("role") in ("user", "assistant")]
        asked = (message.content for message in own if message.role == "user")
        said = (message.content for message in reversed(own) if message.role == "assistant")
        self.trial.prompt = (
            self._resolved(given) if isinstance(given, str) else next(filter(None, asked), None)
        )
        self.trial.answer = next(filter(None, said), None)
        self.trial.logged_scores = list(self._scores())

    def _scores(self) -> Iterator[LoggedScore]:
        scores, target = self.sample.get("scores"), logs.text_of(self.sample.get("target")) or None
        named = scores if isinstance(scores, dict) else {"score": self.sample.get("score")}
        given = {name: self._resolved(score) for name, score in named.items() if isinstance(score, dict)}
        for name, score in given.items():
            value = logs.text_of(score.get("value"))
            actual, reason = text(score.get("answer")), text(score.get("explanation"))
            # Many scorers repeat the model's whole reply, as their explanation or as the answer.
            reply = self.trial.answer or ""
            reason = None if reason in (reply, actual) else reason
            if len(reply) > _SHORT_REPLY and (actual or "").strip().casefold() == reply.strip().casefold():
                actual = None
            yield LoggedScore(name, value, _RIGHT_OR_WRONG.get(value or ""), target, actual, reason)
        if target and not given:
            yield LoggedScore("target", expected=target)

    def _listed(self, inline: Any, ranges: Any) -> list[Json]:
        """Messages that stand in place, or in newer logs as ranges of the sample's pool."""
        if not isinstance(ranges, list):
            return records_in(inline)
        pairs = (pair for pair in ranges if isinstance(pair, list) and len(pair) == 2)
        return [raw for first, end in pairs for raw in self.pool[count(first) or 0 : count(end) or 0]]

    def _history(self, history: list[Json]) -> None:
        pairs = zip(self.sent, history, strict=False)
        shared = sum(1 for _ in takewhile(lambda pair: pair[0] is pair[1] or pair[0] == pair[1], pairs))
        del self.lengths[shared + 1 :], self.path[self.lengths[shared] :]
        rest: list[ChatMessage] = []
        for raw in history[shared:]:
            rest += self._messages(raw)
            self.lengths.append(len(self.path) + len(rest))
        self.sent = history
        self.talk.resend(rest, self.path)

    def _events(self, events: list[Json], within: int | None) -> None:
        top, old_scorers = _Span(within), 0
        for event in events:
            kind, span = event.get("event"), self.spans.get(text(event.get("span_id")), top)
            if kind == "span_begin":
                self._begin(event, self.spans.get(text(event.get("parent_id")), top))
            elif kind == "span_end":
                step = self.spans.get(text(event.get("id")), top).step
                if step and step.started is not None and (end := _time(event)) and end >= step.started:
                    step.seconds = round(end - step.started, 6)
            elif kind == "step" and event.get("type") in _SCORING:
                old_scorers += 1 if event.get("action") == "begin" else -1
            elif not (span.scoring or old_scorers > 0):
                self.talk.within = span.within
                if kind == "model":
                    self._model(event)
                elif kind in ("tool", "subtask"):
                    self._call(event, kind)

    def _begin(self, event: Json, outer: _Span) -> None:
        kind, name = text(event.get("type")), text(event.get("name"))
        span = _Span(outer.within, outer.scoring or kind in _SCORING, outer=outer.within)
        if own := text(event.get("id")):
            self.spans[own] = span
        if kind == "agent" and not span.scoring:
            self.talk.within, span.step = outer.within, Step("agent", name or "agent", started=_time(event))
            span.within = self.talk.step(span.step)
        elif kind in ("tool", "subtask") and not span.scoring:
            self.unclaimed.setdefault((kind, name), []).append(span)

    def _model(self, event: Json) -> None:
        self._history(self._listed(event.get("input"), event.get("input_refs")))
        output, step = event.get("output"), self.talk.model_call(event.get("model"))
        _take_times(step, event)
        self.trial.tools_offered |= bool(event.get("tools"))
        step.error = text(event.get("error")) or text(field_of(output, "error"))
        step.call_id = text(field_of(output, "response_id"))
        if event.get("cache") != "read":
            _take_usage(step, field_of(output, "usage"))
        choices = records_in([choice.get("message") for choice in records_in(field_of(output, "choices"))])
        if not choices or event.get("error") or event.get("pending"):
            self.talk.step(step)
            return
        asked = self.talk.last
        reply, *results = self._messages(choices[0])
        self.talk.reply(reply, step)
        for result in results:
            self.talk.result(result)
        for other in choices[1:]:
            self.talk.last = asked
            for message in self._messages(other):
                self.talk.say(message)

    def _call(self, event: Json, kind: str) -> None:
        """Completes the step of a tool call that a model asked for, or adds one that code made."""
        name = text(event.get("function" if kind == "tool" else "name"))
        call_id = text(event.get("id")) if kind == "tool" else None
        spans = self.unclaimed.get((kind, name))
        span = spans.pop() if spans else _Span(outer=self.talk.within)
        waiting = self.talk.waiting[call_id] if call_id else ()
        place = next((at for at in waiting if self.trial.steps[at].started is None), None)
        if place is None:
            given = self._resolved(event.get("arguments" if kind == "tool" else "input"))
            self.talk.within = span.outer
            place = self.talk.step(Step("tool" if kind == "tool" else "agent", name or kind, given))
            if call_id:
                self.talk.waiting[call_id].append(place)
        step, span.within = self.trial.steps[place], place
        step.call_id, step.output = call_id, self._resolved(event.get("result"))
        if kind == "tool":
            step.output = self._messages({"role": "tool", "content": step.output})[0].content
        step.error = _error(event.get("error"))
        _take_times(step, event)
        # Before there were spans, a call held the events inside it.
        self._events(records_in(event.get("events")), place)

    def _resolved(self, value: Any) -> Any:
        if isinstance(value, str) and value.startswith(_ATTACHMENT):
            return self.attachments.get(value.removeprefix(_ATTACHMENT), value)
        if isinstance(value, dict):
            return {key: self._resolved(inner) for key, inner in value.items()}
        return [self._resolved(inner) for inner in value] if isinstance(value, list) else value

    def _messages(self, raw: Json) -> list[ChatMessage]:
        """The message, and then the results of the tools that the provider ran for it."""
        raw = self._resolved(raw)
        role, content = raw.get("role"), raw.get("content")
        message = ChatMessage(role if role in ("system", "assistant", "tool") else "user")
        texts: list[str | None] = []
        thoughts: list[str | None] = []
        results: list[ChatMessage] = []
        for part in content if isinstance(content, list) else [content]:
            kind = field_of(part, "type")
            if kind == "reasoning":
                # Redacted reasoning is ciphertext.
                thoughts.append(
                    (None if part.get("redacted") else text(part.get("reasoning")))
                    or text(part.get("summary"))
                )
            elif kind in _MEDIA:
                message.attachments += (_media(kind, part),)
            elif kind == "tool_use" and role == "assistant":
                message.tool_calls += (tool_use(part.get("id"), part.get("name"), part.get("arguments")),)
                failure = part.get("error")
                results.append(tool_result(part.get("id"), part.get("result") or failure, failure))
            else:
                texts.append(logs.text_of(part.get("text") if kind == "text" else part))
        message.content = content if isinstance(content, str) else logs.text_of(texts)
        message.reasoning = paragraphs(thoughts) or text(raw.get("reasoning"))
        message.tool_calls += tuple(
            tool_use(call.get("id"), call.get("function"), call.get("arguments"))
            for call in records_in(raw.get("tool_calls"))
        )
        if role == "tool":
            message.tool_call_id = text(raw.get("tool_call_id"))
            if error := _error(raw.get("error")):
                message.content, message.is_error = paragraphs(dict.fromkeys([message.content, error])), True
        return [message, *results]


def _media(kind: str, part: Json) -> Attachment:
    """The part holds a `data:` URL, or the URL or path of a file that the log does not have."""
    usual = mimetypes.types_map.get(f".{part.get('format')}") or (None if kind == "document" else f"{kind}/*")
    return attachment(text(part.get("mime_type")) or usual, part.get("filename"), url=text(part.get(kind)))


def _error(error: Any) -> str | None:
    return str(field_of(error, "message") or text(error) or "error") if error else None


def _time(event: Json) -> float | None:
    return logs.moment(text(event.get("timestamp")))


def _take_times(step: Step, event: Json) -> None:
    step.started = _time(event)
    step.seconds = logs.between(text(event.get("timestamp")), text(event.get("completed")))
    if step.seconds is None:
        step.seconds = amount(field_of(event, "output", "time"))


def _take_usage(step: Step, usage: Any) -> None:
    given, made, total, read, written = (
        count(field_of(usage, name))
        for name in (
            *("input_tokens", "output_tokens", "total_tokens"),
            *("input_tokens_cache_read", "input_tokens_cache_write"),
        )
    )
    if given or made:
        step.input_tokens = whole_input(given or 0, made or 0, total or 0, (read or 0) + (written or 0))
        step.output_tokens, step.cached_tokens = made, read
        step.cost_usd = logs.price(amount(usage.get("total_cost")))
