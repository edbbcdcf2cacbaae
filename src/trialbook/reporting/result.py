"""The base of every result: it shows itself in a terminal, a notebook and a pull request."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from trialbook.records.messages import Notice
from trialbook.reporting.document import Block, Paragraph
from trialbook.reporting.render.html import html
from trialbook.reporting.render.markdown import markdown

if TYPE_CHECKING:
    import polars as pl

    from trialbook.reporting.render.terminal import Terminal

#: The version of the JSON that commands print.
SCHEMA = 1


@dataclass(frozen=True, repr=False, kw_only=True)
class Result(ABC):
    warnings: tuple[Notice, ...] = ()

    @abstractmethod
    def blocks(self) -> Sequence[Block]:
        """The sentences and tables that are shown, without the warnings."""

    @abstractmethod
    def _entries(self) -> dict[str, Any]: ...

    @abstractmethod
    def _rows(self) -> list[dict[str, Any]]: ...

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        warnings = [{"code": notice.code, "message": notice.message} for notice in self.warnings]
        return {"schema": SCHEMA, **self._entries(), "warnings": warnings}

    def to_frame(self) -> "pl.DataFrame":
        """The main figures as a polars DataFrame."""
        import polars as pl

        return pl.DataFrame(self._rows(), infer_schema_length=None)

    def to_markdown(self) -> str:
        return markdown(self._with_warnings())

    def _with_warnings(self) -> list[Block]:
        return [*self.blocks(), *(Paragraph(f"Note: {notice.message}") for notice in self.warnings)]

    def __rich__(self) -> "Terminal":
        from trialbook.reporting.render.terminal import Terminal

        return Terminal(self.blocks())

    def __repr__(self) -> str:
        from trialbook.reporting.render.terminal import plain_text

        return plain_text(self._with_warnings())

    def _repr_html_(self) -> str:
        return html(self._with_warnings())


def flat(entry: dict[str, Any], figure: str) -> dict[str, Any]:
    """The JSON entry as a table's row: the keys of the named figure, and the values of any others."""
    others = {name: value["value"] if isinstance(value, dict) else value for name, value in entry.items()}
    return {name: value for name, value in others.items() if name != figure} | dict(entry.get(figure, {}))
