"""The routes that the gateway forwards, and a request as it comes in and as it goes out."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from fairtrial.files.json_access import Json
from fairtrial.gateway.dialects.anthropic import Messages
from fairtrial.gateway.dialects.base import Dialect
from fairtrial.gateway.dialects.gemini import Gemini
from fairtrial.gateway.dialects.openai import Chat, Responses


class Route(NamedTuple):
    """An endpoint, by its usual path with the API's version. Counting tokens is not billed."""

    dialect: Dialect
    path: str
    billed: bool = True
    model: str | None = None


_DIALECTS_BY_PATH: dict[str, Dialect] = {
    "/v1/messages": Messages(),
    "/v1/messages/count_tokens": Messages(),
    "/v1/chat/completions": Chat(),
    "/v1/responses": Responses(),
    "/v1/responses/compact": Responses(),
    "/v1/responses/input_tokens": Responses(),
}
_GEMINI_ROUTE = re.compile(
    r"(/v1(?:beta|alpha)?)?(/models/(\w[\w.@-]*):((?:streamG|g)enerateContent|countTokens))"
)


def find_route(path: str) -> Route | None:
    """Return the route of a request's path, or None if it is not forwarded."""
    if match := _GEMINI_ROUTE.fullmatch(path):
        version, rest, model, action = match.groups()
        return Route(Gemini(), (version or "/v1beta") + rest, action != "countTokens", model)
    path = "/v1" + re.sub(r"^(/v1)+(?=/)", "", path)
    dialect = _DIALECTS_BY_PATH.get(path)
    only_counts = path.endswith(("/count_tokens", "/input_tokens"))
    return Route(dialect, path, billed=not only_counts) if dialect else None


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
    """A request as the provider is to get it.

    The reply's chunks go through `translate`; `as_events` says that it makes server-sent events.
    """

    url: str
    headers: Mapping[str, str] = field(repr=False)
    data: bytes
    secrets: tuple[str, ...] = field(default=(), repr=False)
    translate: Callable[[bytes], bytes] | None = None
    as_events: bool = False
