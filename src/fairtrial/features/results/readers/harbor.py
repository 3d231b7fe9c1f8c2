"""Read a Harbor job: a result.json of totals, and a folder with a result.json for each trial."""

from collections import defaultdict
from functools import partial
from pathlib import Path

from fairtrial.features.results.conditions import Conditions
from fairtrial.features.results.readers import arms, trajectories, values
from fairtrial.features.results.readers.base import (
    ImportedFile,
    ImportedTrial,
    InputFile,
    read_patch,
)
from fairtrial.features.results.source import TaskInfo, TrialArtifacts
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_int, get_str
from fairtrial.grading.rewards import main_reward
from fairtrial.output.format import format_list, plural
from fairtrial.output.warnings import WarningCode

_RESULT = "result.json"
_JOB_KEYS = {"n_total_trials", "stats"}
_TRIAL_KEYS = {"task_name", "trial_name"}
_CANCELLED = "CancelledError"
_GRADER_ERRORS = ("Verifier", "RewardFile")
# These keys of an agent's config are read separately, or change only the scheduling.
_NOT_SETTINGS = ("name", "model_name", "kwargs", "env", "n_concurrent", "concurrency_group")
_Rows = list[tuple[InputFile, Json]]  # Each trial's result, with the file that holds it.


def read(file: InputFile) -> list[ImportedFile]:
    """Read a job's result file with its trials' files, or a trial's result file."""
    folder = file.path.parent
    if file.object.keys() >= _JOB_KEYS:
        return [_read_job(file, folder, file.object)]
    if not file.object.keys() >= _TRIAL_KEYS:
        return []
    if file.path.name == _RESULT and folder.parent.is_relative_to(file.root):
        return [_read_job(file, folder.parent, {})]  # The job's own file is missing.
    return [_read_trials(file, folder, {}, [(file, file.object)])]


def _read_job(file: InputFile, folder: Path, job: Json) -> ImportedFile:
    rows = []
    for trial_file in map(InputFile, sorted(folder.glob(f"*/{_RESULT}"))):
        if trial_file.json is None:
            fix = "Copy it again, or remove its trial."
            raise trial_file.error("is empty, or is not JSON", fix)
        if trial_file.object.keys() >= _TRIAL_KEYS:
            rows.append((trial_file, trial_file.object))
    rows = rows or [(file, row) for row in get_dicts(job.get("trial_results"))]
    imported = _read_trials(file, folder, job, rows) if rows else _read_totals(file, job)
    if rows and file.path.name == _RESULT:
        imported.covers = folder
    planned = get_int(job, "n_total_trials")
    imported.expect(planned, "job")
    imported.unfinished = len(imported.trials) < planned
    if retries := get_int(get_dict(job, "stats"), "n_retries"):
        text = f"Harbor discarded {plural(retries, 'attempt')}, whose cost is not counted."
        imported.warn(WarningCode.COST_INCOMPLETE, f"{folder.name}: {text}")
    return imported


def _read_trials(file: InputFile, folder: Path, job: Json, rows: _Rows) -> ImportedFile:
    imported = ImportedFile(file.path)
    is_graded = not all(get_dict(row, "config", "verifier").get("disable") for _, row in rows)
    by_eval = defaultdict(list)
    versions = defaultdict(set)
    rewards = []
    cancelled = []
    for trial_file, row in rows:
        if _exception(row) == _CANCELLED:
            cancelled.append(get_str(row, "trial_name"))
            continue
        rewards.append(_reward(trial_file, row))
        trial = _trial(trial_file, row, rewards[-1])
        if not is_graded:
            trial.resolved = None
        imported.trials.append(trial)
        by_eval[_eval_key(row)].append(trial)
        version = get_str(get_dict(row, "agent_info"), "version")
        if version not in ("", "unknown"):
            versions[trial.arm].add(version)
    # A trial whose set-up failed knows no version, and must stay in its arm.
    for trial in imported.trials:
        if trial.arm in versions:
            shared = Conditions.from_values({"harness_version": versions[trial.arm]})
            trial.arm = arms.ImportedArm(trial.arm.name, trial.arm.conditions | shared)
    if cancelled:
        text = f"{folder.name}: cancelled, and not counted: {format_list(cancelled, 3)}."
        imported.warn(WarningCode.UNGRADED_TRIALS, text)
    imported.warnings += values.partial_credit(folder.name, rewards)
    for key, trials in by_eval.items():
        mean = _mean(get_dict(job, "stats", "evals", key))
        imported.check_rate(f"{folder.name} ({key})", mean, trials)
    return imported


def _exception(row: Json) -> str:
    """Return the name of the exception of a trial, or else of the first step that had one."""
    for part in (row, *get_dicts(row.get("step_results"))):
        if name := get_str(get_dict(part, "exception_info"), "exception_type"):
            return name
    return ""


def _reward(file: InputFile, row: Json) -> float | None:
    rewards = get_dict(row, "verifier_result", "rewards")
    task = get_str(row, "task_name")
    if len(rewards) > 1 and "reward" not in rewards:
        cause = f"task {task} has the rewards {format_list(rewards)}, and none is called reward"
        raise file.error(cause, values.GIVE_A_TABLE)
    return values.parse_reward(file, main_reward(rewards), task)


