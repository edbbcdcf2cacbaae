"""An agent behind an HTTP endpoint: the request that it is sent, and how its reply is read."""

import asyncio
import json
import math
from contextlib import nullcontext, suppress
from typing import Annotated, Any, ClassVar, Self

import aiohttp
import msgspec
from pydantic import Field, model_validator
from yarl import URL

from trialbook.agents.base import Attempt, BaseAgent, BuildContext
from trialbook.agents.templates import Template
from trialbook.models.client import CONNECTION_ERRORS, read_body
from trialbook.models.failures import RetryableFailure, broken_connection, classify
from trialbook.models.retries import with_retries
from trialbook.models.upstream import new_session
from trialbook.records.errors import TrialbookError
from trialbook.records.plain import as_text, plain
from trialbook.records.recording import AgentFailed, Recording, SystemStopped
from trialbook.records.trial import Fault, Step
from trialbook.suite.endpoints import HeaderName, Headers, Url, Variable
from trialbook.suite.systems import AgentSpec, SystemSpec
from trialbook.suite.values import MISSING, Json, JsonPath, Seconds, follow

ANSWER_FIELDS = ("result", "output", "answer", "response")
_USAGE_PATHS = {
    "input_tokens": ("usage.input_tokens", "usage.prompt_tokens"),
    "output_tokens": ("usage.output_tokens", "usage.completion_tokens"),
    "cached_tokens": (
        *("usage.cached_tokens", "usage.cache_read_input_tokens"),
        *("usage.prompt_tokens_details.cached_tokens", "usage.input_tokens_details.cached_tokens"),
    ),
    "cost_usd": ("cost_usd", "usage.cost_usd"),
}
# Anthropic's input count leaves these tokens out, whereas the trial table's count includes them.
_BESIDE_INPUT = ("usage.cache_read_input_tokens", "usage.cache_creation_input_tokens")


class HttpAgentSpec(AgentSpec):
    takes_endpoint: ClassVar[bool] = False

    http: Url
    """The agent's base URL."""
    key_env: Variable | None = None
    """The variable that holds the key, which is sent as a Bearer token."""
    key_header: HeaderName | None = None
    """Send the bare key in this header instead."""
    headers: Headers = Field(default_factory=dict)
    path: str | None = None
    """Added to the URL. By default /agent/execute, or /agent/cot-execute with `steps`."""
    body: Json = None
    """The request, with {prompt}, {context}, {tools}, {task}, {trial}, {model} and {effort} filled in."""
    answer: JsonPath | None = None
    """Where the reply holds the answer. By default result, output, answer or response."""
    steps: bool = False
    """Record the reply's `steps`."""
    tries: Annotated[int, Field(ge=1)] = 3
    backoff: Annotated[float, Field(ge=0)] = 0.5
    """Seconds before the second try. Each later wait doubles."""
    request_timeout: Seconds | None = None
    """Seconds for one request. By default, all the time that the trial has left."""
    retry_timeouts: bool = False
    """Try again after `request_timeout`. A second start can repeat the agent's side effects."""

    @model_validator(mode="after")
    def _settings_have_effect(self) -> Self:
        if self.retry_timeouts and self.request_timeout is None:
            raise ValueError("retry_timeouts leaves no time to try again. Set request_timeout too.")
        if self.key_header and not self.key_env:
            raise ValueError("key_header has no key to send. Set key_env too.")
        return self


