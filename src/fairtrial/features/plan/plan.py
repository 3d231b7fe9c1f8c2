"""Before spending: what the suite can detect, and at what cost, going by earlier runs."""

import contextlib
import dataclasses
import statistics
from collections.abc import Mapping, Sequence

import numpy as np

from fairtrial.agents.registry import harness_named
from fairtrial.errors import FairtrialError
from fairtrial.features.gate.related_runs import same_agent
from fairtrial.features.plan.planner import Expense, Plan, Planner
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.source import Trial
from fairtrial.features.results.table import ResultsTable, pair
from fairtrial.features.run.design import category_weights, empty_results_table
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.arm import Arm
from fairtrial.records.manifest import ArmEntry, RunSelection
from fairtrial.running.arms import arm_entry, choose_arms, resolve_arm
from fairtrial.running.machine import capacity_for
from fairtrial.selection.choose import choose_tasks
from fairtrial.stats.planning import ALIKE, UNLIKE, Noise, measured_noise

# A smaller pilot gives costs, but says too little about how two arms differ.
FEWEST_FOR_NOISE = 20


def plan(
    project: Project,
    arms: Sequence[str] = (),
    *,
    trials: int | None = None,
    tasks: Sequence[str] = (),
    gap: float = 0.1,
    budget: float | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> Plan:
    config, quiet = project.config, Progress()
    chosen = choose_arms(config, arms)
    found = choose_tasks(project, RunSelection(tasks=tuple(tasks)), progress or quiet)
    entries = {
        name: arm_entry(resolve_arm(config, name, arm, check_keys=False))
        for name, arm in chosen.items()
    }
    bar = config.settings.gate
    compared = [
        name for name in ((bar.baseline, bar.candidate) if bar else ()) if name and name in chosen
    ]
    rows, noise = _history(project, entries, compared if len(compared) == 2 else list(chosen)[:2])
    table = empty_results_table(chosen, found, category_weights(config, found, bool(tasks), quiet))
    design = table.design(np.arange(len(table.tasks)))
    planner = Planner(
        {name: _expense(arm, rows[name]) for name, arm in chosen.items()},
        {"measured": noise} if noise else {"alike": ALIKE, "unlike": UNLIKE},
        capacity_for(list(chosen.values()), jobs, quiet).jobs,
        evenness=round(1 / design.q, 9) / len(found),
    )
    warnings = []
    if table.is_clustered:
        warnings.append(
            f"The tasks amount to {design.effective_clusters:.2g} independent repositories. "
            "These gaps assume that the arms compare alike in each, and the real interval "
            "will be wider."
        )
    result = planner.plan(len(found), trials or config.settings.trials, gap, budget)
    return dataclasses.replace(result, warnings=warnings)


def _history(
    project: Project, entries: Mapping[str, ArmEntry], compared: Sequence[str]
) -> tuple[dict[str, list[Trial]], Noise | None]:
    rows: dict[str, list[Trial]] = {name: [] for name in entries}
    noise = None
    for run in project.runs.all()[-20:]:
        with contextlib.suppress(FairtrialError):
            table, twins = ResultsTable(read_run(run)).unweighted, {}
            for name, entry in entries.items():
                alike = [
                    other
                    for other, theirs in run.manifest.arms.items()
                    if same_agent(entry, theirs)
                ]
                if alike:
                    twins[name] = table.arms[name if name in alike else alike[0]]
                    rows[name] += [
                        row for row in twins[name].rows if not row.lost_to_infrastructure
                    ]
            if (
                len(sides := [twins[name] for name in compared if name in twins]) == 2
                and sides[0] is not sides[1]
            ):
                a, b = pair(sides[0].counts, sides[1].counts)
                if (repeated := np.minimum(a.trials, b.trials) >= 2).sum() >= FEWEST_FOR_NOISE:
                    noise = measured_noise(
                        a.shares[repeated], b.shares[repeated], a.trials[repeated]
                    )
    return rows, noise


def _expense(arm: Arm, rows: Sequence[Trial]) -> Expense:
    costs = [row.cost_usd for row in rows if row.cost_usd is not None]
    seconds = [row.seconds for row in rows if row.seconds is not None]
    if costs:
        cost: float | None = statistics.fmean(costs)
    else:
        cost = arm.budget.cost_usd if harness_named(arm.harness).apis else 0.0
    return Expense(
        cost, statistics.fmean(seconds) if seconds else arm.envelope.timeout, bool(costs)
    )
