"""Build a transcript from traffic. Requests repeat the conversation, so repeats are dropped."""

from collections import Counter
from datetime import UTC, datetime

from fairtrial.files.json_access import Json
from fairtrial.gateway.dialects.base import Message, Prompt, Reply
from fairtrial.records.transcript import Step, ToolCall, tool_name

MAX_TEXT = 200_000


class Conversation:
    """The steps and tools seen in an attempt's traffic."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.tools: dict[str, Json] = {}
        self.failed_calls = 0
        self._seen: set[int] = set()
        self._unanswered: list[ToolCall] = []
        self._id_counts: Counter[str] = Counter()
        self._original_ids: dict[str, str] = {}

    def add_prompt(self, prompt: Prompt) -> None:
        """Add a request's new messages, and the results of earlier tool calls."""
        for tool in prompt.tools:
            self.tools.setdefault(tool_name(tool), tool)
        roles = [message.role for message in prompt.messages]
        last_reply = max((index for index, role in enumerate(roles) if role == "agent"), default=-1)
        replies = 0
        for index, message in enumerate(prompt.messages):
            if message.role == "agent":
                replies += 1
            elif message.role == "result":
                if index > last_reply:
                    self._add_result(message)
            elif message.text.strip():
                # The same words after a later reply are a new message.
                at_this_turn = hash((replies, message))
                key = at_this_turn if index > last_reply else hash(message)
                if key not in self._seen:
                    self.steps.append(Step(message.role, message.text[:MAX_TEXT], _now()))
                self._seen |= {at_this_turn, hash(message)}

    def add_reply(self, reply: Reply, effort: str | None, cost: float | None) -> None:
        """Add a reply as the agent's next step."""
        for call in reply.calls:
            # Some APIs give no ids and some servers repeat them; a transcript needs distinct ones.
            original = call.id or call.name or "call"
            self._id_counts[original] += 1
            if not call.id or self._id_counts[original] > 1:
                call.id = f"{original}-{self._id_counts[original]}"
            self._original_ids[call.id] = original
        self._unanswered = [*reply.calls, *self._unanswered]
        step = Step("agent", reply.text[:MAX_TEXT], _now(), model=reply.model, effort=effort)
        step.reasoning = reply.reasoning[:MAX_TEXT]
        step.calls = reply.calls
        step.usage = reply.usage
        step.cost_usd = cost
        self.steps.append(step)

    def _add_result(self, result: Message) -> None:
        exact = [call for call in self._unanswered if self._original_ids[call.id] == result.call]
        # Where the API gave no id, the agent made one up.
        unnamed = [call for call in self._unanswered if self._original_ids[call.id] == call.name]
        matches = exact or unnamed
        if not matches:
            return
        answered, text = matches[0], result.text
        if result.is_error:
            self.failed_calls += 1
            text = f"[error] {text}"
        answered.result = text[:MAX_TEXT]
        self._unanswered = [call for call in self._unanswered if call is not answered]


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
