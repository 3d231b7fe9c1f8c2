"""How the gateway reaches providers: through which proxy, trusting which certificates."""

import contextlib
import ipaddress
import os
import socket
import ssl
import urllib.request
from urllib.parse import quote, unquote

import aiohttp
from yarl import URL

from fairtrial.gateway.faults import BAD_CONNECTION_SETTING, Fault

# Python itself reads only SSL_CERT_FILE and SSL_CERT_DIR. A company may have set any of these.
_CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE")
_KEEP_ALIVE_SECONDS = 30


class BadProxy(aiohttp.ClientError):
    """A proxy setting that cannot be used. Its text never holds the setting's value."""


async def open_client() -> aiohttp.ClientSession:
    """Return the HTTP client for all requests to providers."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=_tls_context(), socket_factory=_open_socket),
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=30, sock_read=1800),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def _tls_context() -> ssl.SSLContext:
    """Return a context that trusts the system's authorities and those that variables name."""
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    for path in {os.environ[name] for name in _CA_VARIABLES if os.environ.get(name)}:
        # A stale variable that was meant for another tool must not stop a run.
        with contextlib.suppress(OSError):
            if os.path.isdir(path):
                context.load_verify_locations(capath=path)
            else:
                context.load_verify_locations(cafile=path)
    return context


def _open_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """Return a socket with keep-alive, as a router may drop one that waits long for a reply."""
    family, kind, protocol, _, _ = address
    connection = socket.socket(family, kind, protocol)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    # macOS has the second name for the first option.
    for name in ("TCP_KEEPIDLE", "TCP_KEEPALIVE", "TCP_KEEPINTVL"):
        if hasattr(socket, name):
            with contextlib.suppress(OSError):
                connection.setsockopt(
                    socket.IPPROTO_TCP, getattr(socket, name), _KEEP_ALIVE_SECONDS
                )
    return connection


def proxy_for(url: URL) -> URL | None:
    """Return the proxy for a URL, or None. Raise BadProxy if its setting is unusable."""
    settings = urllib.request.getproxies()
    setting = settings.get(url.scheme, "").strip()
    if not setting or _is_reached_directly(url, settings.get("no", "")):
        return None
    scheme, _, rest = setting.partition("://") if "://" in setting else ("http", "", setting)
    # Split here, since a password with a bare / or # would be parsed as the host, and shown.
    login, _, address = rest.rpartition("@")
    if login:
        address = f"{quote(unquote(login), safe=':')}@{address}"
    with contextlib.suppress(ValueError):
        proxy = URL(f"{scheme}://{address}")
        if proxy.scheme in ("http", "https") and proxy.host and proxy.port:
            return proxy
    raise BadProxy(f"{url.scheme.upper()}_PROXY is not of the form http://HOST:PORT")


def _is_reached_directly(url: URL, no_proxy: str) -> bool:
    """Return whether a URL is on loopback, or its name or address is listed in NO_PROXY."""
    host = url.host or ""
    entries = no_proxy.replace(",", " ").split()
    if host == "localhost" or "*" in entries or urllib.request.proxy_bypass(f"{host}:{url.port}"):
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return any(entry.startswith("*.") and host.endswith(entry[1:].lower()) for entry in entries)
    for entry in entries:
        with contextlib.suppress(ValueError):
            if address in ipaddress.ip_network(entry.strip("[]"), strict=False):
                return True
    return address.is_loopback


def connection_fault(url: URL, error: Exception) -> Fault:
    """Return the fault of a request that got no response.

    The text of most of aiohttp's errors is left out, as it may hold a URL with its password.
    """
    cause = type(error).__name__
    is_setting = False
    if isinstance(error, BadProxy):
        cause, is_setting = str(error), True
    elif isinstance(error, aiohttp.ClientHttpProxyError):
        cause = f"the proxy answered HTTP {error.status}; check HTTPS_PROXY and NO_PROXY"
        is_setting = error.status in (401, 403, 405, 407)
    elif isinstance(error, aiohttp.ClientConnectorCertificateError):
        reason = getattr(error.certificate_error, "verify_message", "not trusted")
        cause = f"its certificate was refused: {reason}; name your CA bundle in SSL_CERT_FILE"
        is_setting = True
    elif isinstance(error, aiohttp.ClientConnectorError):
        cause = f"{cause}: {error}"  # This one names only a host and a port.
    elif isinstance(error, aiohttp.InvalidURL):
        cause, is_setting = "the provider's `base_url` is not valid", True
    elif isinstance(error, OSError) and error.errno:
        cause = os.strerror(error.errno)
    codes = frozenset({BAD_CONNECTION_SETTING} if is_setting else ())
    return Fault(0, f"cannot reach {url.raw_authority.rpartition('@')[2]} ({cause})", codes=codes)
