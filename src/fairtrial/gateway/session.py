"""One attempt's connection to the gateway: check each request, relay it, and meter it."""

import asyncio
import hmac
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from urllib.parse import urlencode

import aiohttp
from aiohttp import web

from fairtrial.errors import FairtrialError
from fairtrial.files.json_access import Json, get_dict, get_str, parse_json
from fairtrial.gateway.faults import Fault
from fairtrial.gateway.meter import Exchange, Meter
from fairtrial.gateway.relay import Relay, refusal
from fairtrial.gateway.routes import Route, find_route
from fairtrial.gateway.upstream import Incoming, Upstream
from fairtrial.records.arm import Provider
from fairtrial.units import MIB

MAX_REQUEST = 64 * MIB
_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
_NOT_FORWARDED = {
    *_KEY_HEADERS,
    *("host", "connection", "keep-alive", "transfer-encoding", "content-length", "expect", "te"),
    *("content-encoding", "accept-encoding", "upgrade", "cookie", "proxy-authorization"),
}


@dataclass(frozen=True)
class ModelAccess:
    """What an agent may ask for. `providers` maps each API to a provider's name and settings."""

    providers: Mapping[str, tuple[str, Provider]]
    web_search: bool = False
    added_latency: float = 0.0
    # Without a private network, other users of the machine could reach the port.
    needs_key: bool = True


class GatewaySession:
    """Answers one attempt's requests, which carry a throwaway key in place of the real one."""

    def __init__(
        self,
        meter: Meter,
        access: ModelAccess,
        client: aiohttp.ClientSession,
        upstream: Callable[[str, Provider], Upstream],
        on_recorded: Callable[[], None],
    ) -> None:
        self.meter = meter
        self.key = f"sk-{secrets.token_hex(24)}"
        self.active: set[asyncio.Task[object]] = set()
        self._access = access
        self._client = client
        self._upstream = upstream
        self._on_recorded = on_recorded
        self._recorded = asyncio.Event()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        """Refuse a request that the attempt may not make, and forward any other."""
        route = find_route(request.path)
        if route and request.headers.get("upgrade", "").lower() == "websocket":
            return refusal(426, "use HTTP, not a WebSocket")
        if not route or request.method != "POST" or route.dialect.api not in self._access.providers:
            if request.path != "/":
                self.meter.note("route_refused", f"{request.method} {request.path}")
            return refusal(404, f"{request.method} {request.path} is not available")
        if self._access.needs_key and not self._has_key(request):
            return refusal(401, "invalid API key")
        raw = bytearray()
        async for chunk in request.content.iter_any():
            raw += chunk
            if len(raw) > MAX_REQUEST:
                return refusal(413, "the request is too large")
        body = parse_json(bytes(raw))
        if not isinstance(body, dict):
            return refusal(400, "the request is not a JSON object")
        tool = None if self._access.web_search else route.dialect.web_tool(body)
        if tool:
            self.meter.note("web_search_refused", tool)
            return refusal(403, f"web access ({tool}) is turned off for this key")
        task = asyncio.current_task()
        assert task
        self.active.add(task)
        try:
            return await self._forward(request, route, body, bytes(raw))
        finally:
            self.active.discard(task)

    def _has_key(self, request: web.BaseRequest) -> bool:
        offered = [request.headers.get(name, "").removeprefix("Bearer ") for name in _KEY_HEADERS]
        offered.append(request.query.get("key", ""))
        keys = [key.encode(errors="replace") for key in offered]
        return any(hmac.compare_digest(key, self.key.encode()) for key in keys)

    async def _forward(
        self, request: web.BaseRequest, route: Route, body: Json, raw: bytes
    ) -> web.StreamResponse:
        """Relay a request that has been checked, and meter it if it is billed."""
        name, provider = self._access.providers[route.dialect.api]
        if route.billed and not await self._admit():
            return refusal(400, "this key's allowance is used up")
        incoming = _incoming(request, route, body, raw)
        relay = None
        fault = None
        try:
            if self._access.added_latency:
                await asyncio.sleep(self._access.added_latency)
            outgoing = await self._upstream(name, provider).prepare(incoming)
            relay = Relay(outgoing, hide_usage=_must_request_usage(route, body))
            return await relay.run(self._client, request)
        except FairtrialError as error:
            fault = Fault(401, " ".join(str(error).split()))
            return refusal(401, "the gateway has no credentials for this API")
        finally:
            if route.billed:
                reply = None
                if relay:
                    reply = relay.read_reply(route.dialect)
                    fault = relay.fault
                model = route.model or get_str(body, "model")
                alias = provider.models.get(model)
                prompt = route.dialect.prompt(body)
                self.meter.record(Exchange(model, prompt, reply, fault, provider.cloud, alias))
                self._recorded.set()
                self._on_recorded()

    async def _admit(self) -> bool:
        """Wait until no request under way could take the last turn, then ask the meter."""
        while self.meter.must_wait():
            self._recorded.clear()
            await self._recorded.wait()
        return self.meter.admit()


def _must_request_usage(route: Route, body: Json) -> bool:
    """Return whether this is a Chat stream that would report no usage unless we ask for it."""
    is_chat_stream = route.path.endswith("/completions") and bool(body.get("stream"))
    return is_chat_stream and not get_dict(body, "stream_options").get("include_usage")


def _incoming(request: web.BaseRequest, route: Route, body: Json, raw: bytes) -> Incoming:
    """Return a request as it is to be forwarded, without the agent's key."""
    query = urlencode([(name, value) for name, value in request.query.items() if name != "key"])
    headers = {name.lower(): value for name, value in request.headers.items()}
    headers = {name: value for name, value in headers.items() if name not in _NOT_FORWARDED}
    if route.dialect.api == "anthropic":
        headers["anthropic-version"] = request.headers.get("anthropic-version", "2023-06-01")
    headers |= {"content-type": "application/json", "accept-encoding": "identity"}
    if not _must_request_usage(route, body):
        return Incoming(route, query, headers, body, raw)
    options = get_dict(body, "stream_options") | {"include_usage": True}
    return Incoming(route, query, headers, body | {"stream_options": options}, None)
