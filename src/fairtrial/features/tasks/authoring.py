"""Turn a draft into a task, validated as a mined one is."""

import dataclasses
import os
import re
from functools import partial

from fairtrial.environments.logs import first_error
from fairtrial.errors import FairtrialError
from fairtrial.features.mine.candidates import Change, Rejected, roles_in_change
from fairtrial.features.mine.miner import Miner
from fairtrial.features.mine.prompts.prompt import guess_category
from fairtrial.features.mine.prompts.requirements import RequirementFinder
from fairtrial.features.mine.targets import REPEATS, find_targets
from fairtrial.features.mine.validation import ChangeValidator, ValidatedChange
from fairtrial.features.tasks.drafts import Draft
from fairtrial.files.sandbox_paths import CHECK_SCRIPT
from fairtrial.files.trees import EXECUTABLE, ChangedTree, Changes, File, Tree, is_inside, read_file
from fairtrial.git import GitError, Repository, apply_patch, git, make_patch
from fairtrial.grading.core.roles import HIDDEN_ROLES, has_inline_tests
from fairtrial.grading.core.test_ids import group_of, name_of
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.base import Language, TestSelection
from fairtrial.records.base import digest, now
from fairtrial.records.task import Flag, Task

_MAX_TITLE = 100
# With no fix, the time of a passing run is unknown. This makes its time limit a minute or more.
_EXTRA_SECONDS_WITHOUT_FIX = 6


def task_from_draft(miner: Miner, draft: Draft) -> Task:
    """Return the validated task that a draft describes, or raise `Rejected`."""
    if draft.missing_parts:
        raise Rejected("incomplete", f"it still needs {' and '.join(draft.missing_parts)}")
    validator = miner.validator
    repository = validator.repository
    commit = draft.facts.commit
    change = _resolve_change(repository, commit, draft.facts.base or None) if commit else None
    if change and not (draft.has_hidden_tests or draft.check):
        candidate = validator.classify(change)
        candidate.require_source_and_tests()
        task = miner.mine(candidate)
    else:
        task = _task_from_parts(validator, draft, change)
    facts = task.facts.replace(
        id=draft.id or task.id,
        title=draft.facts.title or task.facts.title,
        category=draft.facts.category or task.facts.category,
        # Mining leaves a task alone when it has no settings hash, taking it to be a person's.
        mined=task.facts.mined.replace(settings=""),
        passages=() if draft.prompt else task.facts.passages,
    )
    return dataclasses.replace(task, facts=facts, prompt=draft.prompt or task.prompt)


def _resolve_commit(repository: Repository, revision: str) -> str:
    if commit := repository.resolve(revision):
        return commit
    fix = "Check it, or run `git fetch`."
    raise FairtrialError(f"'{revision}' is not a commit of this repository", fix)


def _resolve_change(repository: Repository, revision: str, base: str | None) -> Change:
    """Return the change that a commit or a range OLD..NEW makes."""
    if revision.startswith(".."):
        raise FairtrialError(f"the range '{revision}' has no start", "Write a range as OLD..NEW.")
    if ".." in revision:
        base, _, revision = revision.partition("..")
        revision = revision or "HEAD"
    [commit] = repository.log("-1", _resolve_commit(repository, revision), "--")
    if base is None and commit.parents:
        base = commit.parents[0]
    if not base:
        raise Rejected("first_commit", "it is the first commit, so there is no base")
    base = _resolve_commit(repository, base)
    if base == commit.id or repository.text_or_none("merge-base", base, commit.id) != base:
        cause = f"{base[:8]} does not come before {commit.id[:8]}"
        raise FairtrialError(cause, "Write a range as OLD..NEW.")
    between = repository.log("--reverse", "--no-merges", f"{base}..{commit.id}", "--")
    return Change(commit, base, tuple(other for other in between if other.id != commit.id))


def _task_from_parts(validator: ChangeValidator, draft: Draft, change: Change | None) -> Task:
    """Build a task from a prompt, and hidden tests or a check script."""
    if not draft.prompt:
        raise Rejected("incomplete", "it still needs a prompt")
    if draft.check and draft.has_hidden_tests:
        reason = "it has both hidden tests and a check script"
        raise Rejected("two_checks", reason, "Keep one of them.")
    repository = validator.repository
    language = validator.language
    base_revision = change.base if change else draft.facts.base
    base = validator.checkout(_resolve_commit(repository, base_revision or ""))
    hidden = _apply(base.tree, draft.tests, "tests") | _read_test_files(repository, draft)
    fix = _apply(base.tree, draft.fix or b"", "fix")
    if change and not fix:
        entries = repository.changed_entries(base.commit, change.commit.id)
        changes = repository.read_changes(entries)
        roles = roles_in_change(repository, language, change, entries)
        fix = {path: file for path, file in changes.items() if roles[path] not in HIDDEN_ROLES}
    # A source file that holds its own tests can be in both.
    fix = {p: file for p, file in fix.items() if p not in hidden or language.rules.inline_tests(p)}
    test_files = _find_test_files(language, base.tree, hidden, fix, draft)
    if draft.check or not fix:
        examine = partial(_targets_failing_on_base, test_files, draft)
    else:
        examine = partial(find_targets, test_files, validator.builder.cache)
    dated_commit = change.commit if change else repository.log("-1", base.commit, "--")[0]
    check_file = {CHECK_SCRIPT: File(draft.check, EXECUTABLE)} if draft.check else {}
    validated = validator.validate(base, hidden | check_file, fix, dated_commit.date, examine)
    title = draft.prompt.partition("\n")[0][:_MAX_TITLE]
    first_words = re.findall(r"[a-z0-9]+", title.lower())[:4]
    name = "-".join([*first_words, digest(draft.prompt, base.commit)[:4]])
    date = change.commit.date if change else now()
    all_changes = validated.test_runner.files.changes
    facts = validated.facts(name, repository.name, date)
    facts = facts.replace(
        title=title,
        commit=change.commit.id if change else None,
        commits=tuple(commit.id for commit in change.inner) if change else (),
        category=guess_category(title, draft.prompt),
        needs=RequirementFinder(language, base.tree, all_changes).requirements,
        flags=(*facts.flags, *_flag_visible_check(repository, base.commit, draft.check)),
    )
    fix_patch = make_patch(base.tree, fix) or None
    return Task(facts, draft.prompt, make_patch(base.tree, hidden), fix_patch, draft.check)


