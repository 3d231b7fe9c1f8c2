"""What a run would cost and could detect, going by earlier runs, and the best use of a budget."""

import math
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairtrial.agents.builtin import MOST_OF_SIMULATED_COST
from fairtrial.agents.registry import harness_named
from fairtrial.features.plan.earlier_runs import (
    EarlierRun,
    latest_noise,
    read_earlier_runs,
    saturation_warning,
)
from fairtrial.features.results.table import ResultsTable
from fairtrial.features.run.design import category_weights, empty_results_table, margin_warning
from fairtrial.features.run.swap import why_no_swap_rule
from fairtrial.output.json import json_keys
from fairtrial.output.progress import Progress
from fairtrial.output.warnings import CodedWarning, HasWarnings, WarningCode
from fairtrial.project import Project
from fairtrial.records.arm import Arm
from fairtrial.records.gate_criteria import GateCriteria
from fairtrial.records.manifest import RunSelection
from fairtrial.records.task import Task
from fairtrial.running.arms import choose_arms
from fairtrial.running.machine import ROUNDING_ERROR, capacity_for
from fairtrial.selection.checks import failed_check_warnings
from fairtrial.selection.choose import choose_tasks
from fairtrial.selection.families import shared_targets_warning
from fairtrial.stats import planning

MAX_TRIALS = 10
LARGEST_USEFUL_GAP = 0.5
MIN_GAIN_FROM_TRIALS = 0.001  # More trials must narrow the gap by more than this to be chosen.
PILOT_TASKS, PILOT_TRIALS = 5, 2
# Costs vary, and a run that hits its cap cannot pass the gate. So a design leaves some unspent.
SHARE_TO_SPEND, SHARE_IF_UNSURE = 0.8, 0.7
ENOUGH_COSTED_TRIALS = 60
# The share of trials that `stop_early: swap` saved on real results, by tasks and trials.
_SWAP_SAVINGS = {(88, 5): 0.77, (50, 3): 0.64, (30, 3): 0.56}
_TYPICAL_NOISE = {"unlike": planning.UNLIKE, "alike": planning.ALIKE}


@json_keys("cost_usd seconds measured")
@dataclass(frozen=True)
class Expense:
    """One trial of one arm: `measured` in earlier runs, or else the most that its limits allow.

    `seconds` is the agent's time. `grading_seconds` comes from earlier runs if
    `is_grading_measured`, or else from the time that the tasks' targets took when they were made.
    """

    cost_usd: float | None
    seconds: float
    measured: bool
    costed_trials: int = 0
    grading_seconds: float | None = None
    is_grading_measured: bool = False

    @property
    def needs_pilot(self) -> bool:
        return not self.measured and self.cost_usd != 0


@json_keys("tasks trials detectable_gap cost_usd seconds grading_seconds")
@dataclass(frozen=True)
class TrialDesign:
    """A size of run, with the gap that it detects (or None) on each assumption about the arms.

    `seconds` is the time that its agents take. Grading adds `grading_seconds`, if that is known.
    """

    tasks: int
    trials: int
    detectable_gap: dict[str, float | None]
    cost_usd: float | None
    seconds: float
    grading_seconds: float | None

    @property
    def is_useful(self) -> bool:
        """Whether it can detect a gap that two real agents might have."""
        return _worst_gap(self) <= LARGEST_USEFUL_GAP


@json_keys(
    "arms configured gap tasks_needed budget_usd best pilot warnings warning_codes "
    "tasks_for_margin swap_saving",
    warnings="warning_texts",
)
@dataclass(frozen=True)
class Plan(HasWarnings):
    """The configured design and, given a budget, the best one and a pilot to measure costs.

    Its times hold for `jobs` trials at once.
    """

    arms: Mapping[str, Expense]
    jobs: int
    configured: TrialDesign
    gap: float
    tasks_needed: dict[str, int]
    budget_usd: float | None
    best: TrialDesign | None
    pilot: TrialDesign | None
    warnings: Sequence[CodedWarning]
    tasks_for_margin: int | None = None
    swap_saving: float | None = None


