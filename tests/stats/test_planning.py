"""Detectable gaps, and the tasks that they need."""

import pytest

from fairtrial.stats import planning


def test_tasks_needed_is_close_to_millers_formula():
    # Miller's large-sample formula (arXiv 2411.00640) gives 969, and our interval needs a few more.
    assert 969 <= planning.tasks_needed(0.03, 1 / 9) <= 980


def test_a_gap_and_its_tasks_have_the_reference_values():
    assert planning.detectable_gap(30, 0.118) == pytest.approx(0.19804, abs=1e-4)
    assert planning.tasks_needed(0.10, 0.118) == 100


def test_repeats_help_most_when_the_arms_are_alike():
    gaps = [
        planning.detectable_gap(50, noise.task_variance(k))
        for noise in (planning.ALIKE, planning.UNLIKE)
        for k in (1, 5)
    ]
    assert [round(100 * gap) for gap in gaps] == [16, 9, 20, 15]


@pytest.mark.parametrize("margin, tasks", [(0.05, 436), (0.10, 114), (0.15, 54)])
def test_equal_arms_need_many_tasks_to_meet_a_margin(margin, tasks):
    assert planning.tasks_for_margin(margin, planning.UNLIKE.task_variance(3)) == tasks
