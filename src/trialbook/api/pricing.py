"""`--prices`: gives a cost to the trials that have tokens and no cost."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import TypeAdapter, ValidationError

from trialbook.models.prices import listed_rates
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice, Plural
from trialbook.records.table import TrialTable
from trialbook.suite.loading import MAX_SUITE_MIB
from trialbook.suite.metering import PriceSpec
from trialbook.suite.yaml_file import YamlFile

#: The name under which a model's price was found, and its rates for fresh input, cached input and output.
_Found = tuple[str, float, float, float] | None

_FORM = "Give USD for a million tokens, as in `my-model: {input: 3, output: 15, cached_input: 0.3}`."
_INPUT, _CACHED, _OUTPUT = pl.col("input_tokens"), pl.col("cached_tokens"), pl.col("output_tokens")
#: Input includes the cached tokens, so more cached tokens than input is a count that cannot be priced.
_COUNTED = (_CACHED.fill_null(0) <= _INPUT) & (_INPUT + _OUTPUT > 0)


def with_prices(table: TrialTable, prices: str | os.PathLike[str] | Mapping[str, Any]) -> TrialTable:
    """A cost that the source states stays, because it is what was billed."""
    own = None if prices == "listed" else _read_prices(prices)
    # List prices change, so a trial gets those of the day of its run, where its source says when that was.
    today = datetime.now(UTC).date()
    days = {s.name: datetime.fromtimestamp(s.started, UTC).date() for s in table.sources if s.started}
    day = pl.col("source_file").replace_strict(days, default=today, return_dtype=pl.Date)
    unpriced = table.frame.with_row_index("_row").filter(pl.col("cost_usd").is_null() & _COUNTED)
    groups: dict[tuple[str, _Found], list[pl.DataFrame]] = {}
    for (model, when), rows in unpriced.group_by(pl.coalesce("model", "system"), day, maintain_order=True):
        groups.setdefault((model, _find(model, when, own)), []).append(rows)
    costs, notices = table.frame["cost_usd"].clone(), []
    for (model, found), parts in groups.items():
        rows = pl.concat(parts)
        if found is None:
            notices.append(_no_price(model, rows.height))
            continue
        name, fresh, read, output = found
        cached = _CACHED.fill_null(0)
        cost = ((_INPUT - cached) * fresh + cached * read + _OUTPUT * output) / 1e6
        costs.scatter(rows["_row"], rows.select(cost).to_series())
        notices.append(_priced(model, rows.height, name, fresh, output))
        if read != fresh and (uncached := rows["cached_tokens"].null_count()):
            notices.append(_cache_unknown(model, uncached))
    notices += _left_alone(table.frame)
    return replace(table, frame=table.frame.with_columns(costs), notices=(*table.notices, *notices))


def given_prices(prices: str | os.PathLike[str] | Mapping[str, Any] | None) -> dict[str, PriceSpec]:
    """The prices that the user states, for a judge whose model has no list price."""
    return {} if not prices or prices == "listed" else _read_prices(prices)


def _read_prices(given: str | os.PathLike[str] | Mapping[str, Any]) -> dict[str, PriceSpec]:
    """Reads a mapping from models to prices, or takes it from a suite's `prices`."""
    value: Any
    if isinstance(given, Mapping):
        name, value = "prices", given
    elif not (path := Path(given).expanduser()).is_file():
        raise TrialbookError(f"--prices {given}: there is no such file. Give a YAML file, or `listed`.")
    else:
        name, value = str(path), YamlFile(path, MAX_SUITE_MIB).value
    try:
        listed = value.get("prices", value) if isinstance(value, Mapping) else value
        return TypeAdapter(dict[str, PriceSpec]).validate_python(listed)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        place = "".join(f"{part}: " for part in first["loc"])
        raise TrialbookError(f"{name}: {place}{first['msg']}. {_FORM}") from None


def _find(model: str, day: date, own: Mapping[str, PriceSpec] | None) -> _Found:
    """Logs often put the vendor first, as in `openai/gpt-4o`, so the name is also tried without it."""
    for name in (model, model.rpartition("/")[2], model.partition(":")[2]):
        if own is None:
            if listed := listed_rates(name, day):
                return listed
        elif spec := own.get(name):
            return (
                name,
                spec.input,
                spec.input if spec.cached_input is None else spec.cached_input,
                spec.output,
            )
    return None


def _priced(model: str, trials: int, name: str, fresh: float, output: float) -> Notice:
    message = Plural(
        "Priced {count:,} trial of {model} as {name}: ${input:g} in and ${output:g} out per million tokens.",
        "Priced {count:,} trials of {model} as {name}: ${input:g} in and ${output:g} out per million tokens.",
        count=trials,
        model=model,
        name=name,
        input=fresh,
        output=output,
    )
    return Notice("priced", message)


def _cache_unknown(model: str, trials: int) -> Notice:
    message = Plural(
        "{count:,} trial of {model} does not say how much input was cached, so its cost may be too high.",
        "{count:,} trials of {model} do not say how much input was cached, so their cost may be too high.",
        count=trials,
        model=model,
    )
    return Notice("priced-without-cache", message)


def _no_price(model: str, trials: int) -> Notice:
    message = Plural(
        "--prices has no price for {model}, so the cost of {count:,} trial stays unknown.",
        "--prices has no price for {model}, so the cost of {count:,} trials stays unknown.",
        count=trials,
        model=model,
    )
    return Notice("no-price", message)


def _left_alone(frame: pl.DataFrame) -> Iterator[Notice]:
    if stated := frame["cost_usd"].count():
        message = Plural(
            "{count:,} trial keeps the cost that its source states.",
            "{count:,} trials keep the cost that their source states.",
            count=stated,
        )
        yield Notice("cost-stated", message)
    if uncounted := frame.filter(pl.col("cost_usd").is_null() & ~_COUNTED.fill_null(False)).height:
        message = Plural(
            "{count:,} trial has no usable count of tokens, so its cost stays unknown.",
            "{count:,} trials have no usable count of tokens, so their cost stays unknown.",
            count=uncounted,
        )
        yield Notice("no-tokens", message)
