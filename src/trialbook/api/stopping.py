"""How a run with `--until` ended."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trialbook.book.reading import read_header
from trialbook.records.drawing import Until
from trialbook.records.errors import Notice
from trialbook.records.table import TrialTable
from trialbook.reporting.document import Block, Paragraph


@dataclass(frozen=True, slots=True)
class Stopping:
    until: Until
    notices: tuple[Notice, ...] = ()

    def blocks(self) -> list[Block]:
        return [Paragraph(self.until.flags())]

    def to_dict(self) -> dict[str, Any]:
        return {"rule": self.until.rule}


def stopping_of(book: Path, table: TrialTable) -> Stopping | None:
    header = read_header(book)
    return Stopping(Until(**header.until)) if header.until else None
