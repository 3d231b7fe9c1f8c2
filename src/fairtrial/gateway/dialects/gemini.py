"""Gemini's generateContent."""

import json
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
)
from fairtrial.gateway.dialects.counts import count, required_count
from fairtrial.records.attempt import Usage
from fairtrial.records.transcript import ToolCall

_WEB_TOOLS = ("googlesearch", "urlcontext", "enterprisewebsearch")
_THINKING_BY_BUDGET = {"0": "disabled", "-1": "adaptive"}
_REFUSALS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR")


def _camel_case(body: Json) -> Json:
    """Return an object with its keys in camel case, since the API takes either style."""
    return {
        key.split("_")[0] + "".join(part.title() for part in key.split("_")[1:]): value
        for key, value in body.items()
    }


def _bill(event: Json) -> Bill:
    counts = get_dict(event, "usageMetadata")
    sent = required_count(counts, "promptTokenCount") + count(counts, "toolUsePromptTokenCount")
    cached = count(counts, "cachedContentTokenCount")
    output, total = count(counts, "candidatesTokenCount"), count(counts, "totalTokenCount")
    # Thinking is counted apart from the output, unless the total shows that it is within.
    if total != sent + output:
        output += count(counts, "thoughtsTokenCount")
    adds_up = cached <= sent and total in (0, sent + output)
    usage = Usage(input=max(0, sent - cached), cache_read=cached, output=max(output, total - sent))
    # Vertex gives the tier as a type of traffic, such as ON_DEMAND_PRIORITY.
    tier = get_str(counts, "serviceTier") or get_str(counts, "trafficType")
    tier = tier.lower().removeprefix("service_tier_").removeprefix("on_demand_")
    searches = 0
    for candidate in get_dicts(event.get("candidates")):
        queries = get_dict(candidate, "groundingMetadata").get("webSearchQueries")
        if isinstance(queries, list):
            searches += len(queries)
    charge = Charge(usage, {"web_searches": searches})
    return Bill([charge], {"service_tier": tier}, adds_up=adds_up)


class Gemini:
    """The dialect of generateContent."""

    api = "google"

    def prompt(self, body: Json) -> Prompt:
        body = _camel_case(body)
        instructions = content_text(get_dict(body, "systemInstruction").get("parts"))
        messages = [Message("system", instructions)]
        for content in get_dicts(body.get("contents")):
            if content.get("role") == "model":
                messages.append(Message("agent", ""))
                continue
            for part in get_dicts(content.get("parts")):
                if answer := get_dict(_camel_case(part), "functionResponse"):
                    response = get_dict(answer, "response")
                    text = get_str(response, "output") or json.dumps(response)
                    call_id = get_str(answer, "id") or get_str(answer, "name")
                    messages.append(Message("result", text, call_id, "error" in response))
            messages.append(Message("user", content_text(content.get("parts"))))
        config = _camel_case(get_dict(body, "generationConfig"))
        thinking = _camel_case(get_dict(config, "thinkingConfig"))
        budget = get_int(thinking, "thinkingBudget")
        effort = get_str(thinking, "thinkingLevel").lower()
        effort = effort or (f"{budget} thinking tokens" if budget else "")
        groups = map(_camel_case, get_dicts(body.get("tools")))
        tools = [tool for group in groups for tool in get_dicts(group.get("functionDeclarations"))]
        return Prompt(
            messages,
            tools,
            effort or None,
            output_limit=get_int(config, "maxOutputTokens") or None,
            thinking=_THINKING_BY_BUDGET.get(str(thinking.get("thinkingBudget"))),
            temperature=number_in(config, "temperature"),
            tier=get_str(body, "serviceTier").lower() or None,
        )

    def web_tool(self, body: Json) -> str | None:
        for name in (name for tool in get_dicts(body.get("tools")) for name in _camel_case(tool)):
            if name.lower().startswith(_WEB_TOOLS):
                return name
        parts = json_access.nested_dicts(body.get("contents"))
        links = (get_str(_camel_case(part), "fileUri") for part in parts)
        return "an attachment by URL" if any(link.startswith("http") for link in links) else None

    def reply(self, body: Json) -> Reply:
        return replace(self.streamed_reply([body]), complete=True)

    def streamed_reply(self, events: Sequence[Json]) -> Reply:
        reply = Reply(complete=False)
        for event in events:
            candidates = get_dicts(event.get("candidates"))
            candidate = candidates[0] if candidates else {}
            for part in get_dicts(get_dict(candidate, "content").get("parts")):
                if call := get_dict(part, "functionCall"):
                    call_id, name = get_str(call, "id"), get_str(call, "name")
                    reply.calls.append(ToolCall(call_id, name, get_dict(call, "args")))
                elif part.get("thought"):
                    reply.reasoning += get_str(part, "text")
                else:
                    reply.text += get_str(part, "text")
            block_reason = get_str(get_dict(event, "promptFeedback"), "blockReason")
            finish = get_str(candidate, "finishReason") or block_reason
            reply.complete = reply.complete or bool(finish)
            reply.truncated = reply.truncated or finish == "MAX_TOKENS"
            reply.model = get_str(event, "modelVersion") or reply.model
            if block_reason or finish in _REFUSALS:
                reply.refusal = finish.lower()
            # Vertex sends a `usageMetadata` with no counts before the last event.
            if "promptTokenCount" in get_dict(event, "usageMetadata"):
                reply.bill = read_bill(_bill, event)
        return reply
