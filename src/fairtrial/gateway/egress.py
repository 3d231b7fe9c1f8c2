"""A logging proxy that lets an agent reach the hosts on a list, and no others."""

import asyncio
import contextlib
import fnmatch
import re
import socket
from collections.abc import Callable, Sequence

_REQUEST = re.compile(
    rb"(?:CONNECT ([\w.-]+):(\d{1,5})|(\w+) http://([\w.-]+)(?::(\d{1,5}))?(\S*)) (\S+)"
)
_HOP = (b"proxy-", b"connection:", b"keep-alive:", b"host:")


def _is_allowed(allowed: Sequence[str], host: str, port: int) -> bool:
    """An entry with no port stands for 80 and 443."""
    for entry in allowed:
        pattern, _, stated = entry.partition(":")
        ports = [int(stated)] if stated else [80, 443]
        if port in ports and fnmatch.fnmatchcase(host.lower().rstrip("."), pattern):
            return True
    return False


async def serve(
    connection: socket.socket, allowed: Sequence[str], note: Callable[[str, str], None]
) -> None:
    reader, writer = await asyncio.open_connection(sock=connection)
    ordinary = contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError)
    with contextlib.closing(writer), ordinary:
        first, *headers = (await reader.readuntil(b"\r\n\r\n")).split(b"\r\n")[:-2]
        if not (found := _REQUEST.fullmatch(first)):
            return writer.write(_answer(b"400 Bad Request"))
        host, port = (found[1] or found[4]).decode(), int(found[2] or found[5] or 80)
        if not _is_allowed(allowed, host, port):
            note("host_refused", f"{host}:{port}")
            return writer.write(_answer(b"403 Forbidden"))
        note("host_reached", f"{host}:{port}")
        try:
            far_reader, far_writer = await asyncio.wait_for(asyncio.open_connection(host, port), 30)
        except OSError:
            return writer.write(_answer(b"502 Bad Gateway"))
        with contextlib.closing(far_writer):
            if found[1]:
                writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                # One request for each connection, so that the next is checked again.
                lines = [b" ".join([found[3], found[6] or b"/", found[7]]), b"Connection: close"]
                lines.append(b"Host: " + found[4] + (b":" + found[5] if found[5] else b""))
                lines += [line for line in headers if not line.lower().startswith(_HOP)]
                far_writer.write(b"\r\n".join([*lines, b"", b""]))
            sending = asyncio.ensure_future(_pump(reader, far_writer))
            try:
                await _pump(far_reader, writer)
            finally:
                sending.cancel()
    return None


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        while chunk := await reader.read(1 << 16):
            writer.write(chunk)
            await writer.drain()
        writer.write_eof()


def _answer(status: bytes) -> bytes:
    return b"HTTP/1.1 %s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n" % status
