"""What a run commits itself to before its first trial: weights, bar and stopping rule."""

import random
from collections.abc import Collection, Sequence

from fairtrial.config.settings import Config
from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.features.gate.protected_tasks import protected_tasks
from fairtrial.features.results.source import ArmInfo, Source, TaskInfo
from fairtrial.features.results.table import ResultsTable
from fairtrial.features.run.early_stopping import why_no_early_stop
from fairtrial.output.format import format_list, plural
from fairtrial.output.progress import Progress
from fairtrial.records.gate_criteria import GateCriteria, with_default_arms
from fairtrial.records.manifest import RunDesign, RunSelection
from fairtrial.records.task import Task


def category_weights(
    config: Config, tasks: Sequence[Task], is_subset: bool, progress: Progress
) -> dict[str, float]:
    weights, present = config.settings.weights, {task.facts.category for task in tasks}
    empty = [name for name, weight in weights.items() if weight and name not in present]
    if empty and is_subset:
        progress.note(
            f"No chosen task is in the category {format_list(empty)}, so this run has no weights."
        )
        return {}
    if empty:
        cause = f"the category '{empty[0]}' has a weight but no tasks"
        raise config.document.error(
            ("weights", empty[0]), cause, did_you_mean(empty[0], sorted(present))
        )
    if any(weights.values()) and (idle := [t for t in tasks if not weights.get(t.facts.category)]):
        kinds = format_list(sorted({task.facts.category for task in idle}))
        progress.note(
            f"Categories with no weight ({kinds}) hold {plural(len(idle), 'task')}: run, but "
            "left out of pass@1."
        )
    return weights


def empty_results_table(
    arms: Collection[str], tasks: Sequence[Task], weights: dict[str, float]
) -> ResultsTable:
    """A run's table before it has any trial."""
    infos = {
        task.id: TaskInfo(task.hash, task.facts.category, task.facts.repository) for task in tasks
    }
    return ResultsTable(Source("", {name: ArmInfo(name) for name in arms}, infos, (), weights))


def design_run(
    config: Config,
    table: ResultsTable,
    selection: RunSelection,
    is_subset: bool,
    progress: Progress,
) -> RunDesign:
    settings, trials, seed = config.settings, selection.trials, selection.seed
    trials, bar = trials or settings.trials, _bar(config, table, is_subset)
    stop_early = settings.stop_early
    if stop_early and (
        why := why_no_early_stop(table, bar or GateCriteria(), trials)
        or (None if bar else "this run has no bar")
    ):
        # A run of other arms, or a short one, is not the trial that the rule was written for.
        if not is_subset:
            fix = (
                "Remove it, or change the design: only designs whose error rate is known may stop "
                "early."
            )
            raise config.document.error(
                ("stop_early",), f"stop_early is not allowed here: {why}", fix
            )
        progress.note(f"This run will not stop early: {why}.")
        stop_early = False
    chosen = next(s for s in (seed, settings.seed, random.randrange(1_000_000)) if s is not None)
    return RunDesign(trials=trials, seed=chosen, choice=selection, bar=bar, stop_early=stop_early)


def _bar(config: Config, table: ResultsTable, is_subset: bool) -> GateCriteria | None:
    bar = config.settings.gate or (GateCriteria() if config.settings.stop_early else None)
    if bar is None:
        return None
    known = ["reference", "noop", *config.arms]
    for key in ("baseline", "candidate"):
        if not (name := getattr(bar, key)):
            continue
        alike = [name] if name in known else [arm for arm in known if arm.lower() == name.lower()]
        if not alike:
            cause = f"no arm is called '{name}'"
            raise config.document.error(("gate", key), cause, did_you_mean(name, known))
        bar = bar.replace(**{key: alike[0]})
    # The config's order chooses the baseline, and a run of its controls is no trial of the bar.
    bar = with_default_arms(bar, list(config.arms))
    if config.settings.gate and not (bar.baseline and bar.candidate):
        cause = "the bar does not say which arms to compare"
        raise config.document.error(("gate",), cause, "Add `baseline:` and `candidate:`.")
    if not {bar.baseline, bar.candidate} <= table.arms.keys():
        return None
    try:
        protected_tasks(
            bar.must_not_regress, {name: info.category for name, info in table.source.tasks.items()}
        )
    except FairtrialError as error:
        if is_subset:
            return None
        raise config.document.error(("gate", "must_not_regress"), error.cause, error.fix) from None
    return bar
