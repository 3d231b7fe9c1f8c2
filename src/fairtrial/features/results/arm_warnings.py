"""Warnings about single arms: trouble in their trials, and settings that were not honoured."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from fairtrial.features.results.conditions import Conditions
from fairtrial.features.results.source import Trial
from fairtrial.features.results.table import ResultsTable, TrialTest
from fairtrial.gateway.prices import same_model
from fairtrial.output.format import format_list, plural
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.records.arm import Arm

_MAX_SEPARATE_WARNINGS = 3


class _Trouble(NamedTuple):
    """Something to count in an arm's trials, with what to say of one arm and of many."""

    code: WarningCode
    applies: TrialTest
    one_arm: str
    many_arms: str


_TROUBLES = (
    _Trouble(
        WarningCode.ANSWER_REACHABLE,
        lambda row: "answer_reachable" in row.flags,
        "{arm} could read a copy of the fix in {trials} (answer_reachable), so its rate may be "
        "too high.",
        "Could read a copy of the fix (answer_reachable), so their rates may be too high",
    ),
    _Trouble(
        WarningCode.FLAGGED_PASSES,
        lambda row: bool(row.flags) and row.resolved and row.is_suspect,
        "{arm} has flags on {count} of its passes; `fairtrial audit` shows the evidence.",
        "Passes with flags, whose evidence `fairtrial audit` shows",
    ),
    _Trouble(
        WarningCode.INFRASTRUCTURE_FAULTS,
        lambda row: row.lost_to_infrastructure,
        "{arm} lost {count} of {total} to infrastructure; they count as unresolved.",
        "Trials lost to infrastructure, which count as unresolved",
    ),
    _Trouble(
        WarningCode.CRASHES,
        lambda row: row.stop == "crashed" and not row.resolved,
        "{arm} crashed in {count} of {total}; `fairtrial trials show` says why.",
        "Trials that crashed, for reasons that `fairtrial trials show` gives",
    ),
    _Trouble(
        WarningCode.MODEL_NEVER_ANSWERED,
        lambda row: row.during == "model" and not (row.metering and row.metering.usage.requests),
        "{arm} timed out in {trials} before its model had answered once.",
        "Trials that timed out before the model had answered once",
    ),
)
_UNKNOWN_COST = _Trouble(
    WarningCode.COST_INCOMPLETE,
    lambda row: row.whole_cost is None,
    "The cost of {arm} is unknown or incomplete in {count} of {total}.",
    "Trials whose cost is unknown or incomplete",
)


def trial_warnings(table: ResultsTable, names: Sequence[str]) -> Iterator[CodedWarning]:
    """Warn of what went wrong in the trials of these arms."""
    arms = table.source.arms
    if simulated := sorted(name for name in names if arms[name].harness == "simulated"):
        text = f"Simulated, not real agents: {format_list(simulated)}."
        yield CodedWarning(WarningCode.SIMULATED, text)
    rows = {name: table.arms[name].rows for name in names}
    for trouble in _TROUBLES:
        yield from _trouble_warnings(trouble, rows)
    # An arm whose source gives no costs at all needs no warning that some are missing.
    priced = [name for name in names if any(row.cost_usd or row.metering for row in rows[name])]
    yield from _trouble_warnings(_UNKNOWN_COST, {name: rows[name] for name in priced})
    for name in names:
        if any(row.metering and row.metering.self_reported for row in rows[name]):
            text = f"{name} used a login: its usage and faults are self-reported, not metered."
            yield CodedWarning(WarningCode.LOGIN_USED, text)
        yield from mismatch_warnings(name, arms[name].conditions)


def _trouble_warnings(
    trouble: _Trouble, rows: Mapping[str, Sequence[Trial]]
) -> Iterator[CodedWarning]:
    counts = {name: sum(map(trouble.applies, rows[name])) for name in rows}
    affected = [name for name in rows if counts[name]]
    if len(affected) > _MAX_SEPARATE_WARNINGS:
        affected.sort(key=lambda name: -counts[name] / len(rows[name]))
        shares = format_list(f"{name} ({counts[name]} of {len(rows[name])})" for name in affected)
        yield CodedWarning(trouble.code, f"{trouble.many_arms}: {shares}.")
        return
    for name in affected:
        trials = plural(counts[name], "trial")
        total = plural(len(rows[name]), "trial")
        text = trouble.one_arm.format(arm=name, count=counts[name], trials=trials, total=total)
        yield CodedWarning(trouble.code, text)


def arm_warnings(name: str, arm: Arm, observed: Mapping[str, set[str]]) -> list[str]:
    """Return the mismatches that the gateway has seen so far, for a run that is under way."""
    conditions = Conditions.from_values({"model": arm.model, "effort": arm.effort, **observed})
    return [warning.text for warning in mismatch_warnings(name, conditions)]


def mismatch_warnings(arm: str, conditions: Conditions) -> Iterator[CodedWarning]:
    """Warn where the gateway saw another model or effort than an arm asked for."""
    model = conditions.text_of("model")
    served = conditions.observed("models_served")
    others = [name for name in served if model and not same_model(model, name)]
    if others:
        also = "also " if len(others) < len(served) else ""
        text = f"{arm} asked for {model}, and was {also}served {format_list(others)}."
        yield CodedWarning(WarningCode.MODEL_MISMATCH, text)
    effort = conditions.text_of("effort")
    sent = conditions.text_of("efforts_sent")
    if effort and sent and sent != effort:
        text = f"{arm} asked for effort {effort}, but its requests carried effort: {sent}."
        yield CodedWarning(WarningCode.EFFORT_MISMATCH, text)