class HttpAgent(BaseAgent):
    Settings = HttpAgentSpec
    settings: HttpAgentSpec
    tool_mode = "mcp"

    def __init__(self, spec: HttpAgentSpec, system: SystemSpec, key: str | None = None) -> None:
        super().__init__(spec, system, key)
        self.records_steps = spec.steps
        self._url = _endpoint(spec)
        self._body = None if spec.body is None else Template(spec.body, system)
        if self._body and "prompt" not in self._body.names:
            raise TrialbookError('the body never sends the prompt. Add "{prompt}" to it, in quotes.')
        self._headers = {"Content-Type": "application/json", **spec.headers}
        if key:
            self._headers[spec.key_header or "Authorization"] = key if spec.key_header else f"Bearer {key}"
        self._session: aiohttp.ClientSession | None = None
        self._denial: str | None = None

    def prepare(self, build: BuildContext) -> None:
        # Calls of the suite's tools are recorded by the MCP server, whatever the reply shows.
        self.records_steps |= build.has_tools

    async def answer(self, attempt: Attempt) -> str:
        spec = self.settings
        body = json.dumps(self._body.fill(attempt) if self._body else _usual_body(attempt)).encode()
        reply = await with_retries(
            lambda: self._try(attempt, body), attempt.account, spec.tries, spec.backoff, "agent_error"
        )
        record_reply(reply, attempt.recording, with_steps=self.settings.steps)
        return self.answer_in(reply, attempt)

    def answer_in(self, reply: Any, attempt: Attempt) -> str:
        return answer_in(reply, self.settings.answer)

    async def close(self) -> None:
        if self._session:
            await self._session.close()
            self._session = None

    async def _try(self, attempt: Attempt, body: bytes) -> Any:
        if self._denial:
            raise SystemStopped(self._denial)
        attempt.recording.tries += 1
        limit = self.settings.request_timeout
        try:
            async with asyncio.timeout(limit) if limit else nullcontext():
                return await self._exchange(attempt, body)
        except CONNECTION_ERRORS as error:
            raise broken_connection(error) from error
        except TimeoutError as error:
            detail = f"no reply within {limit:g} s" if limit else "the connection timed out"
            if self.settings.retry_timeouts:
                raise RetryableFailure("timeout", detail) from error
            attempt.recording.add_fault(Fault("timeout", detail, reached_agent=False))
            raise AgentFailed(detail, "timeout") from error
        except asyncio.CancelledError:
            attempt.recording.add_fault(Fault("timeout", "no reply in the trial's time", reached_agent=False))
            raise

    async def _exchange(self, attempt: Attempt, body: bytes) -> Any:
        # A redirect would take the prompt and the key to an address that the user never named.
        async with self._open().post(self._url, data=body, allow_redirects=False) as response:
            status = response.status
            failure = None if 200 <= status < 300 else classify("service", status, headers=response.headers)
            if failure and failure.denial:
                origin, sent_key = str(self._url.origin()), "Authorization" in self._headers
                self._denial = failure.explain_denial(origin, self.settings.key_env, sent_key)
                raise SystemStopped(self._denial)
            content = await read_body(response.content, attempt.max_reply_bytes)
        if content is None:
            raise attempt.too_large()
        if failure:
            where = response.headers.get("Location")
            shown = f"redirects to {where}, which is not followed." if where else _text(content, response)
            detail = f"HTTP {status} from {self._url.path}: {shown}".rstrip(": ")
            if failure.fault:
                raise RetryableFailure(failure.fault, detail, failure.asked_wait)
            raise AgentFailed(detail)
        return _parsed(content, response)

    def _open(self) -> aiohttp.ClientSession:
        if self._session is None:
            self._session = new_session(headers=self._headers)
        return self._session


def _usual_body(attempt: Attempt) -> dict[str, Any]:
    body = {"task": attempt.prompt, "context": attempt.context, "tools": list(attempt.tools)}
    return {**body, "mcp_url": attempt.mcp.url} if attempt.mcp else body


def _endpoint(spec: HttpAgentSpec) -> URL:
    usual = "/agent/cot-execute" if spec.steps else "/agent/execute"
    path, _, query = (usual if spec.path is None else spec.path).partition("?")
    try:
        base = URL(spec.http)
        joined = f"{base.path.rstrip('/')}/{path.lstrip('/')}" if path else base.path
        return base.with_path(joined).with_query(base.query).extend_query(query)
    except ValueError as error:
        raise TrialbookError(f"'{spec.http}' is not a URL: {error}. Check its host and port.") from error


