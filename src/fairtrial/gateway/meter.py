"""Count what one attempt uses at the gateway, sort its faults, and decide whether it may go on."""

import re
import time
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from fairtrial.gateway.conversation import Conversation
from fairtrial.gateway.dialects.base import Prompt, Reply
from fairtrial.gateway.prices import PriceList, missing_price_advice, same_model
from fairtrial.records.attempt import Ending, Event, Metering, Usage
from fairtrial.records.base import digest
from fairtrial.records.envelope import Budget

# With nothing done yet, an attempt is cheap to give up; with work at stake, it is worth a wait.
FAULTS_BEFORE_ANY_TURN = 5
OUTAGE_SECONDS = 300
_MAX_EVENTS = 200
_MAX_OBSERVED_VALUES = 20
_ROUNDING_USD = 1e-9
_OVERFLOW = re.compile(
    r"context.?(length|window|limit)|(prompt|input) is too long|too many (input )?tokens"
    r"|input token count|request_too_large",
    re.I,
)
_BAD_ACCOUNT_OR_MODEL = re.compile(
    r"api.?key|credit balance|insufficient_quota|billing|usage.limit|spend(ing)?.limit|budget"
    r"|model.{0,80}(not.found|not exist|invalid)|(invalid|unknown).model",
    re.I,
)


@dataclass(frozen=True)
class Fault:
    """A failed request. Its status is 0 when the connection failed or a stream broke off."""

    status: int
    message: str
    retry_after: float | None = None

    @property
    def kind(self) -> Literal["outage", "overflow", "misconfigured", "rejected"]:
        if self.status in (401, 402, 403) or "insufficient_quota" in self.message:
            return "misconfigured"
        if re.search(r"rate.?limit|tokens per min", self.message, re.I):
            return "outage"
        if self.status == 413 or (self.status in (0, 400, 422) and _OVERFLOW.search(self.message)):
            return "overflow"
        if self.status in (0, 408, 409, 424, 429) or self.status >= 500:
            return "outage"
        if self.status == 404 or _BAD_ACCOUNT_OR_MODEL.search(self.message):
            return "misconfigured"
        return "rejected"

    def ending(self) -> Ending:
        """Return the ending of an attempt that this fault stopped."""
        if self.kind == "overflow":
            return Ending(stop="token_limit", detail=f"its context overflowed ({self})")
        ending = Ending(stop="provider_error", detail=str(self), retry_after=self.retry_after)
        return ending.replace(halts="misconfigured" if self.kind == "misconfigured" else None)

    def __str__(self) -> str:
        return f"HTTP {self.status}: {self.message}" if self.status else self.message