@dataclass(frozen=True)
class Planner:
    """Estimates the cost, time and smallest detectable gap of runs of some arms.

    Uneven weights make tasks as informative as a smaller number of unweighted ones.
    `effective_share` is that number as a share of all the tasks.
    """

    arms: Mapping[str, Expense]
    noise: Mapping[str, planning.Noise]
    jobs: int
    effective_share: float = 1.0
    warnings: Sequence[CodedWarning] = ()
    # The tasks with no results yet, and the criteria and stopping rule that a run would have.
    table: ResultsTable | None = None
    criteria: GateCriteria | None = None
    stop_early: bool | str = False

    @property
    def group_usd(self) -> float | None:
        """The cost of one trial of every arm, if all are known."""
        costs = [arm.cost_usd for arm in self.arms.values() if arm.cost_usd is not None]
        return sum(costs) if len(costs) == len(self.arms) else None

    @property
    def share_to_spend(self) -> float:
        """The share of a budget that a design is chosen for."""
        paid = [arm for arm in self.arms.values() if arm.cost_usd]
        is_sure = all(arm.costed_trials >= ENOUGH_COSTED_TRIALS for arm in paid)
        return SHARE_TO_SPEND if is_sure else SHARE_IF_UNSURE

    def design(self, tasks: int, trials: int) -> TrialDesign:
        """Return what a run of this size detects and takes."""
        gaps = {}
        for assumption, noise in self.noise.items():
            gap = planning.detectable_gap(tasks * self.effective_share, noise.task_variance(trials))
            gaps[assumption] = gap if gap <= 1 else None
        cost = None if self.group_usd is None else round(self.group_usd * tasks * trials, 6)
        seconds = tasks * trials * sum(arm.seconds for arm in self.arms.values()) / self.jobs
        grading = [arm.grading_seconds for arm in self.arms.values()]
        grading_seconds = None
        if None not in grading:
            grading_seconds = tasks * trials * sum(filter(None, grading)) / self.jobs
        return TrialDesign(tasks, trials, gaps, cost, seconds, grading_seconds)

    def best_for(self, budget: float, tasks: int) -> TrialDesign | None:
        """Return the most sensitive design within a budget, or None if none is of any use."""
        if self.group_usd is None:
            return None
        budget *= self.share_to_spend
        groups = (
            int(budget / self.group_usd + ROUNDING_ERROR) if self.group_usd else tasks * MAX_TRIALS
        )
        repeats = range(1, MAX_TRIALS + 1)
        designs = [self.design(min(tasks, groups // trials), trials) for trials in repeats]
        smallest = min(map(_worst_gap, designs))
        if smallest > LARGEST_USEFUL_GAP:
            return None
        as_good = [
            design for design in designs if _worst_gap(design) <= smallest + MIN_GAIN_FROM_TRIALS
        ]
        return as_good[0]

    def pilot_for(self, budget: float, tasks: int) -> TrialDesign | None:
        """Return the largest pilot within a budget, if any arm's cost has yet to be measured."""
        if any(arm.needs_pilot for arm in self.arms.values()):
            for size in range(min(tasks, PILOT_TASKS), 0, -1):
                design = self.design(size, PILOT_TRIALS)
                if (design.cost_usd or 0) <= budget:
                    return design
        return None

    def plan(self, tasks: int, trials: int, gap: float, budget: float | None) -> Plan:
        """Return the plan for a suite of this size, with the tasks needed to detect a gap."""
        needed = {}
        for assumption, noise in self.noise.items():
            effective_tasks = planning.tasks_needed(gap, noise.task_variance(trials))
            needed[assumption] = math.ceil(effective_tasks / self.effective_share - ROUNDING_ERROR)
        best = None if budget is None else self.best_for(budget, tasks)
        pilot = None if budget is None else self.pilot_for(budget, tasks)
        configured = self.design(tasks, trials)
        warnings = list(self.warnings)
        for_margin = None
        if self.criteria and self.criteria.margin:
            variance = planning.UNLIKE.task_variance(trials)
            for_margin = planning.tasks_for_margin(self.criteria.margin, variance)
        if self.table and (text := margin_warning(self.table, self.criteria, trials)):
            warnings.append(CodedWarning(WarningCode.FEW_TASKS, text))
        saving = self._swap_saving(tasks, trials)
        return Plan(
            self.arms,
            self.jobs,
            configured,
            gap,
            needed,
            budget,
            best,
            pilot,
            warnings,
            for_margin,
            saving,
        )

    def _swap_saving(self, tasks: int, trials: int) -> float | None:
        """Return the share of trials that `stop_early: swap` may save, if it could be turned on."""
        if not self.table or self.stop_early == "swap":
            return None
        if why_no_swap_rule(self.table, self.criteria or GateCriteria(), trials):
            return None
        savings = [
            saving
            for (fewest_tasks, fewest_trials), saving in _SWAP_SAVINGS.items()
            if tasks >= fewest_tasks and trials >= fewest_trials
        ]
        return max(savings, default=None)


def _worst_gap(design: TrialDesign) -> float:
    return max(math.inf if gap is None else gap for gap in design.detectable_gap.values())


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
    earlier_runs = list(read_earlier_runs(project, arms))
    compared = list(arms)[:2]
    criteria = config.settings.gate
    if criteria and criteria.baseline in arms and criteria.candidate in arms:
        compared = [criteria.baseline, criteria.candidate]
    noise = latest_noise(earlier_runs, compared)
    silent = Progress()
    table = empty_results_table(arms, tasks, category_weights(config, tasks, bool(globs), silent))
    weighting = table.weighting(np.arange(len(table.tasks)))
    warnings = []
    if table.is_clustered:
        repositories = weighting.effective_clusters
        text = (
            f"The tasks amount to {repositories:.2g} independent repositories. These "
            "gaps assume that the arms compare alike in each, and the real interval will be wider."
        )
        warnings.append(CodedWarning(WarningCode.FEW_TASKS, text))
    if text_on_targets := shared_targets_warning(tasks):
        warnings.append(CodedWarning(WarningCode.SHARED_TARGETS, text_on_targets))
    warnings += failed_check_warnings(project.failed_checks, tasks)
    warnings += saturation_warning(earlier_runs, compared)
    planner = Planner(
        arms={name: _expense(name, arm, tasks, earlier_runs) for name, arm in arms.items()},
        noise={"measured": noise} if noise else _TYPICAL_NOISE,
        jobs=capacity_for(list(arms.values()), jobs, silent).jobs,
        effective_share=round(1 / weighting.q, 9) / len(tasks),
        warnings=warnings,
        table=table,
        criteria=criteria,
        stop_early=config.settings.stop_early,
    )
    return planner, len(tasks)


def _expense(name: str, arm: Arm, tasks: Sequence[Task], runs: Sequence[EarlierRun]) -> Expense:
    earlier = [run[name] for run in runs if name in run]
    trials = [trial for each in earlier for trial in each.table.rows]
    trials = [trial for trial in trials if not trial.lost_to_infrastructure]
    costs = [trial.cost_usd for trial in trials if trial.cost_usd is not None]
    times = [trial.seconds for trial in trials if trial.seconds is not None]
    time_limits = [arm.envelope.for_task(task.limits).timeout for task in tasks]
    gradings = [seconds for each in earlier for seconds in each.grading_seconds]
    test_times = [task.facts.seconds for task in tasks if task.facts.seconds]
    return Expense(
        cost_usd=statistics.fmean(costs) if costs else _cost_limit(arm),
        seconds=statistics.fmean(times or time_limits),
        measured=bool(costs),
        costed_trials=len(costs),
        grading_seconds=statistics.fmean(gradings or test_times)
        if gradings or test_times
        else None,
        is_grading_measured=bool(gradings),
    )


def _cost_limit(arm: Arm) -> float | None:
    """Return the most that one trial of an arm can cost, or None if it has no limit."""
    if arm.simulated_cost_usd:
        return MOST_OF_SIMULATED_COST * arm.simulated_cost_usd
    return arm.budget.cost_usd if harness_named(arm.harness).apis else 0.0
