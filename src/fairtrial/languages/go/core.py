"""Go's rules for grading. Exported graders copy this module: use only the standard library."""

import fnmatch
import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fairtrial.files.json_access import get_dict, get_str, parse_json
from fairtrial.files.sandbox_paths import RUN_FOLDER
from fairtrial.files.trees import Tree, from_folder, is_under, printable, text_of
from fairtrial.grading.core.report import CommandOutput, Status, TestReport
from fairtrial.grading.core.roles import FileRules, Role, is_prose

MANIFESTS = ("go.mod", "go.sum", "go.work", "go.work.sum")
_RESULTS: dict[str, Status] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_KEPT_LINES = 40


class GoRules(FileRules):
    """What the files of a Go project are for."""

    def role(self, path: str, tree: Tree, in_test_folder: bool) -> Role:
        folders = path.split("/")[:-1]
        if "testdata" in folders or "_fixtures" in folders or path.endswith(".golden"):
            return "support"
        if path.endswith("_test.go") and "vendor" not in folders:
            return "test"
        if posixpath.basename(path) in MANIFESTS:
            return "manifest"
        return "other" if is_prose(path) else "source"

    def imports(self, importer: str, text: str, path: str, tree: Tree) -> bool:
        if not importer.endswith(".go") or path.endswith("_test.go"):
            return False
        if path.endswith(".go"):
            # An import path ends with the package's folder. Its module may start higher up.
            ending = "/".join(path.split("/")[-3:-1])
            import_line = rf'(?m)^(import)?[\s\w.]*"[^"]*/{re.escape(ending)}"'
            return bool(ending and re.search(import_line, text))
        name = from_folder(posixpath.dirname(importer), path)
        if name.startswith("."):  # Only files beneath the importer's folder can be embedded.
            return False
        patterns = " ".join(re.findall(r"(?m)^//go:embed (.*)", text)).replace("all:", "").split()
        return any(is_under(name, each) or fnmatch.fnmatch(name, each) for each in patterns)


@dataclass(frozen=True)
class GoReportReader:
    """Reads the JSON events of `go test`. For each package it knows each test function's file."""

    packages: Sequence[Mapping[str, str]]

    def read(self, output: CommandOutput) -> TestReport:
        report = TestReport(complete=output.exit_code is not None)
        for number, files in enumerate(self.packages):
            _read_package(text_of(output.read(f"{RUN_FOLDER}/{number}")), files, report)
        return report


def _read_package(events: str, files: Mapping[str, str], report: TestReport) -> None:
    """Add one package's results to a report. A panic ends a package's tests early."""
    printed: dict[str, list[str]] = defaultdict(list)
    running: set[str] = set()
    has_results = False
    has_failed = False

    def add(test: str, status: Status) -> None:
        if file := files.get(test.partition("/")[0]):
            message = printable("".join(printed[test][1:])) if status == "failed" else ""
            report.add(printable(f"{file}::{test}"), status, message)

    for line in events.split("\n"):
        is_json = line.startswith("{")
        event = get_dict(parse_json(line)) if is_json else {"Output": line + "\n"}
        test = get_str(event, "Test")
        action = get_str(event, "Action")
        if len(printed[test]) < _KEPT_LINES:
            printed[test].append(get_str(event, "Output"))
        if get_str(event, "Output").startswith(("panic: ", "fatal error: ")):
            report.complete = False
        if not test:
            # Older versions of Go print a compiler's errors as plain text.
            has_failed |= action in ("fail", "build-fail") or (bool(line) and not is_json)
        elif action == "run":
            running.add(test)
        elif action in _RESULTS:
            running.discard(test)
            add(test, _RESULTS[action])
            has_results = True
            if isinstance(elapsed := event.get("Elapsed"), int | float):
                report.slowest = max(report.slowest, elapsed)
    for test in running:
        add(test, "failed")
        report.complete = False
    errors = [f"error: {line}" for line in printed[""] if ".go:" in line]
    cause = printable("".join(errors or printed[""]))
    is_for_other_system = "build constraints exclude" in cause
    if has_failed and not (has_results or running or is_for_other_system):
        report.broken |= dict.fromkeys(files.values(), cause)
