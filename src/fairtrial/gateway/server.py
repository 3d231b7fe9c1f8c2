"""The gateway's server: it checks each of an attempt's requests, relays it, and meters it."""

import asyncio
import contextlib
import hmac
import logging
import secrets
import socket
import threading
import time
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import urlencode

from aiohttp import web

from fairtrial.errors import FairtrialError
from fairtrial.files.json_access import Json, get_dict, get_str, parse_json
from fairtrial.gateway import egress
from fairtrial.gateway.caps import Claim, Permission, Reservation
from fairtrial.gateway.exchange import Exchange
from fairtrial.gateway.faults import Fault
from fairtrial.gateway.meter import Meter
from fairtrial.gateway.network import open_client
from fairtrial.gateway.prices import seller_of
from fairtrial.gateway.relay import Relay, refusal
from fairtrial.gateway.routes import Incoming, Route, find_route
from fairtrial.gateway.upstream import Upstream, open_upstream
from fairtrial.records.arm import Provider
from fairtrial.records.attempt import Metering
from fairtrial.records.base import digest
from fairtrial.units import MIB

MAX_REQUEST = 128 * MIB
# How long a reply may go on after its agent has ended, for the sake of its usage.
DRAIN_SECONDS = 3
# How often a request asks again, while others have reserved what is left under a cap.
_ASK_AGAIN_SECONDS = 0.05
Result = TypeVar("Result")
SaveSpending = Callable[[Metering], None]
_LOG = logging.getLogger("fairtrial.gateway")
_LOG.addHandler(logging.NullHandler())
_TOO_LARGE = frozenset({"request_too_large"})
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


