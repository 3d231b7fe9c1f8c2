"""Questions of our own to a model, metered by the same gateway as an agent's."""

import contextlib
import http.client
import json
import socket
import time
from dataclasses import dataclass

from fairtrial.errors import FairtrialError
from fairtrial.files.json_access import Json
from fairtrial.gateway.meter import Meter
from fairtrial.gateway.prices import PriceList
from fairtrial.gateway.server import Gateway
from fairtrial.gateway.session import ModelAccess
from fairtrial.records.arm import Provider
from fairtrial.records.envelope import Budget

TRIES, BACK_OFF = 3, 2.0


@dataclass(frozen=True)
class Answer:
    text: str
    cost_usd: float | None


@dataclass(frozen=True)
class ModelClient:
    gateway: Gateway
    model: str
    provider: tuple[str, Provider]
    prices: PriceList

    def ask(self, instructions: str, question: str) -> Answer:
        """A question that is too long for the model gets an empty answer."""
        api = self.provider[1].api or "openai"
        path, body = _request(api, self.model, instructions, question)
        for attempt in range(1, TRIES + 1):
            meter = Meter(Budget(), self.prices, self.model)
            with self.gateway.line(
                meter, ModelAccess({api: self.provider}, needs_key=False)
            ) as line:
                ours, theirs = socket.socketpair()
                line.accept(theirs)
                connection = http.client.HTTPConnection("gateway")
                connection.sock = ours
                with (
                    contextlib.closing(connection),
                    contextlib.suppress(OSError, http.client.HTTPException),
                ):
                    connection.request("POST", path, json.dumps(body).encode())
                    connection.getresponse().read()
            ending = meter.conclusion(failed=True)
            if not ending or ending.stop == "token_limit":
                said = [step.message for step in meter.conversation.steps if step.source == "agent"]
                return Answer("".join(said), meter.metering().cost_usd)
            if ending.halts or attempt == TRIES:
                break
            time.sleep(min(ending.retry_after or BACK_OFF**attempt, 60))
        assert ending
        raise FairtrialError(
            f"{self.model} did not answer: {ending.detail}",
            "Check the key, the model's name and the provider.",
        )


def _request(api: str, model: str, instructions: str, question: str) -> tuple[str, Json]:
    asked = {"role": "user", "content": question}
    if api == "anthropic":
        return "/v1/messages", {
            "model": model,
            "max_tokens": 2048,
            "system": instructions,
            "messages": [asked],
        }
    if api == "openai":
        return "/v1/chat/completions", {
            "model": model,
            "messages": [{"role": "system", "content": instructions}, asked],
        }
    body = {
        "systemInstruction": {"parts": [{"text": instructions}]},
        "contents": [{"role": "user", "parts": [{"text": question}]}],
    }
    return f"/v1beta/models/{model}:generateContent", body
