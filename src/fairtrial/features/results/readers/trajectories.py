"""One trial's trajectory: ATIF, mini-swe-agent, SWE-agent or Claude Code. None holds a grade."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from fairtrial.features.results.readers import names, values
from fairtrial.features.results.readers.base import ImportedFile, ImportedTrial, InputFile
from fairtrial.features.results.readers.transcripts import read_transcript, transcript_in
from fairtrial.features.results.source import TrialArtifacts
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str, nested
from fairtrial.records.attempt import Stop
from fairtrial.records.transcript import Transcript

# SWE-agent's, which it also writes as "submitted (exit_cost)".
_EXITS: dict[str, Stop] = {
    "exit_cost": "cost_limit",
    "exit_context": "token_limit",
    "exit_api": "provider_error",
    "exit_environment_error": "sandbox_error",
    "exit_total_execution_time": "timeout",
    "exit_command_timeout": "timeout",
    "exit_forfeit": "finished",
    "exit_command": "finished",
}


def _transcript(file: InputFile) -> Transcript | None:
    is_session = "type" in file.object
    return read_transcript(file.text) if is_session else transcript_in(file.object)


def claims(file: InputFile) -> bool:
    return _transcript(file) is not None


def read(file: InputFile) -> list[ImportedFile]:
    document, transcript = file.object, _transcript(file) or Transcript()
    info, totals = get_dict(document, "info"), get_dict(document, "final_metrics")
    stats, config = get_dict(info, "model_stats"), get_dict(info, "config")
    limits = {key: get_dict(config, "agent").get(key) for key in ("step_limit", "cost_limit")}
    facts = names.options("budget", limits) | names.options(
        "options", get_dict(config, "model", "model_kwargs")
    )
    facts |= {"harness_version": transcript.version} if transcript.version != "unknown" else {}
    if effort := next((step.effort for step in transcript.steps if step.effort), None):
        facts["effort"] = effort
    usage = [
        u
        for m in get_dicts(document.get("messages"))
        if (u := get_dict(m, "extra", "response", "usage"))
    ]
    name = re.sub(r"(\.traj)?\.jsonl?$|\.traj$", "", file.path.name)
    result = ImportedTrial(
        names.known(transcript.agent, transcript.model or "", facts),
        get_str(document, "instance_id")
        or (name if name != "trajectory" else _folder_of(file.path)),
        None,
        id=get_str(document, "session_id") or None,
        stop=_stop(get_str(info, "exit_status"), stats, limits),
        # A model with no known price is given a cost of zero.
        cost_usd=values.amount(stats.get("instance_cost") or totals.get("total_cost_usd")) or None,
        tokens_in=get_int(totals, "total_prompt_tokens")
        or get_int(stats, "tokens_sent")
        or values.whole(values.total(part.get("prompt_tokens") for part in usage)),
        tokens_out=get_int(totals, "total_completion_tokens")
        or get_int(stats, "tokens_received")
        or values.whole(values.total(part.get("completion_tokens") for part in usage)),
        work=partial(work_in, [file.path]),
    )
    inner = [
        ref
        for part in nested(document.get("steps"))
        for ref in get_dicts(part.get("subagent_trajectory_ref"))
    ]
    beside = [
        get_str(document, "continued_trajectory_ref"),
        *(get_str(r, "trajectory_path") for r in inner),
    ]
    parts = [get_str(ref, "session_id") for ref in inner] + [
        str(file.path.parent / n) for n in beside if n
    ]
    return [ImportedFile(file.path, [result], is_part=True, parts=[*filter(None, parts)])]


def work_in(paths: Sequence[Path]) -> TrialArtifacts:
    """A trajectory, followed by its continuations and the agents that it started."""
    files = [InputFile(path) for path in paths]
    if not (found := [*filter(None, map(_transcript, files))]):
        return TrialArtifacts()
    found[0].steps += [step for later in found[1:] for step in later.steps]
    return TrialArtifacts(found[0], get_str(get_dict(files[0].json, "info"), "submission"))


def _folder_of(path: Path) -> str:
    return next(folder.name for folder in path.parents if folder.name != "agent")


def _stop(status: str, stats: Json, limits: Json) -> Stop | None:
    if reason := re.search(r"exit_\w+", status):
        return _EXITS.get(reason[0], "crashed")
    if status == "LimitsExceeded":
        is_turns = get_int(stats, "api_calls") >= get_int(limits, "step_limit") > 0
        if is_turns:
            return "turn_limit"
        return "cost_limit" if limits["cost_limit"] else None
    if status.lower() == "submitted":
        return "finished"
    return values.stop_for(status) if status else None
