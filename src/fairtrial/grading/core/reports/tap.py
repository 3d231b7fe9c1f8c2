"""The Test Anything Protocol, with subtests. A test is known by its words, not its number."""

import re

from fairtrial.grading.core.report import TestReport
from fairtrial.records.grade import Status
from fairtrial.units import MIB

MAX_BYTES, MAX_DEPTH, MAX_LINE = 64 * MIB, 20, 2000

_POINT = re.compile(r"(not )?ok(?:\s+(\d{1,9}))?(?:\s+(?:-\s*)?(.*))?")
_DIRECTIVE = re.compile(r"(?<!\\)#\s*(skip|todo|time=)", re.I)
_PLAN = re.compile(r"1\.\.(\d{1,9})(\s.*)?")


def read_tap(text: str, report: TestReport, prefix: str = "", *, titled: bool = False) -> bool:
    """Add the tests, and say whether the stream is whole. With `titled`, comments name groups."""
    if len(text) > MAX_BYTES:
        report.broken[prefix or "output"] = f"the TAP output is larger than {MAX_BYTES // MIB} MiB"
        return False
    # A subtest comes before the line that names its parent, so each level waits for that.
    waiting: list[list[tuple[str, Status]]] = [[] for _ in range(MAX_DEPTH + 2)]
    planned, seen, title, yaml_at, bailed = None, 0, "", None, False
    for raw in text.removeprefix("\ufeff").splitlines():
        line = raw[:MAX_LINE].strip()
        indent = len(raw) - len(raw.lstrip())
        if yaml_at is not None and (indent >= yaml_at or not line):
            yaml_at = None if line == "..." and indent == yaml_at else yaml_at
            continue
        yaml_at, depth = indent if line == "---" and indent else None, min(indent // 4, MAX_DEPTH)
        if line.startswith("Bail out!"):
            bailed = True
            break
        if (plan := _PLAN.fullmatch(line)) and not indent:
            planned = (planned or 0) + int(plan[1])
        elif titled and line.startswith("# ") and not indent:
            title = re.sub(r"^# (Subtest:.*)?", "", line)
        elif (point := _POINT.fullmatch(line)) and indent % 4 == 0:
            seen += not depth
            name, status = _result(point, len(waiting[depth]) + 1)
            inner = [
                (f"{name} > {test}", result)
                for level in waiting[depth + 1 :]
                for test, result in level
            ]
            for level in waiting[depth + 1 :]:
                level.clear()
            waiting[depth] += [
                *inner,
                (f"{title} > {name}" if title and not depth else name, status),
            ]
    for name, status in waiting[0]:
        report.add(prefix + name, status)
    return planned == seen and not bailed


def _result(point: re.Match[str], place: int) -> tuple[str, Status]:
    words = point[3] or ""
    directive = _DIRECTIVE.search(words)
    name = (words[: directive.start()] if directive else words).replace("\\#", "#").strip(" {")
    is_excused = directive and (
        directive[1].lower() == "todo" or (directive[1].lower() == "skip" and not point[1])
    )
    name = name or f"test {point[2] or place}"
    if is_excused:
        return name, "skipped"
    return name, "failed" if point[1] else "passed"
