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
    def __init__(
        self,
        meter: Meter,
        access: ModelAccess,
        client: aiohttp.ClientSession,
        upstream: Callable[[str, Provider], Upstream],
        on_settle: Callable[[], None],
    ) -> None:
        self.meter, self.access, self.client = meter, access, client
        self.upstream, self.on_settle = upstream, on_settle
        self.key = f"sk-{secrets.token_hex(24)}"
        self.active: set[asyncio.Task[object]] = set()
        self._settled = asyncio.Event()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        route = find_route(request.path)
        if route and request.headers.get("upgrade", "").lower() == "websocket":
            return refusal(426, "use HTTP, not a WebSocket")
        if not route or request.method != "POST" or route.dialect.api not in self.access.providers:
            if request.path != "/":
                self.meter.note("route_refused", f"{request.method} {request.path}")
            return refusal(404, f"{request.method} {request.path} is not available")
        if self.access.needs_key and not self._has_key(request):
            return refusal(401, "invalid API key")
        raw = bytearray()
        async for chunk in request.content.iter_any():
            raw += chunk
            if len(raw) > MAX_REQUEST:
                return refusal(413, "the request is too large")
        if not isinstance(body := parse_json(bytes(raw)), dict):
            return refusal(400, "the request is not a JSON object")
        if not self.access.web_search and (tool := route.dialect.reaches_the_web(body)):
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
        given = [request.headers.get(name, "").removeprefix("Bearer ") for name in _KEY_HEADERS]
        keys = [key.encode(errors="replace") for key in (*given, request.query.get("key", ""))]
        return any(hmac.compare_digest(key, self.key.encode()) for key in keys)

    async def _forward(
        self, request: web.BaseRequest, route: Route, body: Json, raw: bytes
    ) -> web.StreamResponse:
        meter, (name, provider) = self.meter, self.access.providers[route.dialect.api]
        model = route.model or get_str(body, "model")
        while route.billed and meter.must_wait():
            self._settled.clear()
            await self._settled.wait()
        if route.billed and not meter.admit():
            return refusal(400, "this key's allowance is used up")
        # A Chat stream reports its usage only when asked to.
        options = get_dict(body, "stream_options")
        ask = (
            route.path.endswith("/completions")
            and body.get("stream")
            and not options.get("include_usage")
        )
        incoming = Incoming(
            route,
            urlencode([pair for pair in request.query.items() if pair[0] != "key"]),
            _forwarded_headers(request, route.dialect.api),
            body | {"stream_options": options | {"include_usage": True}} if ask else body,
            None if ask else raw,
        )
        relay, fault = None, None
        try:
            if self.access.added_latency:
                await asyncio.sleep(self.access.added_latency)
            relay = Relay(await self.upstream(name, provider).prepare(incoming), bool(ask))
            return await relay.run(self.client, request)
        except FairtrialError as error:
            fault = Fault(401, " ".join(str(error).split()))
            return refusal(401, "the gateway has no credentials for this API")
        finally:
            if route.billed:
                reply = relay.reply(route.dialect) if relay else None
                fault = relay.fault if relay else fault
                meter.settle(
                    Exchange(
                        model,
                        route.dialect.prompt(body),
                        reply,
                        fault,
                        provider.cloud,
                        provider.models.get(model),
                    )
                )
                self._settled.set()
                self.on_settle()


def _forwarded_headers(request: web.BaseRequest, api: str) -> dict[str, str]:
    headers = {k.lower(): v for k, v in request.headers.items() if k.lower() not in _NOT_FORWARDED}
    if api == "anthropic":
        headers["anthropic-version"] = request.headers.get("anthropic-version", "2023-06-01")
    return headers | {"content-type": "application/json", "accept-encoding": "identity"}
