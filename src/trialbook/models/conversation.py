"""A conversation with a model, in whichever wire format its endpoint speaks.

model = Model.of(spec, pool)                       # before the run
conversation = Conversation(model, account, system_prompt="...")
reply = await conversation.reply_to("Hello")       # look at `reply.ending` before `reply.text`
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from trialbook.models import anthropic_messages, openai_chat, openai_responses
from trialbook.models.account import Account
from trialbook.models.client import ModelClient, ModelRejected
from trialbook.models.pool import ModelPool
from trialbook.models.rejections import is_filtered, is_too_long
from trialbook.models.wire import CallIds, Json, Reply, Request, ToolOffer, ToolResult, Wire
from trialbook.records.plain import as_text, plain
from trialbook.records.recording import AgentFailed
from trialbook.records.text import encodable, shorten
from trialbook.suite.endpoints import CalledEndpointSpec, ModelSpec


@dataclass(frozen=True, slots=True)
class Model:
    client: ModelClient
    wire: Wire
    request: Request

    @staticmethod
    def at(endpoint: CalledEndpointSpec, request: Request, pool: ModelPool) -> "Model":
        wire: Wire = openai_chat
        if endpoint.anthropic:
            wire = anthropic_messages
        elif endpoint.api == "responses":
            wire = openai_responses
        return Model(pool.client(endpoint, request.model), wire, request)

    @staticmethod
    def of(spec: ModelSpec, pool: ModelPool) -> "Model":
        return Model.at(spec, Request(spec.model, spec.effort), pool)


class Conversation:
    def __init__(
        self,
        model: Model,
        account: Account,
        system_prompt: str | None = None,
        tools: Sequence[ToolOffer] = (),
    ) -> None:
        self._model, self._account = model, account
        self._request = replace(model.request, system_prompt=system_prompt, tools=tools)
        self._history: list[Json] = []
        self._ids = CallIds()

    def say(self, text: str) -> None:
        self._history.append({"role": "user", "content": encodable(text)})

    def give(self, results: Sequence[ToolResult]) -> None:
        """Answers all of the last reply's calls."""
        self._history += self._model.wire.results([replace(r, text=encodable(r.text)) for r in results])

    async def reply_to(self, text: str) -> Reply:
        self.say(text)
        return await self.reply()

    async def reply(self) -> Reply:
        """Raises AgentFailed where the endpoint fails. A refusal or a full context window is a reply."""
        wire, request = self._model.wire, self._request
        body = _merged(
            {**wire.body(request, self._history), "stream": request.stream or None}, request.params
        )
        try:
            posted = await self._model.client.post(body, self._account)
        except ModelRejected as rejected:
            if is_filtered(rejected.body):
                return Reply("", ending="refused", reason=f"a content filter: {rejected.body}")
            if is_too_long(rejected.body):
                return Reply("", ending="cut", reason=f"its context window is full: {rejected.body}")
            raise
        try:
            # By what came and not by what was asked, since some servers stream always, or never.
            streamed = len(posted.events) > 1 or _is_event(posted.events[0])
            reply, turn = wire.read(wire.gather(posted.events) if streamed else posted.events[0], self._ids)
        except (LookupError, TypeError, AttributeError, ValueError) as error:
            posted.step.error = "the reply could not be read"
            last = shorten(as_text(posted.events[-1:]), 500)
            raise AgentFailed(
                f"the model's reply is not in the endpoint's format ({error!r}): {last}", "infra_error"
            ) from error
        self._history += turn
        posted.step.output = _as_output(reply)
        if reply.ending in ("cut", "refused"):
            posted.step.error = f"{reply.ending}: {reply.reason}"
        return reply


def _is_event(event: Json) -> bool:
    return "response" in event or any("delta" in choice for choice in event.get("choices") or ())


def _merged(body: Json, params: Json) -> Json:
    """Mappings are merged, so that `reasoning.summary` keeps `reasoning.effort`. None removes a key."""
    merged = {**body, **params}
    for key, given in params.items():
        if isinstance(given, dict) and isinstance(body.get(key), dict):
            merged[key] = _merged(body[key], given)
    return {key: value for key, value in merged.items() if value is not None}


def _as_output(reply: Reply) -> Any:
    if not reply.calls and not reply.reasoning:
        return reply.text
    calls = [{"name": call.name, "arguments": plain(call.arguments)} for call in reply.calls]
    parts = {"reasoning": reply.reasoning, "text": reply.text, "tool_calls": calls}
    return {name: part for name, part in parts.items() if part}