class Gateway:
    """The proxy that serves all of a process's attempts, from an event loop on its own thread."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        self.loop.set_exception_handler(lambda _, context: _LOG.debug("%s", context))
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()
        self.upstreams: dict[str, Upstream] = {}
        self.client = self._wait(open_client())

    @contextlib.contextmanager
    def connect(
        self,
        meter: Meter,
        access: ModelAccess,
        save: SaveSpending | None = None,
        claim: Claim | None = None,
    ) -> Iterator["GatewayConnection"]:
        """Open an attempt's connection. When the context ends, its meter is final.

        `save` is given the totals after each billed request, in order, on a thread of its own.
        `claim` is asked before each, if the run has a cap.
        """

        async def open_in_loop() -> GatewayConnection:
            return GatewayConnection(self, meter, access, save, claim)

        connection = self._wait(open_in_loop())
        try:
            yield connection
        finally:
            self._wait(connection.close())

    def close(self) -> None:
        self._wait(self.client.close())
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()

    def _wait(self, work: Coroutine[Any, Any, Result]) -> Result:
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()


class GatewayConnection:
    """Answers one attempt's requests, which carry a throwaway key in place of the real one."""

    def __init__(
        self,
        gateway: Gateway,
        meter: Meter,
        access: ModelAccess,
        save: SaveSpending | None,
        claim: Claim | None,
    ) -> None:
        self.key = f"sk-{secrets.token_hex(24)}"
        self._gateway = gateway
        self._meter = meter
        self._access = access
        self._save = save
        self._claim = claim
        self._admitting = asyncio.Lock()
        self._is_closing = False
        self._saver = ThreadPoolExecutor(1)
        self._last_save: asyncio.Future[None] | None = None
        self._digests = {api: digest(*provider) for api, provider in access.providers.items()}
        self._server = web.Server(self._handle, access_log=None, logger=_LOG)
        self._requests: set[asyncio.Task[Any]] = set()
        self._tasks: set[asyncio.Task[Any]] = set()

    def accept(self, connection: socket.socket) -> None:
        """Serve model requests on a socket. Any thread may call this."""
        self._spawn(self._gateway.loop.connect_accepted_socket(self._server, connection))

    def proxy(self, allowed: Sequence[str]) -> Callable[[socket.socket], None]:
        """Return a function that serves a socket as a proxy to the allowed hosts."""
        return lambda connection: self._spawn(egress.serve(connection, allowed, self._meter.note))

    async def close(self) -> None:
        """Give the requests under way a moment to end, then cancel them."""
        self._is_closing = True
        if active := set(self._requests):
            await asyncio.wait(active, timeout=DRAIN_SECONDS)
        pending = self._requests | self._tasks
        for task in pending:
            task.cancel()
        await asyncio.gather(*pending, return_exceptions=True)
        self._server.pre_shutdown()
        await self._server.shutdown(0.1)
        await self._wait_until_saved()
        self._saver.shutdown(wait=False)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        def start() -> None:
            task = self._gateway.loop.create_task(work)
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

        self._gateway.loop.call_soon_threadsafe(start)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        """Refuse a request that the attempt may not make, and forward any other."""
        route = find_route(request.path)
        if route and request.headers.get("upgrade", "").lower() == "websocket":
            return refusal(426, "use HTTP, not a WebSocket")
        if not route or request.method != "POST" or route.dialect.api not in self._access.providers:
            if request.path != "/":
                self._meter.note("route_refused", f"{request.method} {request.path}")
            return refusal(404, f"{request.method} {request.path} is not available")
        if self._access.needs_key and not self._has_key(request):
            return refusal(401, "invalid API key")
        raw = bytearray()
        async for chunk in request.content.iter_any():
            raw += chunk
            if len(raw) > MAX_REQUEST:
                fault = Fault(413, "the request is too large", codes=_TOO_LARGE)
                if route.billed:
                    self._meter.record_fault(fault, self._meter.model or "")
                return refusal(fault.status, fault.message)
        body = parse_json(bytes(raw))
        if not isinstance(body, dict):
            return refusal(400, "the request is not a JSON object")
        if not self._access.web_search and (tool := route.dialect.web_tool(body)):
            self._meter.note("web_search_refused", tool)
            return refusal(403, f"web access ({tool}) is turned off for this key")
        task = asyncio.current_task()
        assert task
        self._requests.add(task)
        try:
            return await self._forward(request, route, body, bytes(raw))
        finally:
            self._requests.discard(task)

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
        incoming = _incoming(request, route, body, raw)
        model = route.model or get_str(body, "model")
        prompt = route.dialect.prompt(body)
        seller = seller_of(name, provider)
        reservation = Reservation()
        if route.billed and self._has_cap():
            reservation = self._meter.estimator.estimate(model, prompt, len(raw), seller)
        if route.billed and not await self._admit(request, reservation):
            return refusal(400, "this key's allowance is used up")
        relay = reply = fault = None
        try:
            if self._access.added_latency:
                await asyncio.sleep(self._access.added_latency)
            upstreams, key = self._gateway.upstreams, self._digests[route.dialect.api]
            if key not in upstreams:
                upstreams[key] = open_upstream(name, provider)
            outgoing = await upstreams[key].prepare(incoming)
            relay = Relay(outgoing, hide_usage=_must_request_usage(route, body))
            return await relay.run(self._gateway.client, request)
        except FairtrialError as error:
            fault = Fault(401, " ".join(str(error).split()))
            return refusal(401, "the gateway has no credentials for this API")
        finally:
            if route.billed:
                self._meter.reservations.remove(reservation)
                if relay:
                    reply = relay.read_reply(route.dialect)
                    fault = relay.fault
                alias = provider.models.get(model)
                self._meter.record(Exchange(model, prompt, reply, fault, seller, alias))
                await self._save_spending()

    async def _save_spending(self) -> None:
        """Store the meter's totals. Only this attempt's requests wait for the disk."""
        if self._claim:
            self._saver.submit(self._claim, self._meter.capped_usd, self._meter.reserved_usd)
        if self._save:
            totals = self._meter.metering()
            self._last_save = self._gateway.loop.run_in_executor(self._saver, self._save, totals)
            await asyncio.shield(self._last_save)

    async def _wait_until_saved(self) -> None:
        while self._last_save and not self._last_save.done():
            await asyncio.wait([self._last_save])

    def _has_cap(self) -> bool:
        return bool(self._meter.needs_prices or self._meter.budget.tokens or self._claim)

    async def _admit(self, request: web.BaseRequest, reservation: Reservation) -> bool:
        """Wait until every cap has room for a request, and return whether it may be sent."""
        meter = self._meter
        async with self._admitting:
            while True:
                # Nothing more is spent until what was spent is stored, so a kill cannot lose it.
                await self._wait_until_saved()
                if self._is_closing or not request.transport:
                    return False  # Nobody is left to read the reply.
                if meter.must_wait(reservation) or await self._reserve(reservation) == "wait":
                    began = time.monotonic()
                    await asyncio.sleep(_ASK_AGAIN_SECONDS)
                    meter.held_seconds += time.monotonic() - began
                elif meter.admit():
                    meter.reservations.append(reservation)
                    return True
                else:
                    return False

    async def _reserve(self, reservation: Reservation) -> Permission:
        """Ask the run's cap for room for one more request, and end the attempt if it is spent."""
        meter = self._meter
        if not self._claim or meter.ending:
            return "granted"
        # Listed meanwhile, or a reply that ends now would give the room back to the run.
        meter.reservations.append(reservation)
        try:
            permission = await self._gateway.loop.run_in_executor(
                self._saver, self._claim, meter.capped_usd, meter.reserved_usd
            )
        finally:
            meter.reservations.remove(reservation)
        if permission == "spent":
            meter.cut_off()
        return permission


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
