"""OpenAI Chat Completions and Responses."""

from collections.abc import Sequence

from fairtrial.files import json_access
from fairtrial.files.json_access import Json, content_text, get_dict, get_dicts, get_int, get_str
from fairtrial.gateway.dialects.base import (
    Message,
    Prompt,
    Reply,
    number_in,
    read_bill,
    router_web_tool,
)
from fairtrial.gateway.dialects.openai_usage import chat_bill, responses_bill
from fairtrial.records.transcript import ToolCall

_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "shell_call", "apply_patch_call")
_CHAT_STREAM_KEYS = ("model", "usage", "service_tier", "done")
_OUTPUT_LIMIT_KEYS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_ARGUMENT_KEYS = ("arguments", "input", "action", "operation")


def _prompt(body: Json, messages: list[Message], tools: list[Json]) -> Prompt:
    effort = get_str(body, "reasoning_effort") or get_str(get_dict(body, "reasoning"), "effort")
    return Prompt(
        messages,
        tools,
        effort or None,
        output_limit=max(get_int(body, key) for key in _OUTPUT_LIMIT_KEYS) or None,
        thinking=get_str(get_dict(body, "thinking"), "type") or None,
        temperature=number_in(body, "temperature"),
        tier=get_str(body, "service_tier") or None,
    )


def _message(item: Json) -> Message:
    role = item.get("role")
    text = content_text(item.get("content"))
    if role == "tool":
        return Message("result", text, get_str(item, "tool_call_id"))
    if role == "assistant":
        return Message("agent", "")
    return Message("system" if role in ("system", "developer") else "user", text)


class Chat:
    """The dialect of /v1/chat/completions."""

    api = "openai"

    def prompt(self, body: Json) -> Prompt:
        messages = [_message(item) for item in get_dicts(body.get("messages"))]
        return _prompt(body, messages, get_dicts(body.get("tools")))

    def web_tool(self, body: Json) -> str | None:
        model = get_str(body, "model")
        if "-search" in model:
            return model
        if "web_search_options" in body:
            return "web_search_options"
        kinds = [get_str(tool, "type") for tool in get_dicts(body.get("tools"))]
        searches = [kind for kind in kinds if "search" in kind]
        return searches[0] if searches else router_web_tool(body)

    def reply(self, body: Json) -> Reply:
        choices = get_dicts(body.get("choices"))
        choice = choices[0] if choices else {}
        message = get_dict(choice, "message")
        calls = []
        for call in get_dicts(message.get("tool_calls")):
            function = get_dict(call, "function")
            arguments = json_access.tool_arguments(function.get("arguments"))
            calls.append(ToolCall(get_str(call, "id"), get_str(function, "name"), arguments))
        finish = choice.get("finish_reason")
        is_filtered = finish == "content_filter"
        return Reply(
            model=get_str(body, "model") or None,
            text=content_text(message.get("content")),
            reasoning=get_str(message, "reasoning_content"),
            calls=calls,
            bill=read_bill(chat_bill, body),
            truncated=finish == "length",
            refusal="content_filter" if is_filtered else get_str(message, "refusal") or None,
        )

    def streamed_reply(self, events: Sequence[Json]) -> Reply:
        body: Json = {}
        texts: dict[str, list[str]] = {"content": [], "reasoning_content": [], "refusal": []}
        calls: dict[int, Json] = {}
        finish = None
        for event in events:
            body |= {key: event[key] for key in _CHAT_STREAM_KEYS if event.get(key)}
            choices = get_dicts(event.get("choices"))[:1]
            # Groq and Moonshot put a stream's usage in places of their own.
            for holder in (get_dict(event, "x_groq"), *choices):
                if usage := get_dict(holder, "usage"):
                    body["usage"] = get_dict(event, "usage") or usage
            for choice in choices:
                delta = get_dict(choice, "delta")
                finish = choice.get("finish_reason") or finish
                for name, pieces in texts.items():
                    pieces.append(get_str(delta, name))
                for piece in get_dicts(delta.get("tool_calls")):
                    call = calls.setdefault(get_int(piece, "index"), {"function": {}})
                    call["id"] = get_str(piece, "id") or call.get("id")
                    for name in ("name", "arguments"):
                        addition = get_str(get_dict(piece, "function"), name)
                        call["function"][name] = get_str(call["function"], name) + addition
        message: Json = {name: "".join(pieces) for name, pieces in texts.items()}
        message["tool_calls"] = list(calls.values())
        reply = self.reply(body | {"choices": [{"message": message, "finish_reason": finish}]})
        reply.complete = bool(finish or body.get("done"))
        return reply


