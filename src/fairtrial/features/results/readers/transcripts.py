"""Saved transcripts: ATIF, mini-swe-agent, SWE-agent, and Claude Code's sessions."""

import re

from fairtrial.files.json_access import (
    Json,
    arguments_in,
    get_dict,
    get_dicts,
    get_str,
    parse_json,
    text_in,
)
from fairtrial.records.transcript import Step, ToolCall, Transcript
from fairtrial.store.atif import read_atif


def read_transcript(text: str) -> Transcript | None:
    """None if the text is in none of these formats."""
    if isinstance(document := parse_json(text), dict):
        return transcript_in(document)
    lines = [get_dict(parse_json(line)) for line in text.split("\n") if line.startswith("{")]
    said = [
        line
        for line in lines
        if line.get("type") in ("user", "assistant") and not line.get("isMeta")
    ]
    if not said:
        return None
    steps = steps_of([get_dict(line, "message") for line in said])
    if steps:
        steps[0].time = get_str(said[0], "timestamp") or None
    return Transcript("claude-code", get_str(said[0], "version") or "unknown", steps=steps)


def transcript_in(document: Json) -> Transcript | None:
    if get_str(document, "schema_version").startswith("ATIF") or (
        "agent" in document and get_dicts(document.get("steps"))
    ):
        return read_atif(document)
    info = get_dict(document, "info")
    if info and get_dicts(document.get("messages")):
        model = get_str(get_dict(info, "config", "model"), "model_name") or None
        return Transcript(
            "mini-swe-agent",
            get_str(info, "mini_version") or "unknown",
            model,
            steps_of(get_dicts(document["messages"])),
        )
    if "trajectory" in document and get_dicts(document.get("history")):
        config = document.get("replay_config")
        config = parse_json(config) if isinstance(config, str) else config
        model = get_str(get_dict(config, "agent", "model"), "name") or None
        history = [
            message for message in get_dicts(document["history"]) if not message.get("is_demo")
        ]
        return Transcript(
            "swe-agent", get_str(info, "swe_agent_version") or "unknown", model, steps_of(history)
        )
    return None


def steps_of(messages: list[Json]) -> list[Step]:
    """From chat messages, in any of the usual shapes."""
    steps: list[Step] = []
    waiting: list[ToolCall] = []
    for message in messages:
        role, content = message.get("role"), message.get("content")
        results = [part for part in get_dicts(content) if part.get("type") == "tool_result"]
        if role == "assistant":
            step = Step(
                "agent", text_in(content), reasoning=_reasoning(message), calls=_calls(message)
            )
            steps.append(step)
            waiting = [call for call in waiting if call.id] + step.calls
        elif results or role == "tool" or (waiting and not waiting[-1].id):
            for result in results or [message]:
                given = get_str(result, "tool_use_id") or get_str(result, "tool_call_id")
                for call in ([call for call in waiting if call.id == given] or waiting)[:1]:
                    call.result = text_in(result.get("content"))
                    waiting = [other for other in waiting if other is not call]
        elif role in ("system", "user"):
            steps.append(Step("system" if role == "system" else "user", text_in(content)))
    return steps


def _reasoning(message: Json) -> str:
    parts = (
        get_str(part, "thinking") or get_str(part, "reasoning")
        for part in get_dicts(message.get("content"))
    )
    return get_str(message, "reasoning_content") or "\n".join(filter(None, parts))


def _calls(message: Json) -> list[ToolCall]:
    calls = [
        ToolCall(
            get_str(call, "id"),
            get_str(called, "name") or get_str(call, "function"),
            arguments_in(called.get("arguments")),
        )
        for call in get_dicts(message.get("tool_calls"))
        for called in [get_dict(call, "function") or call]
    ]
    parts = [part for part in get_dicts(message.get("content")) if part.get("type") == "tool_use"]
    calls += [
        ToolCall(get_str(part, "id"), get_str(part, "name"), get_dict(part, "input"))
        for part in parts
    ]
    # Older agents write their one command into the text.
    written = get_str(message, "action") or "".join(
        re.findall(r"(?s)```(?:mswea_)?bash\w*\s*\n(.*?)\n```", text_in(message.get("content")))[:1]
    )
    return calls or ([ToolCall("", "bash", {"command": written})] if written else [])
