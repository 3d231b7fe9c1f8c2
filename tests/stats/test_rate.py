"""Rates and their intervals."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support.estimates import CLUSTERED, PLAIN, WEIGHTED, A, columns, near, parts, task_rows

from fairtrial.stats.estimates import chance_all_pass, chance_any_passes, effective_size, rate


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
def test_a_rate_allows_for_weights_and_clusters(design, expected):
    *interval, size = expected
    assert parts(rate(A, 5, design)) == near(*interval)
    assert effective_size(A / 5, np.full(10, 5), design) == pytest.approx(size, abs=1e-4)


def test_pass_hat_k_and_pass_at_k():
    assert chance_all_pass(A, 5, 3).mean() == pytest.approx(0.35)
    assert chance_any_passes(A, 5, 3).mean() == pytest.approx(0.65)


def test_one_task_gives_a_wide_interval():
    assert parts(rate([1], 1)) == near(1, 0.025, 1)


@given(st.lists(st.integers(0, 1), min_size=1, max_size=80))
def test_one_trial_each_is_exactly_clopper_pearson(passes):
    exact = stats.binomtest(sum(passes), len(passes)).proportion_ci()
    assert parts(rate(passes, 1))[1:] == near(exact.low, exact.high)


@given(task_rows, st.booleans())
def test_a_rate_has_an_interval_around_it_whatever_the_order(rows, clustered):
    a, _, design = columns(rows, clustered)
    backwards, _, reversed_design = columns(rows[::-1], clustered)
    result = rate(a, 5, design)
    assert 0 <= result.low <= result.value <= result.high <= 1
    assert result.low < result.high
    assert parts(result) == near(*parts(rate(backwards, 5, reversed_design)))