class Responses:
    """The dialect of /v1/responses."""

    api = "openai"

    def prompt(self, body: Json) -> Prompt:
        messages = [Message("system", get_str(body, "instructions"))]
        if isinstance(body.get("input"), str):
            messages.append(Message("user", body["input"]))
        for item in get_dicts(body.get("input")):
            kind = get_str(item, "type")
            if kind.endswith("_output"):
                text = content_text(item.get("output"))
                messages.append(Message("result", text, get_str(item, "call_id")))
            elif kind in _CALLS:
                messages.append(Message("agent", ""))
            elif "role" in item:
                messages.append(_message(item))
        prompt = _prompt(body, messages, self._tools(body))
        for item in get_dicts(body.get("input")):
            # An agent may change the effort here, which keeps the cache. The last one holds.
            if item.get("type") == "configuration_update":
                prompt.effort = get_str(get_dict(item, "reasoning"), "effort") or prompt.effort
        return prompt

    def _tools(self, body: Json) -> list[Json]:
        """Return a request's tools, which may also sit in an input item or in namespaces."""
        items = get_dicts(body.get("input"))
        holders = [body, *(item for item in items if item.get("type") == "additional_tools")]
        listed = [tool for holder in holders for tool in get_dicts(holder.get("tools"))]
        return [inner for tool in listed for inner in get_dicts(tool.get("tools")) or [tool]]

    def web_tool(self, body: Json) -> str | None:
        for tool in self._tools(body):
            if get_str(tool, "type").startswith(("web_search", "mcp")):
                return get_str(tool, "type")
        links = (get_str(part, "file_url") for part in json_access.nested_dicts(body.get("input")))
        if any(link.startswith("http") for link in links):
            return "an attachment by URL"
        return router_web_tool(body)

    def reply(self, body: Json) -> Reply:
        output = get_dicts(body.get("output"))

        def joined(kind: str, key: str) -> str:
            items = [item for item in output if item.get("type") == kind]
            return "\n".join(content_text(item.get(key)) for item in items)

        def call(item: Json) -> ToolCall:
            values = [item[key] for key in _ARGUMENT_KEYS if item.get(key)]
            arguments = json_access.tool_arguments(values[0] if values else {})
            name = get_str(item, "name") or item["type"]
            return ToolCall(get_str(item, "call_id"), name, arguments)

        parts = [part for item in output for part in get_dicts(item.get("content"))]
        refusal = "".join(get_str(part, "refusal") for part in parts)
        is_filtered = get_dict(body, "incomplete_details").get("reason") == "content_filter"
        return Reply(
            model=get_str(body, "model") or None,
            text=joined("message", "content"),
            reasoning=joined("reasoning", "summary").strip(),
            calls=[call(item) for item in output if item.get("type") in _CALLS],
            bill=read_bill(responses_bill, body),
            truncated=body.get("status") == "incomplete" and not is_filtered,
            refusal="content_filter" if is_filtered else refusal or None,
        )

    def streamed_reply(self, events: Sequence[Json]) -> Reply:
        body: Json = {}
        items = []
        ended = False
        for event in events:
            kind = event.get("type")
            body |= {key: value for key, value in get_dict(event, "response").items() if value}
            if kind == "response.output_item.done":
                items.append(get_dict(event, "item"))
            ended = ended or kind in ("response.completed", "response.incomplete")
        reply = self.reply({"output": items} | body)
        reply.complete = ended
        return reply
