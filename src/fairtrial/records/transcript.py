"""What an agent and its model said to each other, whatever API or file it came from."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from fairtrial.files.json_access import get_dict, get_str
from fairtrial.records.attempt import Usage


@dataclass
class ToolCall:
    """A call of a tool by the agent, with its result if one came."""

    id: str
    name: str
    arguments: dict[str, Any]
    result: str | None = None

    @property
    def summary(self) -> str:
        """The tool's name, with its command or else all its arguments."""
        for key in ("command", "cmd", "input"):
            if isinstance(self.arguments.get(key), str):
                return f"{self.name}: {self.arguments[key]}"
        return f"{self.name}: {json.dumps(self.arguments, ensure_ascii=False)}"


@dataclass
class Step:
    """One message of a conversation, with any tool calls in it."""

    source: Literal["system", "user", "agent"]
    message: str
    time: str | None = None
    model: str | None = None
    effort: str | None = None
    reasoning: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    usage: Usage | None = None
    cost_usd: float | None = None


@dataclass
class Transcript:
    """An agent's conversation with its model, and the tools that it was offered."""

    agent: str = "unknown"
    version: str = "unknown"
    model: str | None = None
    steps: list[Step] = field(default_factory=list)
    tools: list[dict[str, Any]] = field(default_factory=list)
    notes: str | None = None


def tool_name(definition: dict[str, Any]) -> str:
    """Return the name in a tool's definition, as any API writes it."""
    function = get_dict(definition, "function")
    return get_str(function, "name") or get_str(definition, "name") or get_str(definition, "type")
