"""Writes a message of a prompt, with its images and PDFs, as each API takes it."""

import base64
from collections.abc import Callable

from trialbook.models.wire.base import Json
from trialbook.records.text import encodable
from trialbook.records.transcript import Attachment, ChatMessage


def for_chat(message: ChatMessage) -> Json:
    def part(file: Attachment) -> Json:
        if _is_image(file):
            return {"type": "image_url", "image_url": {"url": _data_url(file)}}
        return {"type": "file", "file": {"filename": file.name, "file_data": _data_url(file)}}

    return _written(message, "text", part)


def for_responses(message: ChatMessage) -> Json:
    def part(file: Attachment) -> Json:
        if _is_image(file):
            return {"type": "input_image", "image_url": _data_url(file), "detail": "auto"}
        return {"type": "input_file", "filename": file.name, "file_data": _data_url(file)}

    return _written(message, "input_text", part)


def for_anthropic(message: ChatMessage) -> Json:
    def part(file: Attachment) -> Json:
        source = {"type": "base64", "media_type": file.type, "data": _encoded(file)}
        return {"type": "image" if _is_image(file) else "document", "source": source}

    return _written(message, "text", part)


def _written(message: ChatMessage, text_type: str, part: Callable[[Attachment], Json]) -> Json:
    text = encodable(message.content or "")
    if not message.attachments:
        return {"role": message.role, "content": text}
    said = [{"type": text_type, "text": text}] if text.strip() else []
    return {"role": message.role, "content": [*said, *map(part, message.attachments)]}


def _is_image(file: Attachment) -> bool:
    return file.type.startswith("image/")


def _encoded(file: Attachment) -> str:
    return base64.b64encode(file.data or b"").decode("ascii")


def _data_url(file: Attachment) -> str:
    return f"data:{file.type};base64,{_encoded(file)}"
