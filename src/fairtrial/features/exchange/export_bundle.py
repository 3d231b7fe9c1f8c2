"""Gather a run, its commits and its arms' files into a bundle, without its secrets."""

import contextlib
import os
import re
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from fairtrial.agents.logins import read_login, secrets_in
from fairtrial.errors import FairtrialError
from fairtrial.files.trees import list_files
from fairtrial.gateway.upstream import API_DEFAULTS
from fairtrial.output.format import format_list
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.project import Project
from fairtrial.records.manifest import ArmEntry, Manifest
from fairtrial.store import bundle
from fairtrial.store.bundle import REDACTED
from fairtrial.store.runs import MANIFEST, Run

_SECRET_NAME = re.compile(r"(?i)(KEY|TOKEN|_PAT|_AUTH)$|SECRET|PASSW|CREDENTIAL")
# A short value, such as "postgres", would also match text that has nothing to do with it.
_SHORTEST_SECRET = 12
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
    if altered := bundle.altered_tasks(run):
        cause = f"task {altered[0]} was edited inside the run, and no longer matches its hash"
        raise FairtrialError(cause, "Restore it. To correct a task, use `fairtrial regrade`.")
    root = path.with_name(f"{path.name}.all")
    secrets = _secrets(project, run.manifest)
    _copy_run(run, Run(root / bundle.RUN), secrets)
    (root / "README.txt").write_text(_README)
    warnings = [CodedWarning(WarningCode.PRIVATE_CONTENT, _CONTENTS)]
    warnings += _copy_arm_files(project, run.manifest, root / bundle.ARM_FILES, secrets)
    bases = []
    secret_names: set[str] = set()
    mounts = {mount for arm in run.manifest.arms.values() for mount in arm.settings.mounts}
    for task in run.tasks():
        repository = project.repository_of(task)
        if not repository.resolve(task.facts.base):
            cause = f"task {task.id} starts from commit {task.facts.base[:10]}, which is not here"
            raise FairtrialError(cause, "Run `git fetch`.")
        bases.append((repository, task.facts.base))
        secret_names.update(filter(_SECRET_NAME.search, task.facts.environment.variables))
        mounts.update(task.facts.environment.mounts)
    bundle.write_bundle(root, bases, path)
    if names := format_list(sorted(secret_names)):
        text = f"Its tasks hold the values of {names}, from `tests.env`."
        warnings.append(CodedWarning(WarningCode.PRIVATE_CONTENT, text))
    if mounts:
        text = f"What the run mounted is not in it: {format_list(sorted(mounts))}."
        warnings.append(CodedWarning(WarningCode.NOT_EXPORTED, text))
    return warnings


def _secrets(project: Project, manifest: Manifest) -> list[str]:
    """Return the user's keys and the arms' secrets, longest first.

    No agent is given one of the user's keys, but a user can paste one into a command.
    """
    settings = project.settings
    names = [name for provider in API_DEFAULTS.values() for name in provider.key_variables]
    names += filter(None, (provider.api_key_env for provider in settings.providers.values()))
    values = {os.environ.get(name, "").strip() for name in (*names, *settings.tests.build_env)}
    for arm in (entry.settings for entry in manifest.arms.values()):
        values |= {value for name, value in arm.env.items() if _SECRET_NAME.search(name)}
        if arm.login:
            with contextlib.suppress(FairtrialError):
                values.update(secrets_in(read_login(arm.login)))
    return sorted((v for v in values if len(v) >= _SHORTEST_SECRET), key=len, reverse=True)


def _copy_arm_files(
    project: Project, manifest: Manifest, folder: Path, secrets: list[str]
) -> Iterator[CodedWarning]:
    """Copy each arm's files that still match the run's hashes, and warn of the others."""
    folder.mkdir()
    for name, arm in manifest.arms.items():
        for target, source in arm.settings.files.items():
            path = project.config.path(source)
            data = path.read_bytes() if path.is_file() else None
            if data is not None and arm.contents.get(target) in bundle.modes_by_hash(data):
                (folder / arm.contents[target]).write_bytes(_redact(data, secrets))
            else:
                text = f"{source} has changed since the run, so arm {name} comes without it."
                yield CodedWarning(WarningCode.NOT_EXPORTED, text)


def _copy_run(run: Run, copy: Run, secrets: list[str]) -> None:
    """Copy a run and its confirmations, with the secrets redacted."""
    for history in run.histories():
        if history.counted:
            run.patch(history.counted)  # Raises if it is lost.
    copy.root.mkdir(parents=True)
    # The ledger goes first: a run that is still going writes an attempt's files before its row.
    if run.ledger.path.exists():
        _copy_ledger(run.ledger.path, copy.ledger.path, secrets)
    arms = {name: _redact_arm(entry) for name, entry in run.manifest.arms.items()}
    copy.update(run.manifest.replace(arms=arms))
    (copy.root / MANIFEST).write_bytes(_redact((copy.root / MANIFEST).read_bytes(), secrets))
    for name in list_files(run.root):
        if not name.startswith(("attempts/", "tasks/", "regrades/")) or "/." in name:
            continue
        path = run.root / name
        if path.is_symlink():
            raise FairtrialError("is a link", "Replace it with the file itself.", path)
        original = path.read_bytes()
        redacted = _redact(original, secrets)
        if redacted != original and not name.startswith("attempts/"):
            cause = "holds a key, which cannot be removed without changing the task's hash"
            raise FairtrialError(cause, "Remove it from the task, and run again.", path)
        (copy.root / name).parent.mkdir(parents=True, exist_ok=True)
        (copy.root / name).write_bytes(redacted)
    for confirmation in run.confirmations.all():
        _copy_run(confirmation, Run(copy.confirmations.root / confirmation.root.name), secrets)


def _redact(data: bytes, secrets: list[str]) -> bytes:
    for secret in secrets:
        data = data.replace(secret.encode(errors="surrogateescape"), REDACTED.encode())
    return data


def _redact_arm(entry: ArmEntry) -> ArmEntry:
    secret = {name: REDACTED for name in entry.settings.env if _SECRET_NAME.search(name)}
    return entry.replace(settings=entry.settings.replace(env={**entry.settings.env, **secret}))


def _copy_ledger(source: Path, target: Path, secrets: list[str]) -> None:
    with (
        contextlib.closing(sqlite3.connect(source, timeout=30)) as ledger,
        contextlib.closing(sqlite3.connect(target, isolation_level=None)) as copy,
    ):
        ledger.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")
        tables = {name for (name,) in copy.execute("SELECT name FROM sqlite_master")}
        for table in sorted(tables & {"attempts", "notes"}):
            statement = f"UPDATE {table} SET record = replace(record, ?, ?)"
            copy.executemany(statement, [(secret, REDACTED) for secret in secrets])
        # Free pages keep what rows once held.
        copy.execute("VACUUM")
