"""Warnings about the evidence and about single arms, which scorecards and comparisons share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fairtrial.features.results.conditions import SENT_SETTINGS, Conditions
from fairtrial.features.results.measures import Measures
from fairtrial.features.results.setup_use import mcp_warnings
from fairtrial.features.results.source import ArmInfo, Source, Trial
from fairtrial.features.results.table import ResultsTable, TrialTest
from fairtrial.gateway.prices import same_model
from fairtrial.output.format import confidence, format_list, percent, plural
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.records.arm import Arm
from fairtrial.records.attempt import NOT_RECORDED
from fairtrial.records.manifest import InterimAnalysis, run_number
from fairtrial.stats.core import Ints

_ENOUGH_TASKS = 10
_UNEQUAL_TOKENS_RATIO = 2
_UNEVEN_TRIALS_RATIO = 1.1
_MAX_UNEVEN_ARMS_SHOWN = 5
_LONG_TASK_NAME = 40
_MAX_SEPARATE_WARNINGS = 3


class _Trouble(NamedTuple):
    """Something to count in an arm's trials, with what to say of one arm and of many."""

    code: WarningCode
    applies: TrialTest
    one_arm: str
    many_arms: str


_REGRESSIONS_UNCHECKED = _Trouble(
    WarningCode.REGRESSIONS_UNCHECKED,
    lambda row: row.may_hide_regression,
    "In {trials}, the passing patch of {arm} was not fully checked for regressions, as the tests "
    'were cut short. `{regrade} --reason "cut short"` tries again; raise `tests.envelope` if need '
    "be.",
    'Passes not fully checked for regressions, which `{regrade} --reason "cut short"` tries again',
)
_REGRESSIONS_NARROWED = _Trouble(
    WarningCode.REGRESSIONS_NARROWED,
    lambda row: row.was_narrowed,
    "In {trials}, the passing patch of {arm} was checked only against the tests nearest to it, as "
    "the suite takes longer than `tests.regression_time`. To run them all: "
    '`{regrade} --whole-suite --reason "before deciding"`.',
    "Passes that were checked only against the nearest tests, until you run "
    '`{regrade} --whole-suite --reason "before deciding"`',
)
_TROUBLES = (
    _REGRESSIONS_UNCHECKED,
    _REGRESSIONS_NARROWED,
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
    _Trouble(
        WarningCode.REPLIES_TRUNCATED,
        lambda row: "truncated_reply" in row.events,
        "{arm} had replies cut off at the output limit in {count} of {total}, which may lower its "
        "rate.",
        "Trials with replies that were cut off at the output limit",
    ),
    _Trouble(
        WarningCode.REFUSALS,
        lambda row: "refusal" in row.events,
        "The model of {arm} refused to answer in {count} of {total}.",
        "Trials in which the model refused to answer",
    ),
    _Trouble(
        WarningCode.HELD_BY_CAP,
        lambda row: "held_by_cap" in row.events,
        "A cap kept parallel requests of {arm} waiting in {count} of {total}, so its times are "
        "longer than they would be. Its timeout allowed for the wait.",
        "Trials whose times are longer because a cap kept parallel requests waiting",
    ),
)
_UNKNOWN_COST = _Trouble(
    WarningCode.COST_INCOMPLETE,
    lambda row: row.whole_cost is None,
    "The cost of {arm} is unknown or incomplete in {count} of {total}.",
    "Trials whose cost is unknown or incomplete",
)


def evidence_warnings(
    table: ResultsTable, names: Sequence[str], tasks: Ints
) -> Iterator[CodedWarning]:
    """Yield the source's own warnings, then those about these arms on these tasks."""
    yield from table.warnings
    if stop := table.source.early_stop:
        yield CodedWarning(WarningCode.STOPPED_EARLY, _describe_stop(stop))
    if table.tasks:
        yield from _few_tasks_warning(table, tasks)
    counts = {name: table.arms[name].counts for name in names if table.arms[name].rows}
    counts = {name: each for name, each in counts.items() if name not in table.source.dropped}
    if counts and not table.source.unfinished:
        trials = {name: float(counts[name].trials.mean()) for name in counts}
        fewest = min(trials, key=lambda name: trials[name])
        most = max(trials, key=lambda name: trials[name])
        if trials[most] > _UNEVEN_TRIALS_RATIO * trials[fewest]:
            text = (
                f"{most} has {trials[most]:.3g} trials a task and {fewest} has "
                f"{trials[fewest]:.3g}. That is fair only if no trial was left out for its result."
            )
            yield CodedWarning(WarningCode.UNEVEN_TRIALS, text)
    yield from _trial_warnings(table, names)


