"""The Test Anything Protocol, with subtests."""

import re
from collections.abc import Iterator

from fairtrial.grading.core.report import MAX_REPORT_BYTES, MAX_REPORT_MIB, Status, TestReport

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
