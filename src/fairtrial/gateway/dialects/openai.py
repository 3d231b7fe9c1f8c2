"""OpenAI Chat Completions and Responses."""

from collections.abc import Sequence

from fairtrial.files.json_access import (
    Json,
    arguments_in,
    error_in,
    get_dict,
    get_dicts,
    get_int,
    get_str,
    nested,
    text_in,
)
from fairtrial.gateway.dialects.base import Message, Prompt, Reply
from fairtrial.records.attempt import Usage
from fairtrial.records.transcript import ToolCall

_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "shell_call", "apply_patch_call")


def _usage(used: Json, sent: str, received: str) -> Usage | None:
    """These APIs count cached tokens as input too."""
    details = get_dict(used, f"{sent}_details")
    read, written = get_int(details, "cached_tokens"), get_int(details, "cache_write_tokens")
    fresh = max(0, get_int(used, sent) - read - written)
    usage = Usage(
        requests=1,
        input=fresh,
        cache_read=read,
        cache_write=written,
        output=get_int(used, received),
    )
    return usage if used else None


def _message(item: Json) -> Message:
    role, text = item.get("role"), text_in(item.get("content"))
    if role == "tool":
        return Message("result", text, get_str(item, "tool_call_id"))
    if role == "assistant":
        return Message("agent", "")
    return Message("system" if role in ("system", "developer") else "user", text)


class Chat:
    api = "openai"

    def prompt(self, body: Json) -> Prompt:
        effort = get_str(body, "reasoning_effort") or get_str(get_dict(body, "reasoning"), "effort")
        messages = [_message(item) for item in get_dicts(body.get("messages"))]
        return Prompt(messages, get_dicts(body.get("tools")), effort or None)

    def reaches_the_web(self, body: Json) -> str | None:
        model = get_str(body, "model")
        if "-search" in model or model.endswith(":online"):
            return model
        kinds = [get_str(tool, "type") for tool in get_dicts(body.get("tools"))]
        found = [kind for kind in kinds if "search" in kind]
        return "web_search_options" if "web_search_options" in body else next(iter(found), None)

    def reply(self, body: Json) -> Reply:
        choice = next(iter(get_dicts(body.get("choices"))), {})
        message = get_dict(choice, "message")
        calls = [
            (get_str(c, "id"), get_dict(c, "function"))
            for c in get_dicts(message.get("tool_calls"))
        ]
        return Reply(
            model=get_str(body, "model") or None,
            text=text_in(message.get("content")),
            reasoning=get_str(message, "reasoning_content"),
            calls=[
                ToolCall(id, get_str(f, "name"), arguments_in(f.get("arguments")))
                for id, f in calls
            ],
            usage=_usage(get_dict(body, "usage"), "prompt_tokens", "completion_tokens"),
            truncated=choice.get("finish_reason") == "length",
            error=error_in(body),
        )

    def streamed_reply(self, events: Sequence[Json]) -> Reply:
        body: Json = {}
        texts: dict[str, list[str]] = {"content": [], "reasoning_content": []}
        calls: dict[int, Json] = {}
        finish = None
        for event in events:
            body |= {
                key: event[key] for key in ("model", "usage", "error", "done") if event.get(key)
            }
            for choice in get_dicts(event.get("choices"))[:1]:
                delta, finish = get_dict(choice, "delta"), choice.get("finish_reason") or finish
                for name, pieces in texts.items():
                    pieces.append(get_str(delta, name))
                for piece in get_dicts(delta.get("tool_calls")):
                    call = calls.setdefault(get_int(piece, "index"), {"function": {}})
                    call["id"] = get_str(piece, "id") or call.get("id")
                    for name in ("name", "arguments"):
                        function = call["function"]
                        function[name] = get_str(function, name) + get_str(
                            get_dict(piece, "function"), name
                        )
        message: Json = {name: "".join(pieces) for name, pieces in texts.items()}
        message["tool_calls"] = list(calls.values())
        reply = self.reply(body | {"choices": [{"message": message, "finish_reason": finish}]})
        reply.complete = bool(finish or body.get("done"))
        return reply


class Responses:
    api = "openai"

    def prompt(self, body: Json) -> Prompt:
        given = body.get("input")
        messages = [Message("system", get_str(body, "instructions"))]
        messages += [Message("user", given)] if isinstance(given, str) else []
        for item in get_dicts(given):
            kind = get_str(item, "type")
            if kind.endswith("_output"):
                messages.append(
                    Message("result", text_in(item.get("output")), get_str(item, "call_id"))
                )
            elif kind in _CALLS:
                messages.append(Message("agent", ""))
            elif "role" in item:
                messages.append(_message(item))
        effort = get_str(get_dict(body, "reasoning"), "effort")
        return Prompt(messages, self._tools(body), effort or None)

    def _tools(self, body: Json) -> list[Json]:
        """Tools may also sit in an input item, grouped in namespaces."""
        holders = [
            body,
            *(i for i in get_dicts(body.get("input")) if i.get("type") == "additional_tools"),
        ]
        listed = [tool for holder in holders for tool in get_dicts(holder.get("tools"))]
        return [inner for tool in listed for inner in get_dicts(tool.get("tools")) or [tool]]

    def reaches_the_web(self, body: Json) -> str | None:
        for tool in self._tools(body):
            if get_str(tool, "type").startswith(("web_search", "mcp")):
                return get_str(tool, "type")
        if any(get_str(part, "file_url").startswith("http") for part in nested(body.get("input"))):
            return "an attachment by URL"
        return None

    def reply(self, body: Json) -> Reply:
        output = get_dicts(body.get("output"))

        def joined(kind: str, key: str) -> str:
            return "\n".join(text_in(item.get(key)) for item in output if item.get("type") == kind)

        def call(item: Json) -> ToolCall:
            given: object = next(
                filter(None, map(item.get, ("arguments", "input", "action", "operation"))), {}
            )
            return ToolCall(
                get_str(item, "call_id"), get_str(item, "name") or item["type"], arguments_in(given)
            )

        return Reply(
            model=get_str(body, "model") or None,
            text=joined("message", "content"),
            reasoning=joined("reasoning", "summary").strip(),
            calls=[call(item) for item in output if item.get("type") in _CALLS],
            usage=_usage(get_dict(body, "usage"), "input_tokens", "output_tokens"),
            priced_apart={"web_searches": sum(i.get("type") == "web_search_call" for i in output)},
            truncated=body.get("status") == "incomplete",
            error=error_in(body),
        )

    def streamed_reply(self, events: Sequence[Json]) -> Reply:
        body: Json = {}
        items, ended = [], False
        for event in events:
            kind = event.get("type")
            body |= {key: value for key, value in get_dict(event, "response").items() if value}
            if kind == "response.output_item.done":
                items.append(get_dict(event, "item"))
            elif kind == "error":
                body["error"] = get_dict(event, "error") or event
            ended = ended or kind in ("response.completed", "response.incomplete")
        reply = self.reply({"output": items} | body)
        reply.complete = ended
        return reply
