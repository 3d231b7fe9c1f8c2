"""Count what one attempt uses at the gateway, and decide whether it may go on."""

import time
from collections import Counter

from fairtrial.gateway.caps import ROUNDING_USD, Estimator, Reservation, all_but_largest
from fairtrial.gateway.conversation import Conversation
from fairtrial.gateway.dialects.base import Prompt, Reply
from fairtrial.gateway.exchange import Exchange
from fairtrial.gateway.faults import Fault, FaultHistory
from fairtrial.gateway.observed import Observations
from fairtrial.gateway.prices import PriceList, missing_price_advice, same_model, special_terms
from fairtrial.records.attempt import CUT_OFF_BY_RUN_CAP, Ending, Event, Metering, Usage
from fairtrial.records.envelope import Budget

_MAX_EVENTS = 200
_NOTABLE_HOLD_SECONDS = 5


class Meter:
    """One attempt's usage, cost and faults, held to its budget.

    Each request is first `admit`ted and later `record`ed. Once `ending` is set, it stays,
    and none is admitted. A side request is one to another model than the arm's, as for a title.
    """

    def __init__(
        self, budget: Budget, prices: PriceList, model: str | None, needs_prices: bool = False
    ) -> None:
        self.budget = budget
        self.prices = prices
        self.model = model
        self.needs_prices = needs_prices or budget.cost_usd is not None
        self.conversation = Conversation()
        self.usage = Usage()
        self.cost = 0.0
        self.ending: Ending | None = None
        self.in_flight = 0
        self.estimator = Estimator(prices)
        # One for each request that is under way, or is asking the run's cap for room.
        self.reservations: list[Reservation] = []
        # The time in which a request was kept waiting for room under a cap.
        self.held_seconds = 0.0
        self.ends_at_first_answer = False
        self._unbilled = Reservation()
        self._has_cost = False
        self._cost_complete = True
        self._retries = 0
        self._faults = FaultHistory(knows_model=model is not None)
        self._busy_since = 0.0
        self._model_seconds = 0.0
        self._events: Counter[tuple[str, str]] = Counter()
        self._observed = Observations()

    def note(self, kind: str, detail: str = "") -> None:
        """Count an event for the attempt's record, which holds only so many distinct ones."""
        event = (kind, detail[:300].encode(errors="replace").decode())
        if event in self._events or len(self._events) < _MAX_EVENTS:
            self._events[event] += 1

    @property
    def reserved_usd(self) -> float:
        """The dollars that are reserved for all of the requests under way but one."""
        return all_but_largest(reservation.usd for reservation in self.reservations)

    @property
    def capped_usd(self) -> float:
        """The dollars that count toward a cap, with a guess for the replies that broke off."""
        return self.cost + self._unbilled.usd

    @property
    def _capped_tokens(self) -> int:
        return self.usage.tokens + self._unbilled.tokens

    def must_wait(self, request: Reservation) -> bool:
        """Return whether a limit leaves no room for a request beside those under way."""
        if not self.in_flight or self.ending:
            return False
        budget, together = self.budget, [*self.reservations, request]
        if budget.turns and self.usage.requests + self.in_flight >= budget.turns:
            return True
        tokens = self._capped_tokens + all_but_largest(each.tokens for each in together)
        if budget.tokens and tokens >= budget.tokens:
            return True
        usd = self.capped_usd + all_but_largest(each.usd for each in together)
        return budget.cost_usd is not None and usd >= budget.cost_usd - ROUNDING_USD

    def cut_off(self) -> None:
        """End the attempt because the run's cap is spent, unless its own limit has ended it."""
        self.ending = self.ending or self._limit_reached() or CUT_OFF_BY_RUN_CAP

    def admit(self) -> bool:
        """Start a request, or return False. A limit ends an agent only when it asks for more."""
        self.ending = self.ending or self._limit_reached()
        if self.ending:
            return False
        if not self.in_flight:
            self._busy_since = time.monotonic()
        if self._faults.last:
            self._retries += 1
        self.in_flight += 1
        return True

    def record(self, exchange: Exchange) -> None:
        """Finish a request that was admitted: charge for its reply and count its fault."""
        self.in_flight -= 1
        if not self.in_flight:
            self._model_seconds += time.monotonic() - self._busy_since
        self.conversation.add_prompt(exchange.prompt)
        if exchange.reply:
            self._record_reply(exchange, exchange.reply)
        if exchange.fault:
            self.record_fault(exchange.fault, exchange.model, exchange.prompt)
        elif exchange.reply and exchange.reply.complete:
            self._faults.clear()
            if self.ends_at_first_answer and not self._is_side(exchange.model):
                self.ending = self.ending or Ending(stop="finished")

    def record_fault(self, fault: Fault, model: str, prompt: Prompt | None = None) -> None:
        """Count a failed request, and end the attempt if no retry could help."""
        self.note("context_overflow" if fault.kind == "overflow" else "provider_fault", str(fault))
        self._faults.add(fault, self._is_side(model), prompt)
        if not self.ending and self._faults.should_give_up(self.usage.requests):
            self.ending = fault.ending()

    def conclusion(self, failed: bool) -> Ending | None:
        """Return why an agent has stopped, if its traffic explains it."""
        return self.ending or self._faults.conclusion(self.usage.requests, failed)

    def metering(self) -> Metering:
        """Return the totals so far. A cost of which no part is known is None, never zero."""
        observed = self._observed.by_name()
        if observed:
            observed["tools"] = tuple(sorted(self.conversation.tools))
        return Metering(
            usage=self.usage,
            cost_usd=round(self.cost, 8) if self._has_cost or self._cost_complete else None,
            cost_complete=self._cost_complete,
            model_seconds=round(self._model_seconds, 3),
            tool_calls=sum(len(step.calls) for step in self.conversation.steps),
            retries=self._retries,
            observed=observed,
        )

    def events(self) -> list[Event]:
        """Return what was noted, and the number of tool calls that failed."""
        counts = self._events.items()
        events = [Event(kind=kind, detail=detail, count=count) for (kind, detail), count in counts]
        if self.held_seconds >= _NOTABLE_HOLD_SECONDS:
            events.append(Event(kind="held_by_cap", detail=f"{self.held_seconds:.0f} s"))
        if self.conversation.failed_calls:
            events.append(Event(kind="failed_tool_call", count=self.conversation.failed_calls))
        return events

    def _limit_reached(self) -> Ending | None:
        """Return the ending for a limit that is used up, unless the provider's faults used it."""
        ending = self._used_up_limit()
        fault = self._faults.last
        if ending and ending.stop != "turn_limit" and fault and self._unbilled.tokens:
            return fault.ending()
        return ending

    def _used_up_limit(self) -> Ending | None:
        budget = self.budget
        if budget.turns and self.usage.requests >= budget.turns:
            return Ending(stop="turn_limit", detail=f"it used its {budget.turns} turns")
        if budget.tokens and self._capped_tokens >= budget.tokens:
            return Ending(stop="token_limit", detail=f"it used {self._capped_tokens:,} tokens")
        if budget.cost_usd is not None and self.capped_usd >= budget.cost_usd - ROUNDING_USD:
            return Ending(stop="cost_limit", detail=f"it spent ${self.capped_usd:.2f}")
        return None

    def _record_reply(self, exchange: Exchange, reply: Reply) -> None:
        is_turn = reply.complete and not exchange.fault
        alias = exchange.alias
        if alias and reply.model == alias and not same_model(alias, exchange.model):
            reply.model = exchange.model
        cost = self.prices.cost_of(exchange, reply)
        self.usage += (reply.usage or Usage()).replace(requests=1 if is_turn else 0)
        if is_turn and reply.usage:
            self.estimator.learn(exchange.model, reply.usage.tokens, cost)
        if cost is not None:
            self.cost += cost
            self._has_cost = True
        elif is_turn or reply.usage is not None:
            self._cost_complete = False
        if not reply.complete:
            self._cost_complete = False
        if not is_turn and reply.has_output:
            self._unbilled += self.estimator.guess_unbilled(exchange, reply)
        if reply.bill and reply.complete and not reply.is_bill_plausible:
            self._cost_complete = False
            self.note("usage_inconsistent", exchange.model)
        if is_turn and cost is None:
            self._end_if_cap_cannot_be_kept(exchange, reply)
        if reply.truncated:
            self.note("truncated_reply")
        if reply.refusal:
            self.note("refusal", reply.refusal)
        if not reply.complete and not exchange.fault:
            self.note("reply_abandoned", "the agent left before the reply ended")
        if is_turn or reply.text or reply.calls:
            self.conversation.add_reply(reply, exchange.prompt.effort, cost)
        self._observed.add(exchange, reply, is_side=self._is_side(exchange.model))

    def _end_if_cap_cannot_be_kept(self, exchange: Exchange, reply: Reply) -> None:
        """End the attempt after a turn of unknown cost, if a cap depends on knowing it."""
        if reply.usage:
            is_capped = self.needs_prices
            model = reply.model or exchange.model
            terms = special_terms(exchange, reply).items()
            on_terms = "".join(f" with {name} {value}" for name, value in terms)
            cause = f"a dollar cap cannot be kept, as {model} has no price{on_terms}. "
            cause += missing_price_advice(model)
        else:
            self.note("usage_missing", exchange.model)
            is_capped = self.needs_prices or bool(self.budget.tokens)
            cause = "a token or dollar cap cannot be kept, as the provider's usage cannot be read"
        if is_capped and not self.ending:
            self.ending = Ending(stop="provider_error", detail=cause, halts="misconfigured")

    def _is_side(self, model: str) -> bool:
        return self.model is not None and not same_model(self.model, model)
