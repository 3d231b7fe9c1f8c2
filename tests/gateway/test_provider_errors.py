"""Whose fault each provider's error is, in and out of streams, in every dialect."""

import email.utils
import json
import time

import pytest
from support.gateway import open_gateway
from support.model import Refuse, Say

from fairtrial.gateway.faults import Fault, FaultHistory
from fairtrial.gateway.provider_errors import fault_in_event, fault_in_refusal

# An ending's stop and whether it halts the run, once the agent has had a turn.
OVERFLOW = ("token_limit", None)
OUTAGE = ("provider_error", None)
HALT = ("provider_error", "misconfigured")
REFUSED = ("crashed", None)
BAD_REQUEST = "invalid_request_error"
DIALECTS = ("messages", "chat", "responses", "gemini")


def error(message, **fields):
    return {"message": message, **fields}


def wrapped(status, inner):
    """An error as OpenRouter passes it on."""
    raw = inner if isinstance(inner, str) else json.dumps({"error": inner})
    return error("Provider returned error", code=status, metadata={"raw": raw})


LLAMA = error("request exceeds the available context size", code=400)
TOO_LONG = error("prompt is too long: 213000 tokens > 200000 maximum", type=BAD_REQUEST)
SPEND = {"error_code": "enforced_spend_limit_reached"}
FLAGGED = {"reasons": ["violence"], "flagged_input": "kill the process"}
ERRORS = {
    "anthropic size": (413, error("Too big", type="request_too_large"), OVERFLOW),
    "anthropic overflow": (400, TOO_LONG, OVERFLOW),
    "anthropic overloaded": (529, error("Overloaded", type="overloaded_error"), OUTAGE),
    "anthropic spend": (429, error("Rate limit", type="rate_limit_error", details=SPEND), HALT),
    "anthropic credit": (400, error("Your credit balance is too low", type=BAD_REQUEST), HALT),
    "anthropic retired": (404, error("model: claude-2", type="not_found_error"), HALT),
    "thinking budget": (
        400,
        error("`max_tokens` must be greater than `thinking.budget_tokens`", type=BAD_REQUEST),
        REFUSED,
    ),
    "a tool's name": (400, error("tool billing_api_key: bad schema", type=BAD_REQUEST), REFUSED),
    "bedrock throttle": (
        429,
        error("Too many tokens, please wait before trying again.", type="throttlingException"),
        OUTAGE,
    ),
    "bedrock overflow": (400, error("Input is too long", type="validationException"), OVERFLOW),
    "bedrock bad block": (400, error("blank text", type="validationException"), REFUSED),
    "llama.cpp": (400, LLAMA | {"type": "exceed_context_size_error"}, OVERFLOW),
    "llama.cpp with no type": (400, LLAMA, OVERFLOW),
    "vllm": (400, error("The prompt is longer than the maximum model length", code=400), OVERFLOW),
    "xai": (400, error("This model's maximum prompt length is 131072"), OVERFLOW),
    "kimi": (400, error("Your request exceeded model token limit", type=BAD_REQUEST), OVERFLOW),
    "openrouter overflow": (400, wrapped(400, TOO_LONG), OVERFLOW),
    "openrouter inner code": (
        502,
        wrapped(502, error("", code="context_length_exceeded")),
        OVERFLOW,
    ),
    "openrouter inner text": (429, wrapped(429, "temporarily rate-limited upstream"), OUTAGE),
    "openrouter overloaded": (400, wrapped(400, error("", type="overloaded_error")), OUTAGE),
    "openrouter bad block": (400, wrapped(400, error("bad block", type=BAD_REQUEST)), REFUSED),
    "openrouter moderation": (403, error("Flagged", code=403, metadata=FLAGGED), REFUSED),
    "openrouter forbidden": (403, error("Key limit exceeded", code=403), HALT),
    "openai prompt": (400, error("Invalid prompt", code="invalid_prompt"), REFUSED),
    "openai policy": (400, error("Stopped", code="misalignment_policy_violation"), REFUSED),
    "openai quota": (429, error("No", type="insufficient_quota", code="something_new"), HALT),
    "openai credit": (429, error("No", code="credit_balance_exhausted"), HALT),
    "openai spend": (429, error("No", code="project_spend_limit_exceeded"), HALT),
    "openai rate": (429, error("Too many tokens; see billing", code="rate_limit_exceeded"), OUTAGE),
    "openai server": (500, error("context window service is down", code="server_error"), OUTAGE),
    "gemini rate": (429, error("Check your billing", status="RESOURCE_EXHAUSTED"), OUTAGE),
    "gemini key": (400, error("No", code=400, details=[{"reason": "API_KEY_INVALID"}]), HALT),
    "gemini overflow": (400, error("The input token count exceeds", code=400), OVERFLOW),
    "gemini bad block": (400, error("Bad part", status="INVALID_ARGUMENT"), REFUSED),
    "litellm budget": (400, error("Budget has been exceeded!", code="400"), HALT),
}


def outcome(fault, turns=1):
    history = FaultHistory(knows_model=True)
    history.add(fault, is_side=False)
    ending = history.conclusion(turns, failed=True)
    return ending.stop, ending.halts


