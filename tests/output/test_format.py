"""Numbers and lists in sentences."""

import pytest

from fairtrial.output.format import (
    confidence,
    dollars,
    duration,
    format_list,
    percent,
    points,
    with_interval,
)
from fairtrial.records.estimate import Estimate


@pytest.mark.parametrize(
    ("bounds", "show", "text"),
    [
        ((0.615, 0.584, 0.646), percent, "61.5% [58.4, 64.6]"),
        ((0.02, -0.01, 0.05), points, "+2.0 [-1.0, +5.0]"),
        ((1.5, 1, None), dollars, "$1.50 [1.00, ∞]"),
        ((None, 5, None), dollars, "- [5.00, ∞]"),
        ((20, 15, 30), duration, "20 s [15, 30]"),
        ((90, 80, 120), duration, "90 s [80 s, 2.0 min]"),
        ((0.5, None, None), percent, "50.0%"),
        ((None, None, None), percent, "unknown"),
    ],
)
def test_an_interval_does_not_repeat_the_unit(bounds, show, text):
    assert with_interval(Estimate(*bounds), show) == text


@pytest.mark.parametrize(
    ("names", "text"),
    [("", ""), ("a", "a"), ("abc", "a, b and c"), ("abcde", "a, b, c and 2 more")],
)
def test_a_long_list_is_cut(names, text):
    assert format_list(names, most=3) == text


@pytest.mark.parametrize(
    ("alpha", "text"), [(0.05, "95%"), (0.002, "99.8%"), (0.05 / 30, "99.83%")]
)
def test_a_confidence_level_keeps_two_digits_of_alpha(alpha, text):
    assert confidence(alpha) == text
