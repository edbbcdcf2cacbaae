"""Makes one input of several, as in `compare(before, after)`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from trialbook.api.load import Data, as_table, judges_of, paths_in
from trialbook.records.messages import Message, Notice
from trialbook.records.table import Source, TrialTable


def together(data: Data, more: Sequence[Data]) -> Data:
    """Paths, and the books of runs, are read as one list of paths. Other data is joined as it is."""
    if not more:
        return data
    parts = [data, *more]
    lists = [paths_in(part) or [] for part in parts]
    paths = [path for each in lists for path in each]
    if all(lists) and len(judges_of(paths)) == 1:
        return paths
    # A book is read again, since it may have been resumed or graded after the run returned.
    return _joined([as_table(each or part) for part, each in zip(parts, lists, strict=True)])


def _joined(tables: list[TrialTable]) -> TrialTable:
    """Where two tables have a system or source of one name, each gets its table's number: `ours@2`."""
    systems = _repeated([name for table in tables for name in table.frame["system"].unique()])
    files = _repeated([source.name for table in tables for source in table.sources])
    frames: list[pl.DataFrame] = []
    sources: list[Source] = []
    for number, table in enumerate(tables, 1):
        renamed = (
            pl.col(column).replace({name: f"{name}@{number}" for name in names})
            for column, names in (("system", systems), ("source_file", files))
        )
        frames.append(table.frame.with_columns(renamed))
        sources += (replace(s, name=f"{s.name}@{number}") if s.name in files else s for s in table.sources)
    notices = list(dict.fromkeys(notice for table in tables for notice in table.notices))
    if systems:
        notices.append(
            Notice(
                "kept-apart",
                Message(
                    "Kept the systems of one name apart by their argument's number, as in '{system}@1'.",
                    system=systems[0],
                ),
            )
        )
    return TrialTable(pl.concat(frames, how="diagonal_relaxed"), tuple(notices), tuple(sources))


def _repeated(names: list[str]) -> list[str]:
    return sorted(name for name, count in Counter(names).items() if count > 1)
