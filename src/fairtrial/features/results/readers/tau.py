"""tau-bench's list of trials, and tau2-bench's simulations."""

import re
from functools import partial

from fairtrial.features.results.readers import names, values
from fairtrial.features.results.readers.base import (
    ImportedArm,
    ImportedFile,
    ImportedTrial,
    InputFile,
)
from fairtrial.features.results.readers.transcripts import steps_of
from fairtrial.features.results.source import TaskInfo, TrialArtifacts
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str
from fairtrial.output.format import plural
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


def claims(file: InputFile) -> bool:
    is_first = isinstance(file.json, list) and {"task_id", "reward"} <= file.first.keys()
    is_second = "simulations" in file.object or "agent_info" in get_dict(file.json, "info")
    return (is_first and "arm" not in file.first) or is_second


def read(file: InputFile) -> list[ImportedFile]:
    return [_first(file) if isinstance(file.json, list) else _second(file)]


def _work(messages: object) -> TrialArtifacts:
    return TrialArtifacts(Transcript(steps=steps_of(get_dicts(messages))))


def _first(file: InputFile) -> ImportedFile:
    """The file names neither its model nor its domain; the agent's policy shows the domain."""
    rows, system, results, rewards = get_dicts(file.json), names.placed(file.path), [], []
    policies = (get_str(said, "content") for row in rows for said in get_dicts(row.get("traj"))[:1])
    domains = (re.match(r"# (\w+) agent policy", policy, re.I) for policy in policies)
    domain, content = (
        next((found[1].lower() for found in domains if found), None),
        digest(file.text),
    )
    for number, row in enumerate(rows):
        task, error = values.task_in(file, row, "task_id"), get_str(get_dict(row, "info"), "error")
        rewards.append(values.reward_of(file, row.get("reward"), task))
        asked = get_dict(row, "info", "task")
        results.append(
            ImportedTrial(
                system,
                task,
                values.is_full(rewards[-1]),
                id=f"{content} {number}",
                dataset=domain,
                about=TaskInfo(digest(asked) if asked else None),
                stop=values.stop_for(error[:200]) if error else None,
                work=partial(_work, row.get("traj")),
            )
        )
    return ImportedFile(file.path, results, values.partial_credit(file.path.name, rewards))


def _second(file: InputFile) -> ImportedFile:
    info, rows = get_dict(file.json, "info"), get_dicts(file.object.get("simulations"))
    folder = file.path.with_name("simulations")
    rows = rows or [InputFile(path).object for path in sorted(folder.glob("*.json"))]
    system, environment = _system(file, info), get_dict(info, "environment_info")
    tasks = {
        str(task.get("id")): digest(task, environment.get("policy"))
        for task in get_dicts(file.object.get("tasks"))
    }
    reading, rewards = ImportedFile(file.path, covers=folder if folder.is_dir() else None), []
    is_graded = any(get_dict(row, "reward_info") for row in rows)
    for row in rows:
        task, messages = values.task_in(file, row, "task_id"), get_dicts(row.get("messages"))
        rewards.append(values.reward_of(file, get_dict(row, "reward_info").get("reward"), task))
        # The opening greeting is scripted, and has no usage.
        usage = [
            get_dict(m, "usage")
            for m in messages
            if m.get("role") == "assistant" and m.get("usage")
        ]
        reading.results.append(
            ImportedTrial(
                system,
                task,
                values.is_full(rewards[-1]) if is_graded else None,
                id=get_str(row, "id") or None,
                dataset=get_str(environment, "domain_name") or None,
                about=TaskInfo(tasks.get(task)),
                stop=_STOPS.get(get_str(row, "termination_reason")),
                seconds=values.amount(row.get("duration")),
                cost_usd=values.amount(row.get("agent_cost")) or None,
                tokens_in=values.whole(values.total(u.get("prompt_tokens") for u in usage)),
                tokens_out=values.whole(values.total(u.get("completion_tokens") for u in usage)),
                work=partial(_work, messages),
            )
        )
    reading.warnings += values.partial_credit(file.path.name, rewards)
    if planned := len(tasks) * get_int(info, "num_trials"):
        reading.planned = planned, f"The run planned {plural(planned, 'trial')}"
    return reading


def _system(file: InputFile, info: Json) -> ImportedArm:
    agent, user = get_dict(info, "agent_info"), get_dict(info, "user_info")
    facts = names.options("options", get_dict(agent, "llm_args"))
    facts |= names.options("budget", {"turns": info.get("max_steps")})
    # The simulated user decides how each conversation goes, so it is a part of the grader.
    facts |= names.options(
        "grader", {"user_model": user.get("llm"), "user": user.get("implementation")}
    )
    if effort := get_str(get_dict(info, "audio_native_config"), "reasoning_effort"):
        facts["effort"] = effort
    harness, model = get_str(agent, "implementation"), get_str(agent, "llm")
    return (
        names.known(harness, model, facts) if model else names.placed(file.path, harness, **facts)
    )
