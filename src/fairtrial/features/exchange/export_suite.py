"""A suite as Harbor tasks or SWE-bench instances."""

import dataclasses
import io
import re
import tarfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from fairtrial.errors import DiskFull, FairtrialError
from fairtrial.features.exchange.portable.recipe import ARCHIVE, require_portable
from fairtrial.features.exchange.portable.task import PortableTask, make_portable
from fairtrial.features.exchange.writers import harbor_tasks, swebench_instances
from fairtrial.files.json_access import Json
from fairtrial.files.trees import File
from fairtrial.output.format import format_list, plural
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.task import UNLIKE_PUBLISHED, Task
from fairtrial.running.context import TrialContext
from fairtrial.running.local_context import open_context, trial_settings
from fairtrial.sandbox.base import PROJECT
from fairtrial.sandbox.parallel import for_each
from fairtrial.selection.choose import matching, patterns_in
from fairtrial.selection.fairness import fairness_flags, is_unfair

Kind = Literal["harbor-tasks", "swebench-instances"]


def export_suite(
    project: Project,
    kind: Kind,
    folder: Path,
    globs: Sequence[str],
    progress: Progress | None = None,
) -> tuple[int, list[str]]:
    """Fill an empty folder. Returns how many tasks were written, and warnings."""
    settings, progress = project.settings, progress or Progress()
    if settings.container.dockerfile:
        raise project.config.document.error(
            ("container", "dockerfile"),
            "an export cannot carry this Dockerfile's context",
            "Build it, and name the result as `container: {image: NAME}`.",
        )
    tasks = matching(project.suite.tasks(), globs)
    named = patterns_in(globs)
    results: dict[str, Json | str] = {}
    with open_context(project, None, progress) as site:

        def work(task: Task) -> Json | str:
            try:
                _require_wanted(task, task.id in named)
                portable = _portable(project, site, task)
                if kind == "swebench-instances":
                    return swebench_instances.write_instance(portable, folder, _repo(project, task))
                envelopes = settings.envelope, settings.tests.envelope
                harbor_tasks.write_task(portable, folder / task.id, *envelopes)
            except DiskFull:
                raise
            except FairtrialError as error:
                return error.cause
            return {}

        def done(task: Task, result: Json | str) -> None:
            results[task.id] = result
            progress.step()

        progress.stage("Proving and writing tasks", len(tasks))
        for_each(site.sandbox, None, tasks, work, done)
    written, rows, left_out = [], [], defaultdict(list)
    for task in tasks:
        if isinstance(result := results[task.id], str):
            left_out[result].append(task.id)
        else:
            written.append(task)
            rows.append(result)
    if rows and kind == "swebench-instances":
        swebench_instances.write_index(rows, folder)
    warnings = [
        f"Left out {plural(len(ids), 'task')} ({', '.join(ids)}): {reason}."
        for reason, ids in left_out.items()
    ]
    return len(written), [*warnings, *(_cautions(project, kind, written) if written else ())]


def _require_wanted(task: Task, is_named: bool) -> None:
    """An export holds the tasks that a run would."""
    if task.facts.retired or task.facts.held_out:
        raise FairtrialError("retired" if task.facts.retired else "held out")
    if is_unfair(task) and not is_named:
        flags = format_list(flag.name for flag in fairness_flags(task))
        raise FairtrialError(f"flagged {flags}; accept a task, or name it in full, to export it")
    require_portable(task.facts.environment)


def _portable(project: Project, site: TrialContext, task: Task) -> PortableTask:
    grader = site.grader(task, trial_settings(project, 0, [task]))
    portable = make_portable(grader, site.builder, project.settings.container.image)

    def as_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return entry

    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz", compresslevel=1) as archive:
        for layer in (grader.bench.base.layer, site.history(task)):
            archive.add(layer / PROJECT, PROJECT, filter=as_root)
    return dataclasses.replace(portable, image={**portable.image, ARCHIVE: File(stream.getvalue())})


def _repo(project: Project, task: Task) -> str:
    """owner/name where the remote tells it."""
    name, remote = task.facts.repository, project.repository_of(task).remote or ""
    owner = re.search(rf"[/:]([\w.-]+)/{re.escape(name)}(\.git)?/?$", remote)
    return f"{owner[1] if owner and ':' in remote else 'local'}/{name}"


def _cautions(project: Project, kind: Kind, tasks: Sequence[Task]) -> Iterator[str]:
    settings = project.settings
    if unproven := [task.id for task in tasks if not task.fix]:
        yield f"There is no reference fix for {format_list(unproven)}."
    if unlike := [
        t.id for t in tasks if any(flag.name in UNLIKE_PUBLISHED for flag in t.facts.flags)
    ]:
        yield f"These keep their published ids, but not their published targets: {format_list(unlike)}."
    if not settings.container.image and any(
        t.facts.environment.runner in ("command", "script") or t.facts.environment.setup
        for t in tasks
    ):
        yield (
            "Your own commands will find only the programs of a stock Debian image. If they need "
            "more, name an image as `container: {image: NAME}` and export again."
        )
    if settings.tests.build_env:
        yield f"The images need {format_list(settings.tests.build_env)} to build, and do not hold it."
    if kind == "harbor-tasks" and settings.envelope.network != "open":
        yield (
            "Harbor's agents have an open network, so they can fetch a fix that is public. "
            "`network_mode` in each task.toml narrows it."
        )
