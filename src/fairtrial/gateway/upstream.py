"""Where a request really goes, and with which credentials."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol
from urllib.parse import urlsplit, urlunsplit

from fairtrial.errors import FairtrialError
from fairtrial.files.json_access import Json
from fairtrial.gateway.routes import Route
from fairtrial.records.arm import Provider


class Usual(NamedTuple):
    base_url: str
    key_variables: tuple[str, ...]
    key_header: str


USUAL = {
    "anthropic": Usual("https://api.anthropic.com", ("ANTHROPIC_API_KEY",), "x-api-key"),
    "openai": Usual("https://api.openai.com/v1", ("OPENAI_API_KEY",), "authorization"),
    "google": Usual(
        "https://generativelanguage.googleapis.com",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "x-goog-api-key",
    ),
}
NO_KEY = "none"


@dataclass(frozen=True)
class Incoming:
    """An agent's request, without its throwaway key. `raw` is None when `body` was changed."""

    route: Route
    query: str
    headers: Mapping[str, str]
    body: Json
    raw: bytes | None


@dataclass(frozen=True)
class Outgoing:
    """`translate` rewrites the reply's chunks; with `as_events`, into server-sent events."""

    url: str
    headers: Mapping[str, str] = field(repr=False)
    data: bytes
    secrets: tuple[str, ...] = field(default=(), repr=False)
    translate: Callable[[bytes], bytes] | None = None
    as_events: bool = False


class Upstream(Protocol):
    async def prepare(self, request: Incoming) -> Outgoing: ...


def key_for(name: str, provider: Provider) -> str | None:
    """The real key, from this process's environment."""
    assert provider.api
    if (provider.api_key_env or "").lower() == NO_KEY:
        return None
    names = [provider.api_key_env] if provider.api_key_env else USUAL[provider.api].key_variables
    for variable in names:
        if key := os.environ.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise FairtrialError(
                    f"{variable} holds characters that no key has", "Set it again."
                )
            return key
    raise FairtrialError(
        f"provider '{name}' has no key: {names[0]} is not set",
        f"Run `export {names[0]}=…`. To use another variable, write "
        f"`providers: {{{name}: {{api_key_env: NAME}}}}`; for a server with no key, NAME is none. "
        "To rehearse with no key, use `harness: simulated` with a `solve_rate`.",
    )


class Direct:
    """A provider's own API, or anything that speaks it."""

    def __init__(self, provider: Provider, key: str | None) -> None:
        self.provider, self._key = provider, key

    async def prepare(self, request: Incoming) -> Outgoing:
        usual, route = USUAL[request.route.dialect.api], request.route
        base, path = urlsplit(self.provider.base_url or usual.base_url), route.path
        # An OpenAI base URL takes the place of /v1; the others do so only if they end in a version.
        if base.path and (route.dialect.api == "openai" or re.search(r"/v1\w*$", base.path)):
            path = "/" + path.split("/", 2)[2]
        body, raw, names = request.body, request.raw, self.provider.models
        if route.model in names:
            path = path.replace(f"/{route.model}:", f"/{names[route.model or '']}:")
        elif isinstance(model := body.get("model"), str) and model in names:
            body, raw = body | {"model": names[model]}, None
        headers = dict(request.headers)
        if self._key:
            name = (self.provider.api_key_header or usual.key_header).lower()
            headers[name] = f"Bearer {self._key}" if name == "authorization" else self._key
        query = "&".join(filter(None, [base.query, request.query]))
        url = urlunsplit((base.scheme, base.netloc, base.path + path, query, ""))
        secrets = (self._key,) if self._key else ()
        return Outgoing(url, headers, raw or json.dumps(body).encode(), secrets)
