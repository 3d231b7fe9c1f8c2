"""Tests that each step of each scenario gives the release's exit code, JSON keys and values.

The values include scores, intervals and verdicts; the ids, targets and hashes of tasks, both
stored and newly mined; suite and config hashes; and the id of the run that was resumed.
"""

import pytest

from release import surface
from release.scenarios import SCENARIOS, recorded

# Values that the release got wrong, by scenario and step. Their right values have other tests.
CORRECTED = {
    # It gave the cost on all of an arm's tasks beside the rate on the shared ones.
    ("tables", "compare"): (".baseline.cost_per_solve_usd.", ".candidate.cost_per_solve_usd."),
}


def steps_with(part):
    """Return a decorator that runs a test on every step of which this part is recorded."""
    steps = [
        pytest.param(
            scenario,
            name,
            step[part],
            id=f"{scenario}: {name}",
            marks=[pytest.mark.slow] if scenario == "demo" else [],
        )
        for scenario in SCENARIOS
        for name, step in recorded(scenario).items()
        if part in step and step[part] != {}
    ]
    return pytest.mark.parametrize("scenario, name, released", steps)


@steps_with("exit")
def test_the_exit_code_is_the_same(played, scenario, name, released):
    step = played(scenario, name)
    assert step["exit"] == released, step["stderr"]


@steps_with("keys")
def test_every_json_key_keeps_its_place_and_type(played, scenario, name, released):
    current = surface.key_types(played(scenario, name)["document"])
    assert surface.lost_keys(released, current) == []


@steps_with("values")
def test_repeatable_values_are_the_same(played, scenario, name, released):
    changes = surface.changes(released, played(scenario, name)["document"])
    corrected = CORRECTED.get((scenario, name), ())
    assert [change for change in changes if not change.startswith(corrected)] == []
