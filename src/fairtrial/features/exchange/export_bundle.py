"""Gather a run, its commits and its arms' files into a bundle, without its secrets."""

import contextlib
import json
import os
import sqlite3
from collections.abc import Iterator
from functools import reduce
from operator import or_
from pathlib import Path

from fairtrial.agents.logins import read_login, secrets_in
from fairtrial.errors import FairtrialError
from fairtrial.features.exchange.writers.runs import redaction_warnings
from fairtrial.files.redaction import Redactor
from fairtrial.files.trees import list_files
from fairtrial.gateway.upstream import API_DEFAULTS
from fairtrial.output.format import format_list
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.project import Project
from fairtrial.records.base import digest
from fairtrial.records.manifest import REMOVED, Manifest
from fairtrial.records.secrets import arm_without_secrets, task_without_secrets
from fairtrial.running.arm_files import BadSetting, read_arm_files
from fairtrial.selection.patches import require_patches
from fairtrial.store import bundle
from fairtrial.store.runs import PATCH, Run
from fairtrial.store.suite import read_task, write_task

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
    require_patches(run.manifest, "replayed from a bundle")
    if altered := bundle.altered_tasks(run):
        cause = f"task {altered[0]} was edited inside the run, and no longer matches its hash"
        raise FairtrialError(cause, "Restore it. To correct a task, use `fairtrial regrade`.")
    root = path.with_name(f"{path.name}.all")
    keys = _own_keys(project, run.manifest)
    redactor = reduce(or_, map(run.redactor, run.tasks()), keys)
    _copy_run(run, Run(root / bundle.RUN), redactor, keys)
    (root / "README.txt").write_text(_README)
    warnings = [CodedWarning(WarningCode.PRIVATE_CONTENT, _CONTENTS)]
    warnings += _copy_arm_files(project, run.manifest, root / bundle.ARM_FILES, redactor)
    warnings += redaction_warnings(filter(None, (history.counted for history in run.histories())))
    bases = []
    secret_names: set[str] = set()
    mounts = {mount for arm in run.manifest.arms.values() for mount in arm.settings.mounts}
    for task in run.tasks():
        repository = project.repository_of(task)
        if not repository.resolve(task.facts.base):
            cause = f"task {task.id} starts from commit {task.facts.base[:10]}, which is not here"
            raise FairtrialError(cause, "Run `git fetch`.")
        bases.append((repository, task.facts.base))
        secret_names.update(task_without_secrets(task)[1])
        mounts.update(task.facts.environment.mounts)
    bundle.write_bundle(root, bases, path)
    if names := format_list(sorted(secret_names)):
        text = f"The secret values of {names} are left out, so its tasks have other hashes."
        effect = "Tests that need those values cannot be replayed."
        warnings.append(CodedWarning(WarningCode.NOT_EXPORTED, f"{text} {effect}"))
    if mounts:
        text = f"What the run mounted is not in it: {format_list(sorted(mounts))}."
        warnings.append(CodedWarning(WarningCode.NOT_EXPORTED, text))
    return warnings


def _own_keys(project: Project, manifest: Manifest) -> Redactor:
    """Return a redactor for the user's keys and logins.

    No agent is given one of the user's keys, but a user can paste one into a command.
    """
    settings = project.settings
    names = [name for provider in API_DEFAULTS.values() for name in provider.key_variables]
    names += filter(None, (provider.api_key_env for provider in settings.providers.values()))
    values = {os.environ.get(name, "").strip() for name in (*names, *settings.tests.build_env)}
    for arm in (entry.settings for entry in manifest.arms.values()):
        if arm.login:
            with contextlib.suppress(FairtrialError):
                values.update(secrets_in(read_login(arm.login)))
    return Redactor(values)


def _copy_arm_files(
    project: Project, manifest: Manifest, folder: Path, redactor: Redactor
) -> Iterator[CodedWarning]:
    """Copy each arm's files that still match the run's hashes, and warn of the others."""
    folder.mkdir()
    for name, arm in manifest.arms.items():
        try:
            today = read_arm_files(project.config, arm.settings)
        except BadSetting:
            today = {}
        changed = []
        for target, content in arm.brought_files.items():
            file = today.get(target)
            if file and digest(file).startswith(content):
                (folder / content).write_bytes(redactor.file(file.data))
            elif content != REMOVED:
                changed.append(arm.settings.files.get(target) or target)
        if changed:
            text = (
                f"{format_list(changed)} has changed since the run, so arm {name} comes without it."
            )
            yield CodedWarning(WarningCode.NOT_EXPORTED, text)


