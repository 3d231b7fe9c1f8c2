"""The gateway alone, between a client and a scripted server."""

import http.client
import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.gateway import HELLO, open_line
from support.model import Refuse, Say

from fairtrial.gateway.dialects.anthropic import Messages
from fairtrial.gateway.dialects.gemini import Gemini
from fairtrial.gateway.dialects.openai import Chat, Responses
from fairtrial.gateway.events import EventSplitter
from fairtrial.records.arm import Prices

APIS = ["messages", "chat", "responses", "gemini"]
PRICES = {"m": Prices(input=2, output=10, cache_read=0.2, cache_write=4)}


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_the_same_usage_in_every_shape_gives_the_same_totals(model, api, stream):
    with open_line(model.providers, prices=PRICES) as client:
        status, text = client.ask(api, "m", stream)
    metering = client.meter.metering()
    assert (status, "Done." in text) == (200, True)
    assert metering.usage.model_dump() == dict(model.billed)
    assert (metering.cost_usd, metering.cost_complete) == (pytest.approx(0.00276), True)
    assert [step.message for step in client.meter.conversation.steps] == ["hello", "Done."]


def test_listed_prices_apply_and_an_unknown_model_costs_unknown_not_zero(model):
    with open_line(model.providers) as client:
        client.ask("messages", "claude-sonnet-4-5")
    assert client.meter.metering().cost_usd == pytest.approx((1000 * 3 + 300 * 0.3 + 70 * 15) / 1e6)
    with open_line(model.providers) as client:
        client.ask("messages", "house-model")
    assert (client.meter.metering().cost_usd, client.meter.metering().cost_complete) == (
        None,
        False,
    )


def test_a_chat_stream_is_metered_without_showing_the_agent_a_chunk_it_did_not_ask_for(model):
    with open_line(model.providers) as client:
        assert "usage" not in client.ask("chat", "m", True)[1]
        assert "usage" in client.ask("chat", "m", True, stream_options={"include_usage": True})[1]
    assert client.meter.usage.output == 140


def test_a_stream_is_passed_on_before_it_ends(model):
    model.script = lambda request: Say(stall_after=1)
    with open_line(model.providers) as client:
        response = client.open("/v1/messages", {"model": "m", "messages": HELLO, "stream": True})
        assert response.readline() == b"event: message_start\n"
        model.released.set()
        assert b"message_stop" in response.read()


@pytest.mark.parametrize("api", ["messages", "chat", "responses"])
def test_a_stream_cut_off_midway_is_a_fault_and_no_turn(model, api):
    model.script = lambda request: Say(cut_after=1 if api == "chat" else 3)
    with (
        open_line(model.providers, prices=PRICES) as client,
        pytest.raises(http.client.IncompleteRead),
    ):
        client.ask(api, "m", True)
    metering = client.meter.metering()
    assert (metering.usage.requests, metering.cost_complete) == (0, False)
    assert metering.usage.input == (1000 if api == "messages" else 0)
    assert client.meter.conclusion(failed=False).stop == "provider_error"


def test_the_provider_gets_the_real_key_and_the_agent_never_does(model):
    model.script = lambda request: Refuse(
        400, f"bad request for {model.key}", {"x-echo": model.key}
    )
    with open_line(model.providers) as client:
        response = client.open("/v1/messages", {"model": "m", "messages": HELLO})
        assert model.key not in response.read().decode() + str(response.headers)
        assert client.post("/v1/messages", {}, {"x-api-key": "guess"})[0] == 401
    (request,) = model.requests
    assert request.headers["x-api-key"] == model.key
    assert client.key not in str(request.headers)
    assert model.key not in str(client.meter.events())


@pytest.mark.parametrize(
    "path", ["/v1/files", "/v1/messages/batches", "/v1/messages/../files", "/v1beta/cachedContents"]
)
def test_only_model_routes_are_forwarded(model, path):
    with open_line(model.providers) as client:
        assert client.post(path, {"model": "m"})[0] == 404
    assert not model.requests
    assert client.meter.events()[0].kind == "route_refused"


