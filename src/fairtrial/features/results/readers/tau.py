"""Read tau-bench's list of trials, and tau2-bench's simulations."""

import re
from functools import partial

from fairtrial.features.results.readers import arms, values
from fairtrial.features.results.readers.base import ImportedFile, ImportedTrial, InputFile
from fairtrial.features.results.readers.trajectories import steps_from_messages
from fairtrial.features.results.source import TaskInfo, TrialArtifacts
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str
from fairtrial.records.attempt import Stop
from fairtrial.records.base import digest
from fairtrial.records.transcript import Transcript

_STOPS: dict[str, Stop] = {
    "user_stop": "finished",
    "agent_stop": "finished",
    "max_steps": "turn_limit",
    "timeout": "timeout",
    "context_window_exceeded": "token_limit",
    "too_many_errors": "crashed",
    "agent_error": "crashed",
    "unexpected_error": "crashed",
    "user_error": "provider_error",
    "infrastructure_error": "provider_error",
}


def read(file: InputFile) -> list[ImportedFile]:
    """Read the results of either version."""
    keys = file.first_row.keys()
    if isinstance(file.json, list) and {"task_id", "reward"} <= keys and "arm" not in keys:
        return [_read_tau1(file)]
    if "simulations" in file.object or "agent_info" in get_dict(file.json, "info"):
        return [_read_tau2(file)]
    return []


def _read_tau1(file: InputFile) -> ImportedFile:
    rows = get_dicts(file.json)
    arm = arms.arm_from_path(file.path)  # The file names no model.
    domain = _tau1_domain(rows)
    file_hash = digest(file.text)
    trials = []
    rewards = []
    for number, row in enumerate(rows):
        task = values.task_id(file, row, "task_id")
        rewards.append(values.parse_reward(file, row.get("reward"), task))
        error = get_str(get_dict(row, "info"), "error")
        definition = get_dict(row, "info", "task")
        trial = ImportedTrial(
            arm,
            task,
            values.is_full(rewards[-1]),
            id=f"{file_hash} {number}",
            dataset=domain,
            task_info=TaskInfo(digest(definition) if definition else None),
            stop=values.stop_for(error[:200]) if error else None,
            read_artifacts=partial(_artifacts, get_dicts(row.get("traj"))),
        )
        trials.append(trial)
    return ImportedFile(file.path, trials, values.partial_credit(file.path.name, rewards))


def _tau1_domain(rows: list[Json]) -> str | None:
    """Return the domain, which only the title of the agent's policy shows."""
    for row in rows:
        for policy in get_dicts(row.get("traj"))[:1]:
            if title := re.match(r"(?i)# (\w+) agent policy", get_str(policy, "content")):
                return title[1].lower()
    return None


def _read_tau2(file: InputFile) -> ImportedFile:
    info = get_dict(file.json, "info")
    environment = get_dict(info, "environment_info")
    domain = get_str(environment, "domain_name")
    arm = _tau2_arm(file, info)
    folder = file.path.with_name("simulations")
    rows = get_dicts(file.object.get("simulations"))
    rows = rows or [InputFile(path).object for path in sorted(folder.glob("*.json"))]
    tasks = get_dicts(file.object.get("tasks"))
    hashes = {str(task.get("id")): digest(task, environment.get("policy")) for task in tasks}
    is_graded = any(get_dict(row, "reward_info") for row in rows)
    imported = ImportedFile(file.path, covers=folder if folder.is_dir() else None)
    rewards = []
    for row in rows:
        task = values.task_id(file, row, "task_id")
        rewards.append(values.parse_reward(file, get_dict(row, "reward_info").get("reward"), task))
        messages = get_dicts(row.get("messages"))
        replies = [message for message in messages if message.get("role") == "assistant"]
        # The opening greeting is scripted, and has no usage.
        usage = [get_dict(reply, "usage") for reply in replies if reply.get("usage")]
        trial = ImportedTrial(
            arm,
            task,
            values.is_full(rewards[-1]) if is_graded else None,
            id=f"{domain} {task} {get_str(row, 'id')}" if get_str(row, "id") else None,
            dataset=domain or None,
            task_info=TaskInfo(hashes.get(task)),
            stop=_STOPS.get(get_str(row, "termination_reason")),
            seconds=values.amount(row.get("duration")),
            cost_usd=values.amount(row.get("agent_cost")) or None,
            tokens_in=values.total_tokens(usage, "prompt_tokens"),
            tokens_out=values.total_tokens(usage, "completion_tokens"),
            read_artifacts=partial(_artifacts, messages),
        )
        imported.trials.append(trial)
    imported.warnings += values.partial_credit(file.path.name, rewards)
    imported.expect(len(hashes) * get_int(info, "num_trials"), "run")
    return imported


def _tau2_arm(file: InputFile, info: Json) -> arms.ImportedArm:
    agent = get_dict(info, "agent_info")
    user = get_dict(info, "user_info")
    settings = arms.options("options", get_dict(agent, "llm_args"))
    settings |= arms.options("budget", {"turns": info.get("max_steps")})
    # The simulated user decides how each conversation goes, so it is a part of the grader.
    grader = {"user_model": user.get("llm"), "user": user.get("implementation")}
    settings |= arms.options("grader", grader)
    if effort := get_str(get_dict(info, "audio_native_config"), "reasoning_effort"):
        settings |= arms.options("options", {"effort": effort})
    harness = get_str(agent, "implementation")
    if model := get_str(agent, "llm"):
        return arms.arm_from_settings(harness, model, settings)
    return arms.arm_from_path(file.path, harness, "", settings)


def _artifacts(messages: list[Json]) -> TrialArtifacts:
    return TrialArtifacts(Transcript(steps=steps_from_messages(messages)))
