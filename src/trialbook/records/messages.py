"""Sentences that are written where something is noticed, and translated only when they are shown."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

#: A template whose fields are plain names with a short format. A book may come from anyone, and any other
#: field could read an object's attributes or ask for a huge width.
_PLAIN_TEMPLATE = re.compile(r"(?:[^{}]|\{\{|\}\}|\{\w+(?::[+,]*(?:\.\d\d?)?[dfg%]?)?\})*")


class Message(str):
    """English text that keeps its template and parameters, so that a page can write it in another language.

    The template must be a literal in `str.format` style, because the catalogues are extracted from the
    source. A parameter is a number, a user's text or another `Message`. Joining messages with `+` or an
    f-string gives plain English text, so compose them through a template instead.
    """

    template: str
    params: Mapping[str, Any]

    def __new__(cls, template: str, /, **params: Any) -> Self:
        message = super().__new__(cls, template.format(**params))
        message.template, message.params = template, params
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str, ...], dict[str, Any]]:
        return (self.template,), dict(self.params)


class Plural(Message):
    """A message with two forms, of which the parameter `count` picks one."""

    forms: tuple[str, str]

    def __new__(cls, one: str, many: str, /, *, count: int, **params: Any) -> Self:
        message = super().__new__(cls, one if count == 1 else many, count=count, **params)
        message.forms = one, many
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str, ...], dict[str, Any]]:
        return self.forms, dict(self.params)


def joined(parts: Sequence[str], separator: str = ", ") -> str:
    """As `separator.join`, for one part or more. Each part that is a `Message` can still be translated."""
    if len(parts) == 1:
        return parts[0]
    half = len(parts) // 2
    left, right = joined(parts[:half], separator), joined(parts[half:], separator)
    return Message("{left}{separator}{right}", left=left, separator=separator, right=right)


@dataclass(frozen=True, slots=True)
class Notice:
    """Something to know before trusting a figure. Appears under `warnings` in JSON."""

    code: str
    #: A `Message`. A plug-in may give plain text, which is shown as it is in every language.
    message: str

    @property
    def params(self) -> Mapping[str, Any]:
        """The figures and names in the message, for code that needs them."""
        return self.message.params if isinstance(self.message, Message) else {}


def message_to_json(message: Message) -> dict[str, Any]:
    """The message's templates and parameters, from which `message_from_json` makes it again."""
    params = {name: _param_to_json(value) for name, value in message.params.items()}
    return {
        "forms": list(message.forms) if isinstance(message, Plural) else [message.template],
        "params": params,
    }


def message_from_json(stored: Any, english: str) -> str:
    """The stored message if it gives exactly this English text, and otherwise the text itself."""
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        if (message := _message_of(stored)) == english:
            return message
    return english


def _param_to_json(value: Any) -> Any:
    if isinstance(value, Message):
        return message_to_json(value)
    return value if isinstance(value, int | float) else str(value)


def _message_of(stored: Any) -> Message:
    forms = stored["forms"]
    if not all(map(_PLAIN_TEMPLATE.fullmatch, forms)):
        raise ValueError("the template is not plain")
    params: dict[str, Any] = {
        name: _message_of(value) if isinstance(value, dict) else value
        for name, value in stored["params"].items()
    }
    return Plural(*forms, **params) if len(forms) == 2 else Message(*forms, **params)
