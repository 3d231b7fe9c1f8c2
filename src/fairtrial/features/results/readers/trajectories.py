"""Read one trial's trajectory: ATIF, mini-swe-agent, SWE-agent or Claude Code. None has a grade."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from fairtrial.features.results.conditions import Conditions
from fairtrial.features.results.readers import arms, values
from fairtrial.features.results.readers.base import (
    ImportedArm,
    ImportedFile,
    ImportedTrial,
    InputFile,
)
from fairtrial.features.results.readers.transcripts import read_transcript, transcript_in
from fairtrial.features.results.source import TrialArtifacts
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str, nested_dicts
from fairtrial.records.attempt import Stop
from fairtrial.records.transcript import Transcript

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


def join(files: list[ImportedFile], _: Sequence[Collection[str]]) -> list[ImportedFile]:
    """Fold continuations and subagents into the trajectory that they belong to."""
    trajectories = [file for file in files if isinstance(file, Trajectory)]
    parents = {child: parent for parent in trajectories for child in parent.children}
    by_session = {trajectory.session: trajectory for trajectory in trajectories}
    children: dict[Trajectory, list[Trajectory]] = defaultdict(list)
    for child in sorted(trajectories, key=lambda file: (len(file.path.name), file.path)):
        parent = parents.get(child.path) or parents.get(child.session)
        if continued := re.fullmatch(r"(.+)-cont-\d+", child.session):
            parent = by_session.get(continued[1], parent)
        if parent and parent is not child and parent.path.parent == child.path.parent:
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


def _transcript(file: InputFile) -> Transcript | None:
    is_session = "type" in file.object
    return read_transcript(file.text) if is_session else transcript_in(file.object)


def _arm(transcript: Transcript, config: Json) -> ImportedArm:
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
    for part in nested_dicts(file.object.get("steps")):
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
