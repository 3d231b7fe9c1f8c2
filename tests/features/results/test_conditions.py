"""Typed conditions, and the warnings that come from them."""

import pytest

from fairtrial.features.results.conditions import Conditions
from fairtrial.features.results.readers.arms import named_arm
from fairtrial.features.results.source import ArmInfo
from fairtrial.features.results.warnings import mismatch_warnings


@pytest.mark.parametrize(
    "values, name, kind, is_shareable",
    [
        ({"effort": "high"}, "effort", "model", True),
        ({"command": "agent --key x"}, "command", "harness", False),
        ({"env": {"model": "x"}}, "env.model", "harness", False),
        ({"envelope": {"cpus": {"floor": 1}}}, "envelope.cpus.floor", "limits", True),
        ({"envelope": {"network": ["example.com"]}}, "envelope.network", "limits", False),
        ({"machine": {"cores": 2}}, "machine.cores", "machine", True),
        ({"grader": {"dataset_version": "1"}}, "grader.dataset_version", "grader", False),
        ({"tools": ("bash",)}, "tools", "observed", False),
    ],
)
def test_a_condition_knows_its_kind_and_whether_it_may_be_shared(values, name, kind, is_shareable):
    (condition,) = Conditions.from_values(values).all
    assert condition.name == name
    assert condition.traits.kind == kind
    assert condition.traits.is_shareable == is_shareable


def test_diff_lists_what_is_changed_lacking_and_added():
    old = Conditions.from_values({"model": "x", "effort": "low", "harness": "h"})
    new = Conditions.from_values({"model": "y", "harness": "h", "budget": {"turns": 5}})
    changes = {change.name: change.texts for change in old.diff(new)}
    assert changes == {"model": ("x", "y"), "effort": ("low", None), "budget.turns": (None, "5")}


def test_a_number_equals_the_same_number_read_as_text():
    number = Conditions.from_values({"budget": {"turns": 5.0}})
    assert number == Conditions.from_values({"budget": {"turns": "5"}})


def test_an_imported_arm_has_only_the_conditions_that_are_stated():
    settings = Conditions.from_values({"effort": None, "harness_version": ""})
    arm = ArmInfo.imported("a", named_arm("a", "", "x", settings).conditions)
    assert [condition.name for condition in arm.conditions.all] == ["model"]
    assert arm.harness is None


@pytest.mark.parametrize(
    "observed, codes",
    [
        ({"models_served": {"x"}, "efforts_sent": {"low"}}, []),
        ({"models_served": {"x", "other"}}, ["model_mismatch"]),
        ({"efforts_sent": {"low", "high"}}, ["effort_mismatch"]),
    ],
)
def test_settings_that_the_gateway_saw_otherwise_are_warned_of(observed, codes):
    conditions = Conditions.from_values({"model": "x", "effort": "low", **observed})
    assert [warning.code for warning in mismatch_warnings("a", conditions)] == codes
