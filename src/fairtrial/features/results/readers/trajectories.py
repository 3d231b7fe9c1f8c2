"""Read one trial's transcript: ATIF, mini-swe-agent, SWE-agent or Claude Code. None has a grade."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fairtrial.features.results.conditions import Conditions
from fairtrial.features.results.readers import arms, values
from fairtrial.features.results.readers.base import ImportedFile, ImportedTrial, InputFile, TaskSets
from fairtrial.features.results.source import TrialArtifacts
from fairtrial.files import json_access
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str, parse_json
from fairtrial.records.attempt import Stop
from fairtrial.records.transcript import Step, ToolCall, Transcript
from fairtrial.store.atif import read_atif

_BASH_BLOCK = re.compile(r"(?s)```(?:mswea_)?bash\w*\s*\n(.*?)\n```")
# SWE-agent's exit statuses, which it also writes as "submitted (exit_cost)".
_STOPS: dict[str, Stop] = {
    "exit_cost": "cost_limit",
    "exit_context": "token_limit",
    "exit_api": "provider_error",
    "exit_environment_error": "sandbox_error",
    "exit_total_execution_time": "timeout",
    "exit_command_timeout": "timeout",
    "exit_forfeit": "finished",
    "exit_command": "finished",
}


@dataclass(eq=False, kw_only=True)
class Trajectory(ImportedFile):
    """A file with one ungraded trial.

    `children` are the session ids and paths of its continuation and of the agents that it started.
    """

    session: str
    children: Sequence[str | Path]


def read(file: InputFile) -> list[ImportedFile]:
    """Read a trajectory. Its steps are not kept in memory, as a run may have thousands of files."""
    transcript = _transcript(file)
    if transcript is None:
        return []
    document = file.object
    totals = get_dict(document, "final_metrics")
    stats = get_dict(document, "info", "model_stats")
    usage = [get_dict(m, "extra", "response", "usage") for m in get_dicts(document.get("messages"))]
    usage = list(filter(None, usage))
    tokens_in = get_int(totals, "total_prompt_tokens") or get_int(stats, "tokens_sent")
    tokens_out = get_int(totals, "total_completion_tokens") or get_int(stats, "tokens_received")
    trial = ImportedTrial(
        _arm(transcript, get_dict(document, "info", "config")),
        get_str(document, "instance_id") or _task_from_path(file.path),
        resolved=None,
        stop=_stop(get_dict(document, "info")),
        # A model with no known price is given a cost of zero.
        cost_usd=values.amount(stats.get("instance_cost") or totals.get("total_cost_usd")) or None,
        tokens_in=tokens_in or values.total_tokens(usage, "prompt_tokens"),
        tokens_out=tokens_out or values.total_tokens(usage, "completion_tokens"),
        read_artifacts=partial(read_artifacts, [file.path]),
    )
    session = get_str(document, "session_id")
    return [Trajectory(file.path, [trial], session=session, children=_children(file))]


def join(files: list[ImportedFile], _: TaskSets) -> list[ImportedFile]:
    """Fold continuations and subagents into the trajectory that they belong to."""
    trajectories = [file for file in files if isinstance(file, Trajectory)]
    # Other arms may use the same session ids, so an id holds only within its folder.
    parents = {(file.path.parent, child): file for file in trajectories for child in file.children}
    by_session = {(file.path.parent, file.session): file for file in trajectories}
    children: dict[Trajectory, list[Trajectory]] = defaultdict(list)
    for child in sorted(trajectories, key=lambda file: (len(file.path.name), file.path)):
        folder = child.path.parent
        parent = parents.get((folder, child.path)) or parents.get((folder, child.session))
        if continued := re.fullmatch(r"(.+)-cont-\d+", child.session):
            parent = by_session.get((folder, continued[1]), parent)
        if parent and parent is not child:
            children[parent].append(child)
    for parent, direct in children.items():
        indirect = [file for child in direct for file in children.get(child, [])]
        paths = [file.path for file in (parent, *direct, *indirect)]
        parent.trials[0].read_artifacts = partial(read_artifacts, paths)
    folded = {child for direct in children.values() for child in direct}
    return [file for file in files if file not in folded]


def read_artifacts(paths: Sequence[Path]) -> TrialArtifacts:
    """Read a trajectory, followed by its continuations and the agents that it started."""
    files = [InputFile(path) for path in paths]
    transcripts = list(filter(None, map(_transcript, files)))
    if not transcripts:
        return TrialArtifacts()
    first, *later = transcripts
    first.steps += [step for transcript in later for step in transcript.steps]
    return TrialArtifacts(first, get_str(get_dict(files[0].json, "info"), "submission"))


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
        text = json_access.content_text(message.get("content"))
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
                    matches[0].result = json_access.content_text(result.get("content"))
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
        arguments = json_access.tool_arguments(function.get("arguments"))
        calls.append(ToolCall(get_str(call, "id"), name, arguments))
    for part in _content_parts(message, "tool_use"):
        calls.append(ToolCall(get_str(part, "id"), get_str(part, "name"), get_dict(part, "input")))
    if calls:
        return calls
    # Older agents write their one command into the text.
    block = _BASH_BLOCK.search(text)
    command = get_str(message, "action") or (block[1] if block else "")
    return [ToolCall("", "bash", {"command": command})] if command else []


def _transcript(file: InputFile) -> Transcript | None:
    is_session = "type" in file.object
    return read_transcript(file.text) if is_session else transcript_in(file.object)


def _arm(transcript: Transcript, config: Json) -> arms.ImportedArm:
    limits = {key: get_dict(config, "agent").get(key) for key in ("step_limit", "cost_limit")}
    efforts = [step.effort for step in transcript.steps if step.effort]
    recorded = {
        "harness_version": None if transcript.version == "unknown" else transcript.version,
        "effort": efforts[0] if efforts else None,
    }
    return arms.arm_from_settings(
        transcript.agent,
        transcript.model or "",
        arms.options("budget", limits),
        arms.options("options", get_dict(config, "model", "model_kwargs")),
        Conditions.from_values(recorded),
    )


def _children(file: InputFile) -> list[str | Path]:
    names = [get_str(file.object, "continued_trajectory_ref")]
    sessions = []
    for part in json_access.nested_dicts(file.object.get("steps")):
        for subagent in get_dicts(part.get("subagent_trajectory_ref")):
            names.append(get_str(subagent, "trajectory_path"))
            sessions.append(get_str(subagent, "session_id"))
    return [*filter(None, sessions), *(file.path.parent / name for name in names if name)]


def _task_from_path(path: Path) -> str:
    """Return the file's name, or its trial's folder if it is just called "trajectory"."""
    name = re.sub(r"(\.traj)?\.jsonl?$|\.traj$", "", path.name)
    folders = [folder.name for folder in path.parents if folder.name != "agent"]
    return folders[0] if name == "trajectory" else name


def _stop(info: Json) -> Stop | None:
    status = get_str(info, "exit_status")
    if reason := re.search(r"exit_\w+", status):
        return _STOPS.get(reason[0], "crashed")
    if status == "LimitsExceeded":
        limits = get_dict(info, "config", "agent")
        if 0 < get_int(limits, "step_limit") <= get_int(get_dict(info, "model_stats"), "api_calls"):
            return "turn_limit"
        return "cost_limit" if limits.get("cost_limit") else None
    if status.lower() == "submitted":
        return "finished"
    return values.stop_for(status) if status else None
