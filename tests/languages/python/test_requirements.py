"""Reading the packages that a Python project asks for."""

import pytest

from fairtrial.languages.python.project import poetry_specifier
from fairtrial.languages.python.requirements import groups_for_tests


@pytest.mark.parametrize(
    "constraint, specifier",
    [
        ("^1.2", ">=1.2,<2"),
        ("^0.0.3", ">=0.0.3,<0.0.4"),
        ("~1.2.3", ">=1.2.3,<1.3"),
        ("1.2.*", "==1.2.*"),
        (">=1 <2", ">=1,<2"),
        ("^1 || ^3", ""),
    ],
)
def test_a_poetry_constraint_becomes_a_standard_one(constraint, specifier):
    assert poetry_specifier(constraint) == specifier


@pytest.mark.parametrize(
    "names, all_extras, chosen",
    [
        (["dev", "tests", "unit-tests"], False, ["tests"]),
        (["dev", "unit-tests"], False, ["unit-tests"]),
        (["dev", "docs"], False, ["dev"]),
        (["yaml", "docs", "tests"], True, ["tests", "yaml"]),
    ],
)
def test_the_likeliest_groups_are_chosen_for_tests(names, all_extras, chosen):
    assert groups_for_tests(names, all_extras) == chosen
