"""Gather what a plan rests on: the suite, the arms, and what earlier runs measured."""

import contextlib
import statistics
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fairtrial.agents.registry import harness_named
from fairtrial.errors import FairtrialError
from fairtrial.features.gate.related_runs import same_agent
from fairtrial.features.plan.planner import Expense, Planner
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.table import ArmTable, ResultsTable, on_shared_tasks
from fairtrial.features.run.design import category_weights, empty_results_table
from fairtrial.output.progress import Progress
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.project import Project
from fairtrial.records.arm import Arm
from fairtrial.records.manifest import RunSelection
from fairtrial.running.arms import arm_entry, choose_arms, resolve_arm
from fairtrial.running.machine import capacity_for
from fairtrial.selection.choose import choose_tasks
from fairtrial.stats.planning import ALIKE, UNLIKE, Noise, measured_noise

RECENT_RUNS = 20
MIN_TASKS_FOR_NOISE = 20  # A smaller pilot gives costs, but says too little of how arms differ.
EarlierRun = dict[str, ArmTable]  # Its results, under the names that its agents have today.


def make_planner(
    project: Project,
    names: Sequence[str],
    globs: Sequence[str],
    jobs: int | None,
    progress: Progress,
) -> tuple[Planner, int]:
    """Return a planner for the named arms, and the number of tasks that match the globs."""
    config = project.config
    arms = choose_arms(config, names)
    tasks = choose_tasks(project, RunSelection(tasks=tuple(globs)), progress)
    earlier_runs = list(_earlier_runs(project, arms))
    compared = list(arms)[:2]
    criteria = config.settings.gate
    if criteria and criteria.baseline in arms and criteria.candidate in arms:
        compared = [criteria.baseline, criteria.candidate]
    noise = _latest_noise(earlier_runs, compared)
    silent = Progress()
    table = empty_results_table(arms, tasks, category_weights(config, tasks, bool(globs), silent))
    design = table.weighting(np.arange(len(table.tasks)))
    warnings = []
    if table.is_clustered:
        text = (
            f"The tasks amount to {design.effective_clusters:.2g} independent repositories. These "
            "gaps assume that the arms compare alike in each, and the real interval will be wider."
        )
        warnings.append(CodedWarning(WarningCode.FEW_TASKS, text))
    planner = Planner(
        arms={name: _expense(name, arm, earlier_runs) for name, arm in arms.items()},
        noise={"measured": noise} if noise else {"alike": ALIKE, "unlike": UNLIKE},
        jobs=capacity_for(list(arms.values()), jobs, silent).jobs,
        effective_share=round(1 / design.q, 9) / len(tasks),
        warnings=warnings,
    )
    return planner, len(tasks)


def _earlier_runs(project: Project, arms: Mapping[str, Arm]) -> Iterator[EarlierRun]:
    entries = {
        name: arm_entry(resolve_arm(project.config, name, arm, check_keys=False))
        for name, arm in arms.items()
    }
    for run in project.runs.all()[-RECENT_RUNS:]:
        with contextlib.suppress(FairtrialError):
            table = ResultsTable(read_run(run)).unweighted
            stored = run.manifest.arms
            results = {}
            for name, entry in entries.items():
                if matches := [other for other in stored if same_agent(entry, stored[other])]:
                    results[name] = table.arms[name if name in matches else matches[0]]
            yield results


def _latest_noise(runs: Sequence[EarlierRun], compared: Sequence[str]) -> Noise | None:
    """Measure the noise in the latest run that repeated enough tasks with both arms."""
    for run in reversed(runs):
        sides = [run[name] for name in compared if name in run]
        if len(sides) == 2 and sides[0] is not sides[1]:
            first, second = on_shared_tasks(sides[0].counts, sides[1].counts)
            repeated = np.minimum(first.trials, second.trials) >= 2
            if repeated.sum() >= MIN_TASKS_FOR_NOISE:
                trials = first.trials[repeated]
                return measured_noise(first.shares[repeated], second.shares[repeated], trials)
    return None


def _expense(name: str, arm: Arm, runs: Sequence[EarlierRun]) -> Expense:
    trials = [trial for run in runs if name in run for trial in run[name].rows]
    trials = [trial for trial in trials if not trial.lost_to_infrastructure]
    costs = [trial.cost_usd for trial in trials if trial.cost_usd is not None]
    times = [trial.seconds for trial in trials if trial.seconds is not None]
    seconds = statistics.fmean(times) if times else arm.envelope.timeout
    if costs:
        return Expense(statistics.fmean(costs), seconds, measured=True)
    cost_limit = arm.budget.cost_usd if harness_named(arm.harness).apis else 0.0
    return Expense(cost_limit, seconds, measured=False)
