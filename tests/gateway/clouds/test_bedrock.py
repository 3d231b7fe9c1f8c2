"""Bedrock, with made-up static credentials, against a scripted server on loopback."""

import base64
import hashlib
import hmac
import json
import re
import struct
import zlib
from urllib.parse import quote

import pytest
from support.gateway import HELLO, open_gateway
from support.model import SHAPES, Say

from fairtrial.errors import FairtrialError
from fairtrial.gateway.upstream import open_upstream
from fairtrial.records.arm import Provider

MODEL, SECRET = "claude-haiku-4-5", "made-up-secret-0123456789"
PROFILE = "us.anthropic.claude-haiku-4-5-20251001-v1:0"


@pytest.fixture
def bedrock(model, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "AKIDMADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
    return {
        "anthropic": {
            "cloud": "bedrock",
            "region": "us-east-1",
            "base_url": model.url,
            "models": {MODEL: PROFILE},
        }
    }


def signature_of(request):
    """Signature Version 4, worked out here from what arrived."""
    scope, names = re.search(
        r"Credential=\w+/(\S+), SignedHeaders=(\S+),", request.headers["authorization"]
    ).groups()
    headers = "".join(f"{name}:{request.headers[name]}\n" for name in names.split(";"))
    canonical = "\n".join(
        ["POST", quote(request.path), "", headers, names, hashlib.sha256(request.raw).hexdigest()]
    )
    text = [
        "AWS4-HMAC-SHA256",
        request.headers["x-amz-date"],
        scope,
        hashlib.sha256(canonical.encode()).hexdigest(),
    ]
    key = f"AWS4{SECRET}".encode()
    for part in [*scope.split("/"), "\n".join(text)]:
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


def frame(headers, payload):
    head = b"".join(
        bytes([len(name)]) + name.encode() + b"\7" + struct.pack(">H", len(value)) + value.encode()
        for name, value in headers.items()
    )
    body = json.dumps(payload).encode()
    start = struct.pack(">II", 16 + len(head) + len(body), len(head))
    whole = start + struct.pack(">I", zlib.crc32(start)) + head + body
    return whole + struct.pack(">I", zlib.crc32(whole))


def event_stream(request, keep=None, last=b""):
    events = SHAPES["messages"](request, Say(model=MODEL), 1)[1][:keep]
    wrapped = ({"bytes": base64.b64encode(json.dumps(event).encode()).decode()} for event in events)
    data = (
        b"".join(frame({":message-type": "event", ":event-type": "chunk"}, p) for p in wrapped)
        + last
    )
    return lambda handler: handler._send(
        200, data, {"content-type": "application/vnd.amazon.eventstream"}
    )


def test_bedrock_gets_a_signed_request_in_its_own_form(model, bedrock):
    model.script = lambda request: Say(model=MODEL)
    with open_gateway(bedrock) as client:
        assert (
            client.post(
                "/v1/messages", {"model": MODEL, "messages": HELLO}, {"anthropic-beta": "a, b"}
            )[0]
            == 200
        )
    (request,) = model.requests
    assert request.path == f"/model/{quote(PROFILE, safe='')}/invoke"
    assert request.body == {
        "messages": HELLO,
        "anthropic_version": "bedrock-2023-05-31",
        "anthropic_beta": ["a", "b"],
    }
    assert "/us-east-1/bedrock/aws4_request" in request.headers["authorization"]
    assert request.headers["authorization"].endswith(f"Signature={signature_of(request)}")
    assert client.meter.usage.model_dump() == dict(model.billed)
    assert client.meter.metering().cost_complete


def test_bedrocks_binary_stream_reaches_the_agent_as_events(model, bedrock):
    model.script = event_stream
    with open_gateway(bedrock) as client:
        text = client.ask("messages", MODEL, stream=True)[1]
    assert model.requests[0].path.endswith("/invoke-with-response-stream")
    assert re.findall(r"event: (\w+)", text)[::5] == ["message_start", "message_stop"]
    assert client.meter.usage.input == 1000
    assert client.meter.usage.output == 70


def test_a_silence_in_bedrocks_stream_is_filled_with_pings(model, bedrock, monkeypatch):
    def silent(handler):
        handler.send_response(200)
        handler.send_header("connection", "close")
        handler.end_headers()
        model.released.wait(60)

    monkeypatch.setattr("fairtrial.gateway.relay.PING_SECONDS", 0.01)
    model.script = lambda request: silent
    with open_gateway(bedrock) as client:
        stream = client.open("/v1/messages", {"model": MODEL, "messages": HELLO, "stream": True})
        first_line = stream.readline()
        model.released.set()
    assert first_line == b"event: ping\n"


def test_a_fault_inside_bedrocks_stream_is_the_providers(model, bedrock):
    fault = frame(
        {":message-type": "exception", ":exception-type": "throttlingException"},
        {"message": "slow"},
    )
    model.script = lambda request: event_stream(request, 2, fault)
    with open_gateway(bedrock) as client:
        assert "event: error" in client.ask("messages", MODEL, stream=True)[1]
    assert "throttlingException" in client.meter.conclusion(failed=True).detail


def test_missing_cloud_credentials_are_named():
    with pytest.raises(FairtrialError, match="no AWS credentials"):
        open_upstream("anthropic", Provider(api="anthropic", cloud="bedrock", region="us-east-1"))
