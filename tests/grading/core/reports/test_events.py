"""The events that our own reporters write."""

import pytest

from fairtrial.grading.core.report_formats import parse_events


@pytest.mark.parametrize("order", [("passed", "failed"), ("failed", "passed")])
def test_two_cases_with_one_name_fail_if_either_does(order):
    lines = "".join(f'{{"test": "t.py::a", "status": "{status}"}}\n' for status in order)
    assert parse_events(lines.encode(), "", None).statuses == {"t.py::a": "failed"}
