"""Build a transcript from traffic. Each request repeats the conversation, so only news is kept."""

from collections import Counter
from datetime import UTC, datetime

from fairtrial.files.json_access import Json, get_dict, get_str
from fairtrial.gateway.dialects.base import FAILED_CALL, Message, Prompt, Reply
from fairtrial.records.transcript import Step, ToolCall

MAX_TEXT = 200_000


def _tool_name(tool: Json) -> str:
    return (
        get_str(get_dict(tool, "function"), "name")
        or get_str(tool, "name")
        or get_str(tool, "type")
    )


class Conversation:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.tools: dict[str, Json] = {}
        self.failed_calls = 0
        self._seen: set[int] = set()
        self._open: list[ToolCall] = []
        self._ids: Counter[str] = Counter()
        self._given: dict[str, str] = {}

    def asked(self, prompt: Prompt) -> None:
        for tool in prompt.tools:
            self.tools.setdefault(_tool_name(tool), tool)
        last = max((i for i, m in enumerate(prompt.messages) if m.role == "agent"), default=-1)
        replies = 0
        for index, message in enumerate(prompt.messages):
            replies += message.role == "agent"
            if message.role == "result":
                if index > last:
                    self._answer(message)
            elif message.role != "agent" and message.text.strip():
                # The same words after a later reply are a new message.
                key, anywhere = hash((replies, message)), hash(message)
                if (key if index > last else anywhere) not in self._seen:
                    self.steps.append(Step(message.role, message.text[:MAX_TEXT], _now()))
                self._seen |= {key, anywhere}

    def answered(self, reply: Reply, effort: str | None, cost: float | None) -> None:
        for call in reply.calls:
            # Some APIs give no ids and some servers repeat them; a transcript needs distinct ones.
            given = call.id or call.name or "call"
            self._ids[given] += 1
            call.id = given if call.id and self._ids[given] == 1 else f"{given}-{self._ids[given]}"
            self._given[call.id] = given
        self._open = [*reply.calls, *self._open]
        self.steps.append(
            Step(
                "agent",
                reply.text[:MAX_TEXT],
                _now(),
                model=reply.model,
                effort=effort,
                reasoning=reply.reasoning[:MAX_TEXT],
                calls=reply.calls,
                usage=reply.usage,
                cost_usd=cost,
            )
        )

    def _answer(self, result: Message) -> None:
        exact = [call for call in self._open if self._given[call.id] == result.call]
        # Where the API gave no id, the agent made one up.
        unnamed = [call for call in self._open if self._given[call.id] == call.name]
        for call in (exact or unnamed)[:1]:
            call.result = result.text[:MAX_TEXT]
            self.failed_calls += result.text.startswith(FAILED_CALL)
            self._open = [other for other in self._open if other is not call]


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
