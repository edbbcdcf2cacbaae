"""Whether handing a task to an agent beats doing it directly, and how many people do hand it over."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from trialbook.analysis.figures import stated, tidy
from trialbook.analysis.intervals import exact_interval


@dataclass(frozen=True, slots=True)
class Terms:
    """A person's side of one task, in seconds."""

    direct: float
    brief: float
    check: float
    #: Doing it by hand after the agent has failed.
    redo: float
    #: What an hour of that person is worth in USD, which turns the agent's cost into time.
    hourly_rate: float | None
    #: Whether the person does something else while the agent works.
    unattended: bool

    def to_dict(self) -> dict[str, Any]:
        return stated(**asdict(self))


@dataclass(frozen=True, slots=True)
class Estimate:
    """A value, with its 95 % interval unless it was merely stated."""

    value: float
    low: float | None = None
    high: float | None = None

    def to_dict(self) -> dict[str, Any]:
        return stated(**asdict(self))


@dataclass(frozen=True, slots=True)
class Gain:
    """What a person saves on one task by delegating it. Negative where that loses time."""

    system: str
    pass_rate: Estimate
    #: Its interval is that of the pass rate, with the agent's time and cost held at their means.
    seconds: Estimate
    usd: float | None
    #: The pass rate at which the gain is 0. Above 1, no rate is enough, and below 0, any rate is.
    break_even: float
    #: `time` or `cost`, where it is unknown. The gain is then an upper limit.
    leaves_out: tuple[str, ...]
    #: The verdict rests only on what could be counted.
    verdict: Literal["gain", "loss", "undecided"]

    def to_dict(self) -> dict[str, Any]:
        gain = stated(pass_rate=self.pass_rate, gain_seconds=self.seconds, gain_usd=self.usd)
        rest = stated(break_even=self.break_even, leaves_out=self.leaves_out, verdict=self.verdict)
        return {"system": self.system, **gain, **rest}


def gain(system: str, terms: Terms, pass_rate: Estimate, seconds: float | None, cost: float | None) -> Gain:
    """The gain is direct − (brief + check + waiting + cost as time + (1 − pass rate) · redo)."""
    waiting = 0.0 if terms.unattended else seconds
    paying = 0.0 if cost == 0 else 3600 * cost / terms.hourly_rate if cost and terms.hourly_rate else None
    at_best = terms.direct - terms.brief - terms.check - (waiting or 0) - (paying or 0)

    def at(rate: float) -> float:
        return tidy(round(at_best - (1 - rate) * terms.redo, 9))

    value = at(pass_rate.value)
    low, high = (None if end is None else at(end) for end in (pass_rate.low, pass_rate.high))
    least, most = (value if end is None else end for end in (low, high))
    return Gain(
        system,
        pass_rate,
        Estimate(value, low, high),
        tidy(value * terms.hourly_rate / 3600) if terms.hourly_rate else None,
        tidy(round(1 - at_best / terms.redo, 12)),
        tuple(name for name, part in {"time": waiting, "cost": paying}.items() if part is None),
        "gain" if least > 0 else "loss" if most < 0 else "undecided",
    )


@dataclass(frozen=True, slots=True)
class Adoption:
    period: str
    #: Uses that went through an agent, and all uses.
    agent: int
    total: int

    @property
    def per_million(self) -> Estimate:
        shares = self.agent / self.total, *exact_interval(self.agent, self.total)
        return Estimate(*(tidy(1e6 * share) for share in shares))

    def to_dict(self) -> dict[str, Any]:
        return stated(**asdict(self), per_million=self.per_million)
