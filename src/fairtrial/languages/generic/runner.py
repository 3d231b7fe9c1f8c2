"""Run the user's test command or check script, and find its report."""

import fnmatch
import functools
import posixpath
import re
from collections.abc import Sequence

from fairtrial.files.trees import Tree, prefix_paths
from fairtrial.grading.core.report import TestReport
from fairtrial.grading.core.reports.junit import read_junit
from fairtrial.grading.core.reports.tap import read_tap
from fairtrial.languages.base import WORK, Outputs, TestCommand, TestSelection
from fairtrial.languages.canary import find_by_title, plant
from fairtrial.languages.generic.canary import any_canaries
from fairtrial.records.task import Environment
from fairtrial.sandbox.base import HOME, PROJECT

CHECK = ".check"
"""Where a task's check script is laid, among its hidden files. It is also its one target."""

# tape names a test in a comment, and each of its assertions in a line.
_TAPE = re.compile(r"(?m)^# tests \d+\n# pass  \d+$")
_NO_REPORT = "the command wrote no JUnit XML and printed no TAP. It ended with: "


def invoke(environment: Environment, reference: Tree, selection: TestSelection) -> TestCommand:
    # These ids do not say which file a test is in, so each canary vouches for all the targets.
    stand_ins = [
        f"{path}::{test.rpartition('::')[2]}"
        for path in selection.files
        for test in selection.only or ()
    ]
    files, planted = plant(
        reference, TestSelection(only=stand_ins, canary=selection.canary), any_canaries
    )
    canaries = {name: list(selection.only or ()) for name in planted}
    local = [posixpath.relpath(path, environment.path or ".") for path in selection.files]
    variables = {"JUNIT_FILE": f"{HOME}/{WORK}/junit.xml", "TEST_FILES": " ".join(local)}
    return TestCommand(
        ["sh", "-c", f"mkdir -p {HOME}/{WORK}\n{environment.command}"],
        functools.partial(_read, environment.path, environment.reports, list(canaries)),
        prefix_paths(PROJECT, files),
        variables,
        canaries,
    )


def _read(
    folder: str, reports: Sequence[str], canaries: Sequence[str], left: Outputs
) -> TestReport:
    report, start = TestReport(), posixpath.join(PROJECT, folder, "")
    patterns = [start + pattern.removeprefix("./") for pattern in reports] or [
        "*.xml",
        "*.tap",
    ]
    whole = []
    for path in left.written():
        if any(
            fnmatch.fnmatch(path, pattern) or fnmatch.fnmatch(path, pattern.replace("**/", ""))
            for pattern in patterns
        ):
            data = left.read(path)
            if b"<testsuite" in data[:20_000]:
                whole.append(read_junit(data, report, path))
            elif reports or path.endswith(".tap"):
                whole.append(read_tap(data.decode(errors="replace"), report))
    if not whole and (begins := left.log.find("<testsuite")) >= 0:
        ends = left.log.find(">", left.log.rfind("</testsuite")) + 1
        whole.append(read_junit(left.log[begins:ends].encode(), report, "output"))
    elif not whole:
        whole.append(read_tap(left.log, report, titled=bool(_TAPE.search(left.log))))
    report.complete = all(whole) and left.exit_code is not None
    if not report.statuses and not report.complete:
        report.broken.setdefault("", _NO_REPORT + left.log[-1500:])
    return find_by_title(report, canaries)


def _read_check(left: Outputs) -> TestReport:
    report = TestReport(complete=left.exit_code is not None)
    report.add(CHECK, "passed" if left.exit_code == 0 else "failed", left.log[-2000:])
    if left.exit_code in (126, 127):
        report.broken[CHECK] = left.log[-2000:]
    return report


def invoke_check() -> TestCommand:
    # Moved away first, so that a check of the workspace does not find itself there.
    script = (
        f'mv {HOME}/{PROJECT}/{CHECK} {HOME}/; [ "$(head -c 2 {HOME}/{CHECK})" = "#!" ] && exec '
        f"{HOME}/{CHECK}; exec sh -e {HOME}/{CHECK}"
    )
    return TestCommand(["sh", "-c", script], functools.partial(_read_check))
