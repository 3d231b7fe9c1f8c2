"""ATIF, the Agent Trajectory Interchange Format."""

import json
from typing import Any

from fairtrial.files.json_access import arguments_in, get_dict, get_dicts, get_int, get_str, text_in
from fairtrial.records.attempt import Usage, total_cost
from fairtrial.records.transcript import Step, ToolCall, Transcript

# The newest version that older releases of Harbor accept too.
VERSION = "ATIF-v1.7"


def _present(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, [], {})}


def write_atif(transcript: Transcript, session: str) -> bytes:
    used = sum((step.usage for step in transcript.steps if step.usage), Usage())
    costs = [step.cost_usd for step in transcript.steps if step.source == "agent"]
    document = _present(
        schema_version=VERSION,
        session_id=session,
        agent=_present(
            name=transcript.agent,
            version=transcript.version,
            model_name=transcript.model,
            tool_definitions=transcript.tools,
        ),
        notes=transcript.notes,
        steps=[_step(number, step) for number, step in enumerate(transcript.steps, 1)],
        final_metrics=_present(
            total_prompt_tokens=used.tokens_in,
            total_completion_tokens=used.output,
            total_cached_tokens=used.cache_read,
            total_cost_usd=total_cost(costs) if costs else None,
            total_steps=len(transcript.steps),
        ),
    )
    return json.dumps(document, indent=1, ensure_ascii=False).encode(errors="replace")


def _step(number: int, step: Step) -> dict[str, Any]:
    answered = [call for call in step.calls if call.result is not None]
    usage = step.usage
    return _present(
        step_id=number,
        timestamp=step.time,
        source=step.source,
        message=step.message,
        model_name=step.model,
        reasoning_effort=step.effort,
        reasoning_content=step.reasoning or None,
        tool_calls=[
            {"tool_call_id": call.id, "function_name": call.name, "arguments": call.arguments}
            for call in step.calls
        ],
        observation=_present(
            results=[{"source_call_id": c.id, "content": c.result} for c in answered]
        ),
        metrics=usage
        and _present(
            prompt_tokens=usage.tokens_in,
            completion_tokens=usage.output,
            cached_tokens=usage.cache_read,
            cost_usd=step.cost_usd,
            extra={"cache_write_tokens": usage.cache_write},
        ),
    )


def read_atif(document: dict[str, Any]) -> Transcript:
    agent = get_dict(document, "agent")
    steps = [step for found in get_dicts(document.get("steps")) for step in _read_step(found)]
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


def _read_step(found: dict[str, Any]) -> list[Step]:
    results = get_dicts(get_dict(found, "observation").get("results"))
    answers = {
        get_str(result, "source_call_id"): text_in(result.get("content")) for result in results
    }
    calls = [
        ToolCall(
            id, get_str(call, "function_name"), arguments_in(call.get("arguments")), answers.get(id)
        )
        for call in get_dicts(found.get("tool_calls"))
        for id in [get_str(call, "tool_call_id")]
    ]
    metrics, source = get_dict(found, "metrics"), get_str(found, "source")
    read, written = (
        get_int(metrics, "cached_tokens"),
        get_int(get_dict(metrics, "extra"), "cache_write_tokens"),
    )
    usage = Usage(
        requests=1,
        input=max(0, get_int(metrics, "prompt_tokens") - read - written),
        cache_read=read,
        cache_write=written,
        output=get_int(metrics, "completion_tokens"),
    )
    cost = metrics.get("cost_usd")
    step = Step(
        "agent" if source == "agent" else "system" if source == "system" else "user",
        text_in(found.get("message")),
        get_str(found, "timestamp") or None,
        model=get_str(found, "model_name") or None,
        effort=get_str(found, "reasoning_effort") or None,
        reasoning=get_str(found, "reasoning_content"),
        calls=calls,
        usage=usage if metrics else None,
        cost_usd=cost if isinstance(cost, int | float) else None,
    )
    # What the environment said without being tied to a call.
    return [step, *([Step("user", answers[""])] if answers.get("") else [])]
