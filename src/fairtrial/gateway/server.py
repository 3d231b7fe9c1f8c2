"""The gateway's event loop, on a thread of its own, and attempts' connections to it."""

import asyncio
import contextlib
import functools
import logging
import socket
import threading
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import Any, TypeVar

import aiohttp
from aiohttp import web

from fairtrial.gateway import egress
from fairtrial.gateway.clouds import open_upstream
from fairtrial.gateway.meter import Meter
from fairtrial.gateway.session import GatewaySession, ModelAccess
from fairtrial.gateway.upstream import Upstream
from fairtrial.records.arm import Provider
from fairtrial.records.base import digest

# How long a reply may go on after its agent has ended, for the sake of its usage.
DRAIN_SECONDS = 3
Result = TypeVar("Result")
_LOG = logging.getLogger("fairtrial.gateway")
_LOG.addHandler(logging.NullHandler())


class GatewayConnection:
    """An attempt's end of the gateway. Its methods take connections from any thread."""

    def __init__(self, loop: asyncio.AbstractEventLoop, session: GatewaySession) -> None:
        self.key = session.key
        self._loop = loop
        self._session = session
        self._server = web.Server(session.handle, access_log=None, logger=_LOG)
        self._tasks: set[asyncio.Task[Any]] = set()

    def accept(self, connection: socket.socket) -> None:
        """Serve model requests on a socket."""
        self._spawn(self._loop.connect_accepted_socket(self._server, connection))

    def proxy(self, allowed: Sequence[str]) -> Callable[[socket.socket], None]:
        """Return a function that serves a socket as a proxy to the allowed hosts."""
        note = self._session.meter.note
        return lambda connection: self._spawn(egress.serve(connection, allowed, note))

    async def close(self) -> None:
        """Give the requests under way a moment to end, then cancel them."""
        if active := set(self._session.active):
            await asyncio.wait(active, timeout=DRAIN_SECONDS)
        pending = self._session.active | self._tasks
        for task in pending:
            task.cancel()
        await asyncio.gather(*pending, return_exceptions=True)
        self._server.pre_shutdown()
        await self._server.shutdown(0.1)

    def _spawn(self, work: Coroutine[Any, Any, Any]) -> None:
        def start() -> None:
            task = self._loop.create_task(work)
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

        self._loop.call_soon_threadsafe(start)


class Gateway:
    """The proxy that serves all of a process's attempts."""

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._loop.set_exception_handler(lambda _, context: _LOG.debug("%s", context))
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._upstreams: dict[str, Upstream] = {}

    @contextlib.contextmanager
    def connect(
        self, meter: Meter, access: ModelAccess, on_recorded: Callable[[], None] = lambda: None
    ) -> Iterator[GatewayConnection]:
        """Open an attempt's connection. When the context ends, its meter is final."""

        keys = {name: digest(name, provider) for name, provider in access.providers.values()}

        def upstream(name: str, provider: Provider) -> Upstream:
            if keys[name] not in self._upstreams:
                self._upstreams[keys[name]] = open_upstream(name, provider)
            return self._upstreams[keys[name]]

        async def connect() -> GatewayConnection:
            session = GatewaySession(meter, access, self._client, upstream, on_recorded)
            return GatewayConnection(self._loop, session)

        connection = self._wait(connect())
        try:
            yield connection
        finally:
            self._wait(connection.close())

    def close(self) -> None:
        if "_client" in vars(self):
            self._wait(self._client.close())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @functools.cached_property
    def _client(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=1800),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    def _wait(self, work: Coroutine[Any, Any, Result]) -> Result:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
