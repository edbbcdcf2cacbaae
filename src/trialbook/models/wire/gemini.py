"""The wire format of Gemini's `generateContent`, as far as the gateway reads it for the transcript.

The API takes each key in camel case and in snake case, and one object where it expects a list.
"""

from collections.abc import Iterable, Sequence
from itertools import chain, groupby
from typing import Any

from trialbook.models.wire.base import Json
from trialbook.models.wire.content import attachment, join_texts, read_role, tool_result, tool_use
from trialbook.records.plain import as_text
from trialbook.records.transcript import ChatMessage, Role, ToolUse

_CODE_TOOL = "code_execution"


def gather(events: list[Json]) -> Json:
    parts: dict[Any, list[Json]] = {}
    for event in events:
        for candidate in event.get("candidates") or ():
            parts.setdefault(candidate.get("index", 0), []).extend(_parts(candidate.get("content")))
    return {**events[-1], "candidates": [{"content": {"parts": each}} for each in parts.values()]}


def read_messages(contents: Iterable[Json | str]) -> list[ChatMessage]:
    """Reads a list of `Content` objects. Each function response becomes a message of its own."""
    messages: list[ChatMessage] = []
    for role, group in groupby(contents, _role):
        turns = [_parts(content) for content in group]
        # A client that streams resends each chunk of a reply as a content of its own.
        for parts in [list(chain(*turns))] if role == "assistant" else turns:
            messages += _read_parts(
                role, _in_order_of_calls(parts, messages[-1].tool_calls if messages else ())
            )
    return messages


def read_request(body: Json) -> tuple[list[ChatMessage], list[Any]]:
    system = body.get("systemInstruction") or body.get("system_instruction")
    return _read_parts("system", _parts(system)), _listed(body["contents"])


def read_choices(whole: Json) -> list[list[ChatMessage]]:
    if not whole.get("candidates") and "promptFeedback" in whole:  # The prompt was blocked.
        return []
    return [_read_parts("assistant", _parts(each.get("content"))) for each in whole["candidates"]]


def _role(content: Json | str) -> Role:
    role = read_role(content.get("role") or "user") if isinstance(content, dict) else "user"
    return "user" if role == "tool" else role


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given] if given else []


def _parts(content: Any) -> list[Json]:
    return [{"text": content}] if isinstance(content, str) else _listed(content and content.get("parts"))


def _in_order_of_calls(parts: list[Json], calls: Sequence[ToolUse]) -> list[Json]:
    """A response names its function and often has no id. Its place must then say whose it is.

    That fails once a call has no response, so the later responses get the function's name as their id.
    """
    if len(calls) < 2:
        return parts
    rest = [(_any_case(part).get("functionresponse", {}).get("name"), part) for part in parts]
    ordered: list[Json] = []
    for place, call in enumerate(calls):
        if (at := next((at for at, (name, _) in enumerate(rest) if name == call.name), None)) is not None:
            part = _any_case(rest.pop(at)[1])
            if len(ordered) < place:
                part["functionresponse"] = {"id": call.name, **part["functionresponse"]}
            ordered.append(part)
    return ordered + [part for _, part in rest]


def _read_parts(role: Role, parts: list[Json]) -> list[ChatMessage]:
    messages: list[ChatMessage] = []
    said: list[Json] = []
    for given in parts:
        part = _any_case(given)
        if "functionresponse" in part or "codeexecutionresult" in part:
            messages += [*_said(role, said), _result(part)]
            said = []
        else:
            said.append(part)
    return messages + _said(role, said)


def _any_case(given: Json) -> Json:
    return {key.replace("_", "").lower(): value for key, value in given.items() if value is not None}


def _said(role: Role, parts: list[Json]) -> list[ChatMessage]:
    texts: list[str] = []
    thoughts: list[str] = []
    files, calls = [], []
    for part in parts:
        if "text" in part:
            (thoughts if part.get("thought") else texts).append(as_text(part["text"]))
        elif call := part.get("functioncall"):
            calls.append(tool_use(call.get("id"), call["name"], call.get("args")))
        elif code := part.get("executablecode"):
            calls.append(tool_use(None, _CODE_TOOL, code))
        elif "inlinedata" in part or "filedata" in part:
            file = _any_case(part.get("inlinedata") or part["filedata"])
            files.append(attachment(*map(file.get, ("mimetype", "displayname", "data", "fileuri"))))
        elif part.keys() - {"thought", "thoughtsignature"}:
            texts.append(as_text(part))
    text, reasoning = join_texts(role, texts) or None, "".join(thoughts) or None
    return [ChatMessage(role, text, reasoning, tuple(files), tuple(calls))] if parts else []


def _result(part: Json) -> ChatMessage:
    if ran := part.get("codeexecutionresult"):
        return tool_result(None, ran.get("output"), ran.get("outcome", "OUTCOME_OK") != "OUTCOME_OK")
    given = part["functionresponse"]
    response = given.get("response")
    failed = isinstance(response, dict) and response.get("error")
    # The API takes only an object, so clients wrap a plain result in one of these keys.
    if isinstance(response, dict) and len(response) == 1 and response.keys() <= {"output", "result", "error"}:
        (response,) = response.values()
    message = tool_result(given.get("id"), response, failed)
    message.attachments = tuple(f for each in _read_parts("user", _parts(given)) for f in each.attachments)
    return message
