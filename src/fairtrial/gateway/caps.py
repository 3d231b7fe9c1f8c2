"""Keep parallel requests within a cap, by reserving for each what it may use.

One request of each trial needs no reservation, and every further one does. A cap is therefore
passed by at most about one reply for each trial under way.
"""

import math
import threading
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Literal

from fairtrial.gateway.dialects.base import Prompt, Reply
from fairtrial.gateway.exchange import Exchange
from fairtrial.gateway.prices import PriceList
from fairtrial.records.attempt import Usage

ROUNDING_USD = 1e-9
# A full context window and the longest output, which stand in until a model has replied once.
_LARGEST_EXCHANGE = Usage(input=1_000_000, output=128_000)
_BYTES_PER_TOKEN = 3

Permission = Literal["granted", "wait", "spent"]
Claim = Callable[[float, float], Permission]
"""Tell the run the dollars that an attempt has spent and wants reserved. It may block."""


@dataclass(frozen=True)
class Reservation:
    """The most that a request is expected to use."""

    usd: float = 0.0
    tokens: int = 0

    def __add__(self, other: "Reservation") -> "Reservation":
        return Reservation(self.usd + other.usd, self.tokens + other.tokens)


def all_but_largest(amounts: Iterable[float]) -> float:
    """Return the sum of the amounts, without the largest."""
    return sum(sorted(amounts)[:-1])


class Estimator:
    """Estimates a request from its size and output limit, and from its model's earlier replies."""

    def __init__(self, prices: PriceList) -> None:
        self._prices = prices
        self._largest: dict[str, Reservation] = {}

    def learn(self, model: str, tokens: int, usd: float | None) -> None:
        """Take note of what a whole reply used."""
        largest = self._largest.get(model, Reservation())
        self._largest[model] = Reservation(max(largest.usd, usd or 0), max(largest.tokens, tokens))

    def estimate(self, model: str, prompt: Prompt, size: int, seller: str | None) -> Reservation:
        """Return what to reserve for a request whose body has `size` bytes."""
        largest = self._largest.get(model)
        if largest is None:
            usd = self._prices.cost(model, _LARGEST_EXCHANGE, seller)
            return Reservation(math.inf if usd is None else usd, _LARGEST_EXCHANGE.tokens)
        output = prompt.output_limit or _LARGEST_EXCHANGE.output
        usage = Usage(input=size // _BYTES_PER_TOKEN, output=output)
        usd = self._prices.cost(model, usage, seller, prompt.tier)
        return Reservation(max(largest.usd, usd or 0), max(largest.tokens, usage.tokens))

    def guess_unbilled(self, exchange: Exchange, reply: Reply) -> Reservation:
        """Return what a reply that broke off has probably used, beyond the counts that it gave."""
        counted = reply.usage or Usage()
        sent = sum(len(message.text) for message in exchange.prompt.messages)
        received = len(reply.text) + len(reply.reasoning) + len(str(reply.calls))
        usage = Usage(
            input=0 if counted.tokens_in else sent // _BYTES_PER_TOKEN,
            output=max(0, received // _BYTES_PER_TOKEN - counted.output),
        )
        usd = self._prices.cost(exchange.model, usage, exchange.seller, exchange.prompt.tier)
        return Reservation(usd or 0, usage.tokens)


class RunCap:
    """A run's dollar cap, and what its attempts have spent and reserved. Threads may share one."""

    def __init__(self, usd: float, spent: float) -> None:
        self.usd = usd
        self.spent_by_ended = spent
        self._spent: dict[Hashable, float] = {}
        self._reserved: dict[Hashable, float] = {}
        self._lock = threading.RLock()

    @property
    def spent(self) -> float:
        """The dollars spent so far, by the attempts under way too."""
        with self._lock:
            return self.spent_by_ended + sum(self._spent.values())

    @property
    def is_spent(self) -> bool:
        return self.spent >= self.usd - ROUNDING_USD

    def claim(self, attempt: Hashable, spent: float, reserved: float) -> Permission:
        """Note what an attempt has spent, and say whether it may go on with so much reserved.

        A smaller reservation takes the place of the attempt's earlier one, whatever the answer.
        """
        with self._lock:
            self._spent[attempt] = spent
            earlier = self._reserved.pop(attempt, 0.0)
            room = self.usd - self.spent - sum(self._reserved.values())
            fits = reserved < room - ROUNDING_USD
            self._reserved[attempt] = reserved if fits else min(reserved, earlier)
            if fits:
                return "granted"
            return "spent" if self.is_spent else "wait"

    def end(self, attempt: Hashable, spent: float) -> None:
        """Count an ended attempt's final cost, and free what it had reserved."""
        with self._lock:
            self.spent_by_ended += max(spent, self._spent.pop(attempt, 0.0))
            self._reserved.pop(attempt, None)
