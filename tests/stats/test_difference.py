"""The gap between two arms."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.estimates import CLUSTERED, PLAIN, WEIGHTED, A, B, columns, near, parts, task_rows

from fairtrial.stats.difference import paired_difference, suite_difference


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
    result = paired_difference(differences, design)
    *interval, p_value = expected
    assert parts(result) == near(*interval)
    assert result.p_value == pytest.approx(p_value, abs=1e-4)


def test_difference_on_exactly_this_suite():
    assert parts(suite_difference(A / 5, B / 5, 5)) == near(0.22, 0.08902, 0.35098)


def test_thin_evidence_gives_no_verdict():
    assert paired_difference([1]).verdict == "inconclusive"
    assert paired_difference([1]).p_value is None
    assert paired_difference([1] * 4 + [0] * 16).verdict == "inconclusive"


@given(task_rows, st.booleans())
def test_interval_and_p_value_agree(rows, clustered):
    a, b, design = columns(rows, clustered)
    result = paired_difference((b - a) / 5, design)
    assert -1 <= result.low <= result.value <= result.high <= 1
    assert (result.verdict != "inconclusive") == (
        result.p_value is not None and result.p_value < 0.05
    )


@given(task_rows, st.booleans())
def test_swapping_the_arms_mirrors_the_result(rows, clustered):
    a, b, design = columns(rows, clustered)
    one, other = paired_difference((b - a) / 5, design), paired_difference((a - b) / 5, design)
    assert parts(one) == near(-other.value, -other.high, -other.low)
