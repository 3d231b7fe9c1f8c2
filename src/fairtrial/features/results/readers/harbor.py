"""A Harbor job: a result.json of totals, and a folder with a result.json for each trial."""

import dataclasses
from collections import defaultdict
from functools import partial
from pathlib import Path

from fairtrial.features.results.readers import names, trajectories, values
from fairtrial.features.results.readers.base import (
    ImportedArm,
    ImportedFile,
    ImportedTrial,
    InputFile,
)
from fairtrial.features.results.source import ArmInfo, TaskInfo, TrialArtifacts
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str
from fairtrial.output.format import format_list, plural
from fairtrial.records.base import digest

RESULT = "result.json"
_GRADER_FAULTS = ("Verifier", "RewardFile")
_SCHEDULING = ("name", "model_name", "kwargs", "env", "n_concurrent", "concurrency_group")


def claims(file: InputFile) -> bool:
    return _is_trial(file.object) or _is_job(file.object)


def _is_trial(found: Json) -> bool:
    return {"task_name", "trial_name"} <= found.keys()


def _is_job(found: Json) -> bool:
    return {"n_total_trials", "stats"} <= found.keys()


def read(file: InputFile) -> list[ImportedFile]:
    job, folder = file.object if _is_job(file.object) else {}, file.path.parent
    if not job and file.path.name == RESULT and folder.parent.is_relative_to(file.root):
        folder = folder.parent  # The job's own file is missing.
    elif not job:
        return [_reading(file, folder, {}, [(file, file.object)])]
    inner = [InputFile(path) for path in sorted(folder.glob(f"*/{RESULT}"))]
    if broken := next((found for found in inner if found.json is None), None):
        raise broken.error("is empty, or is not JSON", "Copy it again, or remove its trial.")
    trials = [(found, found.object) for found in inner if _is_trial(found.object)]
    trials = trials or [(file, row) for row in get_dicts(job.get("trial_results"))]
    reading = _reading(file, folder, job, trials) if trials else _from_totals(file, job)
    reading.covers = folder if trials and file.path.name == RESULT else None
    if planned := get_int(job, "n_total_trials"):
        reading.planned = planned, f"The job planned {plural(planned, 'trial')}"
        reading.unfinished = len(reading.results) < planned
    if retries := get_int(get_dict(job, "stats"), "n_retries"):
        said = f"Harbor discarded {plural(retries, 'attempt')}, whose cost is not counted."
        reading.warnings.append(f"{folder.name}: {said}")
    return [reading]


def _reading(
    file: InputFile, folder: Path, job: Json, trials: list[tuple[InputFile, Json]]
) -> ImportedFile:
    reading, by_eval = ImportedFile(file.path), defaultdict[str, list[ImportedTrial]](list)
    versions, rewards, cancelled = defaultdict[object, set[str]](set), [], []
    for found, row in trials:
        if _error(row) == "CancelledError":
            cancelled.append(get_str(row, "trial_name"))
            continue
        rewards.append(reward := _reward(found, row))
        reading.results.append(result := _result(found, row, reward))
        by_eval[_eval_key(row)].append(result)
        versions[result.system.key] |= {get_str(get_dict(row, "agent_info"), "version")} - {
            "",
            "unknown",
        }
    # A trial whose set-up failed knows no version, and must stay in its arm.
    for result in reading.results:
        if seen := ", ".join(sorted(versions[result.system.key])):
            facts = {**result.system.info.conditions, "harness_version": seen}
            result.system = ImportedArm(dataclasses.replace(result.system.info, conditions=facts))
    if all(get_dict(row, "config", "verifier").get("disable") for _, row in trials):
        for result in reading.results:
            result.resolved = None
    if cancelled:
        reading.warnings.append(
            f"{folder.name}: cancelled, and not counted: {format_list(cancelled, 3)}."
        )
    reading.warnings += values.partial_credit(folder.name, rewards)
    for key, results in by_eval.items():
        published = _mean(get_dict(job, "stats", "evals", key))
        reading.warnings += values.disagreement(f"{folder.name} ({key})", published, results)
    return reading


def _error(row: Json) -> str:
    parts = [row, *get_dicts(row.get("step_results"))]
    return next(
        filter(None, (get_str(get_dict(p, "exception_info"), "exception_type") for p in parts)), ""
    )


def _reward(file: InputFile, row: Json) -> float | None:
    rewards, task = get_dict(row, "verifier_result", "rewards"), get_str(row, "task_name")
    if len(rewards) > 1 and "reward" not in rewards:
        cause = f"task {task} has the rewards {format_list(rewards)}, and none is called reward"
        raise file.error(cause, "Decide what passes, and give a table of arm, task and resolved.")
    return values.reward_of(file, rewards.get("reward", next(iter(rewards.values()), None)), task)


