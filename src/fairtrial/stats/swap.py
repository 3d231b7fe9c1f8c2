"""When to drop a candidate, and to stop, if all that matters is whether to replace the baseline.

benchmarks/swap.py simulates its error rates, and replays it on real results.
"""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np
from scipy import special

from fairtrial.stats.core import ALPHA, Floats, Weighting, floats, t_upper
from fairtrial.stats.difference import Difference, paired_difference
from fairtrial.stats.stopping import EARLY_ALPHA

DROP_BELOW = 0.03
MIN_TASKS_IN_PART_ROUND = 12
# In one round, trials cannot be told from tasks. Real results have about this share within tasks.
_WITHIN_SHARE = 0.7

# The designs that were simulated.
MAX_CANDIDATES = 7
MIN_TASKS_FOR_SEVERAL = 30


class Levels(NamedTuple):
    """The alpha of the finished run's interval, and of one that may stop the run early."""

    final: float
    early: float


class Outlook(NamedTuple):
    """The rough chances that, when the run ends, one arm will `win` or merely be `ahead`.

    `drift` is the standard deviation of what the rest of the run adds to the gap, and `reach` is
    the expected half-width of the final interval.
    """

    drift: float
    reach: float
    win: float
    ahead: float


class Stage(NamedTuple):
    """How far a run has come: `trials` of each task seen, of `rounds` of all its `tasks`."""

    trials: int
    rounds: int
    tasks: int


class SwapAdvice(NamedTuple):
    """Which candidates go on, which of them leads, and the interval to report for it."""

    outcome: Literal["continue", "clear", "futile"]
    remaining: list[str]
    leader: str
    difference: Difference


def levels(candidates: int) -> Levels:
    """Return the levels, which are stricter the more candidates have a chance to win by luck."""
    if candidates == 1:
        return Levels(ALPHA, EARLY_ALPHA)
    return Levels(ALPHA / 2 / candidates, EARLY_ALPHA / candidates)


def look_points(tasks: int, rounds: int) -> list[int]:
    """Return how many blocks have been run at each interim analysis."""
    quarters = [tasks * quarter // 4 for quarter in (1, 2, 3)]
    early = [blocks for blocks in quarters if blocks >= MIN_TASKS_IN_PART_ROUND]
    return early + [tasks * whole_rounds for whole_rounds in range(1, rounds)]


def outlook(a: Floats, b: Floats, stage: Stage, final_alpha: float) -> Outlook:
    """Return the outlook of arm b against arm a, from their passes on the tasks seen so far."""
    r, rounds, n = stage
    seen = len(a)
    gaps = (b - a) / r
    mean, variance = float(gaps.mean()), float(gaps.var(ddof=1))
    to_come = 1 / r - 1 / rounds
    within = _WITHIN_SHARE * variance
    if r > 1:
        within = float(np.mean(a * (r - a) + b * (r - b))) / (r * (r - 1))
    from_trials = (within + 1 / seen) * to_come / n
    from_tasks = (variance + 1 / seen) * (1 / seen - 1 / n)
    drift = math.sqrt(from_trials + from_tasks)
    final_variance = max(variance - within * to_come, within / rounds)
    reach = t_upper(n - 1, final_alpha / 2) * math.sqrt(final_variance / n + 1 / n**2)
    win, ahead = (float(special.ndtr(lead / drift)) for lead in (mean - reach, mean))
    return Outlook(drift, reach, win, ahead)


def swap_advice(
    baseline: Floats,
    candidates: Mapping[str, Floats],
    stage: Stage,
    design: Weighting,
    alphas: Levels,
) -> SwapAdvice:
    """Advise on the candidates that are still running, given in the config's order.

    `design` holds the families of the tasks seen, and `stage.tasks` counts a family as one.
    """

    def by_family(passes: Floats) -> Floats:
        if design.clusters is None:
            return passes
        sizes = np.bincount(design.clusters)
        return floats(design.sum_by_cluster(passes)[sizes > 0] / sizes[sizes > 0])

    def chances(a: Floats, b: Floats) -> Outlook:
        return outlook(by_family(a), by_family(b), stage, alphas.final)

    def gap(name: str, alpha: float) -> Difference:
        return paired_difference((candidates[name] - baseline) / stage.trials, design, alpha)

    def best_of(names: list[str]) -> str:
        return max(names, key=lambda name: round(float(design.weights @ candidates[name]), 9))

    hopeful = [name for name in candidates if chances(baseline, candidates[name]).win >= DROP_BELOW]
    leader = best_of(hopeful or list(candidates))
    strict = gap(leader, alphas.early)
    if not hopeful:
        if len(candidates) == 1 and strict.verdict == "worse":
            return SwapAdvice("clear", [], leader, strict)
        # An interval that makes a claim is allowed this early only at the strict level.
        usual = gap(leader, alphas.final)
        return SwapAdvice(
            "futile", [], leader, usual if usual.verdict == "inconclusive" else strict
        )
    remaining = [
        name
        for name in hopeful
        if name == leader or chances(candidates[leader], candidates[name]).ahead >= DROP_BELOW
    ]
    if len(remaining) == 1 and strict.verdict == "better":
        return SwapAdvice("clear", remaining, leader, strict)
    return SwapAdvice("continue", remaining, leader, gap(leader, alphas.final))


def winner(gaps: Mapping[str, Difference]) -> str:
    """Return the best of the candidates that beat the baseline, or else the best of all."""
    return max(gaps, key=lambda name: (gaps[name].verdict == "better", gaps[name].value))