def _apply(base: Tree, patch: bytes, patch_name: str) -> dict[str, File | None]:
    try:
        return apply_patch(base, patch)
    except GitError as error:
        reason = f"its {patch_name} patch does not apply to the base: {error.cause.splitlines()[0]}"
        raise Rejected("bad_patch", reason, "Make the patch with `git diff BASE`.") from None


def _read_test_files(repository: Repository, draft: Draft) -> dict[str, File | None]:
    """Read the draft's test files from the working tree."""
    files: dict[str, File | None] = {}
    for path in draft.test_files:
        name = os.path.relpath(path.resolve(), repository.root)
        file = read_file(repository.root, name) if is_inside(name) else None
        if not file:
            fix = "Save the test where it belongs; it need not be committed."
            raise FairtrialError("is not a file in this repository", fix, path)
        files[name] = file
    return files


def _find_test_files(
    language: Language, base: Tree, hidden: Changes, fix: Changes, draft: Draft
) -> list[str]:
    """Return the test files to run, or raise `Rejected` if the runner needs some and has none."""
    reference = ChangedTree(base, {**fix, **hidden})
    files = [
        path
        for path in hidden
        if hidden[path]
        if language.role(path, reference) == "test"
        or has_inline_tests(language.rules, path, reference)
    ]
    if fix:
        # A change of test data alone, or a test file with an odd name, shows only in the targets.
        named = {group_of(test) for test in draft.facts.targets if name_of(test)} - set(files)
        files += sorted(path for path in named if is_inside(path) and reference.get(path))
    if language.runner.ids_name_files and not (files or draft.check):
        advice = "Name test files, or give `--check`."
        raise Rejected("no_tests", "none of its hidden files is a test", advice)
    return files


def _flag_visible_check(repository: Repository, base: str, check: bytes | None) -> list[Flag]:
    """Return a flag if the base commit holds a copy of the check script."""
    if check:
        blob = git(repository.root, "hash-object", "--stdin", stdin=check).decode().strip()
        for path, entry in repository.entries(base).items():
            if entry.object == blob:
                evidence = f"the agent can read its check, as {path}"
                return [Flag(name="check_visible", evidence=evidence)]
    return []


def _targets_failing_on_base(
    files: list[str], draft: Draft, test_runner: TaskTestRunner
) -> ValidatedChange:
    """Return what always fails on the base: the targets of a script, or of tests with no fix."""
    timeout = test_runner.envelope.timeout
    has_canary = test_runner.environment.canary
    selection = TestSelection(files)
    before = [test_runner.run({}, selection, timeout) for _ in range(REPEATS)]
    load_errors = before[0].broken
    if CHECK_SCRIPT in load_errors:
        fix = "Correct it. A tool that the work should create is best tested with `test -x`."
        raise Rejected("environment", f"its check cannot run: {first_error(before[0].log)}", fix)
    if not draft.check and test_runner.language.runner.ids_name_files:
        for target in draft.facts.targets:
            if group_of(target) not in files:
                reason = f"the target '{target}' is in none of its test files"
                raise Rejected("bad_target", reason, f"Write it like {files[0]}::NAME.")
    targets = {CHECK_SCRIPT} if draft.check else set(draft.facts.targets)
    failing = [set(report.failed) for report in before]
    targets = targets or set.intersection(*failing)
    if not targets and load_errors:
        [log, *_] = load_errors.values()
        reason = f"its tests cannot be loaded on the base: {first_error(log)}"
        fix = "If that is expected, give `--fix`, or name each test: `--target FILE::NAME`."
        raise Rejected("environment", reason, fix)
    if not targets or any(report.passed & targets for report in before):
        raise Rejected("already_passes", "its check passes without any change")
    if files and not load_errors and has_canary:
        planted = test_runner.run({}, TestSelection(files, targets, canary="trial"), timeout)
        if not any(planted.status(canary) == "failed" for canary in planted.canaries):
            raise Rejected("no_canary", "a planted test does not run here")
    seconds = before[0].seconds + _EXTRA_SECONDS_WITHOUT_FIX
    if test_runner.fix:
        after = [test_runner.run(test_runner.fix, selection, timeout) for _ in range(REPEATS)]
        if failures := [report for report in after if not targets <= report.passed]:
            reason = f"its check fails with the fix: {first_error(failures[0].log)}"
            raise Rejected("tests_fail", reason)
        seconds = after[0].seconds
    seconds = round(seconds, 2)
    return ValidatedChange(test_runner, files, sorted(targets), [], seconds, None, has_canary)
