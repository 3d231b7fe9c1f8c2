"""Anthropic Messages."""

from collections.abc import Sequence

from fairtrial.files import json_access
from fairtrial.files.json_access import Json, content_text, get_dict, get_dicts, get_int, get_str
from fairtrial.gateway.dialects.base import Message, Prompt, Reply
from fairtrial.records.attempt import Usage
from fairtrial.records.transcript import ToolCall

_DELTA_FIELDS = {"text": "text", "thinking": "thinking", "partial_json": "input"}


def _tool_call(part: Json) -> ToolCall:
    arguments = json_access.tool_arguments(part.get("input"))
    return ToolCall(get_str(part, "id"), get_str(part, "name"), arguments)


class Messages:
    """The dialect of /v1/messages."""

    api = "anthropic"

    def prompt(self, body: Json) -> Prompt:
        messages = [Message("system", content_text(body.get("system")))]
        for message in get_dicts(body.get("messages")):
            content = message.get("content")
            if message.get("role") == "assistant":
                messages.append(Message("agent", ""))
                continue
            for part in get_dicts(content):
                if part.get("type") == "tool_result":
                    text = content_text(part.get("content"))
                    call_id = get_str(part, "tool_use_id")
                    messages.append(Message("result", text, call_id, bool(part.get("is_error"))))
            is_system = message.get("role") == "system"
            messages.append(Message("system" if is_system else "user", content_text(content)))
        budget = get_int(get_dict(body, "thinking"), "budget_tokens")
        effort = get_str(get_dict(body, "output_config"), "effort")
        effort = effort or (f"{budget} thinking tokens" if budget else "")
        return Prompt(messages, get_dicts(body.get("tools")), effort or None)

    def web_tool(self, body: Json) -> str | None:
        for tool in get_dicts(body.get("tools")):
            if get_str(tool, "type").startswith(("web_search", "web_fetch")):
                return get_str(tool, "type")
        parts = json_access.nested_dicts(body.get("messages"))
        if any(get_dict(part, "source").get("type") == "url" for part in parts):
            return "an attachment by URL"
        return "mcp_servers" if body.get("mcp_servers") else None

    def reply(self, body: Json) -> Reply:
        content = get_dicts(body.get("content"))
        counts = get_dict(body, "usage")
        # Server-side compaction is billed, but is missing from the top-level counts.
        iterations = get_dicts(counts.get("iterations"))
        parts = [counts, *(part for part in iterations if part.get("type") != "message")]
        usage = Usage(
            requests=1,
            input=sum(get_int(part, "input_tokens") for part in parts),
            cache_read=sum(get_int(part, "cache_read_input_tokens") for part in parts),
            cache_write=sum(get_int(part, "cache_creation_input_tokens") for part in parts),
            output=sum(get_int(part, "output_tokens") for part in parts),
        )
        hour_long_writes = get_int(get_dict(counts, "cache_creation"), "ephemeral_1h_input_tokens")
        return Reply(
            model=get_str(body, "model") or None,
            text=content_text(content),
            reasoning="\n".join(filter(None, (get_str(part, "thinking") for part in content))),
            calls=[_tool_call(part) for part in content if part.get("type") == "tool_use"],
            usage=usage if counts else None,
            extra_units={
                "cache_write_1h_tokens": min(hour_long_writes, usage.cache_write),
                "web_searches": get_int(get_dict(counts, "server_tool_use"), "web_search_requests"),
            },
            truncated=body.get("stop_reason") in ("max_tokens", "model_context_window_exceeded"),
            error=json_access.error_message(body),
        )

    def streamed_reply(self, events: Sequence[Json]) -> Reply:
        body: Json = {}
        parts: dict[int, Json] = {}
        pieces: dict[tuple[int, str], list[str]] = {}
        for event in events:
            kind = event.get("type")
            index = get_int(event, "index")
            delta = get_dict(event, "delta")
            if kind == "message_start":
                body = dict(get_dict(event, "message"))
            elif kind == "content_block_start":
                parts[index] = dict(get_dict(event, "content_block"))
            elif kind == "content_block_delta":
                for name, field in _DELTA_FIELDS.items():
                    if get_str(delta, name):
                        pieces.setdefault((index, field), []).append(delta[name])
            elif kind == "message_delta":
                # These counts are cumulative, so they replace the opening ones.
                newer = {k: v for k, v in get_dict(event, "usage").items() if v is not None}
                body |= {"usage": get_dict(body, "usage") | newer, **delta}
            elif kind == "error":
                body["error"] = event.get("error") or "error"
        for (index, field), texts in pieces.items():
            part = parts.setdefault(index, {})
            part[field] = get_str(part, field) + "".join(texts)
        reply = self.reply(body | {"content": list(parts.values())})
        reply.complete = any(event.get("type") == "message_stop" for event in events)
        return reply
