"""The one shape into which every API's traffic is read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from fairtrial.files.json_access import Json
from fairtrial.records.attempt import Usage
from fairtrial.records.transcript import ToolCall

# How the text of a tool's result starts when the API marks it as a failure.
FAILED_CALL = "[error] "


class Message(NamedTuple):
    """One message of a request. A result names the tool call that it answers."""

    role: Literal["system", "user", "agent", "result"]
    text: str
    call: str = ""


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
