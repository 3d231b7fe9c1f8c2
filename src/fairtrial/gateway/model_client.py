"""Ask a model questions of our own, metered by the same gateway as an agent's."""

import contextlib
import http.client
import json
import socket
import time
from dataclasses import dataclass

from fairtrial.errors import FairtrialError
from fairtrial.files.json_access import Json
from fairtrial.gateway.meter import Meter
from fairtrial.gateway.prices import PriceList, seller_of
from fairtrial.gateway.server import Gateway, ModelAccess
from fairtrial.records.arm import Provider
from fairtrial.records.attempt import Usage, total_cost
from fairtrial.records.envelope import Budget

_TRIES = 3
_BACK_OFF = 2.0
_MAX_TOKENS = 4096  # Only Anthropic's API needs a limit, and all of its models allow this one.


@dataclass(frozen=True)
class Answer:
    """A model's reply, and the cost of all the tries that it took, if that is known.

    A reply that `is_cut_off` at a token limit has no text, so that no part is taken for the whole.
    """

    text: str
    cost_usd: float | None
    is_cut_off: bool = False


@dataclass(frozen=True)
class ModelClient:
    """A client for one model, at a provider given by its name and settings."""

    gateway: Gateway
    model: str
    provider: tuple[str, Provider]
    prices: PriceList

    def cost_of(self, usage: Usage) -> float | None:
        """Return what some usage would cost, if the model has a price."""
        return self.prices.cost(self.model, usage, seller_of(*self.provider))

    def ask(self, instructions: str, question: str) -> Answer:
        """Return the model's answer, which is cut off if it or the question is too long."""
        api = self.provider[1].api or "openai"
        path, body = _request(api, self.model, instructions, question)
        costs = []
        for attempt in range(1, _TRIES + 1):
            meter = Meter(Budget(), self.prices, self.model)
            self._post(meter, api, path, body)
            costs.append(meter.metering().cost_usd)
            ending = meter.conclusion(failed=True)
            is_truncated = any(event.kind == "truncated_reply" for event in meter.events())
            if is_truncated or (ending and ending.stop == "token_limit"):
                return Answer("", total_cost(costs), is_cut_off=True)
            if not ending:
                steps = meter.conversation.steps
                text = "".join(step.message for step in steps if step.source == "agent")
                return Answer(text, total_cost(costs))
            if ending.halts or ending.is_final or attempt == _TRIES:
                break
            time.sleep(min(ending.retry_after or _BACK_OFF**attempt, 60))
        assert ending
        fix = "Check the key, the model's name and the provider."
        raise FairtrialError(f"{self.model} did not answer: {ending.detail}", fix)

    def _post(self, meter: Meter, api: str, path: str, body: Json) -> None:
        """Send one request. Its reply or fault is read from the meter."""
        access = ModelAccess({api: self.provider}, needs_key=False)
        with self.gateway.connect(meter, access) as connection:
            client = http.client.HTTPConnection("gateway")
            client.sock, gateway_socket = socket.socketpair()
            connection.accept(gateway_socket)
            failures = contextlib.suppress(OSError, http.client.HTTPException)
            with contextlib.closing(client), failures:
                client.request("POST", path, json.dumps(body).encode())
                client.getresponse().read()


def _request(api: str, model: str, instructions: str, question: str) -> tuple[str, Json]:
    message = {"role": "user", "content": question}
    if api == "anthropic":
        body: Json = {"model": model, "max_tokens": _MAX_TOKENS, "system": instructions}
        return "/v1/messages", body | {"messages": [message]}
    if api == "openai":
        messages = [{"role": "system", "content": instructions}, message]
        return "/v1/chat/completions", {"model": model, "messages": messages}
    body = {
        "systemInstruction": {"parts": [{"text": instructions}]},
        "contents": [{"role": "user", "parts": [{"text": question}]}],
    }
    return f"/v1beta/models/{model}:generateContent", body