def _copy_run(run: Run, copy: Run, redactor: Redactor, keys: Redactor) -> None:
    """Copy a run and its confirmations, without their secrets."""
    for history in run.histories():
        if history.counted:
            run.patch(history.counted)  # Raises if it is lost.
    copy.root.mkdir(parents=True)
    # The ledger goes first: a run that is still going writes an attempt's files before its row.
    if run.ledger.path.exists():
        _copy_ledger(run.ledger.path, copy.ledger.path, redactor)
    for name in list_files(run.root):
        if not name.startswith(("attempts/", "tasks/", "regrades/")) or "/." in name:
            continue
        path = run.root / name
        if path.is_symlink():
            raise FairtrialError("is a link", "Replace it with the file itself.", path)
        data = path.read_bytes()
        if name.startswith("attempts/"):
            data = redactor.patch(data) if path.name == PATCH else redactor.log(data)
        elif path.name != "task.yaml" and keys.file(data) != data:
            cause = "holds a key, which cannot be removed without changing the task"
            raise FairtrialError(cause, "Remove it from the task, and run again.", path)
        (copy.root / name).parent.mkdir(parents=True, exist_ok=True)
        (copy.root / name).write_bytes(data)
    for task, review in run.reference_reviews().items():
        copy.add_reference_review(task, review.replace(text=redactor.text(review.text)))
    manifest = _with_tasks_cleaned(run.manifest, copy.root, keys)
    arms = {
        name: entry.replace(settings=arm_without_secrets(entry.settings, redactor))
        for name, entry in manifest.arms.items()
    }
    suite = manifest.suite.replace(left_out=redactor.within(manifest.suite.left_out))
    regrades = tuple(each.replace(reason=redactor.text(each.reason)) for each in manifest.regrades)
    copy.update(manifest.replace(arms=arms, suite=suite, regrades=regrades))
    for confirmation in run.confirmations.all():
        confirmation_copy = Run(copy.confirmations.root / confirmation.root.name)
        _copy_run(confirmation, confirmation_copy, redactor, keys)


def _with_tasks_cleaned(manifest: Manifest, root: Path, keys: Redactor) -> Manifest:
    """Take the secrets out of a copied run's tasks, and return the manifest with their hashes."""
    new_hashes = {}
    for path in sorted(
        [*root.glob("tasks/*/task.yaml"), *root.glob("regrades/*/tasks/*/task.yaml")]
    ):
        task = read_task(path.parent)
        cleaned, _ = task_without_secrets(task, keys)
        if cleaned.hash != task.hash:
            new_hashes[task.hash] = cleaned.hash
            write_task(cleaned, path.parent)
    entries = {
        name: entry.replace(hash=new_hashes.get(entry.hash, entry.hash))
        for name, entry in manifest.suite.tasks.items()
    }
    regrades = tuple(
        regrade.replace(
            tasks={name: new_hashes.get(old, old) for name, old in regrade.tasks.items()}
        )
        for regrade in manifest.regrades
    )
    return manifest.replace(suite=manifest.suite.replace(tasks=entries), regrades=regrades)


def _copy_ledger(source: Path, target: Path, redactor: Redactor) -> None:
    def clean(record: str) -> str:
        return json.dumps(redactor.within(json.loads(record)), separators=(",", ":"))

    with (
        contextlib.closing(sqlite3.connect(source, timeout=30)) as ledger,
        contextlib.closing(sqlite3.connect(target, isolation_level=None)) as copy,
    ):
        ledger.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")
        copy.create_function("clean", 1, clean)
        tables = {name for (name,) in copy.execute("SELECT name FROM sqlite_master")}
        for table in sorted(tables & {"attempts", "notes"}):
            copy.execute(f"UPDATE {table} SET record = clean(record)")
        # Free pages keep what rows once held.
        copy.execute("VACUUM")
