"""Make, from a mined bug fix, a task that asks for a test which reproduces the bug."""

import dataclasses
from collections.abc import Mapping

from fairtrial.features.mine.miner import keep_edits
from fairtrial.features.mine.result import MiningResult
from fairtrial.languages.registry import language_of
from fairtrial.records.task import TEST_WRITING, Task
from fairtrial.selection.fairness import NAMES_HEADING, TEST_WRITING_REQUEST
from fairtrial.store.suite import Suite


def add_test_writing_tasks(suite: Suite, result: MiningResult) -> None:
    """Add such a task for each bug fix that was mined, or bring it up to date."""
    stored = {task.id: task for task in suite.tasks()}
    for task in list(filter(_can_be_reproduced, result.tasks)):
        result.keep(suite, _test_writing_task(task, stored))


def _can_be_reproduced(task: Task) -> bool:
    """Return whether a task fixes a bug that a test can show without using anything new."""
    facts = task.facts
    uses_new_names = facts.needs.names or NAMES_HEADING in task.prompt
    can_choose_files = language_of(facts.environment).runner.ids_name_files
    is_plain_fix = facts.category == "bugfix" and task.fix and not (task.check or facts.derived)
    return bool(is_plain_fix and can_choose_files and not (uses_new_names or facts.retired))


def _test_writing_task(fix: Task, stored: Mapping[str, Task]) -> Task:
    facts = fix.facts.replace(
        id=f"{fix.id[:95]}-test",
        kind=TEST_WRITING,
        category=TEST_WRITING,
        title=f"Reproduce: {fix.facts.title}",
        derived=True,
        mined=fix.facts.mined.replace(category=TEST_WRITING),
    )
    task = dataclasses.replace(fix, facts=facts, prompt=TEST_WRITING_REQUEST + fix.prompt)
    if fix.prompt_kind != "edited":
        task = task.with_prompt(task.prompt)
    earlier = stored.get(task.id)
    if not earlier:
        return task
    # Unless a person has edited it, its prompt follows the fix's.
    return keep_edits(task, earlier, keep_prompt=earlier.prompt_kind == "edited")
