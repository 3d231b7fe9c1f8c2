"""Several sources as one. Tasks are matched by their content where it is known, else by id."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Sequence

from fairtrial.features.results.source import ArmInfo, Source, TaskInfo, Trial
from fairtrial.output.format import format_list
from fairtrial.records.manifest import run_number

# These vary between identical runs, or do not change a result.
_INCIDENTAL = ("system_prompt", "tools", "models_served", "efforts_sent", "machine.packages.genai")


def rename_arms(source: Source, name: str) -> Source:
    """A source's only arm takes the name; several take it as a prefix."""
    names = {old: f"{name}/{old}" if len(source.arms) > 1 else name for old in source.arms}
    arms = {
        names[old]: dataclasses.replace(info, name=names[old]) for old, info in source.arms.items()
    }
    trials = [trial._replace(arm=names[trial.arm]) for trial in source.trials]
    return dataclasses.replace(source, arms=arms, trials=trials, manifest=None)


def merge(sources: Sequence[Source]) -> Source:
    if len(sources) == 1:
        return sources[0]
    arms: dict[str, ArmInfo] = {}
    tasks: dict[str, TaskInfo] = {}
    trials: list[Trial] = []
    counts, pooled = Counter[tuple[str, str]](), dict[str, None]()
    warnings = [warning for source in sources for warning in source.warnings]
    for source, arm_names in zip(sources, _arm_names(sources), strict=True):
        for old, name in arm_names.items():
            info = dataclasses.replace(source.arms[old], name=name)
            if earlier := arms.get(name):
                pooled[name] = None
                info = dataclasses.replace(
                    earlier,
                    run=f"{earlier.run}+{info.run}" if earlier.run and info.run else None,
                    discarded_usd=earlier.discarded_usd + info.discarded_usd,
                    discarded_complete=earlier.discarded_complete and info.discarded_complete,
                )
            arms[name] = info
        task_names = _add_tasks(source, tasks)
        for trial in source.trials:
            counts[key := (arm_names[trial.arm], task_names[trial.task])] += 1
            trials.append(trial._replace(arm=key[0], task=key[1], trial=counts[key]))
    if pooled:
        warnings.append(
            f"Found in several sources, whose results count as repeated trials: {format_list(pooled)}."
        )
    weighted = [source.weights for source in sources if source.weights]
    agree = all(weights == weighted[0] for weights in weighted)
    if not agree:
        warnings.append("The sources weigh their categories differently, so no weights are used.")
    stops = [source.stop for source in sources if source.stop]
    return Source(
        format_list((source.name for source in sources), 3),
        arms,
        tasks,
        trials,
        weighted[0] if weighted and agree else {},
        list(dict.fromkeys(warnings)),
        stop=max(stops, key=lambda look: look.difference.level, default=None),
        unfinished=any(source.unfinished for source in sources),
        ungraded=[trial for source in sources for trial in source.ungraded],
    )


def _arm_names(sources: Sequence[Source]) -> list[dict[str, str]]:
    """Arms that share a name are one only if their conditions agree; else each gets a suffix."""
    variants: dict[str, list[tuple[object, str]]] = defaultdict(list)
    chosen: list[dict[str, str]] = []
    for number, source in enumerate(sources, 1):
        chosen.append({})
        for name, info in source.arms.items():
            facts = {k: v for k, v in info.conditions.items() if not k.startswith(_INCIDENTAL)}
            suffix = run_number(info.run or "") or str(number)
            if facts not in (known for known, _ in variants[name]):
                taken = suffix in (used for _, used in variants[name])
                variants[name].append((facts, f"{suffix}.{number}" if taken else suffix))
            chosen[-1][name] = next(used for known, used in variants[name] if known == facts)
    return [
        {name: f"{name}@{suffix}" if variants[name][1:] else name for name, suffix in found.items()}
        for found in chosen
    ]


def _add_tasks(source: Source, tasks: dict[str, TaskInfo]) -> dict[str, str]:
    by_hash, names = {info.hash: name for name, info in tasks.items() if info.hash}, {}
    for old, info in source.tasks.items():
        name = by_hash.get(info.hash or "", old)
        if name in tasks and info.hash and tasks[name].hash not in (None, info.hash):
            name = f"{old}@{info.hash.rpartition(':')[2][:6]}"
        known = tasks.get(name, info)
        tasks[name] = TaskInfo(*(ours or theirs for ours, theirs in zip(known, info, strict=True)))
        names[old] = name
    return names
