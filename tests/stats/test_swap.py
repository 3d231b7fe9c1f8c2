import numpy as np
import pytest

from fairtrial.stats import swap
from fairtrial.stats.core import Weighting
from fairtrial.stats.difference import paired_difference

FIRST_ROUND = [(1, 1)] * 6 + [(0, 0)] * 4 + [(1, 0)] * 4 + [(0, 1)]
TWO_ROUNDS = [(2, 2)] * 12 + [(0, 0)] * 8 + [(1, 2)] * 5 + [(0, 2)] * 2 + [(2, 1)] * 3
WEAK, STRONG = np.array([1.0] * 10 + [0.0] * 30), np.array([1.0] * 36 + [0.0] * 4)


@pytest.mark.parametrize(
    "passes, stage, alpha, expected",
    [
        (FIRST_ROUND, (1, 3, 60), 0.05, (0.14911, 0.11090, 0.01853, 0.08991)),
        (TWO_ROUNDS, (2, 5, 30), 0.05, (0.04082, 0.12985, 0.23236, 0.99285)),
        (TWO_ROUNDS, (2, 5, 30), 0.00625, (0.04082, 0.18720, 0.01635, 0.99285)),
    ],
)
def test_the_outlook_has_its_reference_values(passes, stage, alpha, expected):
    a, b = np.array(passes, float).T
    assert swap.outlook(a, b, swap.Stage(*stage), alpha) == pytest.approx(expected, abs=1e-4)


def test_levels_are_shared_among_candidates():
    assert swap.levels(1) == (0.05, 0.002)
    assert swap.levels(4) == (0.00625, 0.0005)


@pytest.mark.parametrize(
    "tasks, rounds, looks",
    [(88, 3, [22, 44, 66, 88, 176]), (30, 2, [15, 22, 30]), (15, 3, [15, 30])],
)
def test_a_look_within_the_first_round_needs_twelve_tasks(tasks, rounds, looks):
    assert swap.look_points(tasks, rounds) == looks


def advise(baseline, **candidates):
    levels = swap.levels(len(candidates))
    return swap.swap_advice(baseline, candidates, swap.Stage(1, 3, 40), Weighting(40), levels)


def test_a_clear_winner_stops_the_run_once_its_rivals_are_dropped():
    advice = advise(WEAK, same=WEAK, strong=STRONG)
    assert advice[:3] == ("clear", ["strong"], "strong")
    assert advice.difference.estimate.level == pytest.approx(0.999)
    tied = advise(WEAK, first=STRONG, second=STRONG)
    assert tied[:3] == ("continue", ["first", "second"], "first")


def test_only_a_lone_candidate_is_clearly_worse():
    assert advise(STRONG, weak=WEAK).outcome == "clear"
    assert advise(STRONG, weak=WEAK, other=WEAK).outcome == "futile"


def test_a_futile_stop_makes_no_claim_at_the_usual_level():
    a_little_worse = np.array([1.0] * 28 + [0.0] * 12)
    assert paired_difference(a_little_worse - STRONG).verdict == "worse"
    advice = advise(STRONG, candidate=a_little_worse)
    assert (advice.outcome, advice.difference.verdict) == ("futile", "inconclusive")
    assert advice.difference.estimate.level == 0.998