def _trial(file: InputFile, row: Json, reward: float | None) -> ImportedTrial:
    exception = _exception(row)
    is_grader_error = exception.startswith(_GRADER_ERRORS) or (reward is None and not exception)
    times = get_dict(row, "agent_execution")
    agent_result = get_dict(row, "agent_result")
    step_results = [get_dict(step, "agent_result") for step in get_dicts(row.get("step_results"))]
    usage = [agent_result] if agent_result else step_results
    trial = ImportedTrial(
        _arm(row),
        values.task_id(file, row, "task_name"),
        values.is_full(reward),
        id=f"{get_str(row, 'id')} {get_str(row, 'trial_name')}" if get_str(row, "id") else None,
        dataset=get_str(row, "source") or None,
        task_info=TaskInfo(get_str(row, "task_checksum") or None),
        stop=values.stop_for(exception) if exception and not is_grader_error else "finished",
        grade="grader_error" if is_grader_error and not reward else None,
        seconds=values.seconds_between(times.get("started_at"), times.get("finished_at")),
        cost_usd=values.total(usage, "cost_usd"),
        tokens_in=values.total_tokens(usage, "n_input_tokens"),
        tokens_out=values.total_tokens(usage, "n_output_tokens"),
    )
    if row is file.object:  # Only a trial with a file of its own has a folder.
        message = get_str(get_dict(row, "exception_info"), "exception_message")
        trial.read_artifacts = partial(_artifacts, file.path.parent, message)
    values.restore_exported(trial, get_dict(agent_result, "metadata", "fairtrial"))
    return trial


def _arm(row: Json) -> arms.ImportedArm:
    """Return the arm of the agent's whole config. Harbor's own totals pool a model's efforts."""
    config = get_dict(row, "config")
    agent = get_dict(config, "agent")
    settings = [
        arms.options("options", get_dict(agent, "kwargs")),
        arms.options("agent", {k: v for k, v in agent.items() if v and k not in _NOT_SETTINGS}),
    ]
    for name, value in get_dict(agent, "env").items():
        if "EFFORT" in name:
            variable = {"effort": value}
        else:
            # A variable may hold a key under any name.
            variable = {name: value if "THINKING" in name else arms.short_hash(value)}
        settings.append(arms.options("env", variable))
    limits = {}
    for key, value in (*config.items(), *get_dict(config, "environment").items()):
        is_scaled = key.endswith(("_multiplier", "_policy")) and value not in (None, 1, "auto")
        is_override = key.startswith("override_") or key == "type"
        if is_scaled or (is_override and value):
            limits[key] = value
    info = get_dict(row, "agent_info")
    model = get_str(agent, "model_name") or get_str(get_dict(info, "model_info"), "name")
    harness = get_str(info, "name") or get_str(agent, "name")
    return arms.arm_from_settings(harness, model, *settings, arms.options("envelope", limits))


def _eval_key(row: Json) -> str:
    """Return the key under which the job's totals count a trial."""
    info = get_dict(row, "agent_info")
    model = get_str(get_dict(info, "model_info"), "name")
    dataset = get_str(row, "source") or "adhoc"
    return "__".join(filter(None, [get_str(info, "name"), model, dataset]))


def _mean(totals: Json) -> float | None:
    means = [values.amount(metric.get("mean")) for metric in get_dicts(totals.get("metrics"))]
    stated_means = [mean for mean in means if mean is not None]
    return stated_means[0] if stated_means else None


def _artifacts(folder: Path, detail: str) -> TrialArtifacts:
    paths = sorted(set(folder.glob("**/agent/trajectory*.json")), key=lambda p: (len(p.name), p))
    patches = list(folder.glob("a*/**/patch.diff"))  # In agent/ or artifacts/.
    patch = read_patch(patches[0]) if patches else ""
    return trajectories.read_artifacts(paths)._replace(detail=detail, patch=patch)


def _read_totals(file: InputFile, job: Json) -> ImportedFile:
    """Read trials from a job's file alone, which names each under its reward or its exception."""
    imported = ImportedFile(file.path)
    for key, totals in get_dict(job, "stats", "evals").items():
        rewards = _group_by_trial(get_dict(main_reward(get_dict(totals, "reward_stats"))))
        exceptions = _group_by_trial(get_dict(totals, "exception_stats"))
        harness, *model, dataset = key.split("__") if "__" in key else (key, "")
        arm = arms.named_arm("/".join([harness, *model]), harness, "__".join(model))
        arm = arm._replace(origin=file.path)
        trials = []
        for name in rewards | exceptions:
            exception = exceptions.get(name)
            if exception == _CANCELLED:
                continue
            resolved = values.is_full(values.parse_reward(file, rewards.get(name), name))
            trial = ImportedTrial(arm, name.rpartition("__")[0] or name, resolved, dataset=dataset)
            if exception and not exception.startswith(_GRADER_ERRORS):
                trial.stop = values.stop_for(exception)
            trials.append(trial)
        imported.trials += trials
        imported.check_rate(key, _mean(get_dict(totals)), trials)
    if imported.trials:
        text = (
            f"{file.path.name} came without its trials' folders, so costs are unknown, task names "
            "may be cut short, and a model's efforts cannot be told apart."
        )
        imported.warn(WarningCode.COST_INCOMPLETE, text)
    else:
        text = f"{file.path.parent.name} holds no finished trial."
        imported.warn(WarningCode.MISSING_RESULTS, text)
    return imported


def _group_by_trial(groups: Json) -> dict[str, str]:
    """Invert a mapping from each group to its trials' names."""
    lists = {group: names for group, names in groups.items() if isinstance(names, list)}
    return {str(name): group for group, names in lists.items() for name in names}
