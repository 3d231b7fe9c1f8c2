"""When a run of two arms may stop early. benchmarks/stopping.py simulates its error rates."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

from scipy import special

from fairtrial.stats.core import ALPHA, Floats, Weighting, t_upper, z_upper
from fairtrial.stats.difference import paired

EARLY_ALPHA = 0.002
HOPELESS = 0.10
FEWEST_AT_A_LOOK = 25

# The designs that were simulated.
ROUNDS = range(2, 11)
FEWEST_TASKS = 3
LEAST_EVEN = 0.35
"""The effective share of tasks under the most uneven weights: a tenth hold half the weight."""


@dataclass(frozen=True)
class Advice:
    """`alpha` is the level of the interval to report if the run stops here."""

    outcome: Literal["continue", "clear", "futile"]
    alpha: float = ALPHA
    chance: float | None = None


class Outlook(NamedTuple):
    """`chance` is, roughly, that the finished run would be significant."""

    within: float
    reach: float
    drift: float
    chance: float


def look_points(tasks: int, rounds: int, weighted: bool = False) -> list[int]:
    """How many blocks have been run at each look. Part of a round may lack a weighted category."""
    early = [] if weighted else [n for n in (tasks // 4, tasks // 2) if n >= FEWEST_AT_A_LOOK]
    return early + [tasks * done for done in range(1, rounds)]


def look(
    a: Floats, b: Floats, done: int, rounds: int, design: Weighting, margin: float = 0.0
) -> Advice:
    """From each task's passes in `done` whole rounds; 0 means a part of the first round.

    With a `margin`, the question is whether b is no worse than that, not whether it is better.
    """
    gaps = (b - a) / max(done, 1)
    strict = paired(gaps, design, EARLY_ALPHA)
    if strict.low > -margin or strict.high < -margin:
        return Advice("clear", EARLY_ALPHA)
    if not done:
        return Advice("continue")
    chance = outlook(a, b, done, rounds, design, margin).chance
    if chance >= HOPELESS:
        return Advice("continue", chance=chance)
    usual = paired(gaps, design)
    if usual.low <= 0 <= usual.high and usual.low <= -margin:
        return Advice("futile", ALPHA, chance)
    # The usual interval would make a claim, which an early look may do only at the strict level.
    return Advice("futile", EARLY_ALPHA, chance) if margin else Advice("continue", chance=chance)


def outlook(
    a: Floats, b: Floats, done: int, rounds: int, design: Weighting, margin: float = 0.0
) -> Outlook:
    q, found = design.q, design.moments((b - a) / done)
    spread, left = found.variance / q, 1 / done - 1 / rounds
    within = spread
    if done > 1:
        flips = (a * (done - a) + b * (done - b)) / (done * (done - 1))
        within = float(design.weights**2 @ flips) / q
    reach = t_upper(design.df, ALPHA / 2) * math.sqrt(
        max(spread - within * left, within / rounds) * q + q**2
    )
    drift = math.sqrt((within + q) * left * q)
    if margin:
        reach = max(reach, z_upper(ALPHA / 2) * math.sqrt(margin * (1 - margin) * q))
    chance = special.ndtr((found.mean + margin - reach) / drift)
    chance += 0 if margin else special.ndtr((-found.mean - reach) / drift)
    return Outlook(within, reach, drift, float(chance))
