"""Sentences that are written where something is noticed, and translated only when they are shown."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self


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
