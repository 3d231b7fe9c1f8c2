"""What a design can detect, what it costs, and the best design for a sum."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from fairtrial.stats.planning import Noise, detectable_gap, tasks_needed

MOST_TRIALS = 10
TEACHES_NOTHING = 0.5
PILOT_TASKS, PILOT_TRIALS = 5, 2


@dataclass(frozen=True)
class Expense:
    """One trial of one arm: `measured` in earlier runs, or else the most that its limits allow."""

    cost_usd: float | None
    seconds: float
    measured: bool


@dataclass(frozen=True)
class TrialDesign:
    """`detectable_gap` is by assumption about the arms; None if no gap could be detected."""

    tasks: int
    trials: int
    detectable_gap: dict[str, float | None]
    cost_usd: float | None
    seconds: float


@dataclass(frozen=True)
class Plan:
    arms: Mapping[str, Expense]
    configured: TrialDesign
    gap: float
    tasks_needed: dict[str, int]
    budget_usd: float | None = None
    best: TrialDesign | None = None
    pilot: TrialDesign | None = None
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Planner:
    """`evenness` is the share of tasks that count, once weights are allowed for."""

    arms: Mapping[str, Expense]
    noise: Mapping[str, Noise]
    jobs: int
    evenness: float = 1.0

    @property
    def block_usd(self) -> float | None:
        costs = [arm.cost_usd for arm in self.arms.values() if arm.cost_usd is not None]
        return sum(costs) if len(costs) == len(self.arms) else None

    def design(self, tasks: int, trials: int) -> TrialDesign:
        gaps = {
            name: detectable_gap(tasks * self.evenness, noise.task_variance(trials))
            for name, noise in self.noise.items()
        }
        return TrialDesign(
            tasks,
            trials,
            {name: gap if gap <= 1 else None for name, gap in gaps.items()},
            None if self.block_usd is None else round(self.block_usd * tasks * trials, 6),
            tasks * trials * sum(arm.seconds for arm in self.arms.values()) / self.jobs,
        )

    def best_for(self, budget: float, tasks: int) -> TrialDesign | None:
        """None if the sum can teach nothing. A repeat must gain a tenth of a point to be bought."""
        assert self.block_usd is not None
        blocks = int(budget / self.block_usd + 1e-9) if self.block_usd else tasks * MOST_TRIALS
        designs = [self.design(min(tasks, blocks // k), k) for k in range(1, MOST_TRIALS + 1)]
        least = min(map(_worst_gap, designs))
        return (
            next(d for d in designs if _worst_gap(d) <= least + 0.001)
            if least <= TEACHES_NOTHING
            else None
        )

    def plan(self, tasks: int, trials: int, gap: float, budget: float | None) -> Plan:
        needed = {
            name: math.ceil(tasks_needed(gap, noise.task_variance(trials)) / self.evenness - 1e-9)
            for name, noise in self.noise.items()
        }
        best = pilot = None
        if budget is not None and self.block_usd is not None:
            best = self.best_for(budget, tasks)
        if budget is not None and not all(
            arm.measured or arm.cost_usd == 0 for arm in self.arms.values()
        ):
            sizes = (self.design(n, PILOT_TRIALS) for n in range(min(tasks, PILOT_TASKS), 0, -1))
            pilot = next((size for size in sizes if (size.cost_usd or 0) <= budget), None)
        return Plan(self.arms, self.design(tasks, trials), gap, needed, budget, best, pilot)


def _worst_gap(design: TrialDesign) -> float:
    return max(math.inf if gap is None else gap for gap in design.detectable_gap.values())
