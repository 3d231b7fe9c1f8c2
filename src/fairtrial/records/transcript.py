"""What an agent and its model said to each other, whatever API or file it came from."""

from dataclasses import dataclass, field
from typing import Any, Literal

from fairtrial.records.attempt import Usage


@dataclass
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]
    result: str | None = None


@dataclass
class Step:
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
    agent: str = "unknown"
    version: str = "unknown"
    model: str | None = None
    steps: list[Step] = field(default_factory=list)
    tools: list[dict[str, Any]] = field(default_factory=list)
    notes: str | None = None
