"""The manifest, with the arms side by side."""

from dataclasses import dataclass

from fairtrial.features.report.overview import Overview
from fairtrial.output.format import UNKNOWN
from fairtrial.records.manifest import Manifest

MOST_ARMS = 5
# Any other field may hold a prompt, a command or an address.
_SHAREABLE = (
    *("model", "provider", "effort", "efforts_sent"),
    *("harness", "harness_version", "config_hash", "solve_rate", "edit_format", "budget."),
    *(
        "envelope.cpus.",
        "envelope.memory.",
        "envelope.timeout",
        "envelope.disk",
        "envelope.processes",
    ),
    *("sandbox.kind", "sandbox.enforced.", "machine.", "grader.version", "grader.user_model"),
)


@dataclass(frozen=True)
class Conditions:
    """A row is a field's name, then a value for each arm, or the one value that they share."""

    arms: list[str]
    different: list[list[str]]
    same: list[list[str]]


def compared(overview: Overview, redact: bool) -> Conditions:
    found, names = overview.comparison, [arm.name for arm in overview.card.arms]
    pair = [found.baseline.name, found.candidate.name] if found else names[:1]
    names = list(dict.fromkeys(pair + names * (len(names) <= MOST_ARMS)))
    infos, table = [overview.table.source.arms[name] for name in names], Conditions(names, [], [])
    for key in dict.fromkeys(key for info in infos for key in info.conditions):
        values = [info.conditions.get(key, "unset" if info.run else UNKNOWN) for info in infos]
        is_same = len(set(values)) == 1
        if redact and not any(key == k or (k[-1] == "." and key.startswith(k)) for k in _SHAREABLE):
            values = [value if value in ("unset", UNKNOWN) else "withheld" for value in values]
        (table.same if is_same else table.different).append(
            [key, *(values[:1] if is_same else values)]
        )
    return table


def contract(manifest: Manifest | None) -> list[list[str]]:
    if not manifest:
        return []
    terms, totals = manifest.contract, manifest.totals
    ended = f"to {totals.ended:%Y-%m-%d %H:%M} UTC" if totals.ended else "UTC, and has not ended"
    return [
        ["ran", f"{totals.started:%Y-%m-%d %H:%M} {ended}"],
        ["question", terms.estimand],
        ["metric", terms.metric],
        ["trials", f"{terms.trials} of each arm at each task, with seed {terms.seed}"],
        ["order", terms.order],
        ["retries", terms.retries],
        ["stopping", "early, once the result is settled" if terms.stop_early else "at the end"],
        ["suite", manifest.suite.hash],
        ["revision", manifest.suite.revision or UNKNOWN],
    ]
