"""The alarm of `history`."""

import itertools

import numpy as np
import pytest

from fairtrial.stats import drift


def test_a_p_value_is_the_share_of_shuffles_that_look_as_bad():
    series = [{"a": [1, 1], "b": [1, 0], "c": [1]}, {"a": [0], "b": [0, 0], "d": [0]}]
    shuffles = itertools.product(
        itertools.permutations([1, 1, 0]), itertools.permutations([1, 0, 0, 0])
    )
    as_bad = [a[:1].count(0) + b[:2].count(0) >= 3 for a, b in shuffles]
    p_values = drift._p_values(series, lambda pool, new: (pool.count(0), list(new).count(0)))
    assert p_values == [None, pytest.approx(np.mean(as_bad))]


def weeks(rng, rates, count):
    return [{str(t): [int(rng.random() < p)] for t, p in enumerate(rates)} for _ in range(count)]


def test_steady_runs_seldom_set_it_off_and_a_fall_does():
    rng = np.random.default_rng(1)
    rates = rng.beta(0.6, 0.4, 30)
    assert sum(drift.first_fall_in_rate(weeks(rng, rates, 20)) is not None for _ in range(60)) <= 3
    series = weeks(rng, rates, 6) + weeks(rng, rates * 0.4, 4)
    fired = drift.first_fall_in_rate(series)
    assert 6 <= fired <= 8
    # Reading it earlier or later gives the same answer.
    assert drift.first_fall_in_rate(series[: fired + 1]) == fired
    assert drift.first_fall_in_rate(series[:fired]) is None


@pytest.mark.parametrize("factor, fired", [(1.3, 3), (1.02, None), (0.5, None)])
def test_only_a_rise_in_cost_beyond_the_tolerance_sets_it_off(factor, fired):
    series = [{str(t): [scale * (t + 1)] for t in range(20)} for scale in [1, 1, 1, factor, factor]]
    assert drift.first_rise_in_cost(series) == fired


def test_harder_tasks_are_no_drift():
    easy = {str(task): [1, 1] for task in range(20)}
    hard = {f"new {task}": [0, 0] for task in range(40)}
    assert drift.first_fall_in_rate([easy, easy, easy | hard, hard]) is None
