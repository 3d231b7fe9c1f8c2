"""Set this machine up for a project's trials: its sandbox, its context and its settings."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairtrial.environments.builder import Builder
from fairtrial.grading.leaks import file_names
from fairtrial.languages.environment import default_image
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.task import Task
from fairtrial.running.context import TrialContext
from fairtrial.running.spec import TrialSettings
from fairtrial.sandbox.choose import SandboxOptions, open_sandbox
from fairtrial.sandbox.container.tool import Image
from fairtrial.store.snapshots import Snapshots


def sandbox_options(project: Project, kind: str | None) -> SandboxOptions:
    """Return the project's options for a sandbox of this kind, or of the configured kind."""
    container = project.settings.container
    if container.dockerfile:
        path = project.config.path(container.dockerfile)
        if not path.is_file():
            place = ("container", "dockerfile")
            raise project.config.document.error(place, f"{path} is not a file", "Correct its path.")
        image = Image(dockerfile=path)
    elif container.image:
        image = Image(container.image)
    else:
        image = default_image(project.root, project.settings.tests)
    return SandboxOptions(kind or project.settings.sandbox, image, project.private_paths)


@contextlib.contextmanager
def open_builder(project: Project, kind: str | None, progress: Progress) -> Iterator[Builder]:
    """Open a sandbox, and yield a builder of environments that works in it."""
    sandbox = open_sandbox(sandbox_options(project, kind), project.cache, progress.note)
    with contextlib.closing(sandbox):
        tests = project.settings.tests
        yield Builder(sandbox, project.cache, tests.build_env, progress, tests.download_from)


@contextlib.contextmanager
def open_context(
    project: Project, kind: str | None, progress: Progress, tasks: Sequence[Task] = ()
) -> Iterator[TrialContext]:
    """Open a sandbox, and yield a context that takes commits from the user's repositories.

    If all the `tasks` have their own images, the sandbox only installs harnesses, so any will do.
    """
    container_tool = kind or project.settings.sandbox
    if tasks and all(task.has_image for task in tasks):
        kind = "auto"
    commits = _LocalCommits(project)
    with open_builder(project, kind, progress) as builder:
        context = TrialContext(builder, commits, project.private_paths, container_tool)
        with contextlib.closing(context):
            yield context


class _LocalCommits:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._snapshots = Snapshots(project.cache)

    def files(self, task: Task) -> Path:
        return self._snapshots.files(self._project.repository_of(task), task.facts.base)

    def history(self, task: Task) -> Path:
        return self._snapshots.history(self._project.repository_of(task), task.facts.base)


def trial_settings(project: Project, seed: int, tasks: Sequence[Task]) -> TrialSettings:
    """Return the settings that the project's config gives to trials of these tasks."""
    tests, prices = project.settings.tests, project.settings.prices
    return TrialSettings(
        seed,
        tests.envelope,
        tests.regression_scope,
        prices,
        answer_files=file_names(tasks),
        regression_time=tests.regression_time,
        lint=project.settings.lint,
        envelope=project.settings.envelope,
    )
