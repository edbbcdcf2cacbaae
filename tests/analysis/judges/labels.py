"""Small label tables for tests."""

import polars as pl

MET = {"1": True, "0": False, "?": None}


def said(judge, verdicts, system="s", **columns):
    """`10 1? -1`: a task for each word, a criterion for each letter. `?` is a failure and `-` no row."""
    return [
        {"system": system, "task": f"t{task:03}", "criterion": "abcdef"[at], "judge": judge, "met": MET[mark]}
        | {name: value[at] if isinstance(value, list) else value for name, value in columns.items()}
        for task, word in enumerate(verdicts.split())
        for at, mark in enumerate(word)
        if mark != "-"
    ]


def frame(judge, met, system="s", trials=1):
    """One criterion a trial, from an array that has NaN where there is no row."""
    place = pl.int_range(pl.len())
    rows = pl.DataFrame({"met": met}, {"met": pl.Float64}).with_columns(
        system=pl.lit(system),
        task=pl.format("t{}", place // trials),
        trial=place % trials + 1,
        criterion=pl.lit("a"),
        judge=pl.lit(judge),
    )
    return rows.filter(pl.col("met").is_not_nan()).with_columns(pl.col("met") == 1)
