"""Usage, cost and limits, between a client and a scripted server."""

import http.client
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.gateway import open_gateway
from support.model import Refuse, Say

from fairtrial.gateway.meter import Meter
from fairtrial.gateway.prices import PriceList
from fairtrial.records.arm import Prices
from fairtrial.records.envelope import Budget

APIS = ["messages", "chat", "responses", "gemini"]
PRICES = {"m": Prices(input=2, output=10, cache_read=0.2, cache_write=4)}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_the_same_usage_in_every_shape_gives_the_same_totals(model, api, stream):
    with open_gateway(model.providers, prices=PRICES) as client:
        status, text = client.ask(api, "m", stream)
    metering = client.meter.metering()
    assert status == 200
    assert "Done." in text
    assert metering.usage.model_dump() == dict(model.billed)
    assert metering.cost_usd == pytest.approx(0.00276)
    assert metering.cost_complete
    assert [step.message for step in client.meter.conversation.steps] == ["hello", "Done."]


def test_listed_prices_apply_and_an_unknown_model_costs_unknown_not_zero(model):
    with open_gateway(model.providers) as client:
        client.ask("messages", "claude-sonnet-4-6")
    assert client.meter.metering().cost_usd == pytest.approx((1000 * 3 + 300 * 0.3 + 70 * 15) / 1e6)
    with open_gateway(model.providers) as client:
        client.ask("messages", "house-model")
    assert client.meter.metering().cost_usd is None
    assert client.meter.metering().cost_complete is False


@pytest.mark.parametrize("api", ["messages", "chat", "responses"])
def test_a_stream_cut_off_midway_is_a_fault_and_no_turn(model, api):
    model.script = lambda request: Say(cut_after=1 if api == "chat" else 3)
    with (
        open_gateway(model.providers, prices=PRICES) as client,
        pytest.raises(http.client.IncompleteRead),
    ):
        client.ask(api, "m", True)
    metering = client.meter.metering()
    assert metering.usage.requests == 0
    assert metering.cost_complete is False
    assert metering.usage.input == (1000 if api == "messages" else 0)
    assert client.meter.conclusion(failed=False).stop == "provider_error"


def test_an_event_is_still_counted_after_many_other_events():
    meter = Meter(Budget(), PriceList({}), "m")
    for number in range(300):
        meter.note("truncated_reply")
        meter.note("host_refused", f"host-{number}:443")
    assert len(meter.events()) == 200
    assert meter.events()[0].count == 300


def test_parallel_requests_cannot_pass_the_turn_limit(model):
    model.script = lambda request: Say(delay=0.05)
    with open_gateway(model.providers, {"turns": 3}) as client, ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(lambda _: client.ask("messages", "m")[0], range(8)))
    assert statuses.count(200) == 3
    assert len(model.requests) == 3
    assert client.meter.ending.stop == "turn_limit"


def test_counting_tokens_is_no_turn(model):
    with open_gateway(model.providers, {"turns": 1}) as client:
        assert client.post("/v1/messages/count_tokens", {"model": "m"})[0] == 200
    assert client.meter.usage.requests == 0


def test_a_context_overflow_is_the_agents_limit_and_a_recovered_fault_is_a_retry(model):
    replies = [Refuse(529), Say(), Refuse(400, "prompt is too long: 250000 tokens")]
    model.script = lambda request: replies.pop(0)
    with open_gateway(model.providers) as client:
        for _ in range(2):
            client.ask("messages", "m")
        assert client.meter.conclusion(False) is None
        assert client.meter.metering().retries == 1
        client.ask("messages", "m")
    assert client.meter.conclusion(True).stop == "token_limit"


def test_added_latency_counts_as_waiting_for_the_model(model):
    with open_gateway(model.providers, added_latency=0.2) as client:
        client.ask("messages", "m")
    assert client.meter.metering().model_seconds >= 0.2


@pytest.mark.parametrize("lengths, is_ended", [((9, 9, 9), True), ((9, 8, 7, 6), False)])
def test_an_agent_is_ended_for_overflows_only_if_it_does_not_shorten_its_prompt(
    model, lengths, is_ended
):
    model.script = lambda request: Refuse(400, "prompt is too long")
    with open_gateway(model.providers) as client:
        for length in lengths:
            client.ask("messages", "m", system="a" * length)
    assert bool(client.meter.ending) == is_ended