@dataclass(frozen=True)
class Exchange:
    """A request, and its reply or fault. A reply that was cut off has both.

    The alias is the provider's own name for the model, if the config gives one.
    """

    model: str
    prompt: Prompt
    reply: Reply | None = None
    fault: Fault | None = None
    cloud: str | None = None
    alias: str | None = None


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
        self._has_cost = False
        self._cost_complete = True
        self._retries = 0
        self._faults_in_a_row = 0
        self._last_fault: Fault | None = None
        self._last_fault_was_side = False
        self._failing_since = 0.0
        self._busy_since = 0.0
        self._model_seconds = 0.0
        self._events: Counter[tuple[str, str]] = Counter()
        self._observed: dict[str, list[str]] = {}

    def note(self, kind: str, detail: str = "") -> None:
        """Count an event, for the attempt's record."""
        if len(self._events) < _MAX_EVENTS:
            self._events[kind, detail[:300]] += 1

    def must_wait(self) -> bool:
        """Return whether the requests under way could use up the last turn."""
        if not self.in_flight or not self.budget.turns:
            return False
        return self.usage.requests + self.in_flight >= self.budget.turns

    def admit(self) -> bool:
        """Start a request, or return False. A limit ends an agent only when it asks for more."""
        self.ending = self.ending or self._limit_reached()
        if self.ending:
            return False
        if not self.in_flight:
            self._busy_since = time.monotonic()
        if self._last_fault:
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
            self._record_fault(exchange.fault, exchange.model)
        elif exchange.reply and exchange.reply.complete:
            self._last_fault = None
            self._faults_in_a_row = 0

    def conclusion(self, failed: bool) -> Ending | None:
        """Return why an agent has stopped, if its traffic explains it."""
        fault = self._last_fault
        if self.ending or not fault:
            return self.ending
        is_harmless = self._last_fault_was_side and fault.kind != "overflow"
        if is_harmless and self.usage.requests and not failed:
            return None
        if fault.kind == "rejected" and self.usage.requests:
            # The request may be at fault, and a retry would be a second chance for this arm alone.
            return Ending(stop="crashed", detail=f"its last request was refused ({fault})")
        return fault.ending()

    def metering(self) -> Metering:
        """Return the totals so far. A cost of which no part is known is None, never zero."""
        observed = {name: tuple(values) for name, values in self._observed.items()}
        # Side requests have efforts of their own, which matter only if the arm's model was unused.
        if side_efforts := observed.pop("side_efforts", None):
            observed.setdefault("efforts_sent", side_efforts)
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
        if self.conversation.failed_calls:
            events.append(Event(kind="failed_tool_call", count=self.conversation.failed_calls))
        return events

    def _limit_reached(self) -> Ending | None:
        budget = self.budget
        if budget.turns and self.usage.requests >= budget.turns:
            return Ending(stop="turn_limit", detail=f"it used its {budget.turns} turns")
        if budget.tokens and self.usage.tokens >= budget.tokens:
            return Ending(stop="token_limit", detail=f"it used {self.usage.tokens:,} tokens")
        if budget.cost_usd is not None and self.cost >= budget.cost_usd - _ROUNDING_USD:
            return Ending(stop="cost_limit", detail=f"it spent ${self.cost:.2f}")
        return None

    def _record_reply(self, exchange: Exchange, reply: Reply) -> None:
        is_turn = reply.complete and not exchange.fault
        alias = exchange.alias
        if alias and reply.model == alias and not same_model(alias, exchange.model):
            reply.model = exchange.model
        cost = self._cost_of(exchange, reply)
        self.usage += (reply.usage or Usage()).replace(requests=1 if is_turn else 0)
        if cost is not None:
            self.cost += cost
            self._has_cost = True
        elif is_turn or reply.usage is not None:
            self._cost_complete = False
        if not reply.complete:
            self._cost_complete = False
        if is_turn and cost is None:
            self._end_if_cap_cannot_be_kept(exchange, reply)
        if reply.truncated:
            self.note("truncated_reply")
        if not reply.complete and not exchange.fault:
            self.note("reply_abandoned", "the agent left before the reply ended")
        if is_turn or reply.text or reply.calls:
            self.conversation.add_reply(reply, exchange.prompt.effort, cost)
        self._observe("models_served", reply.model)
        efforts = "side_efforts" if self._is_side(exchange.model) else "efforts_sent"
        self._observe(efforts, exchange.prompt.effort or "none")
        if "system_prompt" not in self._observed:
            texts = [sent.text for sent in exchange.prompt.messages if sent.role == "system"]
            self._observe("system_prompt", digest(texts)[:12])

    def _cost_of(self, exchange: Exchange, reply: Reply) -> float | None:
        if not reply.usage:
            return None
        served = reply.model or exchange.model
        names = [served]
        # Another model's price says nothing about this one, unless the user has stated it.
        if same_model(exchange.model, served) or exchange.model in self.prices.overrides:
            names = [exchange.model, served]
        return self.prices.cost(names, reply.usage, exchange.cloud, reply.extra_units)

    def _end_if_cap_cannot_be_kept(self, exchange: Exchange, reply: Reply) -> None:
        """End the attempt after a turn of unknown cost, if a cap depends on knowing it."""
        if reply.usage:
            is_capped = self.needs_prices
            model = reply.model or exchange.model
            cause = f"a dollar cap cannot be kept, as {model} has no price. "
            cause += missing_price_advice(model)
        else:
            self.note("usage_missing", exchange.model)
            is_capped = self.needs_prices or bool(self.budget.tokens)
            cause = "a token or dollar cap cannot be kept, as the provider reports no usage"
        if is_capped and not self.ending:
            self.ending = Ending(stop="provider_error", detail=cause, halts="misconfigured")

    def _observe(self, name: str, value: str | None) -> None:
        if value:
            values = self._observed.setdefault(name, [])
            if value[:200] not in values and len(values) < _MAX_OBSERVED_VALUES:
                values.append(value[:200])

    def _is_side(self, model: str) -> bool:
        return self.model is not None and not same_model(self.model, model)

    def _record_fault(self, fault: Fault, model: str) -> None:
        self.note("context_overflow" if fault.kind == "overflow" else "provider_fault", str(fault))
        if not self._last_fault:
            self._failing_since = time.monotonic()
        self._last_fault = fault
        self._last_fault_was_side = self._is_side(model)
        self._faults_in_a_row += 1
        if not self.ending and self._should_give_up(fault):
            self.ending = fault.ending()

    def _should_give_up(self, fault: Fault) -> bool:
        is_arms_model = self.model is not None and not self._last_fault_was_side
        if fault.status == 401 or (fault.kind == "misconfigured" and is_arms_model):
            return True
        if self._faults_in_a_row < FAULTS_BEFORE_ANY_TURN or fault.kind == "overflow":
            return False
        if not self.usage.requests:
            return True
        return fault.kind == "outage" and time.monotonic() - self._failing_since > OUTAGE_SECONDS
