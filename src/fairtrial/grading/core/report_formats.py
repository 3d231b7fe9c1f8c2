"""Parsers of JUnit XML, TAP and our own reporters' events. Bad input raises no error."""

import io
import json
import math
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError, iterparse

from fairtrial.files.trees import printable
from fairtrial.grading.core.report import MAX_REPORT_BYTES, MAX_REPORT_MIB, Status, TestReport

# pytest's exit codes for all passed, some failed, and no tests. Our other reporters use them too.
_ORDERLY_EXITS = (0, 1, 5)


def parse_events(data: bytes, project: str, expected: Collection[str] | None) -> TestReport:
    """Return the results in a file of events, whose ids are relative to the folder `project`.

    A file that is skipped whole names no tests, so the `expected` ones in it are marked skipped.
    """
    report = TestReport()
    running = None
    prefix = f"{project}/" if project else ""
    for line in data.splitlines():
        try:
            event: dict[str, Any] = json.loads(line)
            match event:
                case {"test": str(test), "status": "passed" | "failed" | "error" | "skipped"}:
                    message = printable(str(event.get("message", "")))
                    report.add(printable(prefix + test), event["status"], message)
                    report.slowest = max(report.slowest, float(event.get("time", 0)))
                case {"started": str(test)}:
                    running = printable(prefix + test)
                case {"ended": str()}:
                    running = None
                case {"broken": str(path), "message": str(message)}:
                    report.broken[printable(prefix + path)] = printable(message)
                case {"skipped": str(path)}:
                    report.skipped_files.add(printable(prefix + path))
                    for test in expected or ():
                        if test.startswith((f"{prefix}{path}::", f"{prefix}{path}/")):
                            report.add(test, "skipped")
                case {"fault": str(fault)}:
                    report.fault = printable(fault)
                case {"exit": int(code)}:
                    report.complete = code in _ORDERLY_EXITS
        except (ValueError, TypeError, RecursionError):
            continue
    if running:
        report.add(running, "failed", "the test process ended or hung during this test")
    return report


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


_MAX_TAP_DEPTH = 20
_MAX_TAP_LINE = 2000
_INDENT = 4
_RESULT = re.compile(r"(?P<failed>not )?ok(?:\s+(?P<number>\d{1,9}))?(?:\s+(?:-\s*)?(?P<text>.*))?")
_DIRECTIVE = re.compile(r"(?<!\\)#\s*(skip|todo|time=)", re.I)
_PLAN = re.compile(r"1\.\.(\d{1,9})(\s.*)?")


def read_tap(text: str, report: TestReport, prefix: str = "", *, titled: bool = False) -> bool:
    """Add a stream's tests to a report, and return whether it holds as many as it planned.

    A test is known by its title, not its number. With `titled`, a comment names a group of tests.
    """
    if len(text) > MAX_REPORT_BYTES:
        report.broken[prefix or "output"] = f"the TAP output is larger than {MAX_REPORT_MIB} MiB"
        return False
    # A subtest comes before the line that names its parent, so each level waits for that.
    levels: list[list[tuple[str, Status]]] = [[] for _ in range(_MAX_TAP_DEPTH + 2)]
    planned = None
    count = 0
    title = ""
    for indent, line in _lines_outside_yaml(text):
        if line.startswith("Bail out!"):
            planned = None
            break
        if (plan := _PLAN.fullmatch(line)) and not indent:
            planned = (planned or 0) + int(plan[1])
        elif titled and line.startswith("# ") and not indent:
            title = re.sub(r"^# (Subtest:.*)?", "", line)
        elif (result := _RESULT.fullmatch(line)) and indent % _INDENT == 0:
            depth = min(indent // _INDENT, _MAX_TAP_DEPTH)
            name, status = _name_and_status(result, len(levels[depth]) + 1)
            for subtests in levels[depth + 1 :]:
                levels[depth] += [(f"{name} > {test}", outcome) for test, outcome in subtests]
                subtests.clear()
            if depth == 0:
                count += 1
                name = f"{title} > {name}" if title else name
            levels[depth].append((name, status))
    for name, status in levels[0]:
        report.add(prefix + name, status)
    return planned == count


def _lines_outside_yaml(text: str) -> Iterator[tuple[int, str]]:
    """Yield each line with its indentation, except those in blocks of diagnostics."""
    yaml_indent = None
    for raw in text.removeprefix("\ufeff").splitlines():
        line = raw[:_MAX_TAP_LINE].strip()
        indent = len(raw) - len(raw.lstrip())
        if yaml_indent is not None and (indent >= yaml_indent or not line):
            if line == "..." and indent == yaml_indent:
                yaml_indent = None
        else:
            yaml_indent = indent if line == "---" and indent else None
            yield indent, line


def _name_and_status(result: re.Match[str], position: int) -> tuple[str, Status]:
    name = result["text"] or ""
    status: Status = "failed" if result["failed"] else "passed"
    if directive := _DIRECTIVE.search(name):
        name = name[: directive.start()]
        kind = directive[1].lower()
        if kind == "todo" or (kind == "skip" and status == "passed"):
            status = "skipped"
    name = name.replace("\\#", "#").strip(" {")
    return name or f"test {result['number'] or position}", status
