"""What every test runner does unless it overrides it."""

import pytest

from fairtrial.languages.generic.language import GENERIC


@pytest.mark.parametrize(
    ("test", "name"),
    [
        ("test_calc.py::TestMoney::test_sum[2]", "test_sum"),
        ("calc_test.go::TestSum/negative", "TestSum"),
        ("calc.test.js::adds two numbers", None),
    ],
)
def test_a_function_name_has_no_parameters_and_is_not_a_title(test, name):
    assert GENERIC.runner.function_name(test) == name
