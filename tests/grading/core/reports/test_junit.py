"""JUnit XML, as real reporters write it and as nothing should."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairtrial.grading.core import report_formats
from fairtrial.grading.core.report import MAX_REPORT_BYTES, TestReport

WHOLE = (
    b'<testsuite><testcase classname="c" name="a" time="1"/><testcase '
    b'name="b"><failure/></testcase></testsuite>'
)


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
        assert [
            case.status for case in report_formats.junit_cases(path.read_bytes())
        ] == expected, path


def test_cases_that_share_a_name_are_one_test(data):
    report, path = TestReport(), data / "junit/surefire/dorny__external_java_pulsar-test-report.xml"
    assert report_formats.read_junit(path.read_bytes(), report, "pulsar")
    assert (len(list(report_formats.junit_cases(path.read_bytes())))) == 808
    assert (len(report.statuses)) == 670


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
    assert not report_formats.read_junit(text.encode(), report, "r.xml")
    assert report.statuses == {}
    assert (list(report.broken)) == ["r.xml"]


def test_oversized_reports_are_refused_unread():
    report = TestReport()
    assert not report_formats.read_junit(
        b'<testsuite><testcase name="a"/></testsuite>' + b" " * MAX_REPORT_BYTES, report, "r.xml"
    )
    assert not report_formats.read_tap("1..1\nok 1\n" + " " * MAX_REPORT_BYTES, report)
    assert not report.statuses


@given(st.integers(0, len(WHOLE) - 1), st.binary(max_size=8))
def test_a_cut_report_is_never_half_read(cut, junk):
    report = TestReport()
    assert report_formats.read_junit(WHOLE[:cut] + junk, report, "r.xml") or not report.statuses
