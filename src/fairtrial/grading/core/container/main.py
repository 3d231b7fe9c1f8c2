"""Grade the work in an exported task's container, by the rules that local grading uses."""

import json
import posixpath
import sys
from collections.abc import Collection
from pathlib import Path

from fairtrial.files.sandbox_paths import CHECK_SCRIPT, PROJECT, WORKSPACE
from fairtrial.files.trees import Changes, FolderTree, prefix_paths
from fairtrial.grading.core import verdict
from fairtrial.grading.core.container import workspace
from fairtrial.grading.core.container.plan import FILE_NAME, GradingPlan, PlannedRun, decode
from fairtrial.grading.core.report import TestReport
from fairtrial.grading.core.task_files import TaskFiles

_SHOWN_LOG = 10_000
_SHOWN_MESSAGES = 20


class _ContainerGrader:
    """Takes the agent's work out of the workspace, and runs the plan's commands on it."""

    def __init__(self, plan: GradingPlan) -> None:
        self.plan = plan
        self.regression_check = "skipped"
        changes = workspace.take_changes()
        self.altered_installs = workspace.remove_ignored_files()
        self.home = workspace.HomeFolder()
        base = FolderTree(self.home.clean_workspace)
        self.files = TaskFiles(plan.rules, plan.folder, base, plan.hidden, plan.fix)
        self.patch, _ = self.files.graded_part(changes)

    def run(self, patch: Changes, tests: PlannedRun) -> TestReport:
        files = prefix_paths(PROJECT, self.files.with_hidden_tests(patch))
        self.home.reset(files | dict(tests.files))
        folder = posixpath.join(WORKSPACE, self.plan.folder)
        output = workspace.FinishedCommand(tests.command, tests.variables, folder, tests.timeout)
        report = tests.reader.read(output)
        report.canaries = tests.canaries
        report.log = output.log
        return report

    def grade_targets(self) -> verdict.TargetsVerdict:
        targets = self.plan.targets
        if self.altered_installs:
            detail = f"the patch changes an installed file, {one_line(self.altered_installs[0])}"
            return verdict.TargetsVerdict("tampered", detail, targets)
        report = self.run(self.patch, self.plan.targets_run)
        result = verdict.grade_targets(report, targets)
        if result.failed:
            _print_report("the targets", report)
            self._require_working_targets()
        return result

    def _require_working_targets(self) -> None:
        """Exit with no grade unless the reference does better than the patch in this container."""
        report = self.run(self.plan.fix, self.plan.targets_run)
        if self.plan.fix:
            works = verdict.grade_targets(report, self.plan.targets).grade == "resolved"
        else:
            works = bool(report.statuses or report.complete) and CHECK_SCRIPT not in report.broken
        if report.fault or not works:
            _print_report("the reference", report)
            sys.exit(f"No grade: {report.fault or 'the tests do not work in this container'}.")

    def grade_others(self, tests: PlannedRun) -> dict[str, str]:
        """Return PASS, FAIL or SKIP for each of the tests that must keep passing."""
        reports = []
        self.regression_check = "complete" if self.plan.others_complete else "partial"

        def with_patch(_: Collection[str] | None) -> TestReport:
            reports.append(self.run(self.patch, tests))
            return reports[-1]

        def with_reference(_: Collection[str] | None) -> TestReport:
            report = self.run(self.plan.fix, tests)
            if report.passed.isdisjoint(self.plan.others):
                _print_report("the reference", report)
                sys.exit("No grade: the other tests do not work in this container.")
            if not (report.complete or report.passed.issuperset(self.plan.others)):
                self.regression_check = "partial"
            return report

        # The plan lists only tests that were seen passing on the base.
        broken = verdict.find_regressions(self.plan.others, with_patch, with_reference, set)
        if broken:
            _print_report("the other tests", reports[-1])
        passed = reports[0].passed
        results = {test: "PASS" if test in passed else "SKIP" for test in self.plan.others}
        return results | dict.fromkeys(broken, "FAIL")


def _print_report(title: str, report: TestReport) -> None:
    """Print a run's output, marked so that no line can pass for a result or a SWE-bench marker."""
    messages = [*report.broken.values(), *report.messages.values()][:_SHOWN_MESSAGES]
    if canaries := ", ".join(report.canaries):
        messages.append(f"These canary tests were added, and must fail: {canaries}")
    text = "\n".join([report.log[-_SHOWN_LOG:], *messages]).replace(">>>>>", ">")
    print(f"Output of {title}:", *(f"| {line}" for line in text.splitlines()), sep="\n")


def one_line(test: str) -> str:
    """Return a test's id with line breaks and other control characters escaped."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in test)


def main(folder: str, *options: str) -> None:
    """Write `reward`, `grade.json` and `results` in a folder, but only if a grade is reached.

    `results` is in the form of `go test`. With `--all`, the other tests run even if a target fails.
    """
    plan = decode(json.loads(Path(folder, FILE_NAME).read_bytes()))
    grader = _ContainerGrader(plan)
    _, detail, failed = grader.grade_targets()
    others = {}
    if plan.regression_run and not grader.altered_installs and ("--all" in options or not failed):
        others = grader.grade_others(plan.regression_run)
    broken = sorted(test for test, result in others.items() if result == "FAIL")
    results = dict.fromkeys(plan.targets, "PASS") | dict.fromkeys(failed, "FAIL") | others
    check = grader.regression_check
    print(f"{detail}; {len(broken)} other tests broke. Regression check: {check}.")
    if check == "partial" or not (failed or plan.others_complete):
        print("Warning (regressions_unchecked): the other tests were cut short.")
    grade = {"detail": detail, "failed": failed, "regressions": broken, "regression_check": check}
    lines = [f"--- {result}: {one_line(test)} (0s)" for test, result in results.items()]
    texts = {
        "grade.json": json.dumps(grade),
        "results": "\n".join(lines),
        "reward": "0" if failed or broken else "1",
    }
    for name, text in texts.items():
        Path(folder, name).write_text(text + "\n", "utf-8")
