"""Reference values, worked out apart from this code, and properties that must always hold."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fairtrial.stats import planning, stopping
from fairtrial.stats.core import Weighting
from fairtrial.stats.decomposition import split
from fairtrial.stats.difference import on_this_suite, paired
from fairtrial.stats.quantile import quantile
from fairtrial.stats.ranks import all_pairs, rank_intervals
from fairtrial.stats.rate import all_of, any_of, effective_size, rate
from fairtrial.stats.ratio import per_solve
from fairtrial.stats.regressions import Cell, fisher, min_p_adjusted

A = np.array([5, 5, 4, 0, 0, 3, 5, 1, 0, 2])
B = np.array([5, 5, 5, 2, 0, 5, 4, 4, 1, 5])
PLAIN = Weighting(10)
WEIGHTED = Weighting(10, weights=[3, 3, 3, 3, 1, 1, 1, 1, 1, 1])
CLUSTERED = Weighting(10, clusters=np.arange(10) // 2)
COSTS = [1, 1, 2, 4, 3, 2, 1, 3, 5, 2]


def near(*values):
    return pytest.approx(values, abs=1e-4)


def parts(found):
    return found.value, found.low, found.high


def test_rates_with_one_trial_or_no_spread():
    assert parts(rate([1] * 21 + [0] * 9, 1)) == near(0.7, 0.50604, 0.85265)
    assert parts(rate([5] * 30, 5)) == near(1, 0.88430, 1)


@pytest.mark.parametrize(
    ("design", "expected"),
    [
        (PLAIN, (0.5, 0.21675, 0.78325, 12.55814)),
        (WEIGHTED, (0.58889, 0.22754, 0.88935, 8.49121)),
        (CLUSTERED, (0.5, 0.15644, 0.84356, 7.96615)),
    ],
)
def test_rate(design, expected):
    assert (*parts(rate(A, 5, design)), effective_size(A / 5, np.full(10, 5), design)) == near(
        *expected
    )


@pytest.mark.parametrize(
    ("differences", "design", "expected"),
    [
        ((B - A) / 5, PLAIN, (0.22, -0.07935, 0.52936, 0.13077)),
        ((B - A) / 5, WEIGHTED, (0.18889, -0.16916, 0.54693, 0.25026)),
        ((B - A) / 5, CLUSTERED, (0.22, -0.11317, 0.55317, 0.14068)),
        ([0] * 30, None, (0, -0.11351, 0.11351, 1)),
        ([1] * 9 + [-1] + [0] * 20, None, (0.26667, 0.06058, 0.47275, 0.01301)),
    ],
)
def test_paired_difference(differences, design, expected):
    found = paired(differences, design)
    assert (*parts(found), found.p_value) == near(*expected)


def test_difference_on_exactly_this_suite():
    assert parts(on_this_suite(A / 5, B / 5, 5)) == near(0.22, 0.08902, 0.35098)


def test_ranks():
    arms = [np.array(passes) / 5 for passes in ([5] * 20, [4, 3] * 10, [3, 4] * 10, [0, 1] * 10)]
    assert rank_intervals(*all_pairs(np.array(arms), np.array(arms), Weighting(20))) == [
        (1, 1),
        (2, 3),
        (2, 3),
        (4, 4),
    ]


def test_cost_per_solve():
    assert parts(per_solve(COSTS, A, 5)) == near(4.8, 2.08952, 16.14941)
    assert parts(per_solve(COSTS, A * 0, 5)) == (None, pytest.approx(5.20258, abs=1e-4), None)
    assert parts(per_solve([0] * 10, A, 5)) == (0, None, None)


def test_pass_hat_k_and_pass_at_k():
    assert (all_of(A, 5, 3).mean(), any_of(A, 5, 3).mean()) == near(0.35, 0.65)


def test_thin_evidence_gives_a_wide_interval_and_no_verdict():
    assert parts(rate([1], 1)) == near(1, 0.025, 1)
    assert (paired([1]).verdict, paired([1]).p_value) == ("inconclusive", None)
    assert paired([1] * 4 + [0] * 16).verdict == "inconclusive"


@given(st.lists(st.integers(0, 1), min_size=1, max_size=80))
def test_one_trial_each_is_exactly_clopper_pearson(passes):
    exact = stats.binomtest(sum(passes), len(passes)).proportion_ci()
    assert parts(rate(passes, 1))[1:] == near(exact.low, exact.high)


tasks = st.lists(
    st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(1, 4), st.integers(0, 9)),
    min_size=2,
    max_size=50,
)


def columns(rows, clustered):
    a, b, weights, clusters = np.array(rows).T
    return a, b, Weighting(len(rows), weights, clusters if clustered else None)


@given(tasks, st.booleans())
def test_interval_and_p_value_agree(rows, clustered):
    a, b, design = columns(rows, clustered)
    found = paired((b - a) / 5, design)
    assert -1 <= found.low <= found.value <= found.high <= 1
    assert (found.verdict != "inconclusive") == (found.p_value is not None and found.p_value < 0.05)


@given(tasks, st.booleans())
def test_swapping_the_arms_mirrors_the_result(rows, clustered):
    a, b, design = columns(rows, clustered)
    one, other = paired((b - a) / 5, design), paired((a - b) / 5, design)
    assert parts(one) == near(-other.value, -other.high, -other.low)


@given(tasks, st.booleans())
def test_a_rate_has_an_interval_around_it_whatever_the_order(rows, clustered):
    a, _, design = columns(rows, clustered)
    backwards, _, reversed_design = columns(rows[::-1], clustered)
    found = rate(a, 5, design)
    assert 0 <= found.low <= found.value <= found.high <= 1
    assert found.low < found.high
    assert parts(found) == near(*parts(rate(backwards, 5, reversed_design)))


@given(tasks, st.booleans())
def test_all_pairs_at_once_agree_with_one_pair(rows, clustered):
    a, b, design = columns(rows, clustered)
    gaps, p_values = all_pairs(a[None] / 5, b[None] / 5, design)
    found = paired((b - a) / 5, design)
    assert (gaps[0, 0], p_values[0, 0]) == near(
        found.value, 1 if found.p_value is None else found.p_value
    )


def test_regressions_of_single_tasks():
    cells = [Cell(5, 5, 0, 5), *[Cell(3, 5, 2, 5)] * 9, *[Cell(5, 5, 5, 5)] * 20]
    worst = fisher(cells[0])
    assert (worst, min_p_adjusted(worst, cells), fisher(Cell(9, 10, 2, 10))) == near(
        0.00397, 0.03898, 0.00274
    )
    assert [cell.is_suspect for cell in (Cell(5, 5, 3, 5), Cell(5, 5, 4, 5), Cell(3, 3, 2, 3))] == [
        True,
        False,
        False,
    ]


@given(st.integers(0, 8), st.integers(0, 8), st.integers(1, 5), st.integers(0, 5))
def test_fisher_agrees_with_scipy(a, b, a_fails, b_fails):
    expected = stats.fisher_exact([[a, a_fails], [b, b_fails]], "greater").pvalue
    assert fisher(Cell(a, a + a_fails, b, b + b_fails)) == pytest.approx(expected)


def test_planning():
    # Miller's large-sample formula (arXiv 2411.00640) gives 969, and our interval needs a few more.
    assert 969 <= planning.tasks_needed(0.03, 1 / 9) <= 980
    assert (planning.detectable_gap(30, 0.118),) == near(0.19804)
    assert planning.tasks_needed(0.10, 0.118) == 100
    gaps = [
        planning.detectable_gap(50, noise.of_a_task(k))
        for noise in (planning.ALIKE, planning.UNLIKE)
        for k in (1, 5)
    ]
    assert [round(100 * gap) for gap in gaps] == [16, 9, 20, 15]


def test_a_hopeless_run_stops():
    a, b = np.array([(2, 2)] * 14 + [(0, 0)] * 10 + [(1, 2)] * 3 + [(2, 1)] * 3, float).T
    outlook = stopping.outlook(a, b, 2, 5, Weighting(30))
    assert tuple(outlook) == near(0.1, 0.08762, 0.03651, 0.01642)
    assert stopping.look(a, b, 2, 5, Weighting(30)).outcome == "futile"


def test_looks_come_after_rounds_and_within_a_large_first_round():
    assert stopping.look_points(30, 3) == [30, 60]
    assert stopping.look_points(60, 2) == [30, 60]
    assert stopping.look_points(100, 2) == [25, 50, 100]


def test_a_grid_is_split_into_the_effects_that_made_it():
    draw = np.random.default_rng(1)
    chances = 0.5 + np.array([-0.2, 0.2])[:, None] + np.zeros(3)
    found = split(draw.binomial(5, chances, (200, 2, 3)) / 5)
    assert found.model.size.low < 0.2 < found.model.size.high
    assert (found.harness.size.low, found.harness_to_model) == (0, None)
    assert found.interaction.variance < 1e-3


def test_a_quantile_has_no_top_until_there_are_enough_tasks():
    def tail(n):
        return quantile(np.arange(1.0, n + 1), np.arange(n), 0.9, Weighting(n))

    assert (tail(20).value, tail(20).high) == (18, None)
    assert tail(200).low < tail(200).value == 180 < tail(200).high < 200
