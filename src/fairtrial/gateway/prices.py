"""Dollars for tokens: the user's own prices first, then the table that ships with genai-prices."""

import re
from collections.abc import Iterable, Mapping

from fairtrial.gateway.dialects.base import Reply
from fairtrial.gateway.exchange import Exchange
from fairtrial.records.arm import Prices
from fairtrial.records.attempt import Usage

_SELLERS = {"bedrock": "aws", "vertex": "google"}


def same_model(requested: str, served: str) -> bool:
    """Return whether two names differ only by a vendor's prefix, a date or a revision."""

    def stem(name: str) -> str:
        name = re.sub(r"^.*/|^(\w+\.)*anthropic\.|\[\w+\]$", "", name.lower())
        return re.sub(r"([-@](\d{8}|\d{4}-\d\d-\d\d|\d{3}|latest|v\d+(:\d+)?))+$", "", name)

    return stem(requested) == stem(served)


class PriceList:
    """The prices of models. The user's overrides win over the listed ones."""

    def __init__(self, overrides: Mapping[str, Prices]) -> None:
        self.overrides = overrides

    def cost_of(self, exchange: Exchange, reply: Reply) -> float | None:
        """Return what a reply cost, or None if that is unknown."""
        if not reply.usage:
            return None
        served = reply.model or exchange.model
        names = [served]
        # Another model's price says nothing about this one, unless the user has stated it.
        if same_model(exchange.model, served) or exchange.model in self.overrides:
            names = [exchange.model, served]
        return self.cost(names, reply.usage, exchange.cloud, reply.extra_units)

    def cost(
        self,
        models: Iterable[str | None],
        usage: Usage,
        cloud: str | None = None,
        extra_units: Mapping[str, int] | None = None,
    ) -> float | None:
        """Return the cost in dollars, under the first of the names that has a price."""
        for name in filter(None, models):
            if name in self.overrides:
                return _own_cost(self.overrides[name], usage)
            for override, prices in self.overrides.items():
                if same_model(override, name):
                    return _own_cost(prices, usage)
            for seller in dict.fromkeys([_SELLERS.get(cloud or ""), None]):
                cost = _listed_cost(name, seller, usage, extra_units or {})
                if cost is not None:
                    return cost
        return None


def _own_cost(prices: Prices, usage: Usage) -> float:
    read = prices.input if prices.cache_read is None else prices.cache_read
    written = prices.input if prices.cache_write is None else prices.cache_write
    cached = usage.cache_read * read + usage.cache_write * written
    return (usage.input * prices.input + cached + usage.output * prices.output) / 1e6


def _listed_cost(
    model: str, seller: str | None, usage: Usage, extra_units: Mapping[str, int]
) -> float | None:
    import genai_prices

    counts = {"cache_read_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
    listed_usage = genai_prices.Usage(
        input_tokens=usage.tokens_in,
        output_tokens=usage.output,
        **{name: number for name, number in {**counts, **extra_units}.items() if number},
    )
    try:
        return float(genai_prices.calc_price(listed_usage, model, provider_id=seller).total_price)
    except (LookupError, ValueError):
        return None


def missing_price_advice(model: str) -> str:
    """Return advice that shows how to add a price to the config."""
    return (
        "Add its price, in dollars for a million tokens, to fairtrial.yaml:\n"
        f'prices:\n  "{model}": {{input: 3.00, output: 15.00, cache_read: 0.30, cache_write: 3.75}}'
    )
