"""Dollars for tokens: the user's own prices, else the provider's figure, else genai-prices."""

import contextlib
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from fairtrial.gateway.dialects.base import Bill, Charge, Reply
from fairtrial.gateway.exchange import Exchange
from fairtrial.records.arm import Prices, Provider
from fairtrial.records.attempt import Usage

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

OPENROUTER = "openrouter"
_SELLERS_BY_CLOUD = {"bedrock": "aws", "vertex": "google"}
# Only its maker can serve such a model, so a proxy in front of it pays the maker's price.
_CLOSED_MODEL = re.compile(r"claude|gemini-|grok-|(^|/)(gpt-(?!oss)|o\d|codex)")
# The values of a bill's terms that mean the listed price.
_STANDARD_TERMS = frozenset(
    {"", "auto", "default", "standard", "standard_only", "on_demand", "unspecified"}
    | {"global", "not_available"}
)
# Anthropic's surcharge for keeping inference in the US, which genai-prices does not apply.
_US_ONLY_FACTOR = 1.1


def same_model(requested: str, served: str) -> bool:
    """Return whether two names differ only by a vendor's prefix, a date or a revision."""

    def stem(name: str) -> str:
        name = re.sub(r"^.*/|^(\w+\.)*anthropic\.|\[\w+\]$", "", name.lower())
        return re.sub(r"([-@](\d{8}|\d{4}-\d\d-\d\d|\d{3}|latest|v\d+(:\d+)?))+$", "", name)

    return stem(requested) == stem(served)


def seller_of(name: str, provider: Provider) -> str | None:
    """Return genai-prices' name for a provider, or None for a server that it does not know."""
    if provider.cloud:
        return _SELLERS_BY_CLOUD[provider.cloud]
    if not provider.base_url:
        return provider.api
    from genai_prices.data_snapshot import get_snapshot

    with contextlib.suppress(LookupError):
        return str(get_snapshot().find_provider(None, None, provider.base_url).id)
    return OPENROUTER if name == OPENROUTER else None


def special_terms(exchange: Exchange, reply: Reply) -> dict[str, str]:
    """Return the terms of a reply that change its price, such as a faster tier.

    If the reply does not say on which tier it was served, it is the one that was asked for.
    """
    terms = dict(reply.bill.terms if reply.bill else {})
    asked = exchange.prompt.tier or ""
    name = "speed" if asked == "fast" and "speed" in terms else "service_tier"
    terms[name] = terms.get(name) or asked
    return {name: value for name, value in terms.items() if value not in _STANDARD_TERMS}


class PriceList:
    """The prices of models. The user's overrides win over the listed ones."""

    def __init__(self, overrides: Mapping[str, Prices]) -> None:
        self.overrides = overrides

    def cost_of(self, exchange: Exchange, reply: Reply) -> float | None:
        """Return what a reply cost, or None if that is unknown."""
        if not reply.bill:
            return None
        served = reply.model or exchange.model
        stated = _stated_cost(reply.bill, exchange.seller)
        if stated is not None and not self._own_prices([exchange.model, served]):
            return stated
        terms = special_terms(exchange, reply)
        total = 0.0
        for charge in reply.bill.charges:
            is_served = same_model(charge.model or served, served)
            names = self._names(exchange, served if is_served else charge.model or served)
            cost = self._cost(names, charge, exchange.seller, terms)
            if cost is None and is_served and exchange.model in self.overrides:
                # A server may answer under a name of its own, such as that of a file of weights.
                cost = _own_cost(self.overrides[exchange.model], charge.usage)
            if cost is None:
                return None
            total += cost
        return total

    def cost(
        self, model: str | None, usage: Usage, seller: str | None = None, tier: str | None = None
    ) -> float | None:
        """Return what some usage would cost, on the standard tier if `tier` has no price."""
        if not model:
            return None
        name = "speed" if tier == "fast" else "service_tier"
        terms = {name: tier} if tier and tier not in _STANDARD_TERMS else {}
        on_tier = self._cost([model], Charge(usage), seller, terms) if terms else None
        return on_tier or self._cost([model], Charge(usage), seller, {})

    def _names(self, exchange: Exchange, served: str) -> list[str]:
        """Return the names under which to look for a served model's price, the best first."""
        if same_model(exchange.model, served):
            # A Bedrock profile, such as `us.…`, has a price of its own.
            profile = [exchange.alias] if exchange.alias and exchange.seller == "aws" else []
            return [*profile, exchange.model, served]
        return [served]

    def _own_prices(self, names: Sequence[str]) -> Prices | None:
        exact = [self.overrides[name] for name in names if name in self.overrides]
        alike = [
            prices
            for override, prices in self.overrides.items()
            if any(same_model(override, name) for name in names)
        ]
        return next(iter(exact + alike), None)

    def _cost(
        self, names: Sequence[str], charge: Charge, seller: str | None, terms: Mapping[str, str]
    ) -> float | None:
        if prices := self._own_prices(names):
            return _own_cost(prices, charge.usage)
        listings: list[tuple[str, str | None]] = [(name, seller) for name in names if seller]
        for name in names:
            if _CLOSED_MODEL.search(name.lower()):
                listings += [(name, None), (name, OPENROUTER)] if "/" in name else [(name, None)]
        for name, listed_by in listings:
            with contextlib.suppress(LookupError, ValueError):
                return _listed_cost(name, listed_by, charge, terms)
        return None


