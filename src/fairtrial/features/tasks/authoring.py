"""A draft to a task, validated as a mined one is."""

import dataclasses
import re
from collections.abc import Sequence

from fairtrial.environments.builder import first_error
from fairtrial.errors import FairtrialError
from fairtrial.features.mine import history
from fairtrial.features.mine.candidates import Rejected, classify
from fairtrial.features.mine.labels import guess_category
from fairtrial.features.mine.miner import Miner, facts_of
from fairtrial.features.mine.prompt_requirements import RequirementFinder
from fairtrial.features.mine.targets import REPEATS, Targets, find_targets
from fairtrial.features.mine.validation import ChangeValidator
from fairtrial.features.tasks.drafts import Draft
from fairtrial.files.trees import EXECUTABLE, ChangedTree, Changes, File, Tree, is_inside, read_file
from fairtrial.git import GitError, Repository, apply_patch, git, make_patch
from fairtrial.grading.core.roles import HIDDEN_ROLES
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.base import TestSelection
from fairtrial.languages.generic.runner import CHECK
from fairtrial.languages.registry import language_of
from fairtrial.records.base import digest, now
from fairtrial.records.task import Flag, Task


def author(miner: Miner, draft: Draft) -> Task:
    if draft.needs:
        raise Rejected("incomplete", f"it still needs {' and '.join(draft.needs)}")
    repository, facts = miner.workshop.repository, draft.facts
    change = _change(repository, facts.commit, facts.base) if facts.commit else None
    if change and not (draft.tests or draft.check or draft.test_files):
        workshop = miner.workshop
        candidate = classify(
            repository, language_of(workshop.outline), change, workshop.outline.path
        )
        candidate.require_both()
        task = miner.mine(candidate)
    else:
        task = _from_parts(miner.workshop, draft, change)
    # With no settings recorded, mining knows it for a person's task and leaves it alone.
    described = task.facts.replace(
        id=draft.id or task.id,
        title=facts.title or task.facts.title,
        category=facts.category or task.facts.category,
        mined=task.facts.mined.replace(settings=""),
        passages=() if draft.prompt else task.facts.passages,
    )
    return dataclasses.replace(task, facts=described, prompt=draft.prompt or task.prompt)


def _resolve(repository: Repository, revision: str) -> str:
    if found := repository.resolve(revision):
        return found
    raise FairtrialError(
        f"'{revision}' is not a commit of this repository", "Check it, or run `git fetch`."
    )


def _change(repository: Repository, given: str, base: str | None) -> history.Change:
    start, dots, end = given.partition("..")
    (commit,) = repository.log("-1", _resolve(repository, (end or "HEAD") if dots else start), "--")
    if not (base := start if dots else base or next(iter(commit.parents), None)):
        raise Rejected("first_commit", "it is the first commit, so there is no base")
    base = _resolve(repository, base)
    if repository.maybe("merge-base", base, commit.id) != base or base == commit.id:
        raise FairtrialError(
            f"{base[:8]} does not come before {commit.id[:8]}", "Write a range as OLD..NEW."
        )
    inner = repository.log("--reverse", "--no-merges", f"{base}..{commit.id}", "--")
    return history.Change(commit, base, tuple(c for c in inner if c.id != commit.id))


