"""Validate drafts and add them to the suite: one at a time, or many from incident files."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.mine import candidates
from fairtrial.features.mine.candidates import Rejected
from fairtrial.features.mine.code_hosts import ticket_tracker
from fairtrial.features.mine.edits import ChangeContent
from fairtrial.features.mine.miner import Miner
from fairtrial.features.mine.projects import environment_template
from fairtrial.features.mine.validation import ChangeValidator
from fairtrial.features.mine.view import flag_summary, task_json
from fairtrial.features.tasks.authoring import task_from_draft
from fairtrial.features.tasks.drafts import Draft, drafts_folder, read_incidents, saved_draft
from fairtrial.features.tasks.view import task_table
from fairtrial.files.json_access import Json
from fairtrial.files.ownership import remove_tree
from fairtrial.output.blocks import Block, Paragraph, TableBlock, next_step
from fairtrial.output.format import plural
from fairtrial.output.progress import Progress
from fairtrial.output.warnings import CodedWarning, WarningCode, warning_blocks
from fairtrial.project import Project
from fairtrial.records.task import Task, is_name
from fairtrial.running.local_context import open_builder
from fairtrial.sandbox.parallel import for_each

_DEFAULT_FIXES = {
    "incomplete": "Give a commit; or `--base`, `--prompt`, and `--tests` or `--check`.",
    "no_tests": "Give it `--tests` or `--check`, and a `--prompt`.",
    "already_passes": "A check must fail on the base, or doing nothing would solve the task.",
}


class RejectedDraft(FairtrialError):
    """A draft that failed validation. Its `kind` is a code for the reason."""

    def __init__(self, rejected: Rejected) -> None:
        fix = rejected.fix or _DEFAULT_FIXES.get(rejected.kind)
        super().__init__(f"it cannot be a task: {rejected.reason}", fix)
        self.kind = rejected.kind


@dataclass
class AddedTasks:
    """The new tasks, the ids that the suite had already, and why each other id was not added."""

    tasks: list[Task] = field(default_factory=list)
    existing_ids: list[str] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)

    def summary(self) -> list[Block]:
        """Return the count and table of the new tasks, and warnings about them."""
        tasks = self.tasks
        already = f"; the suite had {len(self.existing_ids)} already" if self.existing_ids else ""
        headline = Paragraph(f"Added {plural(len(tasks), 'task')}{already}.", "strong")
        problem = "has no reference fix, so nothing shows that it can be solved."
        unproven = [f"{task.id} {problem}" for task in tasks if not task.has_reference]
        warnings = [CodedWarning(WarningCode.NO_REFERENCE_FIX, text) for text in unproven]
        return [headline, *task_table(tasks), *flag_summary(tasks), *warning_blocks(warnings)]

    def suggest_reading(self) -> Block:
        tasks = self.tasks
        return next_step(f"fairtrial tasks show {tasks[0].id}" if tasks else "fairtrial tasks")


def add_draft(project: Project, draft: Draft, path: Path | None, sandbox: str | None) -> AddedTasks:
    """Add one draft to the suite, or raise the reason why it cannot be a task."""
    if draft.id and not is_name(draft.id):
        fix = "Use letters, digits and dashes."
        raise FairtrialError(f"'{draft.id}' cannot be a task's id", fix)
    [(_, outcome)] = validate_and_add(project, [draft], path, sandbox, Progress())
    if isinstance(outcome, FairtrialError):
        raise outcome
    return AddedTasks([outcome])


def add_incidents(
    project: Project, files: list[Path], path: Path | None, sandbox: str | None, progress: Progress
) -> AddedTasks:
    """Save a draft of every incident in the files, and add those that are complete and valid."""
    drafts = read_incidents(files, project.repository)
    project.make_state_folder()
    added = AddedTasks()
    complete = []
    for name, draft in drafts.items():
        if project.suite.folder(name).exists():
            added.existing_ids.append(name)
            continue
        saved = saved_draft(draft, drafts_folder(project) / name)
        if saved.missing_parts:
            added.problems[name] = f"needs {' and '.join(saved.missing_parts)}"
        else:
            complete.append(saved)
    for draft, outcome in validate_and_add(project, complete, path, sandbox, progress):
        if isinstance(outcome, Task):
            added.tasks.append(outcome)
        else:
            added.problems[draft.id or ""] = outcome.cause
    return added


def validate_and_add(
    project: Project,
    drafts: Sequence[Draft],
    path: Path | None,
    sandbox: str | None,
    progress: Progress,
    annotate: Callable[[Task], Task] = lambda task: task,
) -> list[tuple[Draft, Task | FairtrialError]]:
    """Validate drafts in parallel and store the valid ones. Return each one's task or error."""
    if not drafts:
        return []
    repository = project.repository
    config = project.config
    candidates.require_history(repository)
    folder = candidates.project_folder(repository, project.folder, path)
    tracker = ticket_tracker(repository, config, project.cache)
    outcomes: dict[int, Task | FairtrialError] = {}

    def validate(draft: Draft) -> Task | FairtrialError:
        try:
            template = environment_template(repository, config, folder, is_script=bool(draft.check))
            template = template.replace(files=draft.facts.files)
            validator = ChangeValidator(repository, builder, template, config.settings.tests)
            return annotate(task_from_draft(Miner(validator, tracker), draft))
        except Rejected as rejected:
            return RejectedDraft(rejected)
        except FairtrialError as error:
            return error

    def record(draft: Draft, outcome: Task | FairtrialError) -> None:
        if isinstance(outcome, Task):
            outcome = _store_unless_duplicate(project, outcome)
        outcomes[id(draft)] = outcome
        progress.step()

    with project.lock("mine"), open_builder(project, sandbox, progress) as builder:
        project.remember_location(repository)
        progress.stage("Validating drafts", len(drafts))
        for_each(builder.sandbox, None, drafts, validate, record)
    return [(draft, outcomes[id(draft)]) for draft in drafts]


