"""Vertex, with made-up credentials, against a scripted server on loopback."""

import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from support.gateway import HELLO, open_gateway
from support.model import Say

MODEL, SECRET = "claude-sonnet-4-6", "made-up-secret-0123456789"


@pytest.fixture
def vertex(model, monkeypatch, tmp_path):
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    account = {
        "type": "service_account",
        "project_id": "shop",
        "client_email": "ci@example.invalid",
        "private_key": key.decode(),
        "token_uri": f"{model.url}/token",
    }
    (tmp_path / "account.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
    token = b'{"access_token": "made-up-token", "expires_in": 3600}'
    model.script = lambda request: (
        (lambda h: h._send(200, token)) if request.path == "/token" else Say()
    )
    one = {
        "cloud": "vertex",
        "region": "us-east5",
        "base_url": model.url,
        "models": {MODEL: f"{MODEL}@20250929"},
    }
    return {"anthropic": one, "google": one}


def test_vertex_gets_a_token_that_is_fetched_once(model, vertex):
    with open_gateway(vertex) as client:
        assert [client.ask("messages", MODEL, stream)[0] for stream in (True, False)] == [200, 200]
    _, streamed, whole = model.requests
    place = f"/v1/projects/shop/locations/us-east5/publishers/anthropic/models/{MODEL}@20250929"
    assert streamed.path == f"{place}:streamRawPredict"
    assert whole.path == f"{place}:rawPredict"
    assert whole.headers["authorization"] == "Bearer made-up-token"
    assert whole.body == {
        "stream": False,
        "messages": HELLO,
        "anthropic_version": "vertex-2023-10-16",
    }
    assert client.meter.usage.model_dump() == dict(model.billed)
    assert client.meter.metering().cost_complete


def test_vertex_serves_gemini_too(model, vertex):
    with open_gateway(vertex) as client:
        assert client.ask("gemini", "gemini-3.1-pro-preview", stream=True)[0] == 200
    assert model.requests[-1].path.endswith(
        "/google/models/gemini-3.1-pro-preview:streamGenerateContent?alt=sse"
    )