def _from_parts(workshop: ChangeValidator, draft: Draft, change: history.Change | None) -> Task:
    repository, toolchain = workshop.repository, language_of(workshop.outline)
    if not draft.prompt:
        raise Rejected("incomplete", "it still needs a prompt")
    if draft.check and (draft.tests or draft.test_files):
        raise Rejected(
            "two_checks", "it has both hidden tests and a check script", "Keep one of them."
        )
    base = workshop.checkout(
        change.base if change and change.base else _resolve(repository, draft.facts.base or "")
    )
    hidden = _applied(base.tree, draft.tests, "tests") | dict(_from_working_tree(repository, draft))
    fix = _applied(base.tree, draft.fix or b"", "fix")
    if change and not fix:
        changes = repository.changes(repository.changed(base.commit, change.commit.id))
        after = ChangedTree(base.tree, changes)
        fix = {
            path: file
            for path, file in changes.items()
            if toolchain.role(path, after) not in HIDDEN_ROLES
        }
    fix = {path: file for path, file in fix.items() if path not in hidden}
    reference, cache = ChangedTree(base.tree, fix | hidden), workshop.builder.cache
    files = [
        path for path, file in hidden.items() if file and toolchain.role(path, reference) == "test"
    ]
    # A change of test data alone, or a test file with an odd name, shows only in the targets.
    stated = {test.partition("::")[0] for test in draft.facts.targets if fix and "::" in test}
    files += sorted(path for path in stated - {*files} if is_inside(path) and reference.get(path))
    if not (files or draft.check or workshop.outline.runner == "command"):
        raise Rejected(
            "no_tests", "none of its hidden files is a test", "Name test files, or give `--check`."
        )

    def examine(bench: TaskTestRunner) -> Targets:
        if draft.check or not fix:
            return _observe(bench, files, [CHECK] if draft.check else draft.facts.targets)
        return find_targets(bench, files, bench.canary(cache))

    date = change.commit.date if change else repository.log("-1", base.commit, "--")[0].date
    laid = hidden | ({CHECK: File(draft.check, EXECUTABLE)} if draft.check else {})
    bench, found = workshop.validate(base, laid, fix, date, examine)
    title = draft.prompt.partition("\n")[0][:100]
    name = (
        "-".join(re.findall(r"[a-z0-9]+", title.lower())[:4])
        + f"-{digest(draft.prompt, base.commit)[:4]}"
    )
    facts = facts_of(
        bench,
        found,
        files,
        name.strip("-"),
        repository.name,
        change.commit.date if change else now(),
    ).replace(
        title=title,
        commit=change.commit.id if change else None,
        category=guess_category(title, draft.prompt),
        needs=RequirementFinder(toolchain, base.tree, fix | hidden).needs,
    )
    if draft.check:
        blob = git(repository.root, "hash-object", "--stdin", stdin=draft.check).decode().strip()
        seen = [
            path for path, entry in repository.entries(base.commit).items() if entry.object == blob
        ]
        if seen:
            flag = Flag(
                name="check_visible", evidence=f"the agent can read its check, as {seen[0]}"
            )
            facts = facts.replace(flags=(*facts.flags, flag))
    return Task(
        facts,
        draft.prompt,
        make_patch(base.tree, hidden),
        make_patch(base.tree, fix) or None,
        draft.check,
    )


def _applied(base: Tree, patch: bytes, what: str) -> dict[str, File | None]:
    try:
        return apply_patch(base, patch)
    except GitError as error:
        cause = f"its {what} patch does not apply to the base: {error.cause.splitlines()[0]}"
        raise Rejected("bad_patch", cause, "Make the patch with `git diff BASE`.") from None


def _from_working_tree(repository: Repository, draft: Draft) -> Changes:
    found = {}
    for given in draft.test_files:
        path = given.resolve()
        name = (
            path.relative_to(repository.root).as_posix()
            if path.is_relative_to(repository.root)
            else ""
        )
        if not (name and (file := read_file(repository.root, name))):
            raise FairtrialError(
                "is not a file in this repository",
                "Save the test where it belongs; it need not be committed.",
                given,
            )
        found[name] = file
    return found


def _observe(bench: TaskTestRunner, files: Sequence[str], stated: Sequence[str]) -> Targets:
    """For a script, or with no fix: the targets are what fails every time on the base."""
    limit, selection = bench.envelope.timeout, TestSelection(files)
    before = [bench.run({}, selection, limit) for _ in range(REPEATS)]
    if CHECK in before[0].broken:
        raise Rejected(
            "environment",
            f"its check cannot run: {first_error(before[0].log)}",
            "Correct it. A tool that the work should create is best tested with `test -x`.",
        )
    if strays := [
        t
        for t in stated
        if bench.environment.runner not in ("script", "command")
        and t.partition("::")[0] not in files
    ]:
        raise Rejected(
            "bad_target",
            f"the target '{strays[0]}' is in none of its test files",
            f"Write it like {files[0]}::NAME.",
        )
    failing = [
        {test for test, status in r.statuses.items() if status in ("failed", "error")}
        for r in before
    ]
    targets = set(stated) or set.intersection(*failing)
    if not targets and before[0].broken:
        cause = (
            "its tests cannot be loaded on the base: "
            f"{first_error(next(iter(before[0].broken.values())))}"
        )
        raise Rejected(
            "environment",
            cause,
            "If that is expected, give `--fix`, or name each test: `--target FILE::NAME`.",
        )
    if not targets or any(report.passed & targets for report in before):
        raise Rejected("already_passes", "its check passes without any change")
    if files and not before[0].broken and bench.environment.canary:
        planted = bench.run({}, TestSelection(files, targets, canary="trial"), limit)
        if not any(planted.status(canary) == "failed" for canary in planted.canaries):
            raise Rejected("no_canary", "a planted test does not run here")
    after = [bench.run(bench.fix, selection, limit) for _ in range(REPEATS)] if bench.fix else []
    if failed := [report for report in after if not report.passed >= targets]:
        raise Rejected("tests_fail", f"its check fails with the fix: {first_error(failed[0].log)}")
    # With no fix there is no telling how long a passing run takes, so allow a minute or more.
    return Targets(
        sorted(targets),
        [],
        round(after[0].seconds if after else before[0].seconds + 6, 2),
        None,
        bench.environment.canary,
    )
