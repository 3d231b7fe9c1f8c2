"""Cost for each solve."""

from support.estimates import A, near, parts

from fairtrial.stats.estimates import per_solve

COSTS = [1, 1, 2, 4, 3, 2, 1, 3, 5, 2]


def test_cost_per_solve():
    assert parts(per_solve(COSTS, A, 5)) == near(4.8, 2.08952, 16.14941)


def test_with_no_solve_there_is_only_a_lower_bound():
    assert parts(per_solve(COSTS, A * 0, 5)) == near(None, 5.20258, None)


def test_with_no_cost_there_is_no_interval():
    assert parts(per_solve([0] * 10, A, 5)) == (0, None, None)
