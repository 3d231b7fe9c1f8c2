"""Anthropic Messages."""

from collections.abc import Sequence
from dataclasses import replace

from fairtrial.files import json_access
from fairtrial.files.json_access import Json, content_text, get_dict, get_dicts, get_int, get_str
from fairtrial.gateway.dialects.base import (
    Bill,
    Charge,
    Message,
    Prompt,
    Reply,
    number_in,
    read_bill,
    router_web_tool,
)
from fairtrial.gateway.dialects.counts import count, required_count
from fairtrial.records.attempt import Usage
from fairtrial.records.transcript import ToolCall

_DELTA_FIELDS = {"text": "text", "thinking": "thinking", "partial_json": "input"}
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def _tool_call(part: Json) -> ToolCall:
    arguments = json_access.tool_arguments(part.get("input"))
    return ToolCall(get_str(part, "id"), get_str(part, "name"), arguments)


def _charge(counts: Json) -> Charge:
    hour_long = count(counts, "cache_creation.ephemeral_1h_input_tokens")
    brief = count(counts, "cache_creation.ephemeral_5m_input_tokens")
    usage = Usage(
        input=required_count(counts, "input_tokens"),
        cache_read=count(counts, "cache_read_input_tokens"),
        cache_write=max(count(counts, "cache_creation_input_tokens"), hour_long + brief),
        output=required_count(counts, "output_tokens"),
    )
    return Charge(usage, {"cache_write_1h_tokens": hour_long}, get_str(counts, "model") or None)


def _bill(body: Json) -> Bill:
    """Return a reply's bill. Compaction, advisors and fallbacks are iterations, billed apart."""
    counts = get_dict(body, "usage")
    iterations = get_dicts(counts.get("iterations"))
    kinds = [get_str(iteration, "type") for iteration in iterations]
    charges = []
    for kind, iteration in zip(kinds, iterations, strict=True):
        charge = _charge(iteration)
        # An attempt that declined before its first word, and then fell back, is not billed.
        if charge.usage.output or kind != "message" or "fallback_message" not in kinds:
            charges.append(charge)
    # The top-level counts repeat those of the answering model's iterations.
    if "message" not in kinds and "fallback_message" not in kinds:
        charges.append(_charge(counts))
    if searches := count(counts, "server_tool_use.web_search_requests"):
        charges.append(Charge(Usage(), {"web_searches": searches}))
    terms = {key: get_str(counts, key) for key in ("speed", "service_tier", "inference_geo")}
    return Bill(charges, terms, stated_usd=number_in(counts, "cost"))


def _updated_counts(opening: Json, later: Json) -> Json:
    """Return a stream's counts so far. Later ones are cumulative, so they replace the others."""
    newer = {name: value for name, value in later.items() if value is not None}
    if not any(newer.get(name) for name in _INPUT_COUNTS):
        # Some proxies write zeros for the counts that they do not repeat.
        newer |= {name: value for name, value in opening.items() if name in _INPUT_COUNTS}
    return opening | newer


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
        effort = f"{budget} thinking tokens" if budget else ""
        # A message may change the effort, which keeps the cache. The last one holds.
        for holder in [body, *get_dicts(body.get("messages"))]:
            effort = get_str(get_dict(holder, "output_config"), "effort") or effort
        return Prompt(
            messages,
            get_dicts(body.get("tools")),
            effort or None,
            output_limit=get_int(body, "max_tokens") or None,
            thinking=get_str(get_dict(body, "thinking"), "type") or None,
            temperature=number_in(body, "temperature"),
            tier=get_str(body, "speed") or get_str(body, "service_tier") or None,
        )

    def web_tool(self, body: Json) -> str | None:
        for tool in get_dicts(body.get("tools")):
            if get_str(tool, "type").startswith(("web_search", "web_fetch")):
                return get_str(tool, "type")
        parts = json_access.nested_dicts(body.get("messages"))
        if any(get_dict(part, "source").get("type") == "url" for part in parts):
            return "an attachment by URL"
        return "mcp_servers" if body.get("mcp_servers") else router_web_tool(body)

    def reply(self, body: Json) -> Reply:
        content = get_dicts(body.get("content"))
        # A stream opens with the first model's name, and a later block names its fallback.
        fallbacks = [get_dict(part, "to") for part in content if part.get("type") == "fallback"]
        stop = body.get("stop_reason")
        return Reply(
            model=get_str(fallbacks[-1] if fallbacks else body, "model") or None,
            text=content_text(content),
            reasoning="\n".join(filter(None, (get_str(part, "thinking") for part in content))),
            calls=[_tool_call(part) for part in content if part.get("type") == "tool_use"],
            bill=read_bill(_bill, body),
            truncated=stop in ("max_tokens", "model_context_window_exceeded"),
            refusal="refusal" if stop == "refusal" else None,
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
                counts = _updated_counts(get_dict(body, "usage"), get_dict(event, "usage"))
                body |= {"usage": counts, **delta}
        for (index, field), texts in pieces.items():
            part = parts.setdefault(index, {})
            part[field] = get_str(part, field) + "".join(texts)
        reply = self.reply(body | {"content": list(parts.values())})
        reply.complete = any(event.get("type") == "message_stop" for event in events)
        closing = [event for event in events if event.get("type") == "message_delta"]
        is_counted = any("output_tokens" in get_dict(event, "usage") for event in closing)
        if reply.bill and closing and not is_counted:
            reply.bill = replace(reply.bill, adds_up=False)  # It has only the opening counts.
        return reply
