"""Which requests the gateway forwards, and what it passes back."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.gateway import HELLO, open_gateway
from support.model import Refuse, Say


def test_a_chat_stream_is_metered_without_showing_the_agent_a_chunk_it_did_not_ask_for(model):
    with open_gateway(model.providers) as client:
        assert "usage" not in client.ask("chat", "m", True)[1]
        assert "usage" in client.ask("chat", "m", True, stream_options={"include_usage": True})[1]
    assert client.meter.usage.output == 140


def test_a_stream_is_passed_on_before_it_ends(model):
    model.script = lambda request: Say(stall_after=1)
    with open_gateway(model.providers) as client:
        response = client.open("/v1/messages", {"model": "m", "messages": HELLO, "stream": True})
        assert response.readline() == b"event: message_start\n"
        model.released.set()
        assert b"message_stop" in response.read()


def test_the_provider_gets_the_real_key_and_the_agent_never_does(model):
    model.script = lambda request: Refuse(
        400, f"bad request for {model.key}", {"x-echo": model.key}
    )
    with open_gateway(model.providers) as client:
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
    with open_gateway(model.providers) as client:
        assert client.post(path, {"model": "m"})[0] == 404
    assert not model.requests
    assert client.meter.events()[0].kind == "route_refused"


@pytest.mark.parametrize(
    "api, more",
    [
        ("messages", {"tools": [{"type": "web_search_20250305", "name": "web_search"}]}),
        ("chat", {"web_search_options": {}}),
        ("chat", {"plugins": [{"id": "web"}]}),
        ("responses", {"tools": [{"type": "web_search"}]}),
        ("responses", {"models": ["vendor/m:online"]}),
        ("gemini", {"tools": [{"google_search": {}}]}),
    ],
)
def test_the_providers_own_search_is_refused_unless_allowed(model, api, more):
    with open_gateway(model.providers) as client:
        assert client.ask(api, "m", **more)[0] == 403
    assert not model.requests
    with open_gateway(model.providers, web_search=True) as client:
        assert client.ask(api, "m", **more)[0] == 200


def test_a_base_url_keeps_its_path_query_key_header_and_model_names(model):
    azure = {
        "base_url": f"{model.url}/openai/v1?api-version=preview",
        "api_key_env": "TEST_KEY",
        "api_key_header": "api-key",
        "models": {"gpt-5.1": "our-deployment"},
    }
    with open_gateway({"openai": azure}) as client:
        client.ask("responses", "gpt-5.1")
    (request,) = model.requests
    assert request.path == "/openai/v1/responses?api-version=preview"
    assert request.headers["api-key"] == model.key
    assert request.model == "our-deployment"


def test_a_slow_disk_holds_up_no_stream_and_loses_no_spending(model):
    is_saving, may_finish = threading.Event(), threading.Event()
    saved = []

    def save(metering):
        is_saving.set()
        assert may_finish.wait(30)
        saved.append(metering.usage.requests)

    model.script = lambda request: Say(stall_after=1) if request.model == "slow" else Say()
    with open_gateway(model.providers, save=save) as client, ThreadPoolExecutor(1) as pool:
        stream = client.open("/v1/messages", {"model": "slow", "messages": HELLO, "stream": True})
        stream.readline()
        pool.submit(client.ask, "messages", "m")
        assert is_saving.wait(30)
        model.released.set()
        assert any(b"message_stop" in line for line in iter(stream.readline, b""))
        assert not saved
        may_finish.set()
    assert saved == [1, 2]


def test_counting_input_tokens_is_forwarded_and_is_no_turn(model):
    model.script = lambda request: lambda handler: handler._send(200, b'{"input_tokens": 5}')
    with open_gateway(model.providers) as client:
        answer = client.post("/v1/responses/input_tokens", {"model": "m", "input": "hello"})
    assert answer == (200, '{"input_tokens": 5}')
    assert client.meter.usage.requests == 0
