"""The one shape into which every API's traffic is read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from fairtrial.files.json_access import Json
from fairtrial.records.attempt import Usage
from fairtrial.records.transcript import ToolCall


class Message(NamedTuple):
    """One message of a request. A result names its tool call, and says if the call failed."""

    role: Literal["system", "user", "agent", "result"]
    text: str
    call: str = ""
    is_error: bool = False


@dataclass
class Prompt:
    """What a request sends to the model."""

    messages: list[Message]
    tools: list[Json]
    effort: str | None


@dataclass
class Reply:
    """What the model sent back. Its usage is None if the provider reported none.

    A truncated reply hit the output limit, and an incomplete one was cut off in transit.
    Extra units, such as web searches, have prices of their own.
    """

    model: str | None = None
    text: str = ""
    reasoning: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    usage: Usage | None = None
    extra_units: dict[str, int] = field(default_factory=dict)
    truncated: bool = False
    complete: bool = True
    error: str | None = None


class Dialect(Protocol):
    """Reads one model API's requests and replies."""

    api: str

    def prompt(self, body: Json) -> Prompt: ...

    def web_tool(self, body: Json) -> str | None:
        """Return any tool or attachment through which the provider would use the web."""

    def reply(self, body: Json) -> Reply: ...

    def streamed_reply(self, events: Sequence[Json]) -> Reply: ...