def events_with(found):
    """The ways in which an error arrives after a status of 200."""
    return [
        {"type": "error", "error": found},
        {"error": found, "choices": [{"delta": {}, "finish_reason": "error"}]},
        {"choices": [{"error": found, "finish_reason": "error"}]},
        {"type": "response.failed", "response": {"status": "failed", "error": found}},
    ]


@pytest.mark.parametrize("status, found, expected", ERRORS.values(), ids=ERRORS)
def test_an_error_means_the_same_in_and_out_of_a_stream(status, found, expected):
    for body in ({"error": found}, [{"error": found}], found):
        assert outcome(fault_in_refusal(status, json.dumps(body).encode(), {})) == expected
    for event in events_with(found):
        assert outcome(fault_in_event(event)) == expected


def sending(status, text, kind="application/json"):
    data = text.encode()
    return lambda request: lambda handler: handler._send(status, data, {"content-type": kind})


@pytest.mark.parametrize("api", DIALECTS)
@pytest.mark.parametrize("in_stream", [False, True])
def test_the_gateway_blames_the_right_side(model, api, in_stream):
    for name in ("llama.cpp", "bedrock throttle", "openai credit", "openai policy"):
        status, found, expected = ERRORS[name]
        with open_gateway(model.providers, model="m") as client:
            model.script = lambda request: Say()
            client.ask(api, "m")
            model.script = sending(status, json.dumps({"error": found}))
            if in_stream:
                event = events_with(found)[{"chat": 1, "responses": 3}.get(api, 0)]
                model.script = sending(200, f"data: {json.dumps(event)}\n\n", "text/event-stream")
            client.ask(api, "m", in_stream)
        ending = client.meter.conclusion(failed=True)
        assert (ending.stop, ending.halts) == expected
        assert found["message"] in ending.detail


@pytest.mark.parametrize("form", ['{"error": %s}', "error: %s\n\n"])
def test_an_error_outside_a_data_field_is_read(model, form):
    model.script = sending(200, "data: {}\n\n" + form % json.dumps(LLAMA), "text/event-stream")
    with open_gateway(model.providers) as client:
        client.ask("gemini", "m", True)
    assert client.meter.conclusion(failed=True).stop == "token_limit"


def test_a_proxys_limit_on_size_is_a_fault_of_the_set_up():
    page = b"<html><body><h1>413 Request Entity Too Large</h1><hr>nginx</body></html>"
    fault = fault_in_refusal(413, page, {})
    assert outcome(fault) == HALT
    assert "413 Request Entity Too Large nginx (raise the limit" in fault.ending().detail


def test_the_gateways_own_limit_on_size_is_an_overflow(model, monkeypatch):
    monkeypatch.setattr("fairtrial.gateway.server.MAX_REQUEST", 10)
    with open_gateway(model.providers) as client:
        assert client.ask("messages", "m")[0] == 413
    assert client.meter.conclusion(failed=True).stop == "token_limit"


@pytest.mark.parametrize(
    "kind, status, requests", [("credit_balance_exhausted", 429, 1), (BAD_REQUEST, 400, 3)]
)
def test_an_agent_is_not_left_to_retry_what_cannot_pass(model, kind, status, requests):
    model.script = lambda request: Refuse(status, "no", kind=kind)
    with open_gateway(model.providers) as client:
        for _ in range(6):
            client.ask("chat", "m")
    assert len(model.requests) == requests


def test_a_side_requests_fault_does_not_hide_the_main_one():
    history = FaultHistory(knows_model=True)
    history.add(Fault(400, "prompt is too long"), is_side=False)
    history.add(Fault(404, "no such model"), is_side=True)
    assert history.conclusion(turns=2, failed=True).stop == "token_limit"


@pytest.mark.parametrize(
    "headers, body, seconds",
    [
        ({"retry-after": "7"}, {}, 7),
        ({"retry-after": "1.5"}, {}, 1.5),
        ({"retry-after": "1", "retry-after-ms": "250"}, {}, 0.25),
        ({}, {"error": {"details": [{}, {"retryDelay": "37.5s"}]}}, 37.5),
        *(({"retry-after": odd}, {}, None) for odd in ("nan", "-1", "²", "9" * 400, "")),
    ],
)
def test_the_wait_that_a_provider_asks_for(headers, body, seconds):
    assert fault_in_refusal(429, json.dumps(body).encode(), headers).retry_after == seconds


def test_a_wait_may_be_a_date():
    headers = {"retry-after": email.utils.formatdate(time.time() + 1000, usegmt=True)}
    assert 900 < fault_in_refusal(429, b"", headers).retry_after <= 1000


@pytest.mark.parametrize("event", [{}, {"error": None}, {"response": {"error": None}}])
def test_a_good_event_holds_no_fault(event):
    assert fault_in_event(event) is None


@pytest.mark.parametrize("echoed", ["services/billing", "rate_limit.py"])
def test_a_word_that_a_400_repeats_from_the_agents_work_decides_nothing(echoed):
    assert Fault(400, f"attempted to call tool '{echoed}'").kind == "rejected"
