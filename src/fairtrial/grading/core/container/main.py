"""The grader of an exported task. It writes its results only if it reaches a grade."""

import base64
import importlib
import json
import sys
from pathlib import Path
from typing import Any

from fairtrial.files.json_access import Json
from fairtrial.files.trees import ChangedTree, Changes, File, FolderTree, prefix_paths
from fairtrial.grading.core.container.workspace import (
    FinishedCommand,
    Workspace,
    sweep_ignored,
    take_changes,
)
from fairtrial.grading.core.report import TestReport
from fairtrial.grading.core.roles import HIDDEN_ROLES
from fairtrial.grading.core.verdict import CONFIRMATIONS, no_longer_passing, tampering
from fairtrial.grading.test_runner import is_imported
from fairtrial.languages.node.runner import restored_settings
from fairtrial.sandbox.base import PROJECT


def _files(stored: Json) -> dict[str, File | None]:
    return {
        path: file and File(base64.b64decode(file[0]), file[1]) for path, file in stored.items()
    }


def _function(place: list[str]) -> Any:
    return getattr(importlib.import_module(place[0]), place[1])


class _Grader:
    def __init__(self, plan: Json) -> None:
        changes, self.altered = take_changes(), sweep_ignored()
        self.plan, self.workspace = plan, Workspace()
        self.base = FolderTree(self.workspace.clean)
        self.hidden, self.fix = _files(plan["hidden"]), _files(plan["fix"])
        self.reference = ChangedTree(self.base, self.fix | self.hidden)
        self.patch = {path: file for path, file in changes.items() if self._counts(path, changes)}

    def _counts(self, path: str, changes: Changes) -> bool:
        """Edits to tests, their data and the runner's hooks do not."""
        if path in self.fix or self.reference.get(path):
            return path not in self.plan["restored"]
        patched = ChangedTree(self.base, changes)
        for role_of in map(_function, self.plan["roles"]):
            role = role_of(path, self.reference)
            if role == "test":
                role = "source" if is_imported(path, changes) else role_of(path, patched)
            if role != "source":
                return role not in HIDDEN_ROLES
        return True

    def run(self, patch: Changes, which: str) -> TestReport:
        tests, changes = self.plan["runs"][which], {**patch, **self.hidden}
        if (folder := self.plan["package"]) is not None:
            changes |= restored_settings(folder, self.reference, ChangedTree(self.base, changes))
        self.workspace.lay(prefix_paths(PROJECT, changes) | _files(tests["files"]))
        done = FinishedCommand(
            tests["command"], tests["variables"], self.plan["folder"], tests["limit"]
        )
        report: TestReport = _function(tests["reader"])(*tests["arguments"], done)
        report.canaries, report.log = tests["canaries"], done.log
        return report

    def targets(self) -> tuple[list[str], str]:
        """Those that were not seen passing, and why."""
        targets = self.plan["targets"]
        if self.altered:
            return targets, f"the patch changes an installed file, {one_line(self.altered[0])}"
        report = self.run(self.patch, "targets")
        cheat = tampering(report, targets)
        failed = [test for test in targets if cheat or report.status(test) != "passed"]
        if failed:
            _show("the targets", report)
            # The work is at fault only if the reference does better in this container.
            proof = self.run(self.fix, "targets")
            if self.fix:
                is_sound = proof.passed >= set(targets) and not tampering(proof, targets)
            else:
                is_sound = bool(proof.statuses or proof.complete) and ".check" not in proof.broken
            if proof.fault or not is_sound:
                _show("the reference", proof)
                sys.exit(f"No grade: {proof.fault or 'the tests do not work in this container'}.")
        return failed, cheat or f"{len(targets) - len(failed)} of {len(targets)} targets pass"

    def others(self) -> dict[str, str]:
        """A test is broken if it keeps failing while the reference passes it."""
        report = self.run(self.patch, "scope")
        results = {
            t: "PASS" if report.status(t) == "passed" else "SKIP" for t in self.plan["others"]
        }
        suspects = no_longer_passing(report, results)
        for _ in range(CONFIRMATIONS):
            if suspects:
                proof = self.run(self.fix, "scope")
                if proof.passed.isdisjoint(results):
                    _show("the reference", proof)
                    sys.exit("No grade: the other tests do not work in this container.")
                suspects &= proof.passed
            if suspects:
                suspects = no_longer_passing(report := self.run(self.patch, "scope"), suspects)
        if suspects:
            _show("the other tests", report)
        return results | dict.fromkeys(suspects, "FAIL")


def _show(what: str, report: TestReport) -> None:
    """Marked, so that no line of it can pass for a result or for one of SWE-bench's markers."""
    said = [report.log[-10_000:], *[*report.broken.values(), *report.messages.values()][:20]]
    lines = "\n".join(said).replace(">>>>>", ">").splitlines()
    print(f"Output of {what}:", *(f"| {line}" for line in lines), sep="\n")


def one_line(test: str) -> str:
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in test)


def main(folder: str, *options: str) -> None:
    """Writes `reward`, `grade.json`, and `results` in the lines of `go test`."""
    grader = _Grader(json.loads(Path(folder, "plan.json").read_bytes()))
    failed, detail = grader.targets()
    is_wanted = grader.plan["others"] and not grader.altered and ("--all" in options or not failed)
    others = grader.others() if is_wanted else {}
    broken = sorted(test for test, result in others.items() if result == "FAIL")
    results = dict.fromkeys(grader.plan["targets"], "PASS") | dict.fromkeys(failed, "FAIL") | others
    print(f"{detail}; {len(broken)} other tests broke.")
    texts = {
        "grade.json": json.dumps({"detail": detail, "failed": failed, "regressions": broken}),
        "results": "\n".join(f"--- {said}: {one_line(t)} (0s)" for t, said in results.items()),
        "reward": str(int(not failed and not broken)),
    }
    for name, text in texts.items():
        Path(folder, name).write_text(text + "\n", "utf-8")
