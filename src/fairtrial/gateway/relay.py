"""Pass one request to its provider, and the reply back as it arrives."""

import asyncio
import contextlib
import re

import aiohttp
from aiohttp import web
from yarl import URL

from fairtrial.files.json_access import Json, get_dict, get_dicts, parse_json
from fairtrial.gateway.dialects.base import Dialect, Reply
from fairtrial.gateway.faults import Fault
from fairtrial.gateway.network import connection_fault, proxy_for
from fairtrial.gateway.provider_errors import fault_in_event, fault_in_refusal
from fairtrial.gateway.routes import Outgoing
from fairtrial.units import MIB

MAX_REPLY = 256 * MIB
PING_SECONDS = 15.0
_PING = b'event: ping\ndata: {"type": "ping"}\n\n'
_MIN_SECRET_LENGTH = 8
_EVENT_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 413: "request_too_large"}
_NOT_RETURNED = {
    *("connection", "keep-alive", "transfer-encoding", "content-length", "content-encoding"),
    *("set-cookie", "alt-svc", "location"),
}


def refusal(status: int, message: str) -> web.Response:
    """Return an error response in a form that every API's clients can read."""
    is_server_error = status >= 500
    kind = "api_error" if is_server_error else _ERROR_TYPES.get(status, "invalid_request_error")
    error = {"type": kind, "code": status, "message": message}
    headers = {} if is_server_error else {"x-should-retry": "false"}
    return web.json_response({"type": "error", "error": error}, status=status, headers=headers)


