"""Writes text in the language of the page that is being made.

English stands in the source. Every other language has a gettext catalogue under `locale/`, which Babel
extracts, updates and reads.
"""

import functools
import gettext
import io
import string
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Number
from pathlib import Path
from typing import Any

from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.messages import Message, Plural

LOCALES = Path(__file__).with_name("locale")
ENGLISH = "en"

_language = ContextVar("language", default=ENGLISH)


def languages() -> list[str]:
    return [ENGLISH, *sorted({catalogue.parent.name for catalogue in LOCALES.glob("*/messages.po")})]


def current_language() -> str:
    return _language.get()


def find_language(code: str) -> str:
    """The language that a user typed, if there is a catalogue for it."""
    if (language := code.strip().lower()) != ENGLISH and language not in languages():
        raise TrialbookError(f"A page cannot be written in '{code}'. {suggest(code, languages())}")
    return language


@contextmanager
def using_language(code: str) -> Iterator[None]:
    before = _language.set(find_language(code))
    try:
        yield
    finally:
        _language.reset(before)


def _(template: str, /, **params: Any) -> str:
    """The sentence in the current language. The template must be a literal in `str.format` style."""
    return _filled(_catalogue(current_language()).gettext(template), params)


def ngettext(one: str, many: str, /, *, count: int, **params: Any) -> str:
    """As `_`, for a sentence whose form depends on `count`."""
    return _filled(_catalogue(current_language()).ngettext(one, many, count), {"count": count, **params})


def pgettext(context: str, template: str, /, **params: Any) -> str:
    """As `_`, for English words that have different translations in different places."""
    return _filled(_catalogue(current_language()).pgettext(context, template), params)


def translate(text: str) -> str:
    """A `Message` in the current language, and any other text as it is."""
    if isinstance(text, Plural):
        return ngettext(*text.forms, **text.params)
    return _(text.template, **text.params) if isinstance(text, Message) else text


def format_number(number: Any, spec: str = "") -> str:
    """As Python's `format`, with the current language's separators. The digits are the same in all."""
    return format(number, spec).translate(_number_symbols(current_language()))


class _Formatter(string.Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, Number):
            return format_number(value, format_spec)
        return format(translate(value) if isinstance(value, str) else value, format_spec)


def _filled(template: str, params: dict[str, Any]) -> str:
    return _Formatter().vformat(template, (), params)


@functools.cache
def _catalogue(language: str) -> gettext.NullTranslations:
    """Compiled in memory, so that no build step is needed and no compiled file can be out of date."""
    if language == ENGLISH:
        return gettext.NullTranslations()
    from babel.messages import mofile, pofile

    compiled = io.BytesIO()
    with (LOCALES / language / "messages.po").open("rb") as file:
        mofile.write_mo(compiled, pofile.read_po(file, language))
    compiled.seek(0)
    return gettext.GNUTranslations(compiled)


@functools.cache
def _number_symbols(language: str) -> dict[int, str]:
    if language == ENGLISH:
        return {}
    from babel import numbers

    return {
        ord(","): numbers.get_group_symbol(language),
        ord("."): numbers.get_decimal_symbol(language),
        ord("%"): numbers.format_percent(0, locale=language).replace("0", ""),
    }
