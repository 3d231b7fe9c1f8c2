"""Gather a run, its commits and its arms' files into a bundle."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from fairtrial.agents.logins import read_login, secrets_in
from fairtrial.errors import FairtrialError
from fairtrial.gateway.upstream import API_DEFAULTS
from fairtrial.output.format import format_list
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.project import Project
from fairtrial.records.manifest import Manifest
from fairtrial.store.bundle import ARM_FILES, RUN, write_bundle
from fairtrial.store.bundle import run as bundled
from fairtrial.store.bundle.commits import write_histories
from fairtrial.store.runs import Run

_CONTENTS = (
    "This bundle contains source code: the repository's history up to each task, with the hidden "
    "tests, reference fixes, patches and transcripts. Share it only with those who may read them."
)
_README = f"""{_CONTENTS}

To verify it and grade its patches again, install fairtrial, and in an empty folder run:

    fairtrial replay PATH-TO-THIS-ARCHIVE
"""


def export_bundle(project: Project, run: Run, path: Path) -> list[CodedWarning]:
    """Write a bundle at `path`, whose folder is used as scratch space, and return warnings."""
    if altered := bundled.altered_tasks(run):
        cause = f"task {altered[0]} was edited inside the run, and no longer matches its hash"
        raise FairtrialError(cause, "Restore it. To correct a task, use `fairtrial regrade`.")
    root = path.with_name(f"{path.name}.all")
    secrets = bundled.secrets_of(run, _user_keys(project, run.manifest))
    bundled.copy_run(run, Run(root / RUN), secrets)
    (root / "README.txt").write_text(_README)
    warnings = [CodedWarning(WarningCode.PRIVATE_CONTENT, _CONTENTS)]
    warnings += _copy_arm_files(project, run.manifest, root / ARM_FILES, secrets)
    bases = []
    secret_names: set[str] = set()
    mounts = {mount for arm in run.manifest.arms.values() for mount in arm.settings.mounts}
    for task in run.tasks():
        repository = project.repository_of(task)
        if not repository.resolve(task.facts.base):
            cause = f"task {task.id} starts from commit {task.facts.base[:10]}, which is not here"
            raise FairtrialError(cause, "Run `git fetch`.")
        bases.append((repository, task.facts.base))
        secret_names.update(filter(bundled.SECRET_NAME.search, task.facts.environment.variables))
        mounts.update(task.facts.environment.mounts)
    write_bundle(root, write_histories(bases, root), path)
    if secret_names:
        text = (
            f"Its tasks hold the values of {format_list(sorted(secret_names))}, from `tests.env`."
        )
        warnings.append(CodedWarning(WarningCode.PRIVATE_CONTENT, text))
    if mounts:
        text = f"What the run mounted is not in it: {format_list(sorted(mounts))}."
        warnings.append(CodedWarning(WarningCode.NOT_EXPORTED, text))
    return warnings


def _user_keys(project: Project, manifest: Manifest) -> Iterator[str]:
    """Yield the user's keys. No agent is given one, but a user can paste one into a command."""
    settings = project.settings
    names = [name for provider in API_DEFAULTS.values() for name in provider.key_variables]
    names += filter(None, (provider.api_key_env for provider in settings.providers.values()))
    for name in (*names, *settings.tests.build_env):
        yield os.environ.get(name, "").strip()
    for login in filter(None, (arm.settings.login for arm in manifest.arms.values())):
        with contextlib.suppress(FairtrialError):
            yield from secrets_in(read_login(login))


def _copy_arm_files(
    project: Project, manifest: Manifest, folder: Path, secrets: list[str]
) -> Iterator[CodedWarning]:
    """Copy each arm's files that still match the run's hashes, and warn of the others."""
    folder.mkdir()
    for name, arm in manifest.arms.items():
        for target, source in arm.settings.files.items():
            path = project.config.path(source)
            data = path.read_bytes() if path.is_file() else None
            if data is not None and arm.contents.get(target) in bundled.modes_by_hash(data):
                (folder / arm.contents[target]).write_bytes(bundled.redact(data, secrets))
            else:
                text = f"{source} has changed since the run, so arm {name} comes without it."
                yield CodedWarning(WarningCode.NOT_EXPORTED, text)
