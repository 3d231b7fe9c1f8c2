"""What a run would cost and could detect, going by earlier runs, and the best use of a budget."""

import contextlib
import math
import shlex
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairtrial.agents.builtin import MOST_OF_SIMULATED_COST
from fairtrial.agents.registry import harness_named
from fairtrial.errors import FairtrialError
from fairtrial.features.gate.related_runs import same_agent
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.scorecard import SATURATED_RATE
from fairtrial.features.results.table import ArmTable, ResultsTable, on_shared_tasks
from fairtrial.features.run.design import category_weights, empty_results_table, margin_warning
from fairtrial.features.run.swap import why_no_swap_rule
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, next_step
from fairtrial.output.format import dollars, duration, format_list, percent, plural
from fairtrial.output.json import json_keys
from fairtrial.output.progress import Progress
from fairtrial.output.warnings import CodedWarning, HasWarnings, WarningCode, warning_blocks
from fairtrial.project import Project
from fairtrial.records.arm import Arm
from fairtrial.records.gate_criteria import GateCriteria
from fairtrial.records.manifest import RunSelection
from fairtrial.running.arms import arm_entry, choose_arms, resolve_arm
from fairtrial.running.machine import capacity_for
from fairtrial.selection.checks import failed_check_warnings
from fairtrial.selection.choose import choose_tasks
from fairtrial.selection.families import shared_targets_warning
from fairtrial.stats import planning

MAX_TRIALS = 10
LARGEST_USEFUL_GAP = 0.5
WORTH_A_REPEAT = 0.001  # More trials are bought only if they narrow the gap by more than this.
PILOT_TASKS, PILOT_TRIALS = 5, 2
_ROUNDING = 1e-9
# Costs vary, and a run that hits its cap cannot pass the gate. So a design leaves some unspent.
SHARE_TO_SPEND, SHARE_IF_UNSURE = 0.8, 0.7
ENOUGH_COSTED_TRIALS = 60
# The share of trials that `stop_early: swap` saved on real results, by tasks and trials.
_SWAP_SAVINGS = {(88, 5): 0.77, (50, 3): 0.64, (30, 3): 0.56}
RECENT_RUNS = 20
MIN_TRIALS_FOR_RATE = PILOT_TASKS
MIN_TASKS_FOR_NOISE = 20  # A smaller pilot gives costs, but says too little of how arms differ.
EarlierRun = dict[str, ArmTable]  # Its results, under the names that its agents have today.
_TYPICAL_NOISE = {"unlike": planning.UNLIKE, "alike": planning.ALIKE}
_ASSUMPTIONS = {
    "alike": "only for near-identical arms",
    "unlike": "for arms with different strengths",
    "measured": "going by an earlier run of these arms",
}
_POWER = "A gap of the first row's size is found four times in five."
_HUGE_GAP = f"even a gap of {100 * LARGEST_USEFUL_GAP:.0f} points"
_MORE_TASKS = "more tasks, from `fairtrial mine --last 1000`"


@json_keys("cost_usd seconds measured")
@dataclass(frozen=True)
class Expense:
    """One trial of one arm: `measured` in earlier runs, or else the most that its limits allow."""

    cost_usd: float | None
    seconds: float
    measured: bool
    costed_trials: int = 0

    @property
    def needs_pilot(self) -> bool:
        return not self.measured and self.cost_usd != 0


@json_keys("tasks trials detectable_gap cost_usd seconds")
@dataclass(frozen=True)
class TrialDesign:
    """A size of run, with the gap that it detects (or None) on each assumption about the arms."""

    tasks: int
    trials: int
    detectable_gap: dict[str, float | None]
    cost_usd: float | None
    seconds: float


