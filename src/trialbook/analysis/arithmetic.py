"""What-if arithmetic on stated rates and counts."""

from scipy.special import betaincinv

from trialbook.analysis.intervals import ALPHA


def at_least_one(rate: float, k: int) -> float:
    """pass@k, where every trial passes at the same rate and independently."""
    return 1 - (1 - rate) ** k


def every_one(rate: float, k: int) -> float:
    """pass^k, on the same terms."""
    return rate**k


def rate_for_every_one(target: float, k: int) -> float:
    return float(target ** (1 / k))


def exact_interval(events: int, total: int) -> tuple[float, float]:
    """Clopper and Pearson's interval on a share of independent events."""
    low = betaincinv(events, total - events + 1, ALPHA / 2) if events else 0.0
    high = betaincinv(events + 1, total - events, 1 - ALPHA / 2) if events < total else 1.0
    return float(low), float(high)