def _parsed(content: bytes, response: aiohttp.ClientResponse) -> Any:
    with suppress(ValueError, RecursionError):
        return msgspec.json.decode(content)
    text = _text(content, response)
    try:  # The standard parser is slower, but it takes other encodings, NaN and lone surrogates.
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise AgentFailed(f"the reply is not JSON: {text or '(empty)'}") from error


def _text(content: bytes, response: aiohttp.ClientResponse) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        try:
            return content.decode(response.charset or "utf-8", "replace")
        except LookupError:
            return content.decode("utf-8", "replace")


def answer_in(reply: Any, path: str | None) -> str:
    """Returns the answer at `path`, or else in the first of the usual fields."""
    if isinstance(reply, dict) and reply.get("refused") is True:
        raise AgentFailed(f"the agent refused: {as_text(reply)}", "refused")
    answer = _first(reply, ANSWER_FIELDS if path is None else (path,))
    if answer is None:
        wanted = path or f"{', '.join(ANSWER_FIELDS)} (`answer:` names another field)"
        raise AgentFailed(f"the reply has nothing in {wanted}: {as_text(reply)}")
    return as_text(answer)


def record_reply(reply: Any, recording: Recording, *, with_steps: bool) -> None:
    """Records what the reply says about the agent's steps, its usage and the help that it had."""
    recording.reply = reply
    if not isinstance(reply, dict):
        return
    if with_steps:
        recording.steps += [_step(entry) for entry in steps_in(reply)]
    if "usage" in reply or "cost_usd" in reply:
        usage = {name: _amount(_first(reply, paths)) for name, paths in _USAGE_PATHS.items()}
        if usage["input_tokens"] is not None and follow("usage.prompt_tokens", reply) is MISSING:
            usage["input_tokens"] += sum(_amount(follow(path, reply)) or 0 for path in _BESIDE_INPUT)
        recording.add_usage(
            **{name: n for name, n in usage.items() if name == "cost_usd" or not (n or 0) % 1}
        )
    if (helped := reply.get("interventions")) is not None:
        count = len(helped) if isinstance(helped, list) else _amount(helped)
        if count is None:
            raise AgentFailed(f"the reply's `interventions` is not a count: {as_text(helped)}")
        recording.interventions += math.ceil(count)


def steps_in(reply: dict[str, Any]) -> list[dict[str, Any]]:
    """Returns the reply's steps, sorted by their numbers if all of them have one."""
    steps = reply.get("steps") or []
    if not isinstance(steps, list) or not all(isinstance(step, dict) for step in steps):
        raise AgentFailed(f"the reply's `steps` is not a list of objects: {as_text(steps)}")
    if all(_amount(step.get("step_number")) is not None for step in steps):
        return sorted(steps, key=lambda step: float(step["step_number"]))
    return steps


def succeeded(step: dict[str, Any]) -> bool:
    """Whether the step went well. One that states no outcome did, unless it has an error."""
    stated = step.get("success")
    if stated is None:
        return not step.get("error")
    return str(stated).lower() in ("true", "1", "1.0", "yes")


def _step(entry: dict[str, Any]) -> Step:
    milliseconds = _amount(entry.get("duration_ms"))
    return Step(
        kind="action",
        name=as_text(entry.get("action") or ""),
        input=plain(entry.get("args")),
        output=plain(entry.get("observation")),
        error=None if succeeded(entry) else as_text(entry.get("error") or "the agent says that it failed"),
        seconds=None if milliseconds is None else milliseconds / 1000,
    )


def _first(reply: Any, paths: tuple[str, ...]) -> Any:
    for path in paths:
        if (value := follow(path, reply)) is not MISSING and value is not None:
            return value
    return None


def _amount(value: Any) -> float | None:
    """Returns a number of 0 or more, or None for anything else."""
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if 0 <= number < 1e14 and not isinstance(value, bool) else None
