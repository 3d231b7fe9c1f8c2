"""Pass one request to its provider, and the reply back as it arrives."""

import asyncio
import contextlib
import functools
import urllib.request
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import aiohttp
from aiohttp import web
from yarl import URL

from fairtrial.files.json_access import error_in, get_dict, get_dicts, get_str, parse_json
from fairtrial.gateway.dialects.base import Dialect, Reply
from fairtrial.gateway.events import EventSplitter, parse_event, parse_stream
from fairtrial.gateway.faults import Fault
from fairtrial.gateway.upstream import Outgoing
from fairtrial.units import MIB

MAX_REPLY = 256 * MIB
_NOT_RETURNED = {
    *("connection", "keep-alive", "transfer-encoding", "content-length", "content-encoding"),
    *("set-cookie", "alt-svc", "location"),
}


def refusal(status: int, message: str) -> web.Response:
    """One body that each API's clients can read."""
    kind = {401: "authentication_error", 403: "permission_error"}.get(
        status, "invalid_request_error"
    )
    error = {"type": "api_error" if status >= 500 else kind, "code": status, "message": message}
    headers = {} if status >= 500 else {"x-should-retry": "false"}
    return web.json_response({"type": "error", "error": error}, status=status, headers=headers)


@functools.cache
def _proxy_for(scheme: str, host: str) -> str | None:
    if host in ("localhost", "127.0.0.1", "::1") or urllib.request.proxy_bypass(host):
        return None
    return urllib.request.getproxies().get(scheme)


@dataclass
class Relay:
    """What has been received so far stays readable if the relay is cancelled."""

    outgoing: Outgoing
    hide_usage: bool = False
    fault: Fault | None = None
    _chunks: list[bytes] = field(default_factory=list)
    _is_stream: bool | None = None
    _ended: bool = False

    async def run(
        self, client: aiohttp.ClientSession, request: web.BaseRequest
    ) -> web.StreamResponse:
        out, address = self.outgoing, urlsplit(self.outgoing.url)
        try:
            async with client.post(
                URL(out.url, encoded=True),  # A signature covers the path exactly as it is.
                data=out.data,
                headers=out.headers,
                allow_redirects=False,
                proxy=_proxy_for(address.scheme, address.hostname or ""),
            ) as upstream:
                if upstream.status >= 300:
                    return await self._pass_refusal(upstream)
                return await self._pass_reply(upstream, request)
        except (aiohttp.ClientError, TimeoutError) as error:
            said = self._scrub(f"{type(error).__name__}: {error}".encode()).decode()
            self.fault = Fault(0, f"cannot reach {address.netloc} ({said})")
            return refusal(502, "the model's server cannot be reached")

    def reply(self, dialect: Dialect) -> Reply | None:
        if self._is_stream is None:
            # Abandoned before any answer: the provider may bill for it all the same.
            return None if self.fault else Reply(complete=False)
        data = self._scrub(b"".join(self._chunks))
        if self._is_stream or data.lstrip().startswith((b"data:", b"event:")):
            reply = dialect.streamed_reply(parse_stream(data))
        elif isinstance(body := parse_json(data), dict):
            reply = dialect.reply(body)
        else:
            reply = dialect.streamed_reply(get_dicts(body))
        if reply.error:
            self.fault = Fault(0, reply.error[:500])
        elif reply.complete:
            self.fault = None
        elif self._ended:
            start = " ".join(data[:120].decode(errors="replace").split())
            is_reply = self._is_stream or start[:1] in ("", "{", "[")
            said = (
                "the reply broke off before its end"
                if is_reply
                else f"this is no model's reply: {start}"
            )
            self.fault = self.fault or Fault(0, said)
        return reply

    def _scrub(self, data: bytes) -> bytes:
        for secret in self.outgoing.secrets:
            if len(secret) >= 8:
                data = data.replace(secret.encode(), b"[key]")
        return data

    def _headers(self, upstream: aiohttp.ClientResponse) -> dict[str, str]:
        return {
            name: value
            for name, value in upstream.headers.items()
            if name.lower() not in _NOT_RETURNED
            and not any(len(secret) >= 8 and secret in value for secret in self.outgoing.secrets)
        }

    async def _pass_refusal(self, upstream: aiohttp.ClientResponse) -> web.Response:
        data = self._scrub(await upstream.read())
        parsed = parse_json(data)
        body = get_dict(next(iter(get_dicts(parsed)), parsed))
        said = error_in(body) or get_str(body, "message") or data[:500].decode(errors="replace")
        wait = upstream.headers.get("retry-after", "")
        self.fault = Fault(
            upstream.status, " ".join(said.split())[:500], int(wait) if wait.isdigit() else None
        )
        return web.Response(status=upstream.status, body=data, headers=self._headers(upstream))

    async def _pass_reply(
        self, upstream: aiohttp.ClientResponse, request: web.BaseRequest
    ) -> web.StreamResponse:
        translate = self.outgoing.translate
        self._is_stream = self.outgoing.as_events or upstream.content_type == "text/event-stream"
        response = web.StreamResponse(status=upstream.status, headers=self._headers(upstream))
        if self.outgoing.as_events:
            response.content_type = "text/event-stream"
        splitter, size = EventSplitter(), 0
        # When the agent has gone, reading goes on: the usage comes last.
        gone = contextlib.suppress(ConnectionError)
        with gone:
            await response.prepare(request)
        try:
            async for received in upstream.content.iter_any():
                self._chunks.append(chunk := translate(received) if translate else received)
                if (size := size + len(chunk)) > MAX_REPLY:
                    raise aiohttp.ClientPayloadError("the reply is too large")
                if self.hide_usage and self._is_stream:
                    chunk = b"".join(e for e in splitter.feed(chunk) if not _is_only_usage(e))
                if chunk and request.transport:
                    with gone:
                        await response.write(self._scrub(chunk))
            with gone:
                if splitter.rest and request.transport:
                    await response.write(splitter.rest)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            self.fault = Fault(0, f"the reply broke off before its end ({type(error).__name__})")
            await asyncio.sleep(0)
            if request.transport:
                request.transport.close()
        self._ended = True
        return response


def _is_only_usage(event: bytes) -> bool:
    """The chunk that we asked for and the agent did not, which may not expect it."""
    parsed = parse_event(event) if b'"usage"' in event else {}
    return bool(parsed.get("usage")) and not parsed.get("choices")
