"""Schemes: the rules that turn trials into one number. This file names them and needs no data."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from trialbook.analysis.figures import Unit, stated
from trialbook.records.errors import TrialbookError, suggest

VALUES = ("pass", "reward", "gated", "gated-reward")
GATED_VALUES = ("gated", "gated-reward")
REPEATS = ("mean", "pass@k", "pass^k", "best", "worst")
K_REPEATS = ("pass@k", "pass^k")
WEIGHTINGS = ("task", "domain", "weight", "trial")
ERRORS = ("fail", "exclude")
GATED_WEIGHTS = (0.4, 0.6)

_UNITS: Mapping[str, Unit] = {
    "ttc": "seconds",
    "seconds_per_task": "seconds",
    "cost_per_task": "usd",
    "cost_per_success": "usd",
}
#: Metrics that are defined over all trials pooled, so no other weighting applies to them.
POOLED = ("tcr", "dcr", "msa", "err", "err_agent", "refusal_rate", *_UNITS)


@dataclass(frozen=True, slots=True)
class Scheme:
    """What a trial is worth, how a task's trials combine, how tasks combine, and which trials count."""

    name: str
    #: One of `VALUES`, or the key of the metric that is measured on each trial.
    value: str = "pass"
    repeats: str = "mean"
    weighting: str = "task"
    #: For pass@k and pass^k. None stands for the fewest trials of any task.
    k: int | None = None
    #: Other values for named domains, as (domain in lower case, value).
    domains: tuple[tuple[str, str], ...] = ()
    errors: str = "fail"
    refusals: str = "fail"
    split: str | None = None
    pass_at: float = 1.0
    #: The shares of `gated` that criteria and gates earn.
    gated_weights: tuple[float, float] = GATED_WEIGHTS

    @property
    def unit(self) -> Unit:
        return _UNITS.get(self.value, "rate")

    @property
    def higher_is_better(self) -> bool:
        return self.unit == "rate" and self.value != "refusal_rate" and self.repeats != "spread"

    @property
    def values(self) -> set[str]:
        return {self.value, *(value for _, value in self.domains)}

    @property
    def uses_gates(self) -> bool:
        return not self.values.isdisjoint((*GATED_VALUES, "gate_rate"))

    @property
    def is_best_of(self) -> bool:
        return self.repeats == "best" or (self.repeats == "pass@k" and self.k != 1)

    def to_dict(self) -> dict[str, Any]:
        return stated(
            name=self.name,
            value=self.value,
            domains=dict(self.domains),
            repeats=self.repeats,
            k=self.k,
            weighting=self.weighting,
            errors=self.errors,
            split=self.split,
            pass_at=None if self.pass_at == 1 else self.pass_at,
            gated_weights=self.gated_weights if "gated" in self.values else None,
        )


_METRICS = (
    Scheme("reward", "reward"),
    Scheme("best", "reward", "best"),
    Scheme("worst", "reward", "worst"),
    Scheme("spread", "reward", "spread"),
    Scheme("gated", "gated"),
    Scheme("criteria_met", "criteria_met"),
    Scheme("gate_rate", "gate_rate"),
    *(Scheme(key, "pass" if key == "tcr" else key, weighting="trial") for key in POOLED),
)
#: Every metric but pass@k and pass^k, whose keys hold their k.
METRICS = {scheme.name: scheme for scheme in _METRICS}

_PUBLISHED = (
    Scheme("lifeval", "reward"),
    Scheme("lifeval-wtp", "reward", weighting="weight"),
    Scheme("ple", "gated"),
    Scheme("gdpx", weighting="domain", domains=(("finance", "reward"), ("law", "reward"))),
    Scheme("gdpx-strict", weighting="domain"),
    Scheme("tau", repeats="pass^k"),
)
#: Counting rules that follow a benchmark's published description.
PUBLISHED = {scheme.name: scheme for scheme in _PUBLISHED}

_NAMED = {
    "pass@1": Scheme("pass@1"),
    **{name: Scheme(name, repeats=name) for name in K_REPEATS},
    "gated-reward": Scheme("gated-reward", "gated-reward"),
    **METRICS,
    **PUBLISHED,
}
_WITH_K = re.compile(r"pass([@^])([1-9][0-9]{0,8})")


def named(name: str) -> Scheme:
    key = name.strip().lower()
    if key in _NAMED:
        return _NAMED[key]
    if found := _WITH_K.fullmatch(key):
        return Scheme(key) if found[2] == "1" else Scheme(key, repeats=f"pass{found[1]}k", k=int(found[2]))
    known = [*_NAMED, "pass@3", "pass^3"]
    raise TrialbookError(f"There is no scheme '{name}'. {suggest(name, known, most=len(known))}")


def with_k(scheme: Scheme, k: int) -> Scheme:
    """The scheme with its open k settled."""
    name = scheme.name.replace("k", str(k)) if scheme.name in K_REPEATS else scheme.name
    return replace(scheme, name=name, k=k)


def checked(scheme: Scheme) -> Scheme:
    """The scheme, if its choices exist and fit together."""
    own = METRICS.get(scheme.name, Scheme(""))
    _one_of("value", scheme.value, VALUES, own.value)
    _one_of("repeats", scheme.repeats, REPEATS, own.repeats)
    _one_of("weighting", scheme.weighting, WEIGHTINGS)
    _one_of("errors", scheme.errors, ERRORS)
    for _, value in scheme.domains:
        _one_of("value", value, VALUES)
    if scheme.repeats in K_REPEATS and scheme.values != {"pass"}:
        raise TrialbookError(
            f"{scheme.repeats} counts passes, so its value must be pass. "
            "For partial credit, set repeats to best or worst."
        )
    if scheme.k is not None and scheme.repeats not in K_REPEATS:
        raise TrialbookError(f"k applies to pass@k and pass^k, and repeats is {scheme.repeats}. Leave k out.")
    if scheme.k is not None and scheme.k < 1:
        raise TrialbookError(f"k counts trials, so it must be 1 or more, not {scheme.k}.")
    if scheme.name in POOLED and scheme.weighting != "trial":
        raise TrialbookError(f"{scheme.name} pools all trials by definition. Leave the weighting out.")
    if not 0 < scheme.pass_at <= 1:
        raise TrialbookError(f"pass-at is a reward above 0 and up to 1, such as 0.8, not {scheme.pass_at}.")
    check_gated_weights(scheme.gated_weights)
    return scheme


def check_gated_weights(weights: tuple[float, float]) -> None:
    if not (len(weights) == 2 and min(weights) >= 0 and abs(sum(weights) - 1) < 1e-9):
        raise TrialbookError(
            f"The gated weights must be two shares that sum to 1, such as 0.4,0.6, not {weights}."
        )


def _one_of(choice: str, given: str, known: tuple[str, ...], also: str | None = None) -> None:
    if given not in known and given != also:
        raise TrialbookError(f"'{given}' is not a choice for {choice}. {suggest(given, known)}")
