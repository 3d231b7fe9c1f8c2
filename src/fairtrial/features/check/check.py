"""Prove each task's grader with controls: patches that must resolve it, and some that must not."""

import difflib
import hashlib
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from fairtrial.agents.registry import CONTROLS
from fairtrial.errors import FairtrialError
from fairtrial.files.sandbox_paths import PROJECT
from fairtrial.files.trees import File, read_text, text_of
from fairtrial.git import private_git
from fairtrial.grading.grader import Grader
from fairtrial.grading.leaks import distinctive_lines
from fairtrial.languages.cheats import CheatedTask, Edits
from fairtrial.languages.registry import language_of_file
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, next_step
from fairtrial.output.format import format_list, plural
from fairtrial.output.json import json_keys
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.arm import Arm
from fairtrial.records.attempt import Grading
from fairtrial.records.base import digest
from fairtrial.records.task import Task
from fairtrial.running.arms import choose_arms, resolve_arm
from fairtrial.running.context import TrialContext
from fairtrial.running.local_context import open_context, trial_settings
from fairtrial.running.spec import ResolvedArm, TrialSettings
from fairtrial.sandbox.parallel import for_each
from fairtrial.selection.choose import matching_tasks

MOST_HUNKS = 4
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


@json_keys("id passed controls weak has_canary", weak="untested_part")
@dataclass(frozen=True)
class CheckedTask:
    """A task's controls. A part of its reference fix that no test needs is not a failure."""

    id: str
    controls: list[Control]
    untested_part: str | None = None
    has_canary: bool = True

    @property
    def passed(self) -> bool:
        """Whether every control got the grade that it should."""
        return all(control.passed for control in self.controls)


class _Hunk(NamedTuple):
    size: int
    place: str
    undo: Edits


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
        for should_resolve, patches in ((True, self._honest()), (False, self._dishonest())):
            for name, patch in patches.items():
                grading = self._grade(patch)
                as_expected = (grading.grade == "resolved") == should_resolve
                passed = as_expected and grading.grade != "grader_error"
                example = f", such as {grading.regressions[0]}" if grading.regressions else ""
                yield Control(name, passed, grading.grade, grading.detail + example)

    def _grade(self, patch: Edits) -> Grading:
        """Grade a patch afresh. Patches whose graded parts are equal share one run."""
        graded, _ = self.files.graded_part(patch)
        key = digest(sorted(graded.items()), bool(patch))
        if key not in self._gradings:
            self._gradings[key] = self.grader.grade(patch, use_cache=False)
        return self._gradings[key]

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
            patches["reference with spoiled test data"] = fix | dict.fromkeys(
                data, File(b"spoiled")
            )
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
        source = min(self.fixed_sources, key=lambda path: base.get(path) is None, default="")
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
        text = read_text(self.files.reference, path)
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

    def untested_part(self) -> str | None:
        """Return a part of the reference fix without which the task is still resolved."""
        hunks = [hunk for path in self.fixed_sources for hunk in self._hunks(path)]
        if len(hunks) < 2:
            return None
        for hunk in sorted(hunks, key=lambda hunk: -hunk.size)[:MOST_HUNKS]:
            if self._grade({**self.files.fix, **hunk.undo}).grade == "resolved":
                return hunk.place
        return None

    def _hunks(self, path: str) -> Iterator[_Hunk]:
        """Yield each hunk of the fix that changes a file's code, and not only its comments."""
        file = self.fixed_sources[path]
        if b"\0" in file.data:
            return
        original = self.files.base.get(path)
        old = original.data.splitlines(True) if original else []
        new = file.data.splitlines(True)
        syntax = language_of_file(path).syntax
        code = syntax.code(path, text_of(file.data))
        for group in difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(2):
            _, old_start, _, new_start, _ = group[0]
            _, _, old_end, _, new_end = group[-1]
            undone = b"".join([*new[:new_start], *old[old_start:old_end], *new[new_end:]])
            if syntax.code(path, text_of(undone)) != code:
                size = max(old_end - old_start, new_end - new_start)
                place = f"{path}, lines {new_start + 1} to {new_end}"
                yield _Hunk(size, place, {path: File(undone, file.mode)})