def _result(file: InputFile, row: Json, reward: float | None) -> ImportedTrial:
    error, ran = _error(row), get_dict(row, "agent_execution")
    steps = [get_dict(step, "agent_result") for step in get_dicts(row.get("step_results"))]
    used = [own] if (own := get_dict(row, "agent_result")) else steps
    is_graders = error.startswith(_GRADER_FAULTS) or (reward is None and not error)
    result = ImportedTrial(
        _system(row),
        values.task_in(file, row, "task_name"),
        values.is_full(reward),
        id=f"{get_str(row, 'id')} {get_str(row, 'trial_name')}" if get_str(row, "id") else None,
        dataset=get_str(row, "source") or None,
        about=TaskInfo(get_str(row, "task_checksum") or None),
        stop=values.stop_for(error) if error and not is_graders else "finished",
        grade="grader_error" if is_graders and not reward else None,
        seconds=values.between(ran.get("started_at"), ran.get("finished_at")),
        cost_usd=values.total(part.get("cost_usd") for part in used),
        tokens_in=values.whole(values.total(part.get("n_input_tokens") for part in used)),
        tokens_out=values.whole(values.total(part.get("n_output_tokens") for part in used)),
        work=partial(
            _work, file.path.parent, get_str(get_dict(row, "exception_info"), "exception_message")
        )
        if _is_trial(file.object)
        else None,
    )
    return values.restore(result, get_dict(own, "metadata", "fairtrial"))


def _system(row: Json) -> ImportedArm:
    """By the agent's whole config: Harbor's own totals pool a model's efforts."""
    config, info = get_dict(row, "config"), get_dict(row, "agent_info")
    agent, environment = get_dict(config, "agent"), get_dict(config, "environment")
    facts = names.options("options", get_dict(agent, "kwargs"))
    facts |= names.options("agent", {k: v for k, v in agent.items() if v and k not in _SCHEDULING})
    for name, value in get_dict(agent, "env").items():
        # A variable may hold a key under any name.
        is_effort = "EFFORT" in name or "THINKING" in name
        shown = value if is_effort else f"#{digest(value)[:8]}"
        facts |= names.options("env", {"effort" if "EFFORT" in name else name: shown})
    limits = {
        key: value
        for key, value in (*config.items(), *environment.items())
        if (value not in (None, 1, "auto") and key.endswith(("_multiplier", "_policy")))
        or (value and (key.startswith("override_") or key == "type"))
    }
    model = get_str(agent, "model_name") or get_str(get_dict(info, "model_info"), "name")
    harness = get_str(info, "name") or get_str(agent, "name")
    return names.known(harness, model, facts | names.options("envelope", limits))


def _eval_key(row: Json) -> str:
    info = get_dict(row, "agent_info")
    parts = (
        get_str(info, "name"),
        get_str(get_dict(info, "model_info"), "name"),
        get_str(row, "source") or "adhoc",
    )
    return "__".join(filter(None, parts))


def _mean(totals: Json) -> float | None:
    means = (values.amount(metric.get("mean")) for metric in get_dicts(totals.get("metrics")))
    return next((mean for mean in means if mean is not None), None)


def _work(folder: Path, detail: str) -> TrialArtifacts:
    paths = sorted({*folder.glob("**/agent/trajectory*.json")}, key=lambda p: (len(p.name), p))
    patch = next(folder.glob("a*/**/patch.diff"), None)
    return trajectories.work_in(paths)._replace(
        detail=detail, patch=InputFile(patch).text if patch else ""
    )


def _from_totals(file: InputFile, job: Json) -> ImportedFile:
    """A job's file names each trial under its reward or its error."""
    reading = ImportedFile(file.path)
    for key, totals in get_dict(job, "stats", "evals").items():
        by_reward = get_dict(totals, "reward_stats")
        scored = _by_name(get_dict(by_reward, "reward" if len(by_reward) != 1 else min(by_reward)))
        errors = _by_name(get_dict(totals, "exception_stats"))
        harness, *model, dataset = key.split("__") if "__" in key else (key, "")
        system = ImportedArm(
            ArmInfo.stated("/".join([harness, *model]), "__".join(model), harness), file.path
        )
        results = [
            ImportedTrial(
                system,
                name.rpartition("__")[0] or name,
                values.is_full(values.reward_of(file, scored.get(name), name)),
                dataset=dataset,
                stop=None
                if not error or error.startswith(_GRADER_FAULTS)
                else values.stop_for(error),
            )
            for name in scored | errors
            if (error := errors.get(name)) != "CancelledError"
        ]
        reading.results += results
        reading.warnings += values.disagreement(key, _mean(get_dict(totals)), results)
    reading.warnings.append(
        f"{file.path.name} came without its trials' folders, so costs are unknown, task names may "
        "be cut short, and a model's efforts cannot be told apart."
        if reading.results
        else f"{file.path.parent.name} holds no finished trial."
    )
    return reading


def _by_name(groups: Json) -> dict[str, str]:
    return {
        str(name): key for key, group in groups.items() if isinstance(group, list) for name in group
    }
