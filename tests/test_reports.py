"""JUnit XML and TAP, as real reporters write them and as nothing should."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairtrial.grading.core.report import TestReport
from fairtrial.grading.core.reports import junit, tap
from fairtrial.languages.node.runtime import satisfies


def read_tap(text, **options):
    report = TestReport()
    return tap.read_tap(text, report, **options), report.statuses


def test_every_published_report_has_the_cases_that_its_text_shows(data):
    files = sorted((data / "junit").glob("*/*.xml"))
    assert len(files) > 20
    for path in files:
        text = re.sub(r"(?s)<!\[CDATA\[.*?\]\]>", "", path.read_text())
        bodies = [part.partition("</testcase>")[0] for part in text.split("<testcase")[1:]]
        marks = {"<failure": "failed", "<error": "error", "<skipped": "skipped", "": "passed"}
        expected = [
            next(status for mark, status in marks.items() if mark in body) for body in bodies
        ]
        assert [case.status for case in junit.cases(path.read_bytes())] == expected, path


def test_cases_that_share_a_name_are_one_test(data):
    report, path = TestReport(), data / "junit/surefire/dorny__external_java_pulsar-test-report.xml"
    assert junit.read_junit(path.read_bytes(), report, "pulsar")
    assert (len(list(junit.cases(path.read_bytes()))), len(report.statuses)) == (808, 670)


@pytest.mark.parametrize(
    "text",
    [
        '<testsuite><testcase name="a"/>',
        (
            '<!DOCTYPE a [<!ENTITY b "bb"><!ENTITY c "&b;&b;">]><testsuite><testcase '
            'name="&c;"/></testsuite>'
        ),
        "<testsuite>" * 200 + '<testcase name="a"/>' + "</testsuite>" * 200,
        '<?xml version="1.0" encoding="nonsense"?><testsuite/>',
        "",
    ],
)
def test_a_malformed_report_passes_nothing(text):
    report = TestReport()
    assert not junit.read_junit(text.encode(), report, "r.xml")
    assert (report.statuses, list(report.broken)) == ({}, ["r.xml"])


def test_oversized_reports_are_refused_unread():
    report = TestReport()
    assert not junit.read_junit(
        b'<testsuite><testcase name="a"/></testsuite>' + b" " * junit.MAX_BYTES, report, "r.xml"
    )
    assert not tap.read_tap("1..1\nok 1\n" + " " * tap.MAX_BYTES, report)
    assert not report.statuses


WHOLE = (
    b'<testsuite><testcase classname="c" name="a" time="1"/><testcase '
    b'name="b"><failure/></testcase></testsuite>'
)


@given(st.integers(0, len(WHOLE) - 1), st.binary(max_size=8))
def test_a_cut_report_is_never_half_read(cut, junk):
    report = TestReport()
    assert junit.read_junit(WHOLE[:cut] + junk, report, "r.xml") or not report.statuses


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


@pytest.mark.parametrize(
    "wanted, fits",
    [
        ("", True),
        (">=18", True),
        (">=22.12.0", False),
        ("^18 || ^20.5", True),
        ("20.x", True),
        ("18", False),
        (">= 16 <20", False),
        ("~20.1", False),
        ("16 - 20", True),
    ],
)
def test_node_version_ranges(wanted, fits):
    assert satisfies((20, 9, 1), wanted) == fits
