"""Regressions of single tasks."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from fairtrial.stats.regressions import TaskCounts, fisher_p_value, min_p_adjusted


@pytest.mark.parametrize(
    ("cell", "p_value"), [(TaskCounts(5, 5, 0, 5), 0.00397), (TaskCounts(9, 10, 2, 10), 0.00274)]
)
def test_fisher_gives_the_reference_values(cell, p_value):
    assert fisher_p_value(cell) == pytest.approx(p_value, abs=1e-4)


def test_the_worst_task_is_adjusted_for_the_others():
    cells = [TaskCounts(5, 5, 0, 5), *[TaskCounts(3, 5, 2, 5)] * 9, *[TaskCounts(5, 5, 5, 5)] * 20]
    assert min_p_adjusted(fisher_p_value(cells[0]), cells) == pytest.approx(0.03898, abs=1e-4)


def test_a_drop_of_two_in_five_is_suspect():
    assert TaskCounts(5, 5, 3, 5).is_suspect
    assert not TaskCounts(5, 5, 4, 5).is_suspect
    assert not TaskCounts(3, 3, 2, 3).is_suspect


@given(st.integers(0, 8), st.integers(0, 8), st.integers(1, 5), st.integers(0, 5))
def test_fisher_agrees_with_scipy(a, b, a_fails, b_fails):
    expected = stats.fisher_exact([[a, a_fails], [b, b_fails]], "greater").pvalue
    assert fisher_p_value(TaskCounts(a, a + a_fails, b, b + b_fails)) == pytest.approx(expected)
