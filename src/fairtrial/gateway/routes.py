"""The model routes. The gateway forwards nothing else."""

import re
from typing import NamedTuple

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


_FIXED = {
    route.path: route
    for route in (
        Route(Messages(), "/v1/messages"),
        Route(Messages(), "/v1/messages/count_tokens", billed=False),
        Route(Chat(), "/v1/chat/completions"),
        Route(Responses(), "/v1/responses"),
        Route(Responses(), "/v1/responses/compact"),
    )
}
_GEMINI = re.compile(
    r"(/v1(?:beta|alpha)?)?(/models/(\w[\w.@-]*):((?:streamG|g)enerateContent|countTokens))"
)


def find_route(path: str) -> Route | None:
    """Return the route of a request's path, or None if it is not forwarded."""
    if match := _GEMINI.fullmatch(path):
        version, rest, model, action = match.groups()
        return Route(Gemini(), (version or "/v1beta") + rest, action != "countTokens", model)
    return _FIXED.get("/v1" + re.sub(r"^(/v1)+(?=/)", "", path))
