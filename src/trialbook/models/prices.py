"""What a call costs: by the suite's prices, or else by those in genai-prices."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from trialbook.models.usage import Usage
from trialbook.suite.metering import PriceSpec

Price = Callable[[Usage], float | None]


class Prices:
    def __init__(self, own: Mapping[str, PriceSpec]) -> None:
        self._own = own
        self._found: dict[tuple[str | None, ...], Price | None] = {}

    def find(self, url: str, asked: str | None, answered: str | None = None) -> Price | None:
        """The price of the model that was asked for, or that the reply names. None where it has none."""
        key = (url, asked, answered)
        if key not in self._found:
            own = next((self._own[name] for name in (asked, answered) if name and name in self._own), None)
            listed = (_listed(url, name) for name in (answered, asked) if name)
            self._found[key] = _own_price(own) if own else next(filter(None, listed), None)
        return self._found[key]


def _own_price(spec: PriceSpec) -> Price:
    def cost(usage: Usage) -> float | None:
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        read, written = usage.cached_tokens or 0, usage.cache_write_tokens
        if read + written > usage.input_tokens:
            return None
        return (
            (usage.input_tokens - read - written) * spec.input
            + read * (spec.input if spec.cached_input is None else spec.cached_input)
            + written * (spec.input if spec.cache_write is None else spec.cache_write)
            + usage.output_tokens * spec.output
        ) / 1e6

    return cost


def _listed(url: str, model: str) -> Price | None:
    """From the prices that ship with genai-prices. Its update over the network is never started."""
    import genai_prices

    found = None
    # The URL tells a reseller's price from the maker's, and says nothing where it is a proxy's.
    for provider_url in (url, None):
        with suppress(LookupError):
            found = found or genai_prices.calc_price(
                genai_prices.Usage(), model, provider_api_url=provider_url
            )
    if found is None:
        return None
    listed, provider = found.model, found.provider

    def cost(usage: Usage) -> float | None:
        if usage.input_tokens is None or usage.output_tokens is None:
            return None
        counts = genai_prices.Usage(
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cache_read_tokens=usage.cached_tokens or None,
            cache_write_tokens=usage.cache_write_tokens or None,
            cache_write_1h_tokens=usage.hour_write_tokens or None,
        )
        try:
            return float(listed.calc_price(counts, provider).total_price)
        except ValueError:  # Counts that contradict each other.
            return None

    # The list gives a model whose price it does not know no price at all, which is not free.
    return cost if cost(Usage(1000, 1000)) else None
