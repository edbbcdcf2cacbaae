"""Says where one name seems to stand for several tasks or several systems."""

from collections.abc import Iterator

import polars as pl

from trialbook.records.messages import Notice
from trialbook.records.text import counted, shorten


def mixtures(frame: pl.DataFrame) -> Iterator[Notice]:
    for column in ("domain", "split"):
        # The first question is the quicker one, and nearly always settles it.
        if _mixed(frame, column, "task") and (found := _mixed(frame, column, "system", "task")):
            yield Notice(
                "mixed-task",
                f"One id stands in several {column}s for {_described(found, 'task')}. Trials of one id were "
                "counted as tries at one task. If they are different tasks, give them different ids.",
            )
    for column, plural in (("model", "models"), ("harness", "harnesses"), ("effort", "efforts")):
        if found := _mixed(frame, column, "system"):
            yield Notice(
                "mixed-system",
                f"Pooled the trials of several {plural} in {_described(found, 'system')}. --by {column} "
                "gives a score for each, and in a table --column system= makes each a system.",
            )


def _mixed(frame: pl.DataFrame, column: str, *keys: str) -> dict[str, list[str]]:
    """The column's values under each value of the last key, where the keys leave more than one."""
    if frame[column].null_count() == frame.height:
        return {}
    pairs = frame.lazy().select(*keys, column).drop_nulls().unique()
    several = pairs.filter(pl.len().over(keys) > 1).group_by(keys[-1]).agg(pl.col(column).unique().sort())
    return dict(several.sort(keys[-1]).collect().iter_rows())


def _described(found: dict[str, list[str]], noun: str) -> str:
    name, values = next(iter(found.items()))
    first = f"'{shorten(name, 60)}' ({shorten(', '.join(values), 80)})"
    return f"the {noun} {first}" if len(found) == 1 else f"{counted(len(found), noun)}, such as {first}"
