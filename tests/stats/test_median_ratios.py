import numpy as np
import pytest

from fairtrial.stats.ratios import log_ratios, median_ratio, order_of_bounds


@pytest.mark.parametrize(
    "size, k", [(0, 0), (5, 0), (6, 1), (10, 2), (20, 6), (30, 10), (50, 18), (100, 40)]
)
def test_the_bounds_have_their_reference_order(size, k):
    assert order_of_bounds(size) == k


def test_the_median_is_taken_on_the_log_scale():
    found = median_ratio(log_ratios(np.ones(10), 2.0 ** np.arange(10)))
    assert (found.value, found.low, found.high) == pytest.approx((2**4.5, 2, 256))
    assert median_ratio(np.zeros(5)) is None


def test_zero_over_zero_is_one_and_more_over_zero_has_no_bound():
    found = median_ratio(log_ratios(np.array([0.0] * 5 + [1]), np.array([0.0] * 4 + [1, 0])))
    assert (found.value, found.low, found.high) == (1, 0, None)


@pytest.mark.parametrize("seed", range(10))
def test_swapping_the_arms_inverts_the_ratio(seed):
    a, b = np.random.default_rng(seed).lognormal(size=(2, 12 + seed))
    there, back = median_ratio(log_ratios(a, b)), median_ratio(log_ratios(b, a))
    assert there.low <= there.value <= there.high
    assert (there.value, there.low) == pytest.approx((1 / back.value, 1 / back.high))
