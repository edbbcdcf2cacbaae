"""`run --dry-run`: the trials that a run would start, and what they are likely to cost."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from typing import Any, Unpack, cast

from trialbook.api.run import RunOptions, prepare_run
from trialbook.book.reading import read_finished, read_header
from trialbook.records.drawing import Until
from trialbook.records.text import counted
from trialbook.reporting.document import Block, Paragraph, table
from trialbook.reporting.numbers import amount
from trialbook.reporting.result import Result
from trialbook.runner.executors.cluster.settings import ClusterSettings
from trialbook.runner.forecast import Forecast, forecast
from trialbook.suite.loading import SuiteSource


@dataclass(frozen=True, repr=False)
class DryRun(Result):
    systems: tuple[Forecast, ...]
    #: With a rule, the trials and the cost are those of a run that never reaches it.
    until: Until | None = None

    @property
    def trials(self) -> int:
        return sum(system.trials for system in self.systems)

    @property
    def cost_usd(self) -> float | None:
        """None where any system's is unknown."""
        costs = [system.cost_usd for system in self.systems]
        return None if None in costs else sum(filter(None, costs))

    def blocks(self) -> Sequence[Block]:
        total = "at an unknown cost" if self.cost_usd is None else f"for about {amount(self.cost_usd, 'usd')}"
        rows = [
            [
                s.system,
                f"{s.tasks:,}",
                f"{s.trials:,}",
                "unknown" if s.cost_usd is None else amount(s.cost_usd, "usd"),
                s.basis,
            ]
            for s in self.systems
        ]
        opening = f"The run would start {counted(self.trials, 'trial')}, {total}."
        if self.until and self.trials:
            opening += f" That is the most: it stops once it reaches its rule ({self.until.flags()})."
        blocks: list[Block] = [Paragraph(opening)]
        if rows:
            blocks.append(table(["System", "Tasks", "Trials", "Cost", "Going by"], rows, text=(0, 4)))
        if any(system.basis.startswith("a guess") for system in self.systems):
            blocks.append(
                Paragraph("A guess can be off tenfold. After a run with --limit 5, this goes by its costs.")
            )
        return blocks

    def _entries(self) -> dict[str, Any]:
        total = {} if self.cost_usd is None else {"cost_usd": self.cost_usd}
        systems = [{key: value for key, value in row.items() if value is not None} for row in self._rows()]
        total_is_most = {"at_most": True} if self.until else {}
        return {"trials": self.trials, **total, **total_is_most, "systems": systems}

    def _rows(self) -> list[dict[str, Any]]:
        return [asdict(system) for system in self.systems]


def dry_run(
    suite: SuiteSource,
    *,
    book: str | PathLike[str] | None = None,
    resume: bool = False,
    **options: Unpack[RunOptions],
) -> DryRun:
    """Check all that `run` would, and say what it would start. It calls no agent and writes no book."""
    # Workers would change neither the trials nor their cost, so the suite is checked on this machine.
    here = {name: value for name, value in options.items() if name not in ClusterSettings.__slots__}
    prepared = prepare_run(suite, book, resume, cast(RunOptions, here))
    keys = list(prepared.keys_left(read_finished(prepared.resumed) if prepared.resumed else {}))
    until = prepared.stopper.until if prepared.stopper and prepared.stopper.until.rule != "end" else None
    if until and prepared.resumed and not options.get("retry_errors"):
        kept = Until(**read_header(prepared.resumed).until)
        keys = [] if kept.reached and replace(kept, reached=None) == until else keys
    return DryRun(
        tuple(forecast(prepared.suite.name, prepared.context, keys)), until, warnings=prepared.notices
    )