def _describe_stop(stop: InterimAnalysis) -> str:
    level = confidence(1 - stop.difference.level)
    effect = f"Intervals are at {level} to match, and evidence on single tasks is thin."
    if stop.outcome == "clear":
        bias = "A run stops when its gap looks large, so the true gap is probably smaller."
        return f"The run stopped early, as the result was clear. {effect} {bias}"
    if stop.leader:  # Only the rule for swaps names one.
        reason = "the candidate is unlikely to be shown better. That does not show it to be worse."
        return f"Stopped: {reason} {effect}"
    return f"The run stopped early, as going on was unlikely to give a verdict. {effect}"


def _trial_warnings(table: ResultsTable, names: Sequence[str]) -> Iterator[CodedWarning]:
    """Warn of what went wrong in the trials of these arms."""
    arms = table.source.arms
    if simulated := sorted(name for name in names if arms[name].harness == "simulated"):
        text = f"Simulated, not real agents: {format_list(simulated)}."
        yield CodedWarning(WarningCode.SIMULATED, text)
    rows = {name: table.arms[name].rows for name in names}
    for trouble in _TROUBLES:
        yield from _trouble_warnings(trouble, rows, table.source)
    # An arm whose source gives no costs at all needs no warning that some are missing.
    priced = [name for name in names if any(row.cost_usd or row.metering for row in rows[name])]
    yield from _trouble_warnings(_UNKNOWN_COST, {name: rows[name] for name in priced}, table.source)
    for name in names:
        if any(row.metering and row.metering.self_reported for row in rows[name]):
            text = f"{name} used a login: its usage and faults are self-reported, not metered."
            yield CodedWarning(WarningCode.LOGIN_USED, text)
        yield from mismatch_warnings(name, arms[name].conditions)
        yield from mcp_warnings(table, name)


def regression_check_warnings(source: Source) -> Iterator[CodedWarning]:
    """Warn of the arms with passes whose check for regressions was cut short or narrowed."""
    rows: dict[str, list[Trial]] = {name: [] for name in source.arms}
    for trial in source.trials:
        rows[trial.arm].append(trial)
    for trouble in (_REGRESSIONS_UNCHECKED, _REGRESSIONS_NARROWED):
        yield from _trouble_warnings(trouble, rows, source)


def _trouble_warnings(
    trouble: _Trouble, rows: Mapping[str, Sequence[Trial]], source: Source
) -> Iterator[CodedWarning]:
    regrade = f"fairtrial regrade {run_number(source.manifest.id) if source.manifest else 'RUN'}"
    needs_a_run = "{regrade}" in trouble.one_arm and not source.manifest
    which_run = " RUN is the run that these results came from." if needs_a_run else ""
    counts = {name: sum(map(trouble.applies, rows[name])) for name in rows}
    affected = [name for name in rows if counts[name]]
    if len(affected) > _MAX_SEPARATE_WARNINGS:
        affected.sort(key=lambda name: -counts[name] / len(rows[name]))
        shares = format_list(f"{name} ({counts[name]} of {len(rows[name])})" for name in affected)
        text = f"{trouble.many_arms.format(regrade=regrade)}: {shares}."
        yield CodedWarning(trouble.code, text + which_run)
        return
    for name in affected:
        trials = plural(counts[name], "trial")
        total = plural(len(rows[name]), "trial")
        text = trouble.one_arm.format(
            arm=name, count=counts[name], trials=trials, total=total, regrade=regrade
        )
        yield CodedWarning(trouble.code, text + which_run)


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
    limits = conditions.observed("output_limits_sent")
    if NOT_RECORDED in limits and len(limits) > 1:
        text = (
            f"Some trials of {arm} were run by an earlier fairtrial, which may have sent another "
            "output limit or temperature. Start a new run to have them all alike."
        )
        yield CodedWarning(WarningCode.REQUESTS_DIFFER, text)
    effort = conditions.text_of("effort")
    sent = conditions.text_of("efforts_sent")
    if effort and sent and sent != effort:
        text = f"{arm} asked for effort {effort}, but its requests carried effort: {sent}."
        yield CodedWarning(WarningCode.EFFORT_MISMATCH, text)


