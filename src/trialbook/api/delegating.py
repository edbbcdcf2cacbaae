"""Reads and checks what `choose` is told beside the trials: a person's times, and usage counts."""

import math
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict

from trialbook.analysis.choice.delegation import Adoption, Estimate, Gain, Terms, gain
from trialbook.api.calc import check_share
from trialbook.api.load import StrPath
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.messages import Notice
from trialbook.tables.cells import parse_number, reads_two_ways


class Delegation(TypedDict, total=False):
    """Times are in seconds for one task, and money is in USD. Each is also a flag of the command."""

    #: Doing it without an agent. Required.
    direct: float
    brief: float
    check: float
    #: Doing it by hand after a failure. By default `direct`.
    redo: float
    hourly_rate: float
    #: The person does something else meanwhile, so the agent's time is free.
    unattended: bool
    #: These three stand in for trials.
    pass_rate: float
    agent_seconds: float
    agent_cost: float


_OF_THE_AGENT = ("pass_rate", "agent_seconds", "agent_cost")
_DIVISORS = ("direct", "redo", "hourly_rate")
_USAGE_COLUMNS = ("period", "agent", "total")


def read_terms(given: Delegation, measured: bool) -> Terms:
    for key, number in given.items():
        if key not in Delegation.__annotations__:
            raise TypeError(f"`delegation` has no key '{key}'. {suggest(key, Delegation.__annotations__)}")
        flag = f"--{key.replace('_', '-')}"
        if measured and key in _OF_THE_AGENT:
            raise TrialbookError(
                f"{flag} stands in for trials, and these have their own. Leave out one of the two."
            )
        least = "above 0" if key in _DIVISORS else "0 or more"
        if (
            not isinstance(number, int | float)
            or not 0 <= number < math.inf
            or (key in _DIVISORS and not number)
        ):
            raise TrialbookError(f"{flag} must be a number, {least}, not {number!r}.")
    if "direct" not in given:
        raise TrialbookError("Say how long the task takes without an agent, as in --direct 50s.")
    direct = given["direct"]
    times = direct, given.get("brief", 0.0), given.get("check", 0.0), given.get("redo", direct)
    return Terms(*times, given.get("hourly_rate"), given.get("unattended", False))


def stated_gain(given: Delegation, terms: Terms) -> Gain:
    if "pass_rate" not in given:
        raise TrialbookError(
            "Give the PATH of the agent's trials, or state how often it passes: --pass-rate 80%."
        )
    check_share("pass rate", given["pass_rate"])
    return gain(
        "the agent", terms, Estimate(given["pass_rate"]), given.get("agent_seconds"), given.get("agent_cost")
    )


def read_usage(usage: StrPath | Sequence[Mapping[str, Any]], notices: list[Notice]) -> tuple[Adoption, ...]:
    rows: Sequence[tuple[int, Mapping[str, Any]]]
    if isinstance(usage, str | PathLike):
        from trialbook.tables.rows import read_rows

        sheet = read_rows(Path(usage).expanduser(), _USAGE_COLUMNS)
        name, unit, rows = str(usage), "line", sheet.rows
        notices += sheet.notices
    else:
        name, unit, rows = "usage", "row", list(enumerate(usage, 1))
    periods: dict[str, Adoption] = {}
    for line, cells in rows:
        found = _adoption(cells, f"{name}, {unit} {line}")
        if periods.setdefault(found.period, found) is not found:
            raise TrialbookError(
                f"{name}, {unit} {line}: '{found.period}' is there twice. Give a period one row."
            )
    if not periods:
        raise TrialbookError(f"{name} has no rows. Give it the columns period, agent and total.")
    return tuple(periods.values())


def _adoption(cells: Mapping[str, Any], where: str) -> Adoption:
    for column in _USAGE_COLUMNS:
        if cells.get(column) is None:
            raise TrialbookError(
                f"{where}: there is no '{column}'. Each row needs period, agent (the uses that went through "
                "an agent) and total (all uses)."
            )
    agent, total = (_whole(cells[column], f"{where}, column '{column}'") for column in _USAGE_COLUMNS[1:])
    if not total or agent > total:
        raise TrialbookError(
            f"{where}: 'total' must be above 0 and count the agent's {agent:,} uses too, not {total:,}."
        )
    return Adoption(str(cells["period"]).strip(), agent, total)


def _whole(cell: Any, where: str) -> int:
    """A count has no decimals, so the mark in `1,200` or `1.200` can only stand between thousands."""
    text = str(cell)
    try:
        thousands = isinstance(cell, str) and reads_two_ways(text)
        number = parse_number(text.replace(",", "").replace(".", "") if thousands else text)
    except ValueError:
        number = -1.0
    if not (0 <= number <= 1e18 and number.is_integer()):
        raise TrialbookError(f"{where}: '{text}' is not a count. Write it as 320000000 or 320e6.")
    return int(number)
