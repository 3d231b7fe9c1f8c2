"""The Test Anything Protocol."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairtrial.grading.core import report_formats
from fairtrial.grading.core.report import TestReport


def read_tap(text, **options):
    report = TestReport()
    return report_formats.read_tap(text, report, **options), report.statuses


def test_tap_with_subtests_directives_and_diagnostics():
    text = """TAP version 14
# Subtest: sums
    ok 1 - adds # time=2ms
    not ok 2 - carries
      ---
      message: |
        ok 3 - not a test
      ...
    1..2
not ok 1 - sums
ok 2 later # SKIP no database
not ok 3 - one day # TODO
ok 4
1..4
"""
    expected = {
        "sums > adds": "passed",
        "sums > carries": "failed",
        "sums": "failed",
        "later": "skipped",
        "one day": "skipped",
        "test 4": "passed",
    }
    assert read_tap(text) == read_tap(text.replace("\n", "\r\n")) == (True, expected)


@pytest.mark.parametrize("text", ["1..2\nok 1", "ok 1", "1..1\nok 1\nBail out!", ""])
def test_tap_that_does_not_keep_its_plan_is_not_whole(text):
    assert not read_tap(text)[0]


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.booleans())),
    st.text("ok nt1.-#\n{}", max_size=80),
)
def test_a_tap_test_passes_only_if_no_line_fails_it(points, junk):
    lines = "".join(f"{'' if won else 'not '}ok - {name}\n" for name, won in points)
    statuses = read_tap(lines + junk)[1]
    for name in {name for name, _ in points}:
        assert (statuses[name] == "passed") == ((name, False) not in points)
