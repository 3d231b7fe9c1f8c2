"""What a run commits to before its first trial: weights, gate criteria and the stopping rule."""

import random
from collections.abc import Mapping, Sequence

import numpy as np

from fairtrial.config.settings import Config
from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.features.gate.protected_tasks import protected_tasks
from fairtrial.features.results.source import ArmInfo, Source, TaskInfo
from fairtrial.features.results.table import ResultsTable
from fairtrial.features.run.rounds import why_no_early_stop
from fairtrial.features.run.swap import why_no_swap_rule
from fairtrial.output.format import format_list, plural
from fairtrial.output.progress import Progress
from fairtrial.records.arm import KNOWN_RESULTS, Arm
from fairtrial.records.gate_criteria import (
    GateCriteria,
    for_changed_instructions,
    with_default_arms,
)
from fairtrial.records.manifest import RunDesign, RunSelection
from fairtrial.records.task import Task
from fairtrial.selection.families import families
from fairtrial.stats import planning
from fairtrial.stats.core import ALPHA
from fairtrial.stats.swap import levels


def category_weights(
    config: Config, tasks: Sequence[Task], is_subset: bool, progress: Progress
) -> dict[str, float]:
    """Return the config's weights, or none if a subset of the tasks lacks a weighted category."""
    weights = config.settings.weights
    categories = {task.facts.category for task in tasks}
    empty = [name for name, weight in weights.items() if weight and name not in categories]
    if empty and is_subset:
        names = format_list(empty)
        progress.note(f"No chosen task is in the category {names}, so this run has no weights.")
        return {}
    if empty:
        cause = f"the category '{empty[0]}' has a weight but no tasks"
        fix = did_you_mean(empty[0], sorted(categories))
        raise config.document.error(("weights", empty[0]), cause, fix)
    unweighted = [task for task in tasks if not weights.get(task.facts.category)]
    if unweighted and any(weights.values()):
        names = format_list(sorted({task.facts.category for task in unweighted}))
        progress.note(
            f"Categories with no weight ({names}) hold {plural(len(unweighted), 'task')}: run, but "
            "left out of pass@1."
        )
    return weights


def empty_results_table(
    arms: Mapping[str, Arm], tasks: Sequence[Task], weights: dict[str, float]
) -> ResultsTable:
    """Return a run's table as it is before any trial."""
    family_of = families(tasks)
    infos = {}
    for task in tasks:
        info = TaskInfo(task.hash, task.facts.category, task.facts.repository)
        infos[task.id] = info._replace(family=family_of.get(task.id))
    arm_infos = {name: ArmInfo(name, harness=arm.harness) for name, arm in arms.items()}
    return ResultsTable(Source("", arm_infos, infos, (), weights))


def design_run(
    config: Config,
    table: ResultsTable,
    selection: RunSelection,
    is_partial: bool,
    progress: Progress,
) -> RunDesign:
    """Return a run's design.

    A partial run has only some of the tasks, or other arms than the config's. The gate criteria
    and the stopping rule were not written for it, so it drops those that do not fit.
    """
    trials = selection.trials or config.settings.trials
    criteria = None if selection.ablate else _gate_criteria(config, table, selection, is_partial)
    if criteria and criteria.compared_k > trials:
        if not is_partial:
            cause = (
                f"{criteria.metric} needs {criteria.compared_k} trials, and this run has {trials}"
            )
            raise config.document.error(("gate", "metric"), cause, "Raise `trials`.")
        criteria = None
    stop_early = config.settings.stop_early
    why_not = why_no_swap_rule if stop_early == "swap" else why_no_early_stop
    obstacle = why_not(table, criteria, trials) if stop_early else None
    if obstacle and not is_partial:
        raise config.document.error(
            ("stop_early",),
            f"stop_early is not allowed here: {obstacle}",
            "Remove it, or change the design: only designs whose error rate is known may stop "
            "early.",
        )
    if obstacle:
        progress.note(f"This run will not stop early: {obstacle}.")
        stop_early = False
    seed = config.settings.seed if selection.seed is None else selection.seed
    if seed is None:
        seed = random.randrange(1_000_000)
    if criteria and not criteria.candidate and not stop_early:
        criteria = None  # Only the stopping rule could have chosen a candidate.
    design = RunDesign(
        trials=trials, seed=seed, choice=selection, bar=criteria, stop_early=bool(stop_early)
    )
    if criteria and criteria.metric:
        design = design.replace(
            metric=f"{criteria.metric}: the chance that so many trials of a task all pass"
        )
    if stop_early == "swap":
        level = round(1 - levels(len(table.arms) - 1).final, 9)
        design = design.replace(stopping_rule="swap", level=level)
    if selection.ablate:
        # Bonferroni's correction, for comparing each of the other arms with the whole file.
        design = design.replace(level=round(1 - ALPHA / (len(table.arms) - 1), 9))
    if text := margin_warning(table, criteria, trials):
        progress.note(f"Warning: {text}")
    return design


