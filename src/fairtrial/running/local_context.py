"""A site on this machine, with its tasks' commits taken from the user's repositories."""

import contextlib
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairtrial.environments.builder import Builder
from fairtrial.environments.services import ServiceError
from fairtrial.errors import BuildError, FairtrialError
from fairtrial.grading.leaks import file_names
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.task import Task
from fairtrial.running.context import TrialContext
from fairtrial.running.spec import TrialSettings
from fairtrial.sandbox.choose import SandboxOptions, open_sandbox
from fairtrial.sandbox.container.images import Image, default_image
from fairtrial.sandbox.parallel import for_each
from fairtrial.store.snapshots import Snapshots


class LocalCommits:
    def __init__(self, project: Project) -> None:
        self.project, self.snapshots = project, Snapshots(project.cache)

    def files(self, task: Task) -> Path:
        return self.snapshots.files(self.project.repository_of(task), task.facts.base)

    def history(self, task: Task) -> Path:
        return self.snapshots.history(self.project.repository_of(task), task.facts.base)


@contextlib.contextmanager
def open_context(
    project: Project, sandbox: str | None, progress: Progress
) -> Iterator[TrialContext]:
    commits = LocalCommits(project)
    with (
        open_builder(project, sandbox, progress) as builder,
        contextlib.closing(TrialContext(builder, commits, project.private)) as site,
    ):
        yield site


def trial_settings(
    project: Project, seed: int, tasks: Sequence[Task], *, needs_prices: bool = False
) -> TrialSettings:
    tests, prices = project.settings.tests, project.settings.prices
    return TrialSettings(
        seed, tests.envelope, tests.regression_scope, prices, needs_prices, file_names(tasks)
    )


def prove_tasks(
    site: TrialContext,
    tasks: Sequence[Task],
    rules: TrialSettings,
    jobs: int | None,
    progress: Progress,
) -> dict[str, FairtrialError]:
    """Build every task and see its reference resolve it. Returns the problems, by task."""
    problems: dict[str, FairtrialError] = {}

    def work(task: Task) -> FairtrialError | None:
        try:
            problem = site.grader(task, rules).proof.problem
        except (BuildError, ServiceError) as error:
            return error
        site.history(task)
        return FairtrialError(problem, "Edit the task, or mine it again.") if problem else None

    def done(task: Task, problem: FairtrialError | None) -> None:
        problems.update({task.id: problem} if problem else {})
        progress.step()

    progress.stage("Proving tasks", len(tasks))
    for_each(site.sandbox, jobs, tasks, work, done)
    return problems


def sandbox_options(project: Project, kind: str | None) -> SandboxOptions:
    settings, tests = project.settings, project.settings.tests
    image = Image(settings.container.image)
    if name := settings.container.dockerfile:
        if not (path := project.config.path(name)).is_file():
            raise project.config.document.error(
                ("container", "dockerfile"), f"{path} is not a file", "Correct its path."
            )
        image = Image(dockerfile=path)
    elif not image.name:
        is_go = (project.root / "go.mod").exists() or any(project.root.glob("*.go")) or tests.go
        python = tests.python or f"3.{sys.version_info.minor}"
        image = default_image("go" if is_go else None, python, tests.node, tests.go)
    return SandboxOptions(kind or settings.sandbox, image, project.private)


@contextlib.contextmanager
def open_builder(project: Project, kind: str | None, progress: Progress) -> Iterator[Builder]:
    sandbox = open_sandbox(sandbox_options(project, kind), project.cache, progress.note)
    with contextlib.closing(sandbox):
        yield Builder(sandbox, project.cache, project.settings.tests.build_env, progress)
