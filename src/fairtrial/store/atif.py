"""Read and write transcripts as ATIF, the Agent Trajectory Interchange Format."""

import json
from typing import Any, Literal

from fairtrial.files import json_access
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str
from fairtrial.records.attempt import Usage, total_cost
from fairtrial.records.transcript import Step, ToolCall, Transcript

# The newest version that older releases of Harbor accept too.
VERSION = "ATIF-v1.7"
_SOURCES: dict[str, Literal["agent", "system"]] = {"agent": "agent", "system": "system"}


def _without_empty(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value not in (None, [], {})}


def write_atif(transcript: Transcript, session: str) -> bytes:
    """Return a transcript as an ATIF file."""
    usage = sum((step.usage for step in transcript.steps if step.usage), Usage())
    costs = [step.cost_usd for step in transcript.steps if step.source == "agent"]
    document = _without_empty(
        schema_version=VERSION,
        session_id=session,
        agent=_without_empty(
            name=transcript.agent,
            version=transcript.version,
            model_name=transcript.model,
            tool_definitions=transcript.tools,
        ),
        notes=transcript.notes,
        steps=[_write_step(number, step) for number, step in enumerate(transcript.steps, 1)],
        final_metrics=_without_empty(
            total_prompt_tokens=usage.tokens_in,
            total_completion_tokens=usage.output,
            total_cached_tokens=usage.cache_read,
            total_cost_usd=total_cost(costs) if costs else None,
            total_steps=len(transcript.steps),
        ),
    )
    return json.dumps(document, indent=1, ensure_ascii=False).encode(errors="replace")


def _write_step(number: int, step: Step) -> Json:
    calls = [
        {"tool_call_id": call.id, "function_name": call.name, "arguments": call.arguments}
        for call in step.calls
    ]
    answered = [call for call in step.calls if call.result is not None]
    results = [{"source_call_id": call.id, "content": call.result} for call in answered]
    metrics = None
    if step.usage:
        metrics = _without_empty(
            prompt_tokens=step.usage.tokens_in,
            completion_tokens=step.usage.output,
            cached_tokens=step.usage.cache_read,
            cost_usd=step.cost_usd,
            extra={"cache_write_tokens": step.usage.cache_write},
        )
    return _without_empty(
        step_id=number,
        timestamp=step.time,
        source=step.source,
        message=step.message,
        model_name=step.model,
        reasoning_effort=step.effort,
        reasoning_content=step.reasoning or None,
        tool_calls=calls,
        observation=_without_empty(results=results),
        metrics=metrics,
    )


def read_atif(document: Json) -> Transcript:
    """Return the transcript in an ATIF document, with its subagents' steps at the end."""
    agent = get_dict(document, "agent")
    steps = [step for entry in get_dicts(document.get("steps")) for step in _read_step(entry)]
    for inner in get_dicts(document.get("subagent_trajectories")):
        steps += read_atif(inner).steps
    return Transcript(
        agent=get_str(agent, "name") or "unknown",
        version=get_str(agent, "version") or "unknown",
        model=get_str(agent, "model_name") or None,
        steps=steps,
        tools=get_dicts(agent.get("tool_definitions")),
        notes=get_str(document, "notes") or None,
    )


def _read_step(entry: Json) -> list[Step]:
    """Return a step, followed by a user's step for any observation that answers no call."""
    results = {
        get_str(result, "source_call_id"): json_access.content_text(result.get("content"))
        for result in get_dicts(get_dict(entry, "observation").get("results"))
    }
    calls = []
    for call in get_dicts(entry.get("tool_calls")):
        call_id = get_str(call, "tool_call_id")
        arguments = json_access.tool_arguments(call.get("arguments"))
        name = get_str(call, "function_name")
        calls.append(ToolCall(call_id, name, arguments, results.get(call_id)))
    metrics = get_dict(entry, "metrics")
    cost = metrics.get("cost_usd")
    step = Step(
        _SOURCES.get(get_str(entry, "source"), "user"),
        json_access.content_text(entry.get("message")),
        get_str(entry, "timestamp") or None,
        model=get_str(entry, "model_name") or None,
        effort=get_str(entry, "reasoning_effort") or None,
        reasoning=get_str(entry, "reasoning_content"),
        calls=calls,
        usage=_read_usage(metrics) if metrics else None,
        cost_usd=cost if isinstance(cost, int | float) else None,
    )
    return [step, Step("user", results[""])] if results.get("") else [step]


def _read_usage(metrics: Json) -> Usage:
    cache_read = get_int(metrics, "cached_tokens")
    cache_write = get_int(get_dict(metrics, "extra"), "cache_write_tokens")
    return Usage(
        requests=1,
        input=max(0, get_int(metrics, "prompt_tokens") - cache_read - cache_write),
        cache_read=cache_read,
        cache_write=cache_write,
        output=get_int(metrics, "completion_tokens"),
    )
