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
HOST_UNREACHABLE = "host_unreachable"
ANY_HOST = "*"
_HOP_HEADERS = (b"proxy-", b"connection:", b"keep-alive:", b"host:")


def proxy_variables(port: int) -> dict[str, str]:
    """Return the variables that send a program's requests through the proxy on a loopback port."""
    url = f"http://127.0.0.1:{port}"
    variables = {"HTTP_PROXY": url, "HTTPS_PROXY": url, "NO_PROXY": "127.0.0.1,localhost,0.0.0.0"}
    return variables | {name.lower(): value for name, value in variables.items()}


def is_allowed(allowed: Sequence[str], host: str, port: int) -> bool:
    """Return whether a host is on the list. An entry with no port stands for 80 and 443."""
    for entry in allowed:
        pattern, _, port_text = entry.partition(":")
        ports = [int(port_text)] if port_text else [80, 443]
        if port in ports and fnmatch.fnmatchcase(host.lower().rstrip("."), pattern):
            return True
    return False


async def serve(
    connection: socket.socket, allowed: Sequence[str], note: Callable[[str, str], None]
) -> None:
    """Proxy one connection if its host is allowed, and note the host either way."""
    reader, writer = await asyncio.open_connection(sock=connection)
    connection_errors = contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError)
    with contextlib.closing(writer), connection_errors:
        first, *headers = (await reader.readuntil(b"\r\n\r\n")).split(b"\r\n")[:-2]
        match = _REQUEST.fullmatch(first)
        if not match:
            return writer.write(_response(b"400 Bad Request"))
        tunnel_host, tunnel_port, method, url_host, url_port, path, version = match.groups()
        host = (tunnel_host or url_host).decode()
        port = int(tunnel_port or url_port or 80)
        if not is_allowed(allowed, host, port):
            note("host_refused", f"{host}:{port}")
            return writer.write(_response(b"403 Forbidden"))
        note("host_reached", f"{host}:{port}")
        try:
            connecting = asyncio.open_connection(host, port)
            remote_reader, remote_writer = await asyncio.wait_for(connecting, timeout=30)
        except OSError:
            note(HOST_UNREACHABLE, f"{host}:{port}")
            return writer.write(_response(b"502 Bad Gateway"))
        with contextlib.closing(remote_writer):
            if tunnel_host:
                writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                # One request for each connection, so that the next is checked again.
                lines = [b" ".join([method, path or b"/", version]), b"Connection: close"]
                lines.append(b"Host: " + url_host + (b":" + url_port if url_port else b""))
                lines += [line for line in headers if not line.lower().startswith(_HOP_HEADERS)]
                remote_writer.write(b"\r\n".join([*lines, b"", b""]))
            sending = asyncio.ensure_future(_pump(reader, remote_writer))
            try:
                await _pump(remote_reader, writer)
            finally:
                sending.cancel()
    return None


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.suppress(OSError):
        while chunk := await reader.read(1 << 16):
            writer.write(chunk)
            await writer.drain()
        writer.write_eof()


def _response(status: bytes) -> bytes:
    return b"HTTP/1.1 %s\r\nContent-Length: 0\r\nConnection: close\r\n\r\n" % status