def _stated_cost(bill: Bill, seller: str | None) -> float | None:
    """Return a provider's own figure. A proxy may write zero for a model that it cannot price."""
    return bill.stated_usd if bill.stated_usd or seller == OPENROUTER else None


def _own_cost(prices: Prices, usage: Usage) -> float:
    read = prices.input if prices.cache_read is None else prices.cache_read
    written = prices.input if prices.cache_write is None else prices.cache_write
    cached = usage.cache_read * read + usage.cache_write * written
    return (usage.input * prices.input + cached + usage.output * prices.output) / 1e6


def _listed_cost(
    model: str, seller: str | None, charge: Charge, terms: Mapping[str, str]
) -> float | None:
    """Return a charge's cost, or None if its terms have no price. An unlisted model is an error."""
    usage, units, context = charge.usage, dict(charge.extra_units), dict(terms)
    factor = 1.0
    if context.get("inference_geo") == "us":
        del context["inference_geo"]
        factor = _US_ONLY_FACTOR
    # OpenAI's 12-hour cache writes cost twice the input's price, and genai-prices has no such unit.
    long_writes = units.pop("cache_write_12h_tokens", 0)
    usage = usage.replace(
        cache_write=usage.cache_write - long_writes, input=usage.input + long_writes
    )
    priced = _calculate(model, seller, usage, units, context)
    for name in context:
        others = {other: value for other, value in context.items() if other != name}
        # genai-prices answers with the standard prices for a tier that it does not know.
        if priced.model_price == _calculate(model, seller, usage, units, others).model_price:
            return None
    cost = float(priced.total_price)
    if long_writes:
        as_input = _calculate(model, seller, Usage(input=usage.tokens_in), {}, context)
        cost += float(as_input.total_price) * long_writes / usage.tokens_in
    return cost * factor


def _calculate(
    model: str, seller: str | None, usage: Usage, units: Mapping[str, int], context: dict[str, str]
) -> "PriceCalculation":
    import genai_prices

    counts = {"cache_read_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
    listed_usage = genai_prices.Usage(
        input_tokens=usage.tokens_in,
        output_tokens=usage.output,
        **{name: number for name, number in {**counts, **units}.items() if number},
    )
    return genai_prices.calc_price(listed_usage, model, provider_id=seller, price_context=context)


def missing_price_advice(model: str) -> str:
    """Return advice that shows how to add a price to the config."""
    return (
        "Add its price, in dollars for a million tokens, to fairtrial.yaml:\n"
        f'prices:\n  "{model}": {{input: 3.00, output: 15.00, cache_read: 0.30, cache_write: 3.75}}'
    )
