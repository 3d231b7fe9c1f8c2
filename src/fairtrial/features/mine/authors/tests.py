"""Have an agent write the tests for a change of behaviour that came with none."""

import dataclasses
import shlex
from collections.abc import Sequence

from fairtrial.errors import BuildError
from fairtrial.features.mine.authors.author import Refused, Work
from fairtrial.features.mine.candidates import MAX_FILES, Candidate, CommitTree, Rejected
from fairtrial.features.mine.edits import ChangeContent
from fairtrial.features.mine.miner import Miner
from fairtrial.features.mine.prompts.prompt import title_of
from fairtrial.features.mine.suite_update import SuiteUpdate
from fairtrial.features.mine.validation import ChangeValidator, RunnerBuilder
from fairtrial.files.trees import ChangedTree, Changes, read_text
from fairtrial.git import Repository
from fairtrial.grading.core.roles import HIDDEN_ROLES, is_code
from fairtrial.grading.test_writing import source_inspection_flags
from fairtrial.languages.registry import language_of_file
from fairtrial.records.task import Environment, Task

_INSTRUCTIONS = """\
A change has just been made to this repository, and it came with no tests. Write them.

To see the change, run: git diff {base} HEAD -- {paths}

Its author described it like this:

{description}

- If it alters no behaviour that a user or a caller could notice, as with a change to speed, \
types or the layout of the code, write nothing and stop.
- Otherwise add a few tests beside the project's others, in their style, in files that hold only \
tests. They must pass now, and at least one must fail on the code as it was at {base}. Run them \
both ways.
- Test what the code does, through its public interface, so that any correct version of the \
change passes. Do not read the text of the source, and do not use private names that the change \
added.
- Use no network, no chance and no new package.
- Edits to files that are not tests are thrown away."""


def untested_changes(update: SuiteUpdate, stored: Sequence[Task]) -> list[Candidate]:
    """Return the changes to code that have no tests and are in no task, newest first.

    Of a change that history holds twice, only the first is returned.
    """
    repository = update.repository
    untested = {each.commit for each in update.result.rejected if each.kind == "no_tests"}
    untested -= {commit for task in stored for commit in (task.facts.commit, *task.facts.commits)}
    contents = [ChangeContent.of_task(task) for task in stored if "tests" in task.authors]
    changes = []
    for candidate in reversed(update.changes_read):
        if candidate.has_tests or candidate.change.commit.id not in untested:
            continue
        if len(candidate.changed) > MAX_FILES or not update.has_wanted_size(candidate):
            continue
        content = ChangeContent.of_candidate(repository, candidate, title_of(candidate.change))
        is_repeat = any(content.fix == other.fix for other in contents)
        if not is_repeat and changes_code(repository, candidate):
            contents.append(content)
            changes.append(candidate)
    return changes[::-1]


def changes_code(repository: Repository, candidate: Candidate) -> bool:
    """Return whether a change edits code, and not only comments, imports or type annotations."""
    assert candidate.change.base
    base = CommitTree(repository, candidate.change.base)
    fixed = CommitTree(repository, candidate.change.commit.id)
    for path in filter(is_code, candidate.paths_with_role("source")):
        syntax = language_of_file(path).syntax
        if syntax.code(path, read_text(base, path)) != syntax.code(path, read_text(fixed, path)):
            return True
    return False


def tests_work(miner: Miner, candidate: Candidate) -> Work:
    """Return the work of writing a change's tests, in a checkout that has the change."""
    change = candidate.change
    assert change.base
    instructions = _INSTRUCTIONS.format(
        base=change.base[:12],
        paths=shlex.join(f":/{path}" for path in candidate.paths_with_role("source")),
        description="\n\n".join(commit.message for commit in change.commits)[:4000],
    )

    def environment() -> Environment:
        return _environment_at(miner.validator, candidate)

    subject = change.commit.id[:8]
    return Work("tests", subject, instructions, miner.repository_name, change.commit, environment)


def _environment_at(validator: ChangeValidator, candidate: Candidate) -> Environment:
    commit = candidate.change.commit
    runners = RunnerBuilder(validator, validator.checkout(commit.id), {}, {}, commit.date)
    test_runner = runners.test_runner(next(iter(runners.tries())))
    if test_runner is None:
        raise BuildError("no set-up was found", "Run `fairtrial init`.")
    return test_runner.environment


def task_with_tests(miner: Miner, candidate: Candidate, author: str, changes: Changes) -> Task:
    """Validate a change with the tests that an agent wrote. Return its task, or raise `Refused`."""
    validator = miner.validator
    fixed = CommitTree(validator.repository, candidate.change.commit.id)
    patched = ChangedTree(fixed, changes)
    roles = {path: validator.language.role(path, patched) for path in changes}
    roles = {path: role for path, role in roles.items() if role in HIDDEN_ROLES}
    written = {path: changes[path] for path in roles if path not in candidate.changed}
    if not any(file and roles[path] == "test" for path, file in written.items()):
        raise Refused("it wrote no test", is_final=True)
    sources = dict.fromkeys(candidate.paths_with_role("source"))
    for flag in source_inspection_flags(fixed, written, sources):
        raise Refused(flag.evidence)
    tested = dataclasses.replace(candidate, roles=roles | candidate.roles, written=written)
    try:
        task = miner.mine(tested)
    except Rejected as rejected:
        raise Refused(rejected.reason) from None
    facts = task.facts.replace(derived=True, authors=task.facts.authors | {"tests": author})
    return dataclasses.replace(task, facts=facts)
