"""The answers of `calc`. Each function gives the paragraphs of one answer."""

from trialbook.reporting.numbers import percent, significant
from trialbook.reporting.translation import _


def repeats_answer(rate: float, k: int, at_least_one: float, every_one: float) -> tuple[str, ...]:
    answer = _(
        "At {rate} a try, pass@{k} (best of {k}) is {at_least_one} and pass^{k} (all {k}) is {every_one}.",
        rate=percent(rate),
        k=k,
        at_least_one=percent(at_least_one),
        every_one=percent(every_one),
    )
    return answer, _same_rate_caveat()


def rate_needed_answer(target: float, k: int, rate: float) -> tuple[str, ...]:
    answer = _(
        "For a pass^{k} of {target}, one try must pass {rate} of the time.",
        k=k,
        target=percent(target),
        rate=percent(rate, 2),
    )
    return answer, _same_rate_caveat()


def gated_answer(
    score: float, weights: tuple[float, float], criteria_met: float, gates_held: bool, optimality: float
) -> tuple[str, ...]:
    answer = _(
        "The gated score is {score}: {criteria_weight:g} × {criteria_met:g} (criteria met) "
        "+ {gate_weight:g} × {gate} ({gate_outcome}) × {optimality:g} (optimality).",
        score=percent(score),
        criteria_weight=weights[0],
        criteria_met=criteria_met,
        gate_weight=weights[1],
        gate=int(gates_held),
        gate_outcome=_("gates held") if gates_held else _("a gate missed"),
        optimality=optimality,
    )
    return (answer,)


def per_million_answer(events: int, among: int, rate: float, low: float, high: float) -> tuple[str, ...]:
    answer = _(
        "{events:,} among {among:,} is {rate} per million (exact 95% interval {low} to {high}).",
        events=events,
        among=among,
        rate=significant(rate, 1, digits=2),
        low=significant(low, 1),
        high=significant(high, 1),
    )
    return (answer,)


def _same_rate_caveat() -> str:
    return _(
        "This takes every try to pass at the same rate. Real tasks differ, which raises pass^k and lowers "
        "pass@k: for trials that you have, use score."
    )
