"""When a test whose id has vanished is a regression."""

import pytest

from fairtrial.grading.core import verdict
from fairtrial.grading.core.report import TestReport


def report(names):
    """A report of these tests. Those that end in `!` fail."""
    statuses = {f"t::{n.rstrip('!')}": "failed" if "!" in n else "passed" for n in names.split()}
    return TestReport(statuses, complete=True)


@pytest.mark.parametrize(
    "base, reference, patch, is_regression",
    [
        ("u[a]", "u[a] u[b]", "u[a] u[c]", False),
        ("u[a] u[b]", "u[a] u[b]", "u[a|b]", False),
        ("u[a]", "u[a] u[b]", "u[a] u[c]!", True),
        ("u[a] v", "u[a] v", "v", True),
        ("u[a] u[x]!", "u[a] u[b] u[x]!", "u[a] u[c] u[x]!", False),
        ("u[9:00]", "u[9:01]", "u[9:02]", False),
        ("u[9:00]", "u[9:01]", "u[9:02]!", True),
        ("u[9:00]!", "u[9:01]", "u[9:02]!", False),
        ("TestU TestU/a", "TestU TestU/a", "TestU", True),
        ("at-9:00 v", "at-9:01 v", "at-9:02! v", True),
        ("at-9:00 v", "at-9:01 v", "at-9:02 v", False),
    ],
)
def test_a_vanished_id_is_judged_by_the_cases_in_its_place(base, reference, patch, is_regression):
    broken = verdict.find_regressions(
        report(reference).passed,
        lambda _: report(patch),
        lambda _: report(reference),
        lambda tests: verdict.passing_under_any_id(report(base), tests),
    )
    assert bool(broken) == is_regression
