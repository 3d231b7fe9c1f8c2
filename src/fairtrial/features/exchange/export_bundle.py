"""Gather a run, its commits and its arms' files into a bundle."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from fairtrial.agents.logins import read_login, secrets_in
from fairtrial.errors import FairtrialError
from fairtrial.gateway.upstream import USUAL
from fairtrial.output.format import format_list
from fairtrial.project import Project
from fairtrial.records.manifest import Manifest
from fairtrial.store.bundle import ARM_FILES, RUN, write_bundle
from fairtrial.store.bundle.commits import write_histories
from fairtrial.store.bundle.run import (
    SECRET_NAME,
    check_run,
    copy_run,
    file_hashes,
    secrets_of,
    without,
)
from fairtrial.store.runs import Run

CONTAINS = (
    "This bundle contains source code: the repository's history up to each task, with the hidden "
    "tests, reference fixes, patches and transcripts. Share it only with those who may read them."
)
_README = f"""{CONTAINS}

To verify it and grade its patches again, install fairtrial, and in an empty folder run:

    fairtrial replay PATH-TO-THIS-ARCHIVE
"""


def export_bundle(project: Project, run: Run, path: Path) -> list[str]:
    """Returns warnings. The folder of `path` is used as scratch space."""
    manifest, root = run.manifest, path.with_name(f"{path.name}.all")
    if changed := check_run(run):
        cause = f"task {changed[0]} was edited inside the run, and no longer matches its hash"
        raise FairtrialError(cause, "Restore it. To correct a task, use `fairtrial regrade`.")
    tasks = run.tasks()
    secrets = secrets_of(run, list(_keys(project, manifest)))
    copy_run(run, Run(root / RUN), secrets)
    (root / "README.txt").write_text(_README)
    warnings = [CONTAINS, *_copy_arm_files(project, manifest, root / ARM_FILES, secrets)]
    bases = [(project.repository_of(task), task.facts.base) for task in tasks]
    for task, (repository, base) in zip(tasks, bases, strict=True):
        if not repository.resolve(base):
            cause = f"task {task.id} starts from commit {base[:10]}, which is not here"
            raise FairtrialError(cause, "Run `git fetch`.")
    write_bundle(root, write_histories(bases, root), path)
    environments = [task.facts.environment for task in tasks]
    if named := {n for found in environments for n in found.variables if SECRET_NAME.search(n)}:
        warnings.append(
            f"Its tasks hold the values of {format_list(sorted(named))}, from `tests.env`."
        )
    mounts = {mount for found in environments for mount in found.mounts}
    mounts |= {mount for arm in manifest.arms.values() for mount in arm.settings.mounts}
    if mounts:
        warnings.append(f"What the run mounted is not in it: {format_list(sorted(mounts))}.")
    return warnings


def _keys(project: Project, manifest: Manifest) -> Iterator[str]:
    """No agent is given a real key, but a user can paste one into a command."""
    settings = project.settings
    names = [name for usual in USUAL.values() for name in usual.key_variables]
    names += filter(None, (provider.api_key_env for provider in settings.providers.values()))
    yield from (os.environ.get(name, "").strip() for name in (*names, *settings.tests.build_env))
    for arm in manifest.arms.values():
        with contextlib.suppress(FairtrialError):
            yield from secrets_in(read_login(arm.settings.login)) if arm.settings.login else ()


def _copy_arm_files(
    project: Project, manifest: Manifest, folder: Path, secrets: list[str]
) -> Iterator[str]:
    """A run keeps only their hashes, so each is taken from its place if it is still the same."""
    folder.mkdir()
    for name, arm in manifest.arms.items():
        for target, source in arm.settings.files.items():
            path, wanted = project.config.path(source), arm.contents.get(target)
            data = path.read_bytes() if path.is_file() else None
            if data is not None and wanted in file_hashes(data):
                (folder / wanted).write_bytes(without(secrets, data))
            else:
                yield f"{source} has changed since the run, so arm {name} comes without it."
