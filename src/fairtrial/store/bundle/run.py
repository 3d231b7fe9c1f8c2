"""Copy a run into a bundle without its secrets, and check a run that comes out of one."""

import contextlib
import re
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from fairtrial.errors import FairtrialError
from fairtrial.files.trees import EXECUTABLE, PLAIN, File, list_files
from fairtrial.records.base import digest
from fairtrial.records.manifest import ArmEntry
from fairtrial.records.task import is_name
from fairtrial.store.runs import MANIFEST, Run
from fairtrial.store.suite import read_task

REDACTED = "REDACTED"
SECRET_NAME = re.compile(r"(?i)(KEY|TOKEN|_PAT|_AUTH)$|SECRET|PASSW|CREDENTIAL")
# A short value, such as "postgres", would also match text that has nothing to do with it.
_SHORTEST_SECRET = 12


def with_confirmations(run: Run) -> list[Run]:
    """Return a run, followed by the runs that were made to confirm its result."""
    return [run, *run.confirmations.all()]


def secrets_of(run: Run, keys: Iterable[str]) -> list[str]:
    """Return `keys` and the values of arms' variables that are named as secrets, longest first."""
    values = set(keys)
    for arm in run.manifest.arms.values():
        values |= {value for name, value in arm.settings.env.items() if SECRET_NAME.search(name)}
    return sorted((v for v in values if len(v) >= _SHORTEST_SECRET), key=len, reverse=True)


def redact(data: bytes, secrets: list[str]) -> bytes:
    """Return `data` with each secret replaced by a placeholder."""
    for secret in secrets:
        data = data.replace(secret.encode(errors="surrogateescape"), REDACTED.encode())
    return data


def copy_run(run: Run, copy: Run, secrets: list[str]) -> None:
    """Copy a run and its confirmations, with the secrets redacted."""
    copy.root.mkdir(parents=True)
    # The ledger goes first: a run that is still going writes an attempt's files before its row.
    if run.ledger.path.exists():
        _copy_ledger(run.ledger.path, copy.ledger.path, secrets)
    arms = {name: _redact_arm(entry) for name, entry in run.manifest.arms.items()}
    copy.update(run.manifest.replace(arms=arms))
    (copy.root / MANIFEST).write_bytes(redact((copy.root / MANIFEST).read_bytes(), secrets))
    for name in list_files(run.root):
        if not name.startswith(("attempts/", "tasks/", "regrades/")) or "/." in name:
            continue
        path = run.root / name
        if path.is_symlink():
            raise FairtrialError("is a link", "Replace it with the file itself.", path)
        original = path.read_bytes()
        redacted = redact(original, secrets)
        if redacted != original and not name.startswith("attempts/"):
            cause = "holds a key, which cannot be removed without changing the task's hash"
            raise FairtrialError(cause, "Remove it from the task, and run again.", path)
        (copy.root / name).parent.mkdir(parents=True, exist_ok=True)
        (copy.root / name).write_bytes(redacted)
    for confirmation in run.confirmations.all():
        copy_run(confirmation, Run(copy.confirmations.root / confirmation.root.name), secrets)


def _redact_arm(entry: ArmEntry) -> ArmEntry:
    secret = {name: REDACTED for name in entry.settings.env if SECRET_NAME.search(name)}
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


def altered_tasks(run: Run) -> list[str]:
    """Return the tasks that differ from their hashes. Refuse a run that is not safe to read."""
    altered = []
    for stored in with_confirmations(run):
        manifest = stored.manifest
        for name in (manifest.id, *manifest.suite.tasks):
            if not is_name(name):
                raise FairtrialError(f"'{name[:100]}' is not a plain name")
        if stored.ledger.path.exists():
            _check_ledger(stored)
        regrades = {f"regrades/{n}": entry.tasks for n, entry in enumerate(manifest.regrades, 1)}
        for folder, new_hashes in {".": {}, **regrades}.items():
            for name in manifest.task_names:
                expected = new_hashes.get(name, manifest.suite.tasks[name].hash)
                if read_task(stored.root / folder / "tasks" / name).hash != expected:
                    altered.append(name)
    return altered


def _check_ledger(run: Run) -> None:
    tasks = set(run.manifest.task_names)
    try:
        with contextlib.closing(sqlite3.connect(run.ledger.path)) as ledger:
            # A view or a trigger is a program, and might never end.
            kinds = {kind for (kind,) in ledger.execute("SELECT lower(type) FROM sqlite_master")}
            if kinds - {"table", "index"}:
                raise FairtrialError("its ledger holds more than tables")
        for history in run.histories():
            if history.key.arm not in run.manifest.arms or history.key.task not in tasks:
                raise FairtrialError("its ledger names an arm or a task that its manifest does not")
    except (sqlite3.DatabaseError, ValidationError):
        raise FairtrialError("its ledger is damaged") from None


def modes_by_hash(data: bytes) -> dict[str, int]:
    """Return the hashes that a manifest may hold for an arm's file, with the mode of each."""
    return {digest(File(data, mode))[:12]: mode for mode in (PLAIN, EXECUTABLE)}
