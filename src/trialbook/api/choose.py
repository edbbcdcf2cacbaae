"""`choose`: model against harness, score against cost, and an agent against doing it directly."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypedDict, Unpack

import polars as pl

from trialbook.analysis.caveats import comparison_caveats
from trialbook.analysis.choice.delegation import Adoption, Estimate, Gain, Terms, gain
from trialbook.analysis.choice.effects import Effects, Grid, build_grid, effects
from trialbook.analysis.choice.options import Option, Options, compare_options
from trialbook.analysis.counting import count
from trialbook.analysis.crashes import broken_run_notices
from trialbook.analysis.figures import stated
from trialbook.analysis.schemes import Scheme
from trialbook.analysis.spending import failures_notice
from trialbook.api.calc import check_share
from trialbook.api.counting import Counting, one_system, prepare, success_scheme
from trialbook.api.load import Data, StrPath
from trialbook.api.schemes import SchemeName
from trialbook.records.errors import TrialbookError, suggest
from trialbook.records.messages import Message, Notice
from trialbook.reporting.document import Block, Paragraph
from trialbook.reporting.result import Result
from trialbook.reporting.sections.choose import options_page
from trialbook.reporting.sections.delegation import adoption_page, delegation_page
from trialbook.reporting.sections.effects import effects_page
from trialbook.reporting.translation import translate
from trialbook.tables.cells import parse_number, reads_two_ways

DEFAULT_MARGIN = 0.05
#: The keys of `Delegation` that stand in for trials, and those that must be above 0.
_AGENT_KEYS = ("pass_rate", "agent_seconds", "agent_cost")
_POSITIVE_KEYS = ("direct", "redo", "hourly_rate")
_USAGE_COLUMNS = ("period", "agent", "total")


class Delegation(TypedDict, total=False):
    """Times are in seconds for one task, and money is in USD. Each is also a flag of the command."""

    #: The time that the task takes without an agent. Required.
    direct: float
    brief: float
    check: float
    #: The time to do it by hand after the agent has failed. The default is `direct`.
    redo: float
    hourly_rate: float
    #: The person does something else meanwhile, so the agent's time is free.
    unattended: bool
    #: The last three keys describe the agent, for use when there are no trials.
    pass_rate: float
    agent_seconds: float
    agent_cost: float


@dataclass(frozen=True, repr=False)
class Choice(Result):
    """The result of `choose`. A part is empty if its input was not given.

    Index it by a system's name for that system's figures: `result["ours"].cost_per_success`.
    """

    scheme: Scheme | None = None
    options: Options | None = None
    grid: Grid | None = None
    score_effects: Effects | None = None
    cost_effects: Effects | None = None
    terms: Terms | None = None
    gains: tuple[Gain, ...] = ()
    adoption: tuple[Adoption, ...] = ()

    @property
    def systems(self) -> tuple[Option, ...]:
        return self.options.systems if self.options else ()

    @property
    def broken_runs(self) -> tuple[Notice, ...]:
        """The warning that some system's trials often ended in an error. It also opens the page."""
        return tuple(notice for notice in self.warnings if notice.code == "broken-run")

    @property
    def notes(self) -> Sequence[Notice]:
        return [notice for notice in self.warnings if notice not in self.broken_runs]

    def __getitem__(self, system: str) -> Option:
        by_name = {option.system: option for option in self.systems}
        return by_name[one_system(system, list(by_name))]

    def blocks(self) -> Sequence[Block]:
        return list(self._blocks())

    def _blocks(self) -> Iterator[Block]:
        yield from (Paragraph(translate(notice.message)) for notice in self.broken_runs)
        if self.scheme and self.options:
            yield from options_page(self.scheme, self.options)
        if self.grid:
            yield from effects_page(self.grid, self.score_effects, self.cost_effects)
        if self.terms:
            yield from delegation_page(self.terms, self.gains)
        if self.adoption:
            yield from adoption_page(self.adoption)

    def _entries(self) -> dict[str, Any]:
        entries: dict[str, Any] = {}
        if options := self.options:
            best, cheapest = (option and option.system for option in (options.best, options.cheapest))
            entries = stated(scheme=self.scheme, tasks=options.shared_tasks, systems=options.systems)
            entries |= stated(priced_tasks=options.priced_tasks or None)
            entries |= stated(front=tuple(option.system for option in options.front), best=best)
            entries |= stated(margin=options.margin, cheapest_within_margin=cheapest, leader=options.leader)
        return entries | stated(
            grid=self.grid and self.grid.cells,
            effects=stated(score=self.score_effects, cost=self.cost_effects),
            delegation=self.terms and stated(terms=self.terms, systems=self.gains),
            adoption=self.adoption,
        )

    def _rows(self) -> list[dict[str, Any]]:
        parts: Sequence[Option | Gain | Adoption] = self.systems or self.gains or self.adoption
        return [
            {
                key: value["value"] if isinstance(value, dict) else value
                for key, value in part.to_dict().items()
            }
            for part in parts
        ]


