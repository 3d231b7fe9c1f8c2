"""What two arms differ in, and so what a gap between them can be put down to."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from fairtrial.features.results.source import ArmInfo

Kind = Literal["model", "harness", "infrastructure", "product", "repeat", "unknown"]

_PARTS: dict[str, Kind] = {
    **dict.fromkeys(
        (
            "model",
            "effort",
            "provider",
            "training_cutoff",
            "provider_model",
            "endpoint",
            "solve_rate",
        ),
        "model",
    ),
    **dict.fromkeys(
        ("envelope", "budget", "added_latency", "workers", "sandbox", "machine", "grader"),
        "infrastructure",
    ),
}
# What the gateway saw follows from the settings, so it is listed but decides nothing.
OBSERVED = ("models_served", "efforts_sent", "system_prompt", "tools")


def _part_of(field: str) -> Kind | None:
    return None if field in OBSERVED else _PARTS.get(field.partition(".")[0], "harness")


@dataclass(frozen=True)
class Contrast:
    """`fields` holds the baseline's and the candidate's value of each field that differs."""

    kind: Kind
    fields: dict[str, tuple[str | None, str | None]]
    known: bool
    matched: bool


def contrast(baseline: ArmInfo, candidate: ArmInfo) -> Contrast:
    old, new = baseline.conditions, candidate.conditions
    known = bool(baseline.run and candidate.run)
    # Outside our own runs, a field that one side lacks is unknown, not different.
    fields = {
        key: (old.get(key), new.get(key))
        for key in {**old, **new}
        if old.get(key) != new.get(key) and (known or (key in old and key in new))
    }
    parts = {part for field in fields if (part := _part_of(field))}
    kind: Kind
    if len(parts) > 1:
        kind = "product"
    elif not known and not all(info.model and info.harness for info in (baseline, candidate)):
        kind = "unknown"
    else:
        kind = next(iter(parts), "repeat" if known else "unknown")
    return Contrast(kind, fields, known, known and "infrastructure" not in parts)


def standard_groups(arms: Iterable[ArmInfo]) -> list[list[str]]:
    """Arms that share a harness and every recorded condition, and differ in their model."""
    groups: dict[object, list[ArmInfo]] = defaultdict(list)
    for info in arms:
        if info.harness and (info.model or info.run):
            groups[_only(info.conditions, "harness", "infrastructure")].append(info)
    return [
        [info.name for info in group]
        for group in groups.values()
        if len({_only(info.conditions, "model") for info in group}) > 1
    ]


def _only(conditions: Mapping[str, str], *parts: Kind) -> frozenset[tuple[str, str]]:
    return frozenset(item for item in conditions.items() if _part_of(item[0]) in parts)
