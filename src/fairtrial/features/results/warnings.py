"""Warnings about the evidence as a whole, which scorecards and comparisons share."""

from collections.abc import Iterator, Sequence

import numpy as np

from fairtrial.features.results.arm_warnings import trial_warnings
from fairtrial.features.results.table import ResultsTable
from fairtrial.output.format import format_list, percent, plural
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.stats.core import Ints

_ENOUGH_TASKS = 10
_UNEQUAL_TOKENS_RATIO = 2
_UNEVEN_TRIALS_RATIO = 1.1
_MAX_UNEVEN_ARMS_SHOWN = 5
_LONG_TASK_NAME = 40


def evidence_warnings(
    table: ResultsTable, names: Sequence[str], tasks: Ints
) -> Iterator[CodedWarning]:
    """Yield the source's own warnings, then those about these arms on these tasks."""
    yield from table.warnings
    if stop := table.source.early_stop:
        reason = "going on was unlikely to give a verdict"
        if stop.outcome == "clear":
            reason = "the result was clear"
        text = (
            f"The run stopped early, as {reason}. Intervals are at "
            f"{100 * stop.difference.level:g}% to match, and evidence on single tasks is thin."
        )
        yield CodedWarning(WarningCode.STOPPED_EARLY, text)
    if table.tasks:
        yield from _few_tasks_warning(table, tasks)
    arms_with_trials = [name for name in names if table.arms[name].rows]
    if arms_with_trials and not table.source.unfinished:
        trials = {name: float(table.arms[name].counts.trials.mean()) for name in arms_with_trials}
        fewest = min(trials, key=lambda name: trials[name])
        most = max(trials, key=lambda name: trials[name])
        if trials[most] > _UNEVEN_TRIALS_RATIO * trials[fewest]:
            text = (
                f"{most} has {trials[most]:.3g} trials a task and {fewest} has "
                f"{trials[fewest]:.3g}. That is fair only if no trial was left out for its result."
            )
            yield CodedWarning(WarningCode.UNEVEN_TRIALS, text)
    yield from trial_warnings(table, names)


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
    # An unfinished run of ours has said so already.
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
            text = (
                f"{name} has no result in the weighted category {absent[0]}, so its rate is not "
                "the workload's."
            )
            yield CodedWarning(WarningCode.CATEGORY_MISSING, text)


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


def token_warning(
    higher: str, higher_tokens: float | None, lower: str, lower_tokens: float | None
) -> Iterator[CodedWarning]:
    """Warn if the arm with the higher score also used far more tokens."""
    if higher_tokens and lower_tokens and higher_tokens >= _UNEQUAL_TOKENS_RATIO * lower_tokens:
        text = (
            f"{higher} scored above {lower} with {higher_tokens / lower_tokens:.1f} times the "
            "tokens; an equal budget may close the gap."
        )
        yield CodedWarning(WarningCode.UNEQUAL_TOKENS, text)
