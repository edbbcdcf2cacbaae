"""The base class of every result, which can show itself as text, Markdown, HTML, JSON and a data frame."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from trialbook.records.messages import Notice
from trialbook.reporting.document import Block, Paragraph, simplified
from trialbook.reporting.render.markdown import markdown
from trialbook.reporting.sections.notices import notice_text
from trialbook.reporting.translation import ENGLISH, _, current_language, using_language

if TYPE_CHECKING:
    import polars as pl

    from trialbook.reporting.render.terminal import Terminal

#: The version of the JSON that commands print.
SCHEMA = 1


@dataclass(frozen=True, repr=False, kw_only=True)
class Result(ABC):
    warnings: tuple[Notice, ...] = ()

    @property
    def notes(self) -> Sequence[Notice]:
        """The warnings that are printed beside the page, which may itself say some of them."""
        return self.warnings

    @abstractmethod
    def blocks(self) -> Sequence[Block]:
        """The sentences and tables that are shown, without the warnings."""

    @abstractmethod
    def _entries(self) -> dict[str, Any]:
        """The result's own keys in JSON."""

    @abstractmethod
    def _rows(self) -> list[dict[str, Any]]:
        """The rows of `to_frame`."""

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. It is always in English."""
        with using_language(ENGLISH):
            entries = self._entries()
        return {"schema": SCHEMA, **entries, "warnings": [_warning(notice) for notice in self.warnings]}

    def to_frame(self) -> "pl.DataFrame":
        """The main figures as a polars DataFrame."""
        import polars as pl

        with using_language(ENGLISH):
            return pl.DataFrame(self._rows(), infer_schema_length=None)

    def to_text(self, lang: str | None = None) -> str:
        """What the command prints, followed by the warnings. `lang` is a language's code, such as `de`."""
        from trialbook.reporting.render.terminal import plain_text

        return plain_text(self._document(lang))

    def to_markdown(self, lang: str | None = None) -> str:
        """The same as `to_text`, as Markdown."""
        return markdown(self._document(lang))

    def to_html(self, lang: str | None = None) -> str:
        """The same as `to_text`, as an HTML fragment with no styles of its own."""
        from trialbook.reporting.render.html import fragment

        return fragment(self._document(lang))

    def _document(self, lang: str | None) -> list[Block]:
        with using_language(lang or current_language()):
            notes = (_("Note: {notice}", notice=notice_text(notice)) for notice in self.notes)
            return list(simplified([*self.blocks(), *map(Paragraph, notes)]))

    def __rich__(self) -> "Terminal":
        from trialbook.reporting.render.terminal import Terminal

        return Terminal(self.blocks())

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()


def flat(entry: dict[str, Any], figure: str) -> dict[str, Any]:
    """Turns a JSON entry into a table's row. The named figure keeps all its keys, and others their value."""
    others = {name: value["value"] if isinstance(value, dict) else value for name, value in entry.items()}
    return {name: value for name, value in others.items() if name != figure} | dict(entry.get(figure, {}))


def _warning(notice: Notice) -> dict[str, Any]:
    params = {name: _json_value(value) for name, value in notice.params.items()}
    return {"code": notice.code, "message": str(notice.message), "params": params}


def _json_value(param: object) -> object:
    """A number stays a number, and anything else becomes the text that it has in the message."""
    if param is None or isinstance(param, bool):
        return param
    if isinstance(param, Integral):
        return int(param)
    return float(param) if isinstance(param, Real) and math.isfinite(param) else str(param)
