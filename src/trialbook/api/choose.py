"""`choose`: model against harness, score against cost, and an agent against doing it directly."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import polars as pl

from trialbook.analysis.caveats import comparison_caveats
from trialbook.analysis.choice.delegation import Adoption, Estimate, Gain, Terms, gain
from trialbook.analysis.choice.effects import Effects, effects
from trialbook.analysis.choice.grid import Grid, lay_out
from trialbook.analysis.choice.options import Option, Options, weigh
from trialbook.analysis.counting import count
from trialbook.analysis.figures import stated
from trialbook.analysis.outcomes import examples
from trialbook.analysis.schemes import Scheme
from trialbook.api.audit_files import success_scheme
from trialbook.api.calc import check_share
from trialbook.api.counting import Counting, SchemeName, one_system, prepare
from trialbook.api.delegating import Delegation, read_terms, read_usage, stated_gain
from trialbook.api.load import Data, StrPath
from trialbook.records.errors import TrialbookError
from trialbook.records.messages import Notice
from trialbook.reporting.document import Block
from trialbook.reporting.result import Result
from trialbook.reporting.sections.choose import options_page
from trialbook.reporting.sections.delegation import adoption_page, delegation_page
from trialbook.reporting.sections.effects import effects_page

DEFAULT_MARGIN = 0.05


@dataclass(frozen=True, repr=False)
class Choice(Result):
    """A part that nothing was given for is empty. `result["ours"].cost_per_success` is one figure."""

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

    def __getitem__(self, system: str) -> Option:
        by_name = {option.system: option for option in self.systems}
        return by_name[one_system(system, list(by_name))]

    def blocks(self) -> Sequence[Block]:
        return list(self._blocks())

    def _blocks(self) -> Iterator[Block]:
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
            entries |= stated(front=tuple(option.system for option in options.front), best=best)
            entries |= stated(margin=options.margin, cheapest_within_margin=cheapest)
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
    scheme: SchemeName | None = None,
    system: str | Iterable[str] | None = None,
    **counting: Unpack[Counting],
) -> Choice:
    """Weigh the systems' scores against their cost and time, on the tasks that all of them have.

    `margin` is how far below the best a cheaper system may score. `delegation`, such as
    `{"direct": 50, "brief": 15, "check": 10}`, asks whether an agent beats doing the task directly. `usage`
    holds counts by `period` of `agent` and `total` uses. Those two need no trials.
    """
    check_share("margin", margin)
    notices: list[Notice] = []
    terms = read_terms(delegation, measured=data is not None) if delegation else None
    adoption = () if usage is None else read_usage(usage, notices)
    if data is None:
        if not (terms or adoption):
            raise TrialbookError(
                "Give the PATH of some trials, or --direct with --pass-rate, or --usage FILE."
            )
        gains = (stated_gain(delegation, terms),) if delegation and terms else ()
        return Choice(terms=terms, gains=gains, adoption=adoption, warnings=tuple(notices))
    trials = prepare(data, counting, system)
    headline, fallback = trials.one_headline(scheme)
    outcomes = trials.outcomes
    if success_scheme(headline).split is not None:
        outcomes = outcomes.where(pl.col("split") == headline.split)
    options = weigh(outcomes, headline, margin)
    grid = lay_out(options.systems) if options.shared_tasks else None
    caveats = [*comparison_caveats(outcomes, headline, count(outcomes, headline)), *_skewed_costs(options)]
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


def _skewed_costs(options: Options) -> Iterator[Notice]:
    if names := [option.system for option in options.systems if option.failures_unpriced]:
        yield Notice(
            "failures-unpriced",
            f"The unpriced trials of {examples(pl.Series(names))} failed more often than the priced ones, "
            "so a success likely costs more than is shown.",
        )


def _gains(options: Sequence[Option], terms: Terms) -> Iterator[Gain]:
    """A task is done or has to be redone, so this goes by pass@1 whatever the scheme."""
    for option in options:
        if (rate := option.pass_rate) is not None:
            yield gain(
                option.system, terms, Estimate(rate.value, rate.low, rate.high), option.seconds, option.cost
            )
