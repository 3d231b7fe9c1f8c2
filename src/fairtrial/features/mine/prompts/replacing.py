"""Give a task another description, from a model or from a person's own request."""

import dataclasses

from fairtrial.features.mine.prompts.prompt import with_interface
from fairtrial.features.mine.prompts.requirements import RequirementFinder
from fairtrial.files.trees import Tree
from fairtrial.git import apply_patch
from fairtrial.grading.core.task_files import TaskFiles
from fairtrial.languages.registry import language_of
from fairtrial.records.task import Passage, Task


def with_description(task: Task, base: Tree, text: str, source: Passage) -> Task:
    """Return a task whose prompt is a text, followed by the names and wording that it lacks."""
    environment = task.facts.environment
    language = language_of(environment)
    hidden, fix = apply_patch(base, task.tests), apply_patch(base, task.fix or b"")
    files = TaskFiles(language.rules, environment.path, base, hidden, fix)
    finder = RequirementFinder(language, base, files.changes)
    prompt, passages = with_interface({text: source}, finder)
    facts = task.facts.replace(passages=passages)
    return dataclasses.replace(task, facts=facts).with_prompt(prompt)