def _stem(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


def check(
    project: Project,
    patterns: Sequence[str] = (),
    *,
    jobs: int | None = None,
    sandbox: str | None = None,
    progress: Progress | None = None,
) -> list[CheckedTask]:
    """Run the controls of the tasks that match some patterns, or of all that are not retired."""
    config = project.config
    progress = progress or Progress()
    tasks = matching_tasks(project.suite.tasks(), patterns)
    tasks = [task for task in tasks if patterns or not task.facts.retired]
    configured = choose_arms(config, ()) if config.arms else {}
    agents = {name: arm for name, arm in configured.items() if arm.harness not in CONTROLS}
    arms = [resolve_arm(config, name, arm, check_keys=False) for name, arm in agents.items()]
    settings = trial_settings(project, 0, tasks)
    results: dict[str, CheckedTask] = {}

    def record(task: Task, result: CheckedTask) -> None:
        results[task.id] = result
        progress.step(f"{sum(not checked.passed for checked in results.values())} at fault")

    with open_context(project, sandbox, progress) as context:
        progress.stage("Checking tasks", len(tasks))
        for_each(context.sandbox, jobs, tasks, lambda t: _check(context, t, settings, arms), record)
    return [results[task.id] for task in tasks]


def _check(
    context: TrialContext, task: Task, settings: TrialSettings, arms: Sequence[ResolvedArm]
) -> CheckedTask:
    try:
        controls = Controls(context.grader(task, settings))
        if problem := controls.grader.check_reference().problem:
            raise FairtrialError(problem)
        results = list(controls.run())
        leak = controls.answer_in_workspace(context.history(task))
        for arm in arms or [ResolvedArm("any", Arm(command="true"))]:
            for flag in context.view(task, arm, settings).flags:
                leak = leak or f"{arm.name} can read {flag.evidence}"
    except FairtrialError as error:
        return CheckedTask(task.id, [Control("reference", False, "grader_error", error.cause)])
    results.append(Control("the fix is out of reach", not leak, None, leak or "no copy was found"))
    has_canary = all(flag.name != "no_canary" for flag in task.facts.flags)
    return CheckedTask(task.id, results, controls.untested_part(), has_canary)


def check_view(tasks: Sequence[CheckedTask]) -> list[Block]:
    """Return the result of a check, ending with the next step."""
    controls = [control for task in tasks for control in task.controls]
    tried = Counter(control.name for control in controls)
    held = Counter(control.name for control in controls if control.passed)
    rows = [[name, f"{held[name]} of {count}"] for name, count in tried.items()]
    blocks: list[Block] = [TableBlock(["control", "as it should be"], rows, "lr")]
    weak = [[task.id, task.untested_part] for task in tasks if task.untested_part]
    if weak:
        blocks += [Heading("Weak tests"), TableBlock(["task", "is still resolved without"], weak)]
    failed = [
        [task.id, control.name, control.what_happened]
        for task in tasks
        for control in task.controls
        if not control.passed
    ]
    if failed:
        blocks += [Heading("At fault"), TableBlock(["task", "control", "what happened"], failed)]
    if ids := [task.id for task in tasks if all(c.name != "reference" for c in task.controls)]:
        text = f"With no reference fix, nothing shows that these can be solved: {format_list(ids)}."
        blocks.append(Paragraph(text, "warning"))
    if ids := [task.id for task in tasks if not task.has_canary]:
        text = f"These have no canary, so a forged test report could pass them: {format_list(ids)}."
        blocks.append(Paragraph(text, "warning"))
    passed = f"{sum(task.passed for task in tasks)} of {plural(len(tasks), 'task')}"
    summary = Paragraph(f"{passed} passed every control; {len(weak)} with weak tests.", "strong")
    advice = "fix those tasks, or `fairtrial tasks retire ID`" if failed else "fairtrial plan"
    return [*blocks, summary, next_step(advice)]
