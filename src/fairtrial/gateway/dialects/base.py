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
    """`call` names the tool call that a result answers."""

    role: Literal["system", "user", "agent", "result"]
    text: str
    call: str = ""


@dataclass
class Prompt:
    messages: list[Message]
    tools: list[Json]
    effort: str | None


@dataclass
class Reply:
    """`usage` is None when the provider did not say; `complete` is False when it was cut off."""

    model: str | None = None
    text: str = ""
    reasoning: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    usage: Usage | None = None
    priced_apart: dict[str, int] = field(default_factory=dict)
    truncated: bool = False
    complete: bool = True
    error: str | None = None


class Dialect(Protocol):
    api: str

    def prompt(self, body: Json) -> Prompt: ...

    def reaches_the_web(self, body: Json) -> str | None:
        """The tool or attachment, if any, with which the provider would fetch for the agent."""

    def reply(self, body: Json) -> Reply: ...

    def streamed_reply(self, events: Sequence[Json]) -> Reply: ...