def choose(
    data: Data | None = None,
    *,
    margin: float = DEFAULT_MARGIN,
    delegation: Delegation | None = None,
    usage: StrPath | Sequence[Mapping[str, Any]] | None = None,
    encoding: str | None = None,
    scheme: SchemeName | None = None,
    system: str | Iterable[str] | None = None,
    **counting: Unpack[Counting],
) -> Choice:
    """Weigh the systems' scores against their cost and time, on the tasks that all of them have.

    `margin` is how far below the best a cheaper system may score. `delegation`, such as
    `{"direct": 50, "brief": 15, "check": 10}`, asks whether an agent beats doing the task directly. `usage`
    holds counts by `period` of `agent` and `total` uses. Those two need no trials. `encoding` is that of the
    `usage` file, and is detected by default.
    """
    check_share("margin", margin)
    notices: list[Notice] = []
    terms = _read_terms(delegation, measured=data is not None) if delegation else None
    adoption = () if usage is None else _read_usage(usage, notices, encoding)
    if data is None:
        if not (terms or adoption):
            raise TrialbookError(
                "Give the PATH of some trials, or --direct with --pass-rate, or --usage FILE."
            )
        gains = (_stated_gain(delegation, terms),) if delegation and terms else ()
        return Choice(terms=terms, gains=gains, adoption=adoption, warnings=tuple(notices))
    trials = prepare(data, counting, system)
    headline, fallback = trials.one_headline(scheme)
    outcomes = trials.outcomes
    if success_scheme(headline).split is not None:
        outcomes = outcomes.where(pl.col("split") == headline.split)
    options = compare_options(outcomes, headline, margin)
    grid = build_grid(options.systems) if options.shared_tasks else None
    unpriced = failures_notice([option.system for option in options.systems if option.failures_unpriced])
    caveats = [*comparison_caveats(outcomes, headline, count(outcomes, headline)), *unpriced]
    if broken := list(broken_run_notices(outcomes, headline)):
        caveats = [*broken, *(each for each in caveats if each.code != "crashes")]
    return Choice(
        headline,
        options,
        grid,
        effects(grid, "score", options.scores) if grid else None,
        effects(grid, "cost", options.costs) if grid else None,
        terms,
        tuple(_gains(options.systems, terms)) if terms else (),
        adoption,
        warnings=(*trials.table.notices, *fallback, *caveats, *notices),
    )


def _gains(options: Sequence[Option], terms: Terms) -> Iterator[Gain]:
    """The gain of each system. It uses pass@1 under any scheme, because a task is either done or redone."""
    for option in options:
        if (rate := option.pass_rate) is not None:
            yield gain(
                option.system,
                terms,
                Estimate(rate.value, rate.low, rate.high),
                option.seconds,
                option.own_cost,
            )


def _read_terms(given: Delegation, measured: bool) -> Terms:
    for key, number in given.items():
        if key not in Delegation.__annotations__:
            raise TypeError(f"`delegation` has no key '{key}'. {suggest(key, Delegation.__annotations__)}")
        flag = f"--{key.replace('_', '-')}"
        if measured and key in _AGENT_KEYS:
            raise TrialbookError(
                f"{flag} stands in for trials, and these have their own. Leave out one of the two."
            )
        least = "above 0" if key in _POSITIVE_KEYS else "0 or more"
        if (
            not isinstance(number, int | float)
            or not 0 <= number < math.inf
            or (key in _POSITIVE_KEYS and not number)
        ):
            raise TrialbookError(f"{flag} must be a number, {least}, not {number!r}.")
    if "direct" not in given:
        raise TrialbookError("Say how long the task takes without an agent, as in --direct 50s.")
    direct = given["direct"]
    times = direct, given.get("brief", 0.0), given.get("check", 0.0), given.get("redo", direct)
    return Terms(*times, given.get("hourly_rate"), given.get("unattended", False))


def _stated_gain(given: Delegation, terms: Terms) -> Gain:
    if "pass_rate" not in given:
        raise TrialbookError(
            "Give the PATH of the agent's trials, or state how often it passes: --pass-rate 80%."
        )
    check_share("pass rate", given["pass_rate"])
    name = Message("the agent")
    return gain(
        name, terms, Estimate(given["pass_rate"]), given.get("agent_seconds"), given.get("agent_cost")
    )


def _read_usage(
    usage: StrPath | Sequence[Mapping[str, Any]], notices: list[Notice], encoding: str | None
) -> tuple[Adoption, ...]:
    rows: Sequence[tuple[int, Mapping[str, Any]]]
    if isinstance(usage, str | PathLike):
        from trialbook.tables.rows import read_rows

        sheet = read_rows(Path(usage).expanduser(), _USAGE_COLUMNS, encoding)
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