@json_keys(
    "arms configured gap tasks_needed budget_usd best pilot warnings warning_codes "
    "tasks_for_margin swap_saving",
    warnings="warning_texts",
)
@dataclass(frozen=True)
class Plan(HasWarnings):
    """The configured design and, given a budget, the best one and a pilot to measure costs."""

    arms: Mapping[str, Expense]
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
        return TrialDesign(tasks, trials, gaps, cost, seconds)

    def best_for(self, budget: float, tasks: int) -> TrialDesign | None:
        """Return the most sensitive design within a budget, or None if none is of any use."""
        if self.group_usd is None:
            return None
        budget *= self.share_to_spend
        groups = int(budget / self.group_usd + _ROUNDING) if self.group_usd else tasks * MAX_TRIALS
        repeats = range(1, MAX_TRIALS + 1)
        designs = [self.design(min(tasks, groups // trials), trials) for trials in repeats]
        smallest = min(map(_worst_gap, designs))
        if smallest > LARGEST_USEFUL_GAP:
            return None
        as_good = [design for design in designs if _worst_gap(design) <= smallest + WORTH_A_REPEAT]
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
            needed[assumption] = math.ceil(effective_tasks / self.effective_share - _ROUNDING)
        best = None if budget is None else self.best_for(budget, tasks)
        pilot = None if budget is None else self.pilot_for(budget, tasks)
        configured = self.design(tasks, trials)
        warnings = list(self.warnings)
        for_margin = saving = None
        if self.criteria and self.criteria.margin:
            variance = planning.UNLIKE.task_variance(trials)
            for_margin = planning.tasks_for_margin(self.criteria.margin, variance)
        if self.table and (text := margin_warning(self.table, self.criteria, trials)):
            warnings.append(CodedWarning(WarningCode.FEW_TASKS, text))
        criteria = self.criteria or GateCriteria()
        if (
            self.table
            and self.stop_early != "swap"
            and not why_no_swap_rule(self.table, criteria, trials)
        ):
            savings = [s for (n, k), s in _SWAP_SAVINGS.items() if tasks >= n and trials >= k]
            saving = max(savings, default=None)
        return Plan(
            self.arms, configured, gap, needed, budget, best, pilot, warnings, for_margin, saving
        )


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
    earlier_runs = list(_earlier_runs(project, arms))
    compared = list(arms)[:2]
    criteria = config.settings.gate
    if criteria and criteria.baseline in arms and criteria.candidate in arms:
        compared = [criteria.baseline, criteria.candidate]
    noise = _latest_noise(earlier_runs, compared)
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
    warnings += _saturation_warning(earlier_runs, compared)
    planner = Planner(
        arms={name: _expense(name, arm, earlier_runs) for name, arm in arms.items()},
        noise={"measured": noise} if noise else _TYPICAL_NOISE,
        jobs=capacity_for(list(arms.values()), jobs, silent).jobs,
        effective_share=round(1 / weighting.q, 9) / len(tasks),
        warnings=warnings,
        table=table,
        criteria=criteria,
        stop_early=config.settings.stop_early,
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


def _saturation_warning(runs: Sequence[EarlierRun], compared: Sequence[str]) -> list[CodedWarning]:
    """Warn if, in the latest run that had them both, the two arms resolved nearly everything."""
    for run in reversed(runs):
        sides = [run[name].counts for name in compared if name in run]
        if len(sides) == 2 and min(side.trials.sum() for side in sides) >= MIN_TRIALS_FOR_RATE:
            rates = [float(side.shares.mean()) for side in sides]
            text = (
                f"In an earlier run, {format_list(compared)} resolved "
                f"{format_list(map(percent, rates))}. So near 100%, more of the same tasks will "
                "not part them. Use harder ones (`fairtrial mine --size large --want 50`, then "
                "`fairtrial run --size large`), or decide on cost and time."
            )
            is_saturated = min(rates) >= SATURATED_RATE
            return [CodedWarning(WarningCode.SUITE_SATURATED, text)] if is_saturated else []
    return []


def _latest_noise(runs: Sequence[EarlierRun], compared: Sequence[str]) -> planning.Noise | None:
    """Measure the noise in the latest run that repeated enough tasks with both arms."""
    for run in reversed(runs):
        sides = [run[name] for name in compared if name in run]
        if len(sides) == 2 and sides[0] is not sides[1]:
            first, second = on_shared_tasks(sides[0].counts, sides[1].counts)
            repeated = np.minimum(first.trials, second.trials) >= 2
            if repeated.sum() >= MIN_TASKS_FOR_NOISE:
                shares = (first.shares[repeated], second.shares[repeated])
                return planning.measured_noise(*shares, first.trials[repeated])
    return None


def _expense(name: str, arm: Arm, runs: Sequence[EarlierRun]) -> Expense:
    trials = [trial for run in runs if name in run for trial in run[name].rows]
    trials = [trial for trial in trials if not trial.lost_to_infrastructure]
    costs = [trial.cost_usd for trial in trials if trial.cost_usd is not None]
    times = [trial.seconds for trial in trials if trial.seconds is not None]
    seconds = statistics.fmean(times) if times else arm.envelope.timeout
    if costs:
        return Expense(statistics.fmean(costs), seconds, measured=True, costed_trials=len(costs))
    cost_limit = arm.budget.cost_usd if harness_named(arm.harness).apis else 0.0
    if arm.simulated_cost_usd:
        cost_limit = MOST_OF_SIMULATED_COST * arm.simulated_cost_usd
    return Expense(cost_limit, seconds, measured=False)


def plan_blocks(plan: Plan, arm_names: Sequence[str]) -> list[Block]:
    """Return the view of a plan. It ends with a command that runs the named arms."""
    configured = plan.configured
    gaps = [
        [_ASSUMPTIONS[name], _describe_gap(gap), f"{plan.tasks_needed[name]:,}"]
        for name, gap in configured.detectable_gap.items()
    ]
    expenses = []
    for name, arm in plan.arms.items():
        origin = "earlier runs" if arm.measured else "its limits, at most"
        expenses.append([name, dollars(arm.cost_usd), duration(arm.seconds), origin])
    blocks: list[Block] = [
        Heading(f"{plural(len(plan.arms), 'arm')} × {_size(configured)}"),
        TableBlock(["", "smallest gap", f"tasks for {100 * plan.gap:g} points"], gaps, "lrr"),
        Paragraph(f"{_POWER} More tasks help far more than more trials.", "quiet"),
        TableBlock(["arm", "cost of a trial", "time", "from"], expenses, "lrrl"),
        Paragraph(f"The run takes {_cost_and_time(plan, configured)}.", "strong"),
    ]
    if plan.swap_saving:
        text = (
            "If all you need is whether to switch, `stop_early: swap` saved about "
            f"{plan.swap_saving:.0%} of the trials in real runs no larger than this."
        )
        blocks.append(Paragraph(text))
    step = command = shlex.join(["fairtrial", "run", *arm_names])
    if plan.budget_usd is not None:
        advice, step = _budget_advice(plan, plan.budget_usd, command)
        blocks += advice
    elif not _is_useful(configured):
        blocks.append(Paragraph(f"With so few tasks, a run cannot detect {_HUGE_GAP}.", "warning"))
        step = f"{_MORE_TASKS}; or `{command}` as a rehearsal"
    return [*blocks, *warning_blocks(plan.warnings), next_step(step)]


def _budget_advice(plan: Plan, budget: float, command: str) -> tuple[list[Block], str]:
    """Return what a budget buys, and the next step."""

    def command_for(design: TrialDesign, cap: float) -> str:
        sample = f" --sample {design.tasks}" if design.tasks < plan.configured.tasks else ""
        return f"{command}{sample} --trials {design.trials} --budget {cap:g}"

    blocks: list[Block] = [Heading(f"For {dollars(budget)}")]
    step = command
    if best := plan.best:
        gaps = _describe_gap(next(iter(best.detectable_gap.values())))
        text = f"Best: {_size(best)}, which detects {gaps} and takes {_cost_and_time(plan, best)}."
        blocks.append(Paragraph(text, "strong"))
        blocks.append(Paragraph("The rest of the budget is room for costs that run high.", "quiet"))
        step = command_for(best, budget)
    elif plan.configured.cost_usd is not None:
        is_too_small = plan.configured.cost_usd > budget and _is_useful(plan.configured)
        subject = "This budget" if is_too_small else "With so few tasks, this budget"
        text = f"{subject} can teach nothing: no design within it detects {_HUGE_GAP}."
        blocks.append(Paragraph(text, "strong"))
        step = "a larger `--budget`" if is_too_small else _MORE_TASKS
    if pilot := plan.pilot:
        unmeasured = format_list(name for name, arm in plan.arms.items() if arm.needs_pilot)
        text = f"What {unmeasured} will really cost is unknown. A pilot of {_size(pilot)}"
        blocks.append(Paragraph(f"{text} would measure it; then plan again."))
        # A pilot of unknown cost gets a tenth of the budget.
        step = command_for(pilot, min(budget, pilot.cost_usd or budget / 10))
    return blocks, step


def _is_useful(design: TrialDesign) -> bool:
    return _worst_gap(design) <= LARGEST_USEFUL_GAP


def _describe_gap(gap: float | None) -> str:
    return "too few tasks for any" if gap is None else f"{100 * gap:.1f} points"


def _size(design: TrialDesign) -> str:
    return f"{plural(design.tasks, 'task')} × {plural(design.trials, 'trial')}"


def _cost_and_time(plan: Plan, design: TrialDesign) -> str:
    qualifier = "about" if all(arm.measured for arm in plan.arms.values()) else "at most"
    time = duration(design.seconds)
    if design.cost_usd is None:
        return f"{qualifier} {time}, at an unknown cost (`budget: {{cost_usd: 5}}` would bound it)"
    return f"{qualifier} {dollars(design.cost_usd)} and {time}"
