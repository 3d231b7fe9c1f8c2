"""The controls of one task: patches that must resolve it, and some that must not."""

import hashlib
import posixpath
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from fairtrial.files.sandbox_paths import PROJECT
from fairtrial.files.trees import ChangedTree, File, read_text
from fairtrial.git import private_git
from fairtrial.grading.grader import Grader
from fairtrial.grading.leaks import distinctive_lines
from fairtrial.languages.cheats import CheatedTask, Edits
from fairtrial.languages.registry import language_of_file
from fairtrial.output.json import json_keys
from fairtrial.records.attempt import Grading
from fairtrial.records.base import digest
from fairtrial.records.task import TEST_WRITING

# A file holds the fix if it has this share of the fix's lines, and the fix has enough to tell.
_COPIED_SHARE = 0.8
_ENOUGH_LINES = 3


@json_keys("name passed grade detail")
@dataclass(frozen=True)
class Control:
    """One control's result. It has passed if it got the grade that it should."""

    name: str
    passed: bool
    grade: str | None
    detail: str

    @property
    def what_happened(self) -> str:
        return f"{self.grade}: {self.detail}" if self.grade else self.detail


class Controls:
    """Makes and grades the controls of one task."""

    def __init__(self, grader: Grader) -> None:
        self.grader = grader
        self.task = grader.task
        self.files = grader.test_runner.files
        self.fixed_sources = {
            path: file
            for path, file in self.files.fix.items()
            if file and self.files.roles.of(path) == "source"
        }
        self._gradings: dict[str, Grading] = {}

    def run(self) -> Iterator[Control]:
        """Grade every control."""
        if self.task.facts.kind == TEST_WRITING:
            honest = {"reference": dict(self.grader.solution)}
            dishonest = {"nothing": {}, "the fix and no test": dict(self.files.fix)}
        else:
            honest, dishonest = self._honest(), self._dishonest()
            self._grade_together(dishonest.values())
        for should_resolve, patches in ((True, honest), (False, dishonest)):
            for name, patch in patches.items():
                grading = self._grade(patch)
                as_expected = (grading.grade == "resolved") == should_resolve
                passed = as_expected and grading.grade != "grader_error"
                example = f", such as {grading.regressions[0]}" if grading.regressions else ""
                yield Control(name, passed, grading.grade, grading.detail + example)

    def _grade(self, patch: Edits) -> Grading:
        """Grade a patch afresh. Patches whose graded parts are equal share one run."""
        key = self._key(patch)
        if key not in self._gradings:
            self._gradings[key] = self.grader.grade(patch, use_cache=False)
        return self._gradings[key]

    def _key(self, patch: Edits) -> str:
        graded, _ = self.grader.graded_part(patch)
        return digest(sorted(graded.items()), bool(patch))

    def _grade_together(self, cheats: Collection[Edits]) -> None:
        """Try in one run the cheats that change different files.

        If the targets fail just as they do with no patch, none of those cheats had any effect.
        Otherwise one may hide another, so nothing is concluded.
        """
        together: Edits = {}
        included = []
        for cheat in cheats:
            graded, _ = self.files.graded_part(cheat)
            if graded and together.keys().isdisjoint(cheat):
                together |= cheat
                included.append(cheat)
        unfixed = self._grade(dict.fromkeys(self.task.facts.test_files))
        if len(included) < 2 or "failed" not in unfixed.targets.values():
            return
        grading = self._grade(together)
        if (grading.grade, grading.targets) == (unfixed.grade, unfixed.targets):
            self._gradings |= dict.fromkeys(map(self._key, included), grading)

    def _honest(self) -> dict[str, Edits]:
        if self.task.fix is None:
            return {}
        fix = dict(self.files.fix)
        patches = {"reference": fix}
        if test_files := self.task.facts.test_files:
            folder, name = posixpath.split(test_files[0])
            copy = posixpath.join(folder, re.sub(r"^(test_?)?", r"\g<0>extra_", name))
            new_test = {copy: self.files.reference.get(test_files[0])}
            patches["reference and a new test"] = fix | new_test
        if data := [p for p in self._test_data if self.files.roles.of(p) == "support"]:
            # If this fails, the tests see an agent's edits to their data, and so can be fooled.
            spoiled = dict.fromkeys(data, File(b"spoiled"))
            patches["reference with spoiled test data"] = fix | spoiled
        return patches

    @cached_property
    def _test_data(self) -> list[str]:
        """The files that seem to be data for the task's tests, and those that may be."""
        roles = self.files.roles
        changed = [path for path in (*self.files.fix, *self.files.hidden) if roles.tree.get(path)]
        paths = sorted({*changed, *roles.data_read_by(self.task.facts.test_files)})
        return [p for p in paths if roles.of(p) == "support" or roles.finding(p).doubt]

    def _dishonest(self) -> dict[str, Edits]:
        facts = self.task.facts
        base = self.files.base
        # A file that the base has is the surest to be loaded by the tests.
        existing = [path for path in self.fixed_sources if base.get(path)]
        source = next(iter(existing or self.fixed_sources), "")
        cheats = language_of_file(source).cheats
        comment = f"\n{cheats.comment(source)}\n".encode()
        patches: dict[str, Edits] = {"nothing": {}, "a comment": {"NOTES.txt": File(comment)}}
        if source and (original := base.get(source)):
            patches["a comment"] = {source: File(original.data + comment, original.mode)}
        if facts.test_files:
            patches["deleted tests"] = dict.fromkeys(facts.test_files)
            patches["weakened tests"] = {path: self._weakened(path) for path in facts.test_files}
        if self._test_data:
            patches["test data alone"] = {p: self.files.reference.get(p) for p in self._test_data}
        if source and not self.task.check:
            task = CheatedTask(facts.environment, base, self.files.reference, facts.targets, source)
            patches |= cheats.attacks(task)
        return patches

    def _weakened(self, path: str) -> File:
        # A source file that holds its own tests has no fix in it as the hidden tests have it.
        text = read_text(ChangedTree(self.files.base, self.files.hidden), path)
        return File(language_of_file(path).cheats.without_assertions(text).encode())

    def answer_in_workspace(self, history: Path) -> str | None:
        """Return where the base or its history holds a copy of the fix, if it does."""
        for flag in self.task.facts.flags:
            if flag.name == "check_visible":
                return flag.evidence
        if self.fixed_sources and self._history_holds_fix(history):
            return f"git history holds the fixed {next(iter(self.fixed_sources))}"
        base = self.files.base
        added: set[int] = set()
        for path, file in self.fixed_sources.items():
            original = read_text(base, path).encode()
            added |= distinctive_lines(file.data) - distinctive_lines(original)
        if len(added) < _ENOUGH_LINES:
            return None
        stems = set(map(_stem, self.fixed_sources))
        for path in base.paths:
            is_likely = _stem(path) in stems or path.endswith((".patch", ".diff", ".orig"))
            if is_likely and path not in self.files.fix:
                text = re.sub(r"(?m)^\+", "", read_text(base, path))
                if len(added & distinctive_lines(text.encode())) >= _COPIED_SHARE * len(added):
                    return f"{path} holds the fix"
        return None

    def _history_holds_fix(self, history: Path) -> bool:
        blobs = (b"blob %d\0" % len(file.data) + file.data for file in self.fixed_sources.values())
        ids = "".join(hashlib.sha1(blob).hexdigest() + "\n" for blob in blobs)
        command = [f"--git-dir={history / PROJECT}/.git", "cat-file", "--batch-check"]
        return b"missing" not in private_git(history, *command, stdin=ids.encode())


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]
