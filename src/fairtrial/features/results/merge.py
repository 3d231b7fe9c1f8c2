"""Merge several sources into one: pool their like arms, and pair their tasks."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from fairtrial.features.results.conditions import Conditions
from fairtrial.features.results.source import ArmInfo, Source, TaskInfo, Trial
from fairtrial.output.format import format_list
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.records.manifest import run_number


def rename_arms(source: Source, name: str) -> Source:
    """Return a source whose only arm has this name, or whose arms have it as a prefix."""
    names = {old: f"{name}/{old}" if len(source.arms) > 1 else name for old in source.arms}
    arms = {names[old]: replace(arm, name=names[old]) for old, arm in source.arms.items()}
    trials = [trial._replace(arm=names[trial.arm]) for trial in source.trials]
    return replace(source, arms=arms, trials=trials, manifest=None)


def merge(sources: Sequence[Source]) -> Source:
    """Return one source. Like arms of one name are pooled; tasks match by content, else by id."""
    if len(sources) == 1:
        return sources[0]
    arms: dict[str, ArmInfo] = {}
    tasks: dict[str, TaskInfo] = {}
    trials: list[Trial] = []
    trial_counts: Counter[tuple[str, str]] = Counter()
    pooled: list[str] = []
    for source, arm_names in zip(sources, _arm_names(sources), strict=True):
        for old_name, name in arm_names.items():
            if name in arms:
                pooled.append(name)
                arms[name] = _pool(arms[name], source.arms[old_name])
            else:
                arms[name] = replace(source.arms[old_name], name=name)
        task_names = _add_tasks(source, tasks)
        for trial in source.trials:
            arm = arm_names[trial.arm]
            task = task_names[trial.task]
            trial_counts[arm, task] += 1
            trials.append(trial._replace(arm=arm, task=task, trial=trial_counts[arm, task]))
    warnings = [warning for source in sources for warning in source.warnings]
    if pooled:
        names = format_list(dict.fromkeys(pooled))
        text = f"Found in several sources, whose results count as repeated trials: {names}."
        text += " Adding runs until there is a verdict gives more false ones than is stated."
        warnings.append(CodedWarning(WarningCode.ARMS_POOLED, text))
    all_weights = [source.weights for source in sources if source.weights]
    weights = all_weights[0] if all_weights else {}
    if any(other != weights for other in all_weights):
        weights = {}
        text = "The sources weigh their categories differently, so no weights are used."
        warnings.append(CodedWarning(WarningCode.WEIGHTS_UNUSED, text))
    stops = [source.early_stop for source in sources if source.early_stop]
    return Source(
        name=format_list((source.name for source in sources), 3),
        arms=arms,
        tasks=tasks,
        trials=trials,
        weights=weights,
        warnings=list(dict.fromkeys(warnings)),
        early_stop=max(stops, key=lambda stop: stop.difference.level, default=None),
        unfinished=any(source.unfinished for source in sources),
        level=max((source.level for source in sources if source.level), default=None),
        ungraded=[trial for source in sources for trial in source.ungraded],
    )


def _pool(first: ArmInfo, second: ArmInfo) -> ArmInfo:
    """Return one arm for the results of two. If either was dropped, so is the whole."""
    alphas = [arm.alpha_if_dropped for arm in (first, second) if arm.alpha_if_dropped]
    return replace(
        first,
        run=f"{first.run}+{second.run}" if first.run and second.run else None,
        discarded_usd=first.discarded_usd + second.discarded_usd,
        discarded_complete=first.discarded_complete and second.discarded_complete,
        alpha_if_dropped=min(alphas, default=None),
    )


def _arm_names(sources: Sequence[Source]) -> list[dict[str, str]]:
    """Return each source's new arm names: with a suffix, where one name has unlike conditions."""
    variants: dict[str, dict[Conditions, str]] = defaultdict(dict)
    suffixes: list[dict[str, str]] = [{} for _ in sources]
    for index, source in enumerate(sources):
        for name, arm in source.arms.items():
            conditions = Conditions(c for c in arm.conditions.all if not c.traits.is_incidental)
            suffix = run_number(arm.run or "") or str(index + 1)
            if suffix in variants[name].values():
                suffix += f".{index + 1}"
            suffixes[index][name] = variants[name].setdefault(conditions, suffix)
    return [
        {name: f"{name}@{by_arm[name]}" if len(variants[name]) > 1 else name for name in by_arm}
        for by_arm in suffixes
    ]


def _add_tasks(source: Source, tasks: dict[str, TaskInfo]) -> dict[str, str]:
    """Add a source's tasks to those merged so far, and return their new names."""
    name_by_hash = {task.hash: name for name, task in tasks.items() if task.hash}
    names = {}
    for old_name, task in source.tasks.items():
        name = name_by_hash.get(task.hash or "", old_name)
        if name in tasks and task.hash and tasks[name].hash not in (None, task.hash):
            name = f"{old_name}@{task.hash.rpartition(':')[2][:6]}"
        earlier = tasks.get(name, task)
        tasks[name] = TaskInfo(*(old or new for old, new in zip(earlier, task, strict=True)))
        names[old_name] = name
    return names
