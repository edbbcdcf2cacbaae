"""Reads and writes a message's content, which is text or a list of parts.

OpenAI's and Anthropic's parts have different types, and servers and logs mix them, so one reader takes both.
"""

import base64
import binascii
import json
import mimetypes
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from trialbook.records.plain import as_text, plain
from trialbook.records.text import encodable
from trialbook.records.transcript import Attachment, ChatMessage, Role, ToolUse

#: What a reader raises when it is given something that is not in its API's format.
NOT_UNDERSTOOD = (LookupError, TypeError, AttributeError, ValueError, RecursionError)

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}
_TEXTS = ("text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal")
_IMAGES = ("image", "image_url", "input_image", "computer_screenshot")
_FILES = ("file", "input_file", "document", "input_audio", "audio_url", "video_url", "container_upload")
_ANY_FILE = "application/octet-stream"


def read_role(given: Any) -> Role:
    if given not in _ROLES:
        raise ValueError(f"{given!r} is not a role")
    return _ROLES[given]


def read_message(role: Role, content: Any) -> ChatMessage:
    """Makes a message of this content. A part of an unknown type is kept, as its JSON."""
    if content is None or isinstance(content, str):
        return ChatMessage(role, content)
    texts, thoughts, files = [], [], []
    for part in content if isinstance(content, list) else [content]:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind in _TEXTS:
            texts.append(as_text(part.get("text") or part.get("refusal") or ""))
        elif kind == "thinking":
            thoughts.append(read_message(role, part.get("thinking")).content or "")
        elif kind in _IMAGES or kind in _FILES:
            files.append(_attachment(kind, part))
        elif kind != "redacted_thinking":
            known = {k: v for k, v in part.items() if k != "cache_control"} if kind else part
            texts.append(as_text(known))
    return ChatMessage(role, join_texts(role, texts), paragraphs(thoughts), tuple(files))


def join_texts(role: Role, texts: list[str]) -> str | None:
    """A model's parts are pieces of one text. Other parts get a line break where two words would touch."""
    pieces: list[str] = []
    for text in filter(None, texts):
        if pieces and role != "assistant" and not pieces[-1][-1].isspace() and not text[0].isspace():
            pieces.append("\n")
        pieces.append(text)
    return "".join(pieces) if texts else None


def paragraphs(texts: Iterable[str | None]) -> str | None:
    return "\n\n".join(filter(None, texts)) or None


def tool_use(call_id: Any, name: Any, arguments: Any) -> ToolUse:
    """Arguments that are JSON text are parsed. Empty ones mean that there are none.

    `plain` limits their depth, which a model could otherwise make too great for the book to store.
    """
    if arguments is None or (isinstance(arguments, str) and not arguments.strip()):
        arguments = {}
    elif isinstance(arguments, str):
        with suppress(ValueError, RecursionError):
            arguments = json.loads(arguments, parse_constant=str)
    return ToolUse(as_id(call_id), str(name or ""), plain(arguments))


def tool_result(call_id: Any, content: Any, is_error: Any = False) -> ChatMessage:
    """A result is text or a list of parts. Any other value becomes its JSON."""
    has_parts = isinstance(content, list) and any(
        isinstance(part, dict) and part.get("type") in (*_TEXTS, *_IMAGES, *_FILES) for part in content
    )
    message = read_message("tool", content if has_parts or content is None else as_text(content))
    message.tool_call_id, message.is_error = as_id(call_id), bool(is_error)
    return message


def as_id(given: Any) -> str | None:
    return None if given is None or given == "" else str(given)


def attachment(media_type: Any, name: Any = None, encoded: Any = None, url: Any = None) -> Attachment:
    """Makes an attachment of base64 text or of a URL. Either may be a `data:` URL."""
    inline = encoded or url
    if isinstance(inline, str) and inline.startswith("data:"):
        header, _, encoded = inline.partition(",")
        media_type, url = header[5:].partition(";")[0] or media_type, None
    name, url = as_id(name), as_id(url)
    if media_type in (None, "image/*") and (name or url):
        media_type = mimetypes.guess_type(name or url or "")[0] or media_type
    return Attachment(str(media_type or _ANY_FILE), name, _decoded(encoded), url)


def written(
    message: ChatMessage, text_type: str, file_part: Callable[[Attachment], dict[str, Any]]
) -> dict[str, Any]:
    """A message without attachments has plain text as its content, which every server takes."""
    text = encodable(message.content or "")
    if not message.attachments:
        return {"role": message.role, "content": text}
    said = [{"type": text_type, "text": text}] if text.strip() else []
    return {"role": message.role, "content": [*said, *map(file_part, message.attachments)]}


def in_base64(file: Attachment) -> str:
    return base64.b64encode(file.data or b"").decode("ascii")


def data_url(file: Attachment) -> str:
    return f"data:{file.type};base64,{in_base64(file)}"


def _decoded(encoded: Any) -> bytes | None:
    if not isinstance(encoded, str):
        return None
    try:  # Google's clients write the URL-safe alphabet, and some leave out the padding.
        return binascii.a2b_base64(encoded.replace("-", "+").replace("_", "/") + "==")
    except ValueError:
        return None


def _attachment(kind: str, part: dict[str, Any]) -> Attachment:
    inner = part.get("source") or part.get(kind) or part.get("image_url")
    given = {**part, **(inner if isinstance(inner, dict) else {"url": inner} if inner else {})}
    name = given.get("filename") or given.get("title") or given.get("file_id")
    if given["type"] in ("text", "content"):  # Anthropic takes a document as plain text too.
        text = read_message("user", given.get("data") or given.get("content")).content or ""
        return Attachment("text/plain", as_id(name), text.encode("utf-8", "replace"))
    usual = "image/*" if kind in _IMAGES else f"audio/{given['format']}" if "format" in given else None
    return attachment(
        given.get("media_type") or given.get("mime_type") or usual,
        name,
        given.get("data") or given.get("file_data") or given.get("base64"),
        given.get("url") or given.get("file_url"),
    )
