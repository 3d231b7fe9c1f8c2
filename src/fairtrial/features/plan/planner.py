"""What a design can detect, what it costs, and the best design for a budget."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fairtrial.output.json import json_keys
from fairtrial.output.warnings import CodedWarning, HasWarnings
from fairtrial.stats.planning import Noise, detectable_gap, tasks_needed

MAX_TRIALS = 10
LARGEST_USEFUL_GAP = 0.5
WORTH_A_REPEAT = 0.001  # More trials are bought only if they narrow the gap by more than this.
PILOT_TASKS, PILOT_TRIALS = 5, 2
_ROUNDING = 1e-9


@json_keys("cost_usd seconds measured")
@dataclass(frozen=True)
class Expense:
    """One trial of one arm: `measured` in earlier runs, or else the most that its limits allow."""

    cost_usd: float | None
    seconds: float
    measured: bool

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
    "arms configured gap tasks_needed budget_usd best pilot warnings warning_codes",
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


@dataclass(frozen=True)
class Planner:
    """Sizes runs of some arms. `effective_share` of the tasks count, once they are weighted."""

    arms: Mapping[str, Expense]
    noise: Mapping[str, Noise]
    jobs: int
    effective_share: float = 1.0
    warnings: Sequence[CodedWarning] = ()

    @property
    def block_usd(self) -> float | None:
        """The cost of one trial of every arm, if all are known."""
        costs = [arm.cost_usd for arm in self.arms.values() if arm.cost_usd is not None]
        return sum(costs) if len(costs) == len(self.arms) else None

    def design(self, tasks: int, trials: int) -> TrialDesign:
        """Return what a run of this size detects and takes."""
        gaps = {}
        for assumption, noise in self.noise.items():
            gap = detectable_gap(tasks * self.effective_share, noise.task_variance(trials))
            gaps[assumption] = gap if gap <= 1 else None
        cost = None if self.block_usd is None else round(self.block_usd * tasks * trials, 6)
        seconds = tasks * trials * sum(arm.seconds for arm in self.arms.values()) / self.jobs
        return TrialDesign(tasks, trials, gaps, cost, seconds)

    def best_for(self, budget: float, tasks: int) -> TrialDesign | None:
        """Return the most sensitive design within a budget, or None if none is of any use."""
        if self.block_usd is None:
            return None
        blocks = int(budget / self.block_usd + _ROUNDING) if self.block_usd else tasks * MAX_TRIALS
        repeats = range(1, MAX_TRIALS + 1)
        designs = [self.design(min(tasks, blocks // trials), trials) for trials in repeats]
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
            effective_tasks = tasks_needed(gap, noise.task_variance(trials))
            needed[assumption] = math.ceil(effective_tasks / self.effective_share - _ROUNDING)
        best = None if budget is None else self.best_for(budget, tasks)
        pilot = None if budget is None else self.pilot_for(budget, tasks)
        configured = self.design(tasks, trials)
        return Plan(self.arms, configured, gap, needed, budget, best, pilot, self.warnings)


def _worst_gap(design: TrialDesign) -> float:
    return max(math.inf if gap is None else gap for gap in design.detectable_gap.values())
