"""JUnit XML, in its many dialects. Counts in headers are often wrong, so only cases count."""

import io
import math
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from fairtrial.grading.core.report import TestReport
from fairtrial.records.grade import Status
from fairtrial.units import MIB

MAX_BYTES, MAX_DEPTH = 64 * MIB, 100

# flakyFailure and rerunFailure are earlier tries, and say nothing of the result.
_RESULTS: dict[str, Status] = {"failure": "failed", "error": "error", "skipped": "skipped"}


class Case(NamedTuple):
    id: str
    status: Status
    message: str
    seconds: float


def read_junit(data: bytes, report: TestReport, name: str) -> bool:
    """Add a file's cases, and say whether it could be read. One that cannot adds none."""
    try:
        found = list(cases(data))
    except (ParseError, DefusedXmlException, ValueError, LookupError) as error:
        report.broken[name] = f"not a readable JUnit report: {error}"
        return False
    for case in found:
        report.add(case.id, case.status, case.message)
        report.slowest = max(report.slowest, case.seconds)
    return True


def cases(data: bytes) -> Iterator[Case]:
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES // MIB} MiB")
    above: list[Element] = []
    for event, element in iterparse(io.BytesIO(data.lstrip()), ("start", "end")):
        element.tag = element.tag.rpartition("}")[2]
        if event == "start":
            above.append(element)
            if len(above) > MAX_DEPTH:
                raise ValueError(f"it nests deeper than {MAX_DEPTH} levels")
        elif above.pop().tag == "testcase":
            suites = [suite.get("name", "") for suite in above if suite.tag == "testsuite"]
            yield _case(element, suites)
            element.clear()


def _case(element: Element, suites: list[str]) -> Case:
    group = element.get("classname") or element.get("class") or ""
    # Node's own reporter calls every class "test", and tells tests apart by their suites.
    group = " > ".join(suites) or group if group in ("", "test") else group
    status: Status = (
        "skipped" if element.get("status") in ("notrun", "skipped", "disabled") else "passed"
    )
    message = ""
    for tag, meaning in _RESULTS.items():
        if (result := element.find(tag)) is not None:
            status, message = meaning, result.get("message") or result.text or ""
            break
    try:
        seconds = float(element.get("time", "0").replace(",", ""))
    except ValueError:
        seconds = 0
    name = f"{group.strip()}::{element.get('name', '').strip()}".removeprefix("::")
    return Case(name, status, message.strip(), seconds if math.isfinite(seconds) else 0)
