"""One attempt's account at the gateway: what it has used, and whether it may go on."""

import time
from collections import Counter
from dataclasses import dataclass

from fairtrial.gateway.conversation import Conversation
from fairtrial.gateway.dialects.base import Prompt, Reply
from fairtrial.gateway.faults import Fault
from fairtrial.gateway.prices import PriceList, lines_to_paste, same_model
from fairtrial.records.attempt import Ending, Event, Metering, Usage
from fairtrial.records.base import digest
from fairtrial.records.envelope import Budget

# With nothing done yet, an attempt is cheap to give up; with work at stake, it is worth a wait.
FAULTS_BEFORE_ANY_TURN = 5
OUTAGE_SECONDS = 300


@dataclass(frozen=True)
class Exchange:
    """A request, and its reply or fault. A reply that was cut off has both.

    `alias` is the name under which the config has the provider know the model.
    """

    model: str
    prompt: Prompt
    reply: Reply | None = None
    fault: Fault | None = None
    cloud: str | None = None
    alias: str | None = None


class Meter:
    def __init__(
        self, budget: Budget, prices: PriceList, model: str | None, needs_prices: bool = False
    ) -> None:
        self.budget, self.prices, self.model = budget, prices, model
        self.needs_prices = needs_prices or budget.cost_usd is not None
        self.conversation = Conversation()
        self.usage, self.cost = Usage(), 0.0
        self.ending: Ending | None = None
        self.in_flight = 0
        self._priced = self._unpriced = self._partial = self._retries = 0
        self._faults: list[Fault] = []
        self._side_fault = False
        self._failing_since = self._busy_since = self._waited = 0.0
        self._events: Counter[tuple[str, str]] = Counter()
        self._observed: dict[str, dict[str, None]] = {}

    def note(self, kind: str, detail: str = "") -> None:
        if len(self._events) < 200:
            self._events[kind, detail[:300]] += 1

    def must_wait(self) -> bool:
        """Whether requests under way could use up the last turn."""
        turns = self.budget.turns
        return bool(self.in_flight and turns and self.usage.requests + self.in_flight >= turns)

    def admit(self) -> bool:
        """A limit ends an agent only when it asks for more."""
        budget, usage = self.budget, self.usage
        if budget.turns and usage.requests >= budget.turns:
            self.end(Ending(stop="turn_limit", detail=f"it used its {budget.turns} turns"))
        elif budget.tokens and usage.tokens >= budget.tokens:
            self.end(Ending(stop="token_limit", detail=f"it used {usage.tokens:,} tokens"))
        elif budget.cost_usd is not None and self.cost >= budget.cost_usd - 1e-9:
            self.end(Ending(stop="cost_limit", detail=f"it spent ${self.cost:.2f}"))
        if self.ending:
            return False
        self._busy_since = self._busy_since if self.in_flight else time.monotonic()
        self._retries += bool(self._faults)
        self.in_flight += 1
        return True

    def settle(self, exchange: Exchange) -> None:
        self.in_flight -= 1
        self._waited += 0 if self.in_flight else time.monotonic() - self._busy_since
        self.conversation.asked(exchange.prompt)
        if exchange.reply:
            self._charge(exchange, exchange.reply)
        if exchange.fault:
            self._count_fault(exchange.fault, exchange.model)
        elif exchange.reply and exchange.reply.complete:
            self._faults.clear()

    def end(self, ending: Ending) -> None:
        self.ending = self.ending or ending

    def conclusion(self, failed: bool) -> Ending | None:
        """Why an agent that has ended did so, if the traffic explains it."""
        if self.ending or not self._faults:
            return self.ending
        fault = self._faults[-1]
        if fault.kind == "overflow":
            return Ending(stop="token_limit", detail=f"its context overflowed ({fault})")
        if self._side_fault and self.usage.requests and not failed:
            return None
        if fault.kind == "rejected" and self.usage.requests:
            # The request may be at fault, and a retry would be a second chance for this arm alone.
            return Ending(stop="crashed", detail=f"its last request was refused ({fault})")
        return _provider_error(fault)

    def metering(self) -> Metering:
        steps = self.conversation.steps
        observed = {name: tuple(values) for name, values in self._observed.items()}
        # Side calls have efforts of their own, which matter only if the arm's model was not used.
        if side := observed.pop("side", None):
            observed.setdefault("efforts_sent", side)
        return Metering(
            usage=self.usage,
            cost_usd=None
            if (self._unpriced or self._partial) and not self._priced
            else round(self.cost, 8),
            cost_complete=not (self._unpriced or self._partial),
            model_seconds=round(self._waited, 3),
            tool_calls=sum(len(step.calls) for step in steps),
            retries=self._retries,
            observed=observed
            | ({"tools": tuple(sorted(self.conversation.tools))} if observed else {}),
        )

    def events(self) -> list[Event]:
        events = [
            Event(kind=kind, detail=text, count=n) for (kind, text), n in self._events.items()
        ]
        failed = self.conversation.failed_calls
        return events + ([Event(kind="failed_tool_call", count=failed)] if failed else [])

    def _charge(self, exchange: Exchange, reply: Reply) -> None:
        succeeded = reply.complete and not exchange.fault
        if (
            reply.model
            and reply.model == exchange.alias
            and not same_model(reply.model, exchange.model)
        ):
            reply.model = exchange.model
        cost, served = None, reply.model or exchange.model
        if reply.usage:
            # Another model's price says nothing about this one, unless the user has stated it.
            related = same_model(exchange.model, served) or exchange.model in self.prices.overrides
            names = [exchange.model, served] if related else [served]
            cost = self.prices.cost(names, reply.usage, exchange.cloud, reply.priced_apart)
        self.usage += (reply.usage or Usage()).replace(requests=int(succeeded))
        self.cost += cost or 0
        self._priced += cost is not None
        self._unpriced += cost is None and (succeeded or reply.usage is not None)
        self._partial += not reply.complete
        if succeeded and not reply.usage:
            self.note("usage_missing", exchange.model)
            if self.needs_prices or self.budget.tokens:
                self._misconfigured(
                    "a token or dollar cap cannot be kept, as the provider reports no usage"
                )
        elif succeeded and cost is None and self.needs_prices:
            self._misconfigured(
                f"a dollar cap cannot be kept, as {served} has no price. {lines_to_paste(served)}"
            )
        if reply.truncated:
            self.note("truncated_reply")
        if not reply.complete and not exchange.fault:
            self.note("reply_abandoned", "the agent left before the reply ended")
        if succeeded or reply.text or reply.calls:
            self.conversation.answered(reply, exchange.prompt.effort, cost)
        self._observe("models_served", reply.model)
        is_main = self.model is None or same_model(self.model, exchange.model)
        self._observe("efforts_sent" if is_main else "side", exchange.prompt.effort or "none")
        if "system_prompt" not in self._observed:
            system = [m.text for m in exchange.prompt.messages if m.role == "system"]
            self._observe("system_prompt", digest(system)[:12])

    def _misconfigured(self, cause: str) -> None:
        self.end(Ending(stop="provider_error", detail=cause, halts="misconfigured"))

    def _observe(self, name: str, value: str | None) -> None:
        if value and len(seen := self._observed.setdefault(name, {})) < 20:
            seen[value[:200]] = None

    def _count_fault(self, fault: Fault, model: str) -> None:
        self.note("context_overflow" if fault.kind == "overflow" else "provider_fault", str(fault))
        self._failing_since = self._failing_since if self._faults else time.monotonic()
        self._faults = [*self._faults[-FAULTS_BEFORE_ANY_TURN:], fault]
        is_main = self.model is not None and same_model(self.model, model)
        self._side_fault = self.model is not None and not is_main
        hopeless = fault.status == 401 or (fault.kind in ("account", "model") and is_main)
        many = len(self._faults) >= FAULTS_BEFORE_ANY_TURN and fault.kind != "overflow"
        long = time.monotonic() - self._failing_since > OUTAGE_SECONDS and fault.kind == "outage"
        if hopeless or (many and (long or not self.usage.requests)):
            self.end(_provider_error(fault))


def _provider_error(fault: Fault) -> Ending:
    halts = "misconfigured" if fault.kind in ("account", "model") else None
    return Ending(
        stop="provider_error", detail=str(fault), halts=halts, retry_after=fault.retry_after
    )
