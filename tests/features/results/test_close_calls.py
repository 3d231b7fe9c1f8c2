"""What a comparison says when the pass rates alone decide nothing."""

import dataclasses

import pytest
from support.decisions import STRONG, WEAK, criteria_of
from support.results import table_of

from fairtrial.features.gate.decision import decide
from fairtrial.features.results.comparison import compare
from fairtrial.features.results.table import ResultsTable

# The second leads on 6 tasks and trails on 3, of 30.
CLOSE = {"a": [0] * 6 + [1] * 24, "b": [1] * 6 + [0] * 3 + [1] * 21}
TIED = {"a": [4] * 60, "b": [4] * 60}


def costs(**by_arm):
    return lambda arm, task, _: by_arm[arm]


def codes(comparison):
    return [warning.code for warning in comparison.warnings]


def test_the_bet_has_its_reference_values_and_says_when_it_pays():
    found = compare(table_of(CLOSE, 1, cost_usd=costs(a=1, b=1.4)), "a", "b")
    assert found.bet.arm == "b"
    assert found.bet.expected_loss == pytest.approx(0.00967, abs=1e-4)
    assert found.bet.worst_loss == pytest.approx(0.11559, abs=1e-4)
    assert found.bet.break_even_usd == pytest.approx(4)
    assert "1.0 points against knowing the truth, and at worst 11.6" in found.summary.what_to_do
    backwards = compare(table_of(CLOSE, 1), "b", "a").bet
    assert (backwards.arm, backwards.worst_loss) == ("b", pytest.approx(0.11559, abs=1e-4))


@pytest.mark.parametrize("price, arm", [(0.5, "b"), (1, "a"), (2, "a"), ("", "a")])
def test_a_tie_goes_to_the_cheaper_arm_or_else_the_baseline(price, arm):
    assert compare(table_of(TIED, cost_usd=costs(a=1, b=price)), "a", "b").bet.arm == arm


@pytest.mark.parametrize(
    "arms, columns",
    [
        ({"a": [1] * 9, "b": [1] * 9}, {}),
        ({"a": WEAK, "b": STRONG}, {}),
        (TIED | {"c": WEAK}, {}),
        (TIED, {"cluster": lambda arm, task, _: task % 6}),
    ],
)
def test_there_is_no_bet_where_the_method_does_not_hold(arms, columns):
    assert compare(table_of(arms, **columns), "a", "b").bet is None


def test_an_unfinished_run_says_so_and_gives_no_advice_to_switch():
    source = dataclasses.replace(table_of({"a": WEAK, "b": STRONG}).source, unfinished=True)
    found = compare(ResultsTable(source), "a", "b")
    assert found.sentence.startswith("So far, b is better")
    assert found.summary.what_to_do.startswith("Finish the run")


def test_cost_decides_between_tied_arms():
    table = table_of(TIED, cost_usd=costs(a=2, b=0.5), seconds=lambda *_: 60)
    found = compare(table, "a", "b", margin=0.1)
    assert found.cheaper == "b"
    ratios = {name: ratio and ratio.value for name, ratio in found.typical_ratios.items()}
    assert ratios == {"cost": 0.25, "tokens": None, "time": 1, "turns": None, "lines": None}
    assert found.summary.what_to_do.startswith("Switch to b")
    assert decide(table, criteria_of("margin: 10%\nmax_cost_ratio: 0.9")).outcome == "pass"
    assert decide(table, criteria_of("margin: 10%\nmax_time_ratio: 0.9")).outcome == "fail"


def test_a_few_costly_tasks_keep_a_cheap_typical_task_from_passing():
    table = table_of(TIED, cost_usd=lambda arm, task, _: 1 if arm == "a" else 0.5 if task else 99)
    decision = decide(table, criteria_of("require: nothing\nmax_cost_ratio: 0.9"))
    assert decision.outcome == "inconclusive"
    assert "ratios_disagree" in codes(decision.comparison)


def test_costs_are_compared_on_shared_tasks_with_known_costs():
    arms = {"a": [5] * 60, "b": [5] * 30}
    table = table_of(arms, cost_usd=lambda arm, task, _: 2 if task < 30 else 10)
    found = compare(table, "a", "b")
    assert (found.baseline.cost_per_solve_usd.value, found.cheaper) == (pytest.approx(2), None)
    table = table_of(TIED, cost_usd=lambda arm, task, _: 2 if arm == "a" else 1 if task else "")
    found = compare(table, "a", "b")
    assert (found.ratios["cost"].left_out, found.cheaper) == (1, None)


@pytest.mark.parametrize("wins, survives", [(8, False), (30, True)])
def test_a_pair_picked_from_many_arms_is_held_to_holm(wins, survives):
    arms = {name: [0] * 40 for name in "acdefgh"} | {"b": [1] * wins + [0] * (40 - wins)}
    found = compare(table_of(arms, 1), "a", "b")
    assert (found.verdict, found.survives_holm) == ("better", survives)
    assert "pair_picked" in codes(found)
    assert found.summary.what_to_do.startswith("Switch") == survives


def test_the_parts_of_a_lead_add_up_to_the_gap():
    table = table_of(CLOSE, 1, category=lambda arm, task, _: "fix" if task < 6 else "feature")
    lead = compare(table, "a", "b").lead
    assert (len(lead.won), lead.lost) == (6, ["t6", "t7", "t8"])
    assert lead.by_category == pytest.approx({"fix": 0.2, "feature": -0.1})


def test_the_gate_can_compare_by_pass_hat_k():
    table = table_of({"a": [3] * 40, "b": [5] * 24 + [0] * 16})
    assert decide(table, criteria_of()).outcome == "inconclusive"
    decision = decide(table, criteria_of("metric: pass^5"))
    assert (decision.outcome, decision.comparison.difference.value) == ("pass", 0.6)
    assert decision.summary.established == ["b resolves more tasks in every one of 5 trials."]


def test_a_ratio_cannot_pass_on_the_few_tasks_whose_cost_is_known():
    table = table_of(TIED, cost_usd=lambda arm, task, _: 2 if arm == "a" else "" if task > 7 else 1)
    decision = decide(table, criteria_of("require: nothing\nmax_cost_ratio: 0.9"))
    assert decision.outcome == "inconclusive"
    assert "leaves out 52 tasks" in decision.summary.established[0]


def test_a_dropped_arm_is_judged_at_the_level_of_an_early_stop():
    source = table_of({"a": [0] * 40, "b": [1] * 8 + [0] * 32}, 1).source
    assert decide(ResultsTable(source), criteria_of()).outcome == "pass"
    arms = {**source.arms, "b": dataclasses.replace(source.arms["b"], alpha_if_dropped=0.001)}
    decision = decide(ResultsTable(dataclasses.replace(source, arms=arms)), criteria_of())
    assert (decision.outcome, decision.comparison.verdict) == ("inconclusive", "inconclusive")
