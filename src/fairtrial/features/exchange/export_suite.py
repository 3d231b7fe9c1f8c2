"""Export a suite as Harbor tasks or SWE-bench instances."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairtrial.errors import DiskFull, FairtrialError
from fairtrial.features.exchange.portable import make_portable, require_portable
from fairtrial.features.exchange.writers import harbor, swebench
from fairtrial.files.json_access import Json
from fairtrial.languages.generic.core import USER_RUNNERS
from fairtrial.output.format import format_list, plural
from fairtrial.output.progress import Progress
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.project import Project
from fairtrial.records.secrets import task_without_secrets
from fairtrial.records.task import TEST_WRITING, UNLIKE_PUBLISHED, Task
from fairtrial.running.local_context import open_context, trial_settings
from fairtrial.sandbox.parallel import for_each
from fairtrial.selection.choose import matching_tasks, split_patterns
from fairtrial.selection.fairness import fairness_flags, is_unfair

SUITE_FORMATS = ("harbor-tasks", "swebench-instances")


def export_suite(
    project: Project,
    kind: str,
    folder: Path,
    globs: Sequence[str],
    progress: Progress | None = None,
) -> tuple[int, list[CodedWarning]]:
    """Fill an empty folder with tasks. Return how many were written, and warnings."""
    settings = project.settings
    progress = progress or Progress()
    if settings.container.dockerfile:
        cause = "an export cannot carry this Dockerfile's context"
        fix = "Build it, and name the result as `container: {image: NAME}`."
        raise project.config.document.error(("container", "dockerfile"), cause, fix)
    tasks = matching_tasks(project.suite.tasks(), globs)
    patterns = split_patterns(globs)
    instances: dict[str, Json] = {}
    problems: dict[str, str] = {}
    cut_short: set[str] = set()

    def write(task: Task) -> None:
        try:
            _require_exportable(task, is_named=task.id in patterns)
            grader = context.grader(task, trial_settings(project, 0, [task]))
            portable = make_portable(context, grader, settings.container.image)
            if not portable.plan.others_complete:
                cut_short.add(task.id)
            if kind == "harbor-tasks":
                envelopes = settings.envelope, settings.tests.envelope
                harbor.write_task(portable, folder / task.id, *envelopes)
            else:
                repository = _repository_name(project, task)
                instances[task.id] = swebench.write_instance(portable, folder, repository)
        except DiskFull:
            raise
        except FairtrialError as error:
            problems[task.id] = error.cause

    with open_context(project, None, progress, tasks) as context:
        progress.stage("Proving and writing tasks", len(tasks))
        for_each(context.sandbox, None, tasks, write, lambda *_: progress.step())
    written = [task for task in tasks if task.id not in problems]
    if instances:
        swebench.write_index([instances[task.id] for task in written], folder)
    left_out = defaultdict(list)
    for task in tasks:
        if task.id in problems:
            left_out[problems[task.id]].append(task.id)
    warnings = []
    for reason, ids in left_out.items():
        text = f"Left out {plural(len(ids), 'task')} ({', '.join(ids)}): {reason}."
        warnings.append(CodedWarning(WarningCode.TASKS_LEFT_OUT, text))
    if unchecked := format_list(task.id for task in written if task.id in cut_short):
        text = f"The other tests of {unchecked} were cut short here, so regressions may pass."
        advice = "Raise `tests.envelope` or narrow `tests.regression_scope`, and export again."
        warnings.append(CodedWarning(WarningCode.REGRESSIONS_UNCHECKED, f"{text} {advice}"))
    if written:
        warnings += _task_warnings(project, kind, written)
    return len(written), warnings


def _require_exportable(task: Task, is_named: bool) -> None:
    """Refuse a task that a run would leave out, or that another tool cannot run."""
    if task.facts.retired or task.facts.held_out:
        raise FairtrialError("retired" if task.facts.retired else "held out")
    if task.has_image:
        raise FairtrialError("it came from a Harbor task, whose own folder can be used")
    if task.facts.kind == TEST_WRITING:
        raise FairtrialError("other tools cannot grade a test-writing task")
    if is_unfair(task) and not is_named:
        flags = format_list(flag.name for flag in fairness_flags(task))
        raise FairtrialError(f"flagged {flags}; accept a task, or name it in full, to export it")
    require_portable(task_without_secrets(task)[0].facts.environment)


def _repository_name(project: Project, task: Task) -> str:
    """Return `owner/name`, or `local/name` if the remote's address names no owner."""
    name = task.facts.repository
    remote = project.repository_of(task).remote or ""
    owner = re.search(rf"[/:]([\w.-]+)/{re.escape(name)}(\.git)?/?$", remote)
    return f"{owner[1]}/{name}" if owner and ":" in remote else f"local/{name}"


def _runs_user_commands(task: Task) -> bool:
    """Return whether a task has set-up commands, or a command in place of its language's runner."""
    environment = task.facts.environment
    return bool(environment.setup) or environment.runner in USER_RUNNERS


def _task_warnings(project: Project, kind: str, tasks: Sequence[Task]) -> Iterator[CodedWarning]:
    settings = project.settings
    if ids := format_list(task.id for task in tasks if not task.fix):
        yield CodedWarning(WarningCode.NO_REFERENCE_FIX, f"There is no reference fix for {ids}.")
    changed = [t.id for t in tasks if any(flag.name in UNLIKE_PUBLISHED for flag in t.facts.flags)]
    if ids := format_list(changed):
        text = f"These keep their published ids, but not their published targets: {ids}."
        yield CodedWarning(WarningCode.TARGETS_DIFFER, text)
    if not settings.container.image and any(map(_runs_user_commands, tasks)):
        yield CodedWarning(
            WarningCode.NOT_EXPORTED,
            "Your own commands will find only the programs of a stock Debian image. If they need "
            "more, name an image as `container: {image: NAME}` and export again.",
        )
    if variables := format_list(settings.tests.build_env):
        text = f"The images need {variables} to build, and do not hold it."
        yield CodedWarning(WarningCode.NOT_EXPORTED, text)
    if secrets := format_list(sorted({n for task in tasks for n in task_without_secrets(task)[1]})):
        place = "where Harbor runs" if kind == "harbor-tasks" else "in the containers"
        text = f"The secret values of {secrets} are left out. If tests need them, set them {place}."
        yield CodedWarning(WarningCode.NOT_EXPORTED, text)
    if kind == "harbor-tasks" and settings.envelope.network != "open":
        yield CodedWarning(
            WarningCode.OPEN_NETWORK,
            "Harbor's agents have an open network, so they can fetch a fix that is public. "
            "`network_mode` in each task.toml narrows it.",
        )
