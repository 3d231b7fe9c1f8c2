"""Which results are one arm, and what it is called."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairtrial.features.results.readers.base import ImportedArm, ImportedFile
from fairtrial.features.results.source import ArmInfo
from fairtrial.output.format import format_list


def rename(name: str, readings: Sequence[ImportedFile]) -> None:
    """A path's only arm takes the name; several take it as a prefix."""
    results = [result for reading in readings for result in reading.results]
    graded = [result for result in results if result.resolved is not None] or results
    systems = {result.system.key: result.system for result in graded}
    for key, old in systems.items():
        new, origin = (
            (f"{name}/{old.info.name}", old.origin) if len(systems) > 1 else (name, Path(name))
        )
        systems[key] = ImportedArm(dataclasses.replace(old.info, name=new), origin)
    for result in graded:
        result.system = systems[result.system.key]


def arms_of(readings: Sequence[ImportedFile]) -> dict[object, ArmInfo]:
    """By each system's key. Arms that would share a name are told apart by a number."""
    systems = {r.system.key: r.system for reading in readings for r in reading.results}
    namesakes: dict[object, list[ImportedArm]] = defaultdict(list)
    for system in systems.values():
        namesakes[system.info.name, system.origin].append(system)
    fullest = {key: _fullest(s, namesakes[s.info.name, s.origin]) for key, s in systems.items()}
    distinct = {system.key: system.info for system in fullest.values()}
    shared, seen = Counter(info.name for info in distinct.values()), Counter[str]()
    for key, info in distinct.items():
        seen[info.name] += 1
        if shared[info.name] > 1:
            distinct[key] = dataclasses.replace(info, name=f"{info.name}@{seen[info.name]}")
    return {key: distinct[system.key] for key, system in fullest.items()}


def _fullest(system: ImportedArm, namesakes: Sequence[ImportedArm]) -> ImportedArm:
    """To say less is not to differ, unless what goes unsaid is a setting left at its default."""
    own = system.info.conditions.items()
    fuller = [
        other
        for other in namesakes
        if own < other.info.conditions.items()
        and (
            system.origin or dict(other.info.conditions.items() - own).keys() == {"harness_version"}
        )
    ]
    return fuller[0] if len(fuller) == 1 else system


def about_arms(readings: Sequence[ImportedFile], arms: dict[object, ArmInfo]) -> Iterator[str]:
    """What was pooled, and what was kept apart."""
    runs: dict[str, dict[Path, set[object]]] = defaultdict(lambda: defaultdict(set))
    for reading in readings:
        for result in reading.results:
            if result.resolved is not None:
                runs[arms[result.system.key].name][reading.path].add((result.dataset, result.task))
    pooled = [
        f"{name} ({format_list(_distinct_parts([*tasks]), 2)})"
        for name, tasks in runs.items()
        if len(set().union(*tasks.values())) < sum(map(len, tasks.values()))
    ]
    if pooled:
        yield f"Several runs count as trials of one arm: {format_list(pooled)}. NAME=PATH parts them."
    namesakes: dict[str, dict[str, ArmInfo]] = defaultdict(dict)
    for info in arms.values():
        if info.name in runs:
            namesakes[info.name.rpartition("@")[0] or info.name][info.name] = info
    for infos in (infos for infos in namesakes.values() if len(infos) > 1):
        facts = [info.conditions for info in infos.values()]
        fields = sorted({f for c in facts for f in c if len({o.get(f) for o in facts}) > 1})
        files = _distinct_parts([next(iter(runs[name])) for name in infos])
        why = f", as they differ in {format_list(fields, 4)}" if fields else ""
        yield (
            f"Kept apart{why}: "
            f"{format_list(f'{n} (from {f})' for n, f in zip(infos, files, strict=True))}."
        )


def _distinct_parts(paths: Sequence[Path]) -> list[str]:
    """Each path's first part that is not the same in all of them."""
    columns = (parts for parts in zip(*(p.parts for p in paths), strict=False) if len({*parts}) > 1)
    return list(next(columns, [path.name for path in paths]))