def _store_unless_duplicate(project: Project, task: Task) -> Task | FairtrialError:
    for other in project.suite.tasks():
        grades_alike = other.graded_hash == task.graded_hash and not other.facts.retired
        if other.id == task.id or grades_alike or _is_copy(task, other):
            fix = f"Edit it in {project.suite.folder(other.id)}."
            return FairtrialError(f"the suite has it already, as {other.id}", fix)
    project.suite.add(task)
    remove_tree(drafts_folder(project) / task.id)
    return task


def _is_copy(task: Task, other: Task) -> bool:
    """Return whether a task is the same change as one in use, under another commit id."""
    commits = {task.facts.commit, other.facts.commit}
    if None in commits or len(commits) == 1 or other.facts.retired or task.check:
        return False
    new, stored = ChangeContent.of_task(task), ChangeContent.of_task(other)
    return bool(new.fix) and (new.fix, new.tests) == (stored.fix, stored.tests)


def added_json(added: AddedTasks) -> Json:
    """Return the document of `tasks add --json`."""
    drafts = [{"id": id, "needs": problem} for id, problem in added.problems.items()]
    return {"tasks": list(map(task_json, added.tasks)), "drafts": drafts}


def added_blocks(added: AddedTasks, project: Project) -> list[Block]:
    """Return the new tasks, and what each unfinished draft still needs."""
    if not added.problems:
        return [*added.summary(), added.suggest_reading()]
    rows = [[id, problem] for id, problem in added.problems.items()]
    instructions = (
        f"Drafts are in {drafts_folder(project)}. "
        "Write a base in draft.yaml, and a check as a script `check` or as `tests.patch`."
    )
    table = TableBlock(["draft", "state"], rows)
    advice = next_step(f"fairtrial tasks add {rows[0][0]}")
    return [*added.summary(), table, Paragraph(instructions), advice]