class Relay:
    """One request on its way to the provider, with the real keys taken out of what comes back.

    What has been received stays readable if the relay is cancelled.
    """

    def __init__(self, outgoing: Outgoing, hide_usage: bool = False) -> None:
        self.outgoing = outgoing
        self.hide_usage = hide_usage
        self.fault: Fault | None = None
        self._secrets = [secret for secret in outgoing.secrets if len(secret) >= _MIN_SECRET_LENGTH]
        self._received = bytearray()
        self._is_stream = False
        self._reply_started = False
        self._reply_ended = False

    async def run(
        self, client: aiohttp.ClientSession, request: web.BaseRequest
    ) -> web.StreamResponse:
        """Send the request, and return the provider's response to the agent."""
        outgoing = self.outgoing
        url = URL(outgoing.url, encoded=True)  # A signature covers the exact path.
        try:
            async with client.post(
                url,
                data=outgoing.data,
                headers=outgoing.headers,
                allow_redirects=False,
                proxy=proxy_for(url),
            ) as upstream:
                if upstream.status >= 300:
                    return await self._pass_refusal(upstream)
                return await self._pass_reply(upstream, request)
        except (aiohttp.ClientError, TimeoutError) as error:
            self.fault = connection_fault(url, error)
            return refusal(502, "the model's server cannot be reached")

    def read_reply(self, dialect: Dialect) -> Reply | None:
        """Parse what has been received, and set `fault` by what it shows."""
        if not self._reply_started:
            # Abandoned before any answer: the provider may bill for it all the same.
            return None if self.fault else Reply(complete=False)
        data = self._redact(bytes(self._received))
        if self._is_stream or data.lstrip().startswith((b"data:", b"event:")):
            events = [_parse_event(event) for event in _EVENT_END.split(data)]
            reply = dialect.streamed_reply(events)
        elif isinstance(body := parse_json(data), dict):
            events = [body]
            reply = dialect.reply(body)
        else:
            events = get_dicts(body)
            reply = dialect.streamed_reply(events)
        # The first error is the cause. Any later one only says that the reply has failed.
        if fault := next(filter(None, map(fault_in_event, events)), None):
            self.fault = fault
        elif reply.complete:
            self.fault = None
        elif self._reply_ended and not self.fault:
            start = " ".join(data[:120].decode(errors="replace").split())
            if self._is_stream or not start or start.startswith(("{", "[")):
                self.fault = Fault(0, "the reply broke off before its end")
            else:
                self.fault = Fault(0, f"this is no model's reply: {start}")
        return reply

    def _redact(self, data: bytes) -> bytes:
        for secret in self._secrets:
            data = data.replace(secret.encode(), b"[key]")
        return data

    def _headers(self, upstream: aiohttp.ClientResponse) -> dict[str, str]:
        return {
            name: value
            for name, value in upstream.headers.items()
            if name.lower() not in _NOT_RETURNED
            and not any(secret in value for secret in self._secrets)
        }

    async def _pass_refusal(self, upstream: aiohttp.ClientResponse) -> web.Response:
        data = self._redact(await upstream.read())
        headers = {name.lower(): value for name, value in upstream.headers.items()}
        self.fault = fault_in_refusal(upstream.status, data, headers)
        return web.Response(status=upstream.status, body=data, headers=self._headers(upstream))

    async def _pass_reply(
        self, upstream: aiohttp.ClientResponse, request: web.BaseRequest
    ) -> web.StreamResponse:
        self._reply_started = True
        self._is_stream = self.outgoing.as_events or upstream.content_type == "text/event-stream"
        response = web.StreamResponse(status=upstream.status, headers=self._headers(upstream))
        if self.outgoing.as_events:
            response.content_type = "text/event-stream"

        # When the agent has gone, reading goes on: the usage comes last.
        async def send(data: bytes) -> None:
            if data and request.transport:
                with contextlib.suppress(ConnectionError):
                    await response.write(data)

        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
        splitter = EventSplitter()
        try:
            while (chunk := await self._read(upstream)) != b"":
                if chunk is None:
                    await send(_PING)
                    continue
                if self.outgoing.translate:
                    chunk = self.outgoing.translate(chunk)
                self._received += chunk
                if len(self._received) > MAX_REPLY:
                    raise aiohttp.ClientPayloadError("the reply is too large")
                if self.hide_usage and self._is_stream:
                    events = splitter.feed(chunk)
                    chunk = b"".join(event for event in events if not _is_only_usage(event))
                await send(self._redact(chunk))
            await send(splitter.rest)
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            self.fault = Fault(0, f"the reply broke off before its end ({type(error).__name__})")
            await asyncio.sleep(0)
            if request.transport:
                request.transport.close()
        self._reply_ended = True
        return response

    async def _read(self, upstream: aiohttp.ClientResponse) -> bytes | None:
        """Return a reply's next chunk, which is empty at its end, or None when a ping is due.

        Bedrock sends none of Anthropic's pings, and an agent takes a long silence for a failure.
        """
        limit = asyncio.timeout(PING_SECONDS if self.outgoing.as_events else None)
        try:
            async with limit:
                return await upstream.content.readany()
        except TimeoutError:
            if not limit.expired():
                raise
        return None


def _is_only_usage(event: bytes) -> bool:
    """Return whether this is the event that we asked for and the agent may not expect."""
    parsed = _parse_event(event) if b'"usage"' in event else {}
    return bool(parsed.get("usage")) and not parsed.get("choices")


class EventSplitter:
    """Splits a stream into server-sent events, and keeps an unfinished one in `rest`."""

    def __init__(self) -> None:
        self.rest = b""

    def feed(self, chunk: bytes) -> list[bytes]:
        """Return the events that this chunk completes, each with its blank line."""
        data = self.rest + chunk
        start = 0
        events = []
        for end in _EVENT_END.finditer(data, max(0, len(self.rest) - 3)):
            events.append(data[start : end.end()])
            start = end.end()
        self.rest = data[start:]
        return events


def _parse_event(event: bytes) -> Json:
    """Return an event's data as a JSON object, which is empty if it has none."""
    data = b"\n".join(line[5:].strip() for line in event.splitlines() if line.startswith(b"data:"))
    if not data:
        # Gemini sends an error as bare JSON, and some llama.cpp servers in a field of its own.
        name, _, value = event.strip().partition(b":")
        return {"error": parse_json(value)} if name == b"error" else get_dict(parse_json(event))
    parsed = {"done": True} if data == b"[DONE]" else parse_json(data)
    return parsed if isinstance(parsed, dict) else {}
