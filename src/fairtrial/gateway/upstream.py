"""Where each request to a model really goes, and with which credentials."""

import json
import os
import re
from typing import NamedTuple, Protocol
from urllib.parse import urlsplit, urlunsplit

from fairtrial.errors import FairtrialError
from fairtrial.gateway.routes import Incoming, Outgoing
from fairtrial.records.arm import Provider


class ApiDefaults(NamedTuple):
    """Where an API is served and how it takes its key, unless a provider says otherwise."""

    base_url: str
    key_variables: tuple[str, ...]
    key_header: str


API_DEFAULTS = {
    "anthropic": ApiDefaults("https://api.anthropic.com", ("ANTHROPIC_API_KEY",), "x-api-key"),
    "openai": ApiDefaults("https://api.openai.com/v1", ("OPENAI_API_KEY",), "authorization"),
    "google": ApiDefaults(
        "https://generativelanguage.googleapis.com",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        "x-goog-api-key",
    ),
}
CLOUD_APIS = {"bedrock": ("anthropic",), "vertex": ("anthropic", "google")}


class Upstream(Protocol):
    """A provider's endpoint, with its credentials."""

    async def prepare(self, request: Incoming) -> Outgoing:
        """Return an agent's request, addressed and signed for this provider."""


def open_upstream(name: str, provider: Provider) -> Upstream:
    """Return a provider's endpoint, or raise a FairtrialError if it has no credentials here."""
    if not provider.cloud:
        return Direct(provider, _read_key(name, provider))
    token = _read_key(name, provider) if provider.api_key_env else None
    try:
        if provider.cloud == "bedrock":
            from fairtrial.gateway.clouds.bedrock import Bedrock

            return Bedrock(provider, token)
        from fairtrial.gateway.clouds.vertex import Vertex

        return Vertex(provider, token)
    except ImportError as error:
        cause = f"provider '{name}' needs {error.name}, which is not installed"
        fix = f"Install fairtrial with its `{provider.cloud}` extra."
        raise FairtrialError(cause, fix) from None


def _read_key(name: str, provider: Provider) -> str | None:
    """Return a provider's real key from this process's environment, or None if it needs none."""
    assert provider.api
    if (provider.api_key_env or "").lower() == "none":
        return None
    usual_names = API_DEFAULTS[provider.api].key_variables
    names = [provider.api_key_env] if provider.api_key_env else usual_names
    for variable in names:
        if key := os.environ.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                cause = f"{variable} holds characters that no key has"
                raise FairtrialError(cause, "Set it again.")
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
        self.provider = provider
        self._key = key

    async def prepare(self, request: Incoming) -> Outgoing:
        route = request.route
        defaults = API_DEFAULTS[route.dialect.api]
        base = urlsplit(self.provider.base_url or defaults.base_url)
        path = route.path
        # An OpenAI base URL takes the place of /v1; the others do so only if they end in a version.
        if base.path and (route.dialect.api == "openai" or re.search(r"/v1\w*$", base.path)):
            path = "/" + path.split("/", 2)[2]
        aliases = self.provider.models
        model = request.body.get("model")
        data = request.raw or json.dumps(request.body).encode()
        if route.model and route.model in aliases:
            path = path.replace(f"/{route.model}:", f"/{aliases[route.model]}:")
        elif isinstance(model, str) and model in aliases:
            data = json.dumps(request.body | {"model": aliases[model]}).encode()
        headers = dict(request.headers)
        if self._key:
            name = (self.provider.api_key_header or defaults.key_header).lower()
            headers[name] = f"Bearer {self._key}" if name == "authorization" else self._key
        query = "&".join(filter(None, [base.query, request.query]))
        url = urlunsplit((base.scheme, base.netloc, base.path + path, query, ""))
        return Outgoing(url, headers, data, secrets=(self._key,) if self._key else ())
