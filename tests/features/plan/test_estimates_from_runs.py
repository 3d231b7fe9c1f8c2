"""Where a plan takes its costs from."""

import pytest
from support.repos import FIX_ADD
from support.runs import with_many_tasks


@pytest.fixture
def many(calc):
    return with_many_tasks(calc)


@pytest.mark.slow
def test_plan_uses_limits_and_then_earlier_runs(many):
    many.configure(
        arms={"a": {"command": "true"}, "b": {"command": FIX_ADD}}, budget={"cost_usd": 2}, trials=3
    )
    result = many.json("plan", "--budget", "100")
    assert result["configured"]["cost_usd"] == 240
    assert result["best"]["tasks"] == 17
    assert result["pilot"]["cost_usd"] == 40
    assert "can teach nothing" in many.cli("plan", "--budget", "10").stdout
    many.run(sample=2, trials=1)
    assert len(many.attempts()) == 4
    assert many.json("plan")["arms"]["a"] | {"seconds": 0} == {
        "cost_usd": 0,
        "seconds": 0,
        "measured": True,
    }


@pytest.mark.slow
def test_plan_warns_when_a_pilot_put_both_arms_near_the_top(calc):
    calc.configure(
        arms={"a": {"harness": "reference"}, "b": {"harness": "simulated", "solve_rate": 1}}
    )
    assert "suite_saturated" not in calc.json("plan")["warning_codes"]
    calc.run(trials=3)
    assert "`fairtrial run --size large`" in " ".join(calc.json("plan")["warnings"])
    grading = sum(attempt.grading.seconds for attempt in calc.attempts()) / 3
    planned = calc.json("plan", "--jobs", 1)["configured"]
    assert planned["grading_seconds"] == pytest.approx(grading)