def margin_warning(table: ResultsTable, criteria: GateCriteria | None, trials: int) -> str | None:
    """Return a warning if equal arms would probably not meet `no_worse` on so few tasks."""
    if not (criteria and criteria.margin):
        return None
    needed = planning.tasks_for_margin(criteria.margin, planning.UNLIKE.task_variance(trials))
    tasks = round(1 / table.weighting(np.arange(len(table.tasks))).q)
    if tasks >= needed:
        return None
    return (
        f"To show that an equally good candidate is within {100 * criteria.margin:g} points takes "
        f"about {needed:,} tasks, and these amount to {tasks:,}. Expect an inconclusive gate, "
        "unless you widen the margin or mine more."
    )


def _gate_criteria(
    config: Config, table: ResultsTable, selection: RunSelection, is_partial: bool
) -> GateCriteria | None:
    """Return the criteria to freeze with a run, or None if none apply to its arms and tasks."""
    criteria: GateCriteria | None = for_changed_instructions(config.settings.gate)
    if not selection.against:
        criteria = _for_configured_arms(config, table)
    if criteria is None:
        return None
    categories = {name: info.category for name, info in table.source.tasks.items()}
    try:
        protected_tasks(criteria.must_not_regress, categories)
    except FairtrialError as error:
        if is_partial:
            return None
        raise config.document.error(("gate", "must_not_regress"), error.cause, error.fix) from None
    return criteria


def _for_configured_arms(config: Config, table: ResultsTable) -> GateCriteria | None:
    """Return the config's criteria with their arms filled in, if the run has those arms."""
    if not config.settings.gate and not config.settings.stop_early:
        return None
    criteria = config.settings.gate or GateCriteria()
    criteria = criteria.replace(
        baseline=_arm_name(config, "baseline", criteria.baseline),
        candidate=_arm_name(config, "candidate", criteria.candidate),
    )
    # The config's order chooses the baseline, not the order or the choice of this run's arms.
    criteria = with_default_arms(criteria, list(config.arms))
    has_several = config.settings.stop_early == "swap" and len(config.arms) > 2
    if has_several:
        criteria = criteria.replace(baseline=criteria.baseline or next(iter(config.arms)))
    elif config.settings.gate and not (criteria.baseline and criteria.candidate):
        cause = "the gate does not say which arms to compare"
        raise config.document.error(("gate",), cause, "Add `baseline:` and `candidate:`.")
    named = {criteria.baseline, criteria.candidate} - ({None} if has_several else set())
    return criteria if named <= table.arms.keys() else None


def _arm_name(config: Config, key: str, name: str | None) -> str | None:
    """Return the arm that `gate.KEY` names in any letter case, as the config spells it."""
    arms = [*KNOWN_RESULTS, *config.arms]
    if not name or name in arms:
        return name
    for arm in arms:
        if arm.lower() == name.lower():
            return arm
    cause = f"no arm is called '{name}'"
    raise config.document.error(("gate", key), cause, did_you_mean(name, arms))