def _few_tasks_warning(table: ResultsTable, tasks: Ints) -> Iterator[CodedWarning]:
    weighting = table.weighting(tasks)
    # Rounded down to two places, so that 1.999 never reads as enough for a verdict.
    amount = int(100 * weighting.effective_clusters + 1e-6) / 100
    if amount < _ENOUGH_TASKS:
        ending = "" if amount == 1 else "s"
        units = f"task{ending}" if weighting.clusters is None else f"group{ending} of tasks"
        effect = "Intervals are wide" if weighting.gives_verdict else "A verdict needs at least 2"
        text = f"The evidence amounts to only {amount:g} independent {units}. {effect}."
        yield CodedWarning(WarningCode.FEW_TASKS, text)


def coverage_warnings(table: ResultsTable) -> Iterator[CodedWarning]:
    """Warn of arms whose rates cover only some of the tasks."""
    partial = [name for name, arm in table.arms.items() if len(arm.counts.tasks) < len(table.tasks)]
    # A run of ours that is unfinished, or that dropped an arm, has said so already.
    partial = [name for name in partial if name not in table.source.dropped]
    if partial and not (table.source.unfinished and table.source.manifest):
        sizes = {name: sum(map(len, table.missing_and_extra_tasks(name))) for name in table.arms}
        uneven = sorted((name for name in sizes if sizes[name]), key=lambda name: -sizes[name])
        for name in uneven[:_MAX_UNEVEN_ARMS_SHOWN]:
            yield CodedWarning(WarningCode.UNEVEN_TASKS, _describe_coverage(table, name))
        if rest := format_list(uneven[_MAX_UNEVEN_ARMS_SHOWN:]):
            text = f"These have missing or extra tasks too, which `--json` names: {rest}."
            yield CodedWarning(WarningCode.UNEVEN_TASKS, text)
    for name in partial:
        if absent := table.missing_categories(table.arms[name].counts.tasks):
            text = f"{name} has no result in the weighted category {absent[0]}"
            effect = "its rate is not the workload's"
            yield CodedWarning(WarningCode.CATEGORY_MISSING, f"{text}, so {effect}.")


def _describe_coverage(table: ResultsTable, name: str) -> str:
    missing, extra = table.missing_and_extra_tasks(name)
    common = len(table.common_tasks)
    text = f"{name} has results for {common - len(missing):,} of {plural(common, 'task')}"
    if extra:
        text += f", and for {len(extra):,} that most arms lack"
    text += ". Its rate covers what it has"
    if 0 < len(missing) < common / 2 and not table.weights:
        counts = table.arms[name].counts
        rate = counts.shares[np.isin(counts.tasks, table.common_tasks)].sum() / common
        text += f"; on the {common:,}, with the missing as failures, it is {percent(rate)}"
    for title, tasks in (("Missing", missing), ("Extra", extra)):
        if tasks:
            text += f". {title}: {format_list(tasks, 3 if len(tasks[0]) < _LONG_TASK_NAME else 1)}"
    return f"{text}."


def token_warning(table: ResultsTable, higher: str, lower: str) -> Iterator[CodedWarning]:
    """Warn if the arm with the higher score also used far more tokens."""
    used, other = (Measures(table, name).mean(lambda row: row.tokens) for name in (higher, lower))
    if used and other and used >= _UNEQUAL_TOKENS_RATIO * other:
        text = f"{higher} scored above {lower} with {used / other:.1f} times the tokens"
        caveat = "an equal budget may close the gap"
        yield CodedWarning(WarningCode.UNEQUAL_TOKENS, f"{text}; {caveat}.")


def request_warnings(arms: Sequence[ArmInfo]) -> Iterator[CodedWarning]:
    """Warn where arms that differ only in their model were sent other settings."""
    differences = []
    for name, words in SENT_SETTINGS.items():
        sent = {arm.name: text for arm in arms if (text := arm.conditions.text_of(name))}
        if len(set(sent.values())) > 1:
            values = format_list(f"{text} for {arm}" for arm, text in sorted(sent.items()))
            differences.append(f"{words} {values}")
    if differences:
        settings = "; ".join(differences)
        text = f"The arms' requests differed ({settings}), which may explain some of the gap."
        yield CodedWarning(WarningCode.REQUESTS_DIFFER, text)
