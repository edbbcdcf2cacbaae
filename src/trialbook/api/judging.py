"""Chooses the judge for a function that asks one about the trials of any source."""

from pathlib import Path
from typing import Any

from trialbook.api.grade import JudgeChoice
from trialbook.book.database import header_of, reading
from trialbook.book.verdicts import judge_specs
from trialbook.records.errors import TrialbookError
from trialbook.records.table import TrialTable
from trialbook.runner.regrade import judge_named
from trialbook.suite.metering import PriceSpec
from trialbook.suite.spec import JudgeSpec


def judge_of(table: TrialTable, choice: JudgeChoice | None) -> tuple[JudgeSpec, dict[str, PriceSpec]]:
    """The judge, and the prices of the books' suites. A book's own judge needs only its name."""
    known: dict[str, dict[str, Any]] = {}
    prices: dict[str, PriceSpec] = {}
    panel: set[str] = set()
    books = (Path(source.name) for source in table.sources if source.format == "book")
    for book in filter(Path.is_file, books):
        with reading(book) as db:
            header = header_of(db)
            known |= judge_specs(db)
        panel.update(header.panel)
        prices |= {name: PriceSpec(**each) for name, each in header.settings.get("prices", {}).items()}
    own = panel & known.keys() or known.keys()
    given = {"name": choice} if isinstance(choice, str) else dict(choice or {})
    if not (name := given.get("name") or given.get("model") or (len(own) == 1 and next(iter(own)))):
        several = f" The books' own are: {', '.join(sorted(own))}." if own else ""
        raise TrialbookError(
            f"Name the judge: --judge VENDOR/NAME, or --judge NAME with --openai URL.{several}"
        )
    return judge_named(str(name), given, known), prices
