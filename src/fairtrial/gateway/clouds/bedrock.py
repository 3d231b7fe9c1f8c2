"""Claude on Amazon Bedrock: Messages requests become signed InvokeModel calls."""

import asyncio
import base64
import json
from collections.abc import Callable
from urllib.parse import quote

import botocore.session
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.eventstream import EventStreamBuffer, ParserError
from botocore.exceptions import BotoCoreError, ClientError

from fairtrial.errors import FairtrialError
from fairtrial.files.json_access import get_dict, get_str, parse_json
from fairtrial.gateway.routes import Incoming, Outgoing
from fairtrial.records.arm import Provider

_SIGN_IN = "Sign in as you do for the AWS command line, such as with `aws sso login`."


class Bedrock:
    """The Bedrock endpoint, reached with a bearer token or else the AWS credentials."""

    def __init__(self, provider: Provider, token: str | None) -> None:
        self.provider = provider
        self._token = token
        try:
            session = botocore.session.Session()
            self._region = provider.region or session.get_config_variable("region")
            self._credentials = None if token else session.get_credentials()
        except (BotoCoreError, ClientError) as error:
            raise FairtrialError(f"AWS credentials cannot be read: {error}", _SIGN_IN) from None
        if not self._region:
            raise FairtrialError("Bedrock needs a region", "Add `region:` to the provider.")
        if not (token or self._credentials):
            raise FairtrialError("no AWS credentials were found for Bedrock", _SIGN_IN)

    async def prepare(self, request: Incoming) -> Outgoing:
        body = {key: value for key, value in request.body.items() if key not in ("model", "stream")}
        body["anthropic_version"] = "bedrock-2023-05-31"
        if betas := request.headers.get("anthropic-beta"):
            body["anthropic_beta"] = [beta.strip() for beta in betas.split(",")]
        streams = bool(request.body.get("stream"))
        action = "invoke-with-response-stream" if streams else "invoke"
        data = json.dumps(body).encode()
        if not request.route.billed:
            inner = base64.b64encode(json.dumps({"max_tokens": 1024} | body).encode()).decode()
            action = "count-tokens"
            data = json.dumps({"input": {"invokeModel": {"body": inner}}}).encode()
        model = get_str(request.body, "model")
        origin = self.provider.base_url or f"https://bedrock-runtime.{self._region}.amazonaws.com"
        url = f"{origin}/model/{quote(self.provider.models.get(model, model), safe='')}/{action}"
        # Refreshing a session's credentials may call out, which must not stall other streams.
        headers, secrets = await asyncio.to_thread(self._sign, url, data)
        if streams:
            return Outgoing(url, headers, data, secrets, _from_event_stream(), as_events=True)
        translate = None if request.route.billed else _rename_token_count
        return Outgoing(url, headers, data, secrets, translate)

    def _sign(self, url: str, data: bytes) -> tuple[dict[str, str], tuple[str, ...]]:
        """Return a request's headers, and the secrets to keep out of its reply."""
        headers = {"content-type": "application/json", "accept": "application/json"}
        if self._token:
            return headers | {"authorization": f"Bearer {self._token}"}, (self._token,)
        assert self._credentials
        try:
            frozen = self._credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            raise FairtrialError(f"AWS credentials cannot be renewed: {error}", _SIGN_IN) from None
        signed = AWSRequest("POST", url, headers, data)
        SigV4Auth(frozen, "bedrock", self._region).add_auth(signed)
        secrets = (frozen.access_key, frozen.secret_key, frozen.token)
        return dict(signed.headers.items()), tuple(filter(None, secrets))


def _rename_token_count(chunk: bytes) -> bytes:
    return chunk.replace(b'"inputTokens"', b'"input_tokens"')


def _from_event_stream() -> Callable[[bytes], bytes]:
    """Return a function that turns Bedrock's binary frames into server-sent events."""
    frames = EventStreamBuffer()

    def translate(chunk: bytes) -> bytes:
        frames.add_data(chunk)
        events = []
        try:
            for frame in frames:
                payload = get_dict(parse_json(frame.payload))
                if frame.headers.get(":message-type") == "event":
                    event = get_dict(parse_json(base64.b64decode(get_str(payload, "bytes"))))
                else:
                    kind = frame.headers.get(":exception-type") or frame.headers.get(":error-code")
                    message = get_str(payload, "message")
                    event = {"type": "error", "error": {"type": kind, "message": message}}
                events.append(f"event: {get_str(event, 'type')}\ndata: {json.dumps(event)}\n\n")
        except ParserError as error:
            raise ValueError(str(error)) from None
        return "".join(events).encode()

    return translate
