"""JUnit XML, in its many dialects."""

import io
import math
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, iterparse

from fairtrial.grading.core.report import MAX_REPORT_BYTES, MAX_REPORT_MIB, Status, TestReport

_MAX_XML_DEPTH = 100

# flakyFailure and rerunFailure are earlier tries, and say nothing of the result.
_JUNIT_RESULTS: dict[str, Status] = {"failure": "failed", "error": "error", "skipped": "skipped"}


class Case(NamedTuple):
    """One `testcase` element."""

    id: str
    status: Status
    message: str
    seconds: float


def read_junit(data: bytes, report: TestReport, name: str) -> bool:
    """Add a file's cases to a report, and return whether it could be read. If not, add none."""
    try:
        cases = list(junit_cases(data))
    except (ParseError, ValueError, LookupError) as error:
        report.broken[name] = f"not a readable JUnit report: {error}"
        return False
    for case in cases:
        report.add(case.id, case.status, case.message)
        report.slowest = max(report.slowest, case.seconds)
    return True


def junit_cases(data: bytes) -> Iterator[Case]:
    """Yield the cases of a JUnit report. The counts in its headers are often wrong."""
    if len(data) > MAX_REPORT_BYTES:
        raise ValueError(f"it is larger than {MAX_REPORT_MIB} MiB")
    if b"<!ENTITY" in data.partition(b"<testsuite")[0]:
        raise ValueError("it defines entities, which can expand without limit")
    ancestors: list[Element] = []
    for event, element in iterparse(io.BytesIO(data.lstrip()), ("start", "end")):
        element.tag = element.tag.rpartition("}")[2]
        if event == "start":
            ancestors.append(element)
            if len(ancestors) > _MAX_XML_DEPTH:
                raise ValueError(f"it nests deeper than {_MAX_XML_DEPTH} levels")
        elif ancestors.pop().tag == "testcase":
            suites = [suite.get("name", "") for suite in ancestors if suite.tag == "testsuite"]
            yield _case(element, suites)
            element.clear()


def _case(element: Element, suites: list[str]) -> Case:
    group = element.get("classname") or element.get("class") or ""
    # Node's own reporter calls every class "test", and tells tests apart by their suites.
    if group in ("", "test"):
        group = " > ".join(suites) or group
    was_run = element.get("status") not in ("notrun", "skipped", "disabled")
    status: Status = "passed" if was_run else "skipped"
    message = ""
    for tag, meaning in _JUNIT_RESULTS.items():
        if (result := element.find(tag)) is not None:
            status = meaning
            message = result.get("message") or result.text or ""
            break
    try:
        seconds = float(element.get("time", "0").replace(",", ""))
    except ValueError:
        seconds = 0
    name = f"{group.strip()}::{element.get('name', '').strip()}".removeprefix("::")
    return Case(name, status, message.strip(), seconds if math.isfinite(seconds) else 0)
