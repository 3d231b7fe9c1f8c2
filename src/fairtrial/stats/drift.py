"""An alarm for a change in an arm over a series of runs, which may be read any number of times.

If nothing has changed, each task's trials could have come in any order. So each run gets an exact
p-value: the chance of so many bad trials in it, were every task's trials so far shuffled. Such
p-values are independent of one another (Vovk, Nouretdinov and Gammerman, "Testing exchangeability
on-line", 2003). Bets on them therefore make a martingale, and by Ville's inequality its chance of
ever reaching 1/alpha is at most alpha.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.special import ndtri

from fairtrial.stats.core import Floats, floats

# The two alarms share 5%.
ALPHA_OF_EACH = 0.025
# A trial counts as costly only beyond this, so that no tiny change of price sets the alarm off.
COST_TOLERANCE = 1.05
# The sizes of change that are bet on, in standard errors of one run.
_SHIFTS = floats([1, 2, 4, 8])
# Half of the stake goes on a change within so many runs, and the rest on all later ones.
_EARLY_RUNS = 10
_SMALLEST_P = 1e-300

Series = Sequence[Mapping[str, Sequence[float]]]
"""For each run, oldest first, a value for each trial of each task."""
_CountBad = Callable[[list[float], Sequence[float]], tuple[int, int]]


def first_fall_in_rate(passes: Series) -> int | None:
    """Return the index of the run at which the alarm fires, given 1 for a pass and 0 otherwise."""

    def count_failures(pool: list[float], new: Sequence[float]) -> tuple[int, int]:
        return pool.count(0), new.count(0)

    return _first_alarm(_p_values(passes, count_failures))


def first_rise_in_cost(costs: Series) -> int | None:
    """Return the index of the run at which trials are shown to cost more than they used to."""

    def count_costly(pool: list[float], new: Sequence[float]) -> tuple[int, int]:
        usual = statistics.median_low(pool)
        return sum(c > usual for c in pool), sum(c > COST_TOLERANCE * usual for c in new)

    return _first_alarm(_p_values(costs, count_costly))


def _p_values(series: Series, count_bad: _CountBad) -> list[float | None]:
    """Return each run's p-value, or None for a run that shares no task with an earlier one."""
    pools: dict[str, list[float]] = defaultdict(list)
    p_values: list[float | None] = []
    for run in series:
        chances, observed, has_shared = floats([1]), 0, False
        for task, new in run.items():
            pool = pools[task]
            pool += new
            if 0 < len(new) < len(pool):
                bad_in_pool, bad_in_run = count_bad(pool, new)
                chances = floats(
                    np.convolve(chances, _hypergeometric(len(pool), bad_in_pool, len(new)))
                )
                observed, has_shared = observed + bad_in_run, True
        p_values.append(float(chances[observed:].sum()) if has_shared else None)
    return p_values


def _hypergeometric(total: int, bad: int, drawn: int) -> Floats:
    """Return the chance of each number of bad ones, among some that are drawn from a total."""
    ways = [math.comb(bad, k) * math.comb(total - bad, drawn - k) for k in range(drawn + 1)]
    all_ways = sum(ways)
    return floats([count / all_ways for count in ways])


def _first_alarm(p_values: Sequence[float | None]) -> int | None:
    """Bet that a change began at each run, and return where the winnings first reach the limit."""
    winnings, unspent, bets = np.zeros(len(_SHIFTS)), 1.0, 0
    for index, p_value in enumerate(p_values):
        if p_value is None:
            continue
        bets += 1
        left = _EARLY_RUNS / (_EARLY_RUNS + bets)
        score = -ndtri(min(max(p_value, _SMALLEST_P), 1))
        odds = np.exp(_SHIFTS * score - _SHIFTS**2 / 2)
        winnings, unspent = (winnings + unspent - left) * odds, left
        if winnings.mean() + unspent >= 1 / ALPHA_OF_EACH:
            return index
    return None
