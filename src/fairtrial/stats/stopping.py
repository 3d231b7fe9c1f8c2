"""When a run of two arms may stop early. benchmarks/stopping.py simulates its error rates."""

import math
from typing import Literal, NamedTuple

from scipy import special

from fairtrial.stats.core import ALPHA, Floats, Weighting, t_upper, z_upper
from fairtrial.stats.difference import paired_difference

EARLY_ALPHA = 0.002
FUTILE_BELOW = 0.10
MIN_TASKS_IN_PART_ROUND = 25

# The designs that were simulated.
ROUNDS = range(2, 11)
MIN_TASKS = 3
MIN_EFFECTIVE_SHARE = 0.35  # As when a tenth of the tasks hold half the weight.


class Advice(NamedTuple):
    """Whether to stop, the `alpha` of the interval to report then, and the chance of a verdict."""

    outcome: Literal["continue", "clear", "futile"]
    alpha: float = ALPHA
    chance: float | None = None


class Forecast(NamedTuple):
    """The rough `chance` that the finished run gives a verdict, with the terms that it rests on."""

    within_variance: float
    final_half_width: float
    drift: float
    chance: float


def interim_points(tasks: int, rounds: int, weighted: bool = False) -> list[int]:
    """Return how many blocks have been run at each interim analysis."""
    # A part of a round may lack a weighted category.
    part_rounds = [] if weighted else [tasks // 4, tasks // 2]
    early = [blocks for blocks in part_rounds if blocks >= MIN_TASKS_IN_PART_ROUND]
    return early + [tasks * whole_rounds for whole_rounds in range(1, rounds)]


def interim_advice(
    baseline: Floats,
    candidate: Floats,
    rounds_run: int,
    rounds: int,
    design: Weighting,
    margin: float = 0.0,
) -> Advice:
    """Advise whether to stop, from each task's passes, at a fixed strict level (Haybittle, 1971).

    Within the first round, `rounds_run` is 0. With a `margin`, the question is whether the
    candidate is worse by no more than that, not whether it is better.
    """
    gaps = (candidate - baseline) / max(rounds_run, 1)
    strict = paired_difference(gaps, design, EARLY_ALPHA)
    if strict.low > -margin or strict.high < -margin:
        return Advice("clear", EARLY_ALPHA)
    if not rounds_run:
        return Advice("continue")
    chance = forecast(baseline, candidate, rounds_run, rounds, design, margin).chance
    if chance >= FUTILE_BELOW:
        return Advice("continue", chance=chance)
    usual = paired_difference(gaps, design)
    if usual.low <= 0 <= usual.high and usual.low <= -margin:
        return Advice("futile", ALPHA, chance)
    # The usual interval would make a claim, which is allowed early only at the strict level.
    return Advice("futile", EARLY_ALPHA, chance) if margin else Advice("continue", chance=chance)


def forecast(
    a: Floats, b: Floats, k: int, rounds: int, design: Weighting, margin: float = 0.0
) -> Forecast:
    """Predict the finished run from the passes a and b in k rounds (after Spiegelhalter, 1986).

    The chance is Φ((gap + margin - final half-width) / drift), plus its mirror image if there is
    no margin. The drift is the standard deviation of what the remaining rounds add to the gap.
    """
    q = design.q
    gap, variance = design.moments((b - a) / k)
    task_variance = variance / q
    remaining = 1 / k - 1 / rounds
    within = task_variance
    if k > 1:
        within_each_task = (a * (k - a) + b * (k - b)) / (k * (k - 1))
        within = float(design.weights**2 @ within_each_task) / q
    final_variance = max(task_variance - within * remaining, within / rounds)
    half_width = t_upper(design.df, ALPHA / 2) * math.sqrt(final_variance * q + q**2)
    drift = math.sqrt((within + q) * remaining * q)
    if margin:
        half_width = max(half_width, z_upper(ALPHA / 2) * math.sqrt(margin * (1 - margin) * q))
    chance = special.ndtr((gap + margin - half_width) / drift)
    if not margin:
        chance += special.ndtr((-gap - half_width) / drift)
    return Forecast(within, half_width, drift, float(chance))
