"""Parse saved transcripts: ATIF, mini-swe-agent, SWE-agent, and Claude Code's sessions."""

import re

from fairtrial.files.json_access import (
    Json,
    content_text,
    get_dict,
    get_dicts,
    get_str,
    parse_json,
    tool_arguments,
)
from fairtrial.records.transcript import Step, ToolCall, Transcript
from fairtrial.store.atif import read_atif

_BASH_BLOCK = re.compile(r"(?s)```(?:mswea_)?bash\w*\s*\n(.*?)\n```")


def read_transcript(text: str) -> Transcript | None:
    """Return the transcript in a file's text, or None if it is in none of these formats."""
    document = parse_json(text)
    if isinstance(document, dict):
        return transcript_in(document)
    lines = [get_dict(parse_json(line)) for line in text.split("\n") if line.startswith("{")]
    turns = [line for line in lines if line.get("type") in ("user", "assistant")]
    turns = [turn for turn in turns if not turn.get("isMeta")]
    if not turns:
        return None
    steps = steps_from_messages([get_dict(turn, "message") for turn in turns])
    if steps:
        steps[0].time = get_str(turns[0], "timestamp") or None
    return Transcript("claude-code", get_str(turns[0], "version") or "unknown", steps=steps)


def transcript_in(document: Json) -> Transcript | None:
    """Return the transcript in a JSON document, or None if it is in none of these formats."""
    has_atif_steps = "agent" in document and get_dicts(document.get("steps"))
    if has_atif_steps or get_str(document, "schema_version").startswith("ATIF"):
        return read_atif(document)
    info = get_dict(document, "info")
    messages = get_dicts(document.get("messages"))
    if info and messages:
        model = get_str(get_dict(info, "config", "model"), "model_name") or None
        version = get_str(info, "mini_version") or "unknown"
        return Transcript("mini-swe-agent", version, model, steps_from_messages(messages))
    history = get_dicts(document.get("history"))
    if history and "trajectory" in document:
        config = document.get("replay_config")
        config = parse_json(config) if isinstance(config, str) else config
        model = get_str(get_dict(config, "agent", "model"), "name") or None
        version = get_str(info, "swe_agent_version") or "unknown"
        messages = [message for message in history if not message.get("is_demo")]
        return Transcript("swe-agent", version, model, steps_from_messages(messages))
    return None


def steps_from_messages(messages: list[Json]) -> list[Step]:
    """Return the steps in chat messages of any of the usual shapes."""
    steps: list[Step] = []
    unanswered: list[ToolCall] = []
    for message in messages:
        role = message.get("role")
        text = content_text(message.get("content"))
        results = _content_parts(message, "tool_result")
        # A command that was written into the text has no id, and the next message answers it.
        awaits_output = unanswered and not unanswered[-1].id
        if role == "assistant":
            calls = _tool_calls(message, text)
            steps.append(Step("agent", text, reasoning=_reasoning(message), calls=calls))
            unanswered = [call for call in unanswered if call.id] + calls
        elif results or role == "tool" or awaits_output:
            for result in results or [message]:
                call_id = get_str(result, "tool_use_id") or get_str(result, "tool_call_id")
                if matches := [call for call in unanswered if call.id == call_id] or unanswered:
                    matches[0].result = content_text(result.get("content"))
                    unanswered = [call for call in unanswered if call is not matches[0]]
        elif role in ("system", "user"):
            steps.append(Step("system" if role == "system" else "user", text))
    return steps


def _content_parts(message: Json, kind: str) -> list[Json]:
    return [part for part in get_dicts(message.get("content")) if part.get("type") == kind]


def _reasoning(message: Json) -> str:
    parts = get_dicts(message.get("content"))
    thoughts = [get_str(part, "thinking") or get_str(part, "reasoning") for part in parts]
    return get_str(message, "reasoning_content") or "\n".join(filter(None, thoughts))


def _tool_calls(message: Json, text: str) -> list[ToolCall]:
    calls = []
    for call in get_dicts(message.get("tool_calls")):
        function = get_dict(call, "function") or call
        name = get_str(function, "name") or get_str(call, "function")
        calls.append(ToolCall(get_str(call, "id"), name, tool_arguments(function.get("arguments"))))
    for part in _content_parts(message, "tool_use"):
        calls.append(ToolCall(get_str(part, "id"), get_str(part, "name"), get_dict(part, "input")))
    if calls:
        return calls
    # Older agents write their one command into the text.
    block = _BASH_BLOCK.search(text)
    command = get_str(message, "action") or (block[1] if block else "")
    return [ToolCall("", "bash", {"command": command})] if command else []
