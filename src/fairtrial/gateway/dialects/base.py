"""The one shape into which every API's traffic is read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from fairtrial.files.json_access import Json, get_dicts, get_str
from fairtrial.gateway.dialects.counts import UnreadableUsage
from fairtrial.records.attempt import Usage
from fairtrial.records.transcript import ToolCall

_MAX_NUMBER = 1e9
_LONGEST_TOKEN = 256  # characters


class Message(NamedTuple):
    """One message of a request. A result names its tool call, and says if the call failed."""

    role: Literal["system", "user", "agent", "result"]
    text: str
    call: str = ""
    is_error: bool = False


@dataclass
class Prompt:
    """What a request sends to the model. A setting is None where the request leaves it open."""

    messages: list[Message]
    tools: list[Json]
    effort: str | None
    output_limit: int | None = None
    thinking: str | None = None
    temperature: float | None = None
    tier: str | None = None


@dataclass(frozen=True)
class Charge:
    """Tokens that are billed together. `model` is given if it may not be the reply's own.

    Extra units, such as web searches, have prices of their own.
    """

    usage: Usage
    extra_units: Mapping[str, int] = field(default_factory=dict)
    model: str | None = None


@dataclass(frozen=True)
class Bill:
    """What a provider says that a reply used.

    `terms` are what else sets the price, such as `service_tier`. `stated_usd` is the provider's
    own figure. A bill does not add up if its counts contradict one another.
    """

    charges: Sequence[Charge]
    terms: Mapping[str, str] = field(default_factory=dict)
    stated_usd: float | None = None
    adds_up: bool = True

    @property
    def usage(self) -> Usage:
        return sum((charge.usage for charge in self.charges), Usage(requests=1))


@dataclass
class Reply:
    """What the model sent back. It has no bill if its usage is missing or cannot be read.

    A truncated reply hit the output limit, and an incomplete one was cut off in transit.
    `refusal` is the provider's reason, if the model or a filter declined to answer.
    """

    model: str | None = None
    text: str = ""
    reasoning: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    bill: Bill | None = None
    truncated: bool = False
    complete: bool = True
    refusal: str | None = None

    @property
    def usage(self) -> Usage | None:
        return self.bill.usage if self.bill else None

    @property
    def has_output(self) -> bool:
        return bool(self.text or self.reasoning or self.calls)

    @property
    def is_bill_plausible(self) -> bool:
        """Whether the counts add up, and could be those of a prompt and of this much text."""
        if not (self.bill and self.bill.adds_up):
            return False
        usage = self.bill.usage
        return usage.tokens_in > 0 and len(self.text) <= usage.output * _LONGEST_TOKEN


def read_bill(reader: Callable[[Json], Bill], body: Json) -> Bill | None:
    """Return the bill that a reader finds in a reply, or None if it cannot be believed."""
    try:
        bill = reader(body)
    except UnreadableUsage:
        return None
    # Some servers send zeros in place of counts.
    return bill if bill.usage.tokens else None


def router_web_tool(body: Json) -> str | None:
    """Return the setting through which OpenRouter would search the web, on any of its APIs."""
    others = body.get("models")
    for model in [body.get("model"), *(others if isinstance(others, list) else [])]:
        if isinstance(model, str) and ":online" in model:
            return model
    plugins = [each for each in get_dicts(body.get("plugins")) if each.get("enabled") is not False]
    if any(plugin.get("id") == "web" for plugin in plugins):
        return "the web plug-in"
    kinds = (get_str(tool, "type") for tool in get_dicts(body.get("tools")))
    return next((kind for kind in kinds if kind.startswith("openrouter:web")), None)


def number_in(body: Json, key: str) -> float | None:
    """Return the number under a key, or None if there is none or it is negative."""
    value = body.get(key)
    return value if isinstance(value, int | float) and 0 <= value < _MAX_NUMBER else None


class Dialect(Protocol):
    """Reads one model API's requests and replies."""

    api: str

    def prompt(self, body: Json) -> Prompt:
        """Return what a request sends to the model."""

    def web_tool(self, body: Json) -> str | None:
        """Return any tool or attachment through which the provider would use the web."""

    def reply(self, body: Json) -> Reply:
        """Read a reply that came in one piece."""

    def streamed_reply(self, events: Sequence[Json]) -> Reply:
        """Put a reply together from the events of a stream, which may have been cut off."""