@pytest.mark.parametrize(
    "api, more",
    [
        ("messages", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        ("chat", {"web_search_options": {}}),
        ("responses", {"tools": [{"type": "web_search"}]}),
        ("gemini", {"tools": [{"google_search": {}}]}),
    ],
)
def test_the_providers_own_search_is_refused_unless_allowed(model, api, more):
    with open_line(model.providers) as client:
        assert client.ask(api, "m", **more)[0] == 403
    assert not model.requests
    with open_line(model.providers, web_search=True) as client:
        assert client.ask(api, "m", **more)[0] == 200


def test_parallel_requests_cannot_pass_the_turn_limit(model):
    model.script = lambda request: Say(delay=0.05)
    with open_line(model.providers, {"turns": 3}) as client, ThreadPoolExecutor(8) as pool:
        statuses = list(pool.map(lambda _: client.ask("messages", "m")[0], range(8)))
    assert (statuses.count(200), len(model.requests)) == (3, 3)
    assert client.meter.ending.stop == "turn_limit"


def test_counting_tokens_is_no_turn(model):
    with open_line(model.providers, {"turns": 1}) as client:
        assert client.post("/v1/messages/count_tokens", {"model": "m"})[0] == 200
    assert client.meter.usage.requests == 0


def test_a_base_url_keeps_its_path_query_key_header_and_model_names(model):
    azure = {
        "base_url": f"{model.url}/openai/v1?api-version=preview",
        "api_key_env": "TEST_KEY",
        "api_key_header": "api-key",
        "models": {"gpt-5": "our-deployment"},
    }
    with open_line({"openai": azure}) as client:
        client.ask("responses", "gpt-5")
    (request,) = model.requests
    assert request.path == "/openai/v1/responses?api-version=preview"
    assert (request.headers["api-key"], request.model) == (model.key, "our-deployment")


def test_a_context_overflow_is_the_agents_limit_and_a_recovered_fault_is_a_retry(model):
    replies = [Refuse(529), Say(), Refuse(400, "prompt is too long: 250000 tokens")]
    model.script = lambda request: replies.pop(0)
    with open_line(model.providers) as client:
        for _ in range(2):
            client.ask("messages", "m")
        assert (client.meter.conclusion(False), client.meter.metering().retries) == (None, 1)
        client.ask("messages", "m")
    assert client.meter.conclusion(True).stop == "token_limit"


_KEYS = "type usage content choices delta message output response candidates parts text index role"
_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "tool_use", "error", "message_delta"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from([*_KEYS.split(), "tools", "input", "messages"]), inner)
    ),
)


@given(
    st.lists(
        st.dictionaries(st.sampled_from([*_KEYS.split(), "messages", "input"]), _JSON), min_size=1
    )
)
def test_no_body_breaks_a_dialect(bodies):
    for dialect in (Messages(), Chat(), Responses(), Gemini()):
        dialect.prompt(bodies[0])
        dialect.reaches_the_web(bodies[0])
        for reply in (dialect.reply(bodies[0]), dialect.streamed_reply(bodies)):
            assert reply.usage is None or min(reply.usage.model_dump().values()) >= 0


@given(st.lists(st.integers(0, 200)), st.sampled_from([b"\n\n", b"\r\n\r\n"]))
def test_events_are_the_same_however_the_stream_is_cut(cuts, end):
    events = [b"data: " + json.dumps({"n": n}).encode() + end for n in range(8)]
    whole, splitter = b"".join(events), EventSplitter()
    edges = [0, *sorted(cuts), len(whole) + 200]
    assert [e for a, b in itertools.pairwise(edges) for e in splitter.feed(whole[a:b])] == events


def test_added_latency_counts_as_waiting_for_the_model(model):
    with open_line(model.providers, added_latency=0.2) as client:
        client.ask("messages", "m")
    assert client.meter.metering().model_seconds >= 0.2
