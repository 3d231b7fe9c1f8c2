"""A run on its way into a bundle, and the checks on one that comes out."""

import contextlib
import re
import sqlite3
from collections.abc import Collection
from pathlib import Path

from pydantic import ValidationError

from fairtrial.errors import FairtrialError
from fairtrial.files.trees import EXECUTABLE, PLAIN, File, list_files
from fairtrial.records.base import digest
from fairtrial.records.manifest import ArmEntry
from fairtrial.records.task import is_name
from fairtrial.store.runs import MANIFEST, Run
from fairtrial.store.suite import read_task

HIDDEN = "REDACTED"
SECRET_NAME = re.compile(r"(?i)(KEY|TOKEN|_PAT|_AUTH)$|SECRET|PASSW|CREDENTIAL")
# A short value, such as "postgres", would also match text that has nothing to do with it.
SHORTEST_SECRET = 12


def with_confirmations(run: Run) -> list[Run]:
    return [run, *run.confirmations.all()]


def secrets_of(run: Run, keys: Collection[str]) -> list[str]:
    """`keys`, and the values of arms' variables that are named like secrets. Longest first."""
    variables = [pair for arm in run.manifest.arms.values() for pair in arm.settings.env.items()]
    found = {*keys, *(value for name, value in variables if SECRET_NAME.search(name))}
    return sorted((s for s in found if len(s) >= SHORTEST_SECRET), key=len, reverse=True)


def without(secrets: list[str], data: bytes) -> bytes:
    for secret in secrets:
        data = data.replace(secret.encode(errors="surrogateescape"), HIDDEN.encode())
    return data


def copy_run(run: Run, copy: Run, secrets: list[str]) -> None:
    copy.root.mkdir(parents=True)
    # The ledger first: a run that is still going writes an attempt's files before its row.
    if run.ledger.path.exists():
        _copy_ledger(run.ledger.path, copy.ledger.path, secrets)
    arms = {name: _redacted(entry) for name, entry in run.manifest.arms.items()}
    copy.update(run.manifest.replace(arms=arms))
    (copy.root / MANIFEST).write_bytes(without(secrets, (copy.root / MANIFEST).read_bytes()))
    for name in list_files(run.root):
        if name.startswith(("attempts/", "tasks/", "regrades/")) and "/." not in name:
            if (path := run.root / name).is_symlink():
                raise FairtrialError("is a link", "Replace it with the file itself.", path)
            data = without(secrets, original := path.read_bytes())
            if data != original and not name.startswith("attempts/"):
                cause = "holds a key, which cannot be removed without changing the task's hash"
                raise FairtrialError(cause, "Remove it from the task, and run again.", path)
            (copy.root / name).parent.mkdir(parents=True, exist_ok=True)
            (copy.root / name).write_bytes(data)
    for inner in run.confirmations.all():
        copy_run(inner, Run(copy.confirmations.root / inner.root.name), secrets)


def _redacted(entry: ArmEntry) -> ArmEntry:
    env = {n: HIDDEN if SECRET_NAME.search(n) else v for n, v in entry.settings.env.items()}
    return entry.replace(settings=entry.settings.replace(env=env))


def _copy_ledger(source: Path, target: Path, secrets: list[str]) -> None:
    with (
        contextlib.closing(sqlite3.connect(source, timeout=30)) as ledger,
        contextlib.closing(sqlite3.connect(target, isolation_level=None)) as copy,
    ):
        ledger.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")
        for (table,) in copy.execute("SELECT name FROM sqlite_master").fetchall():
            for secret in secrets if table in ("attempts", "notes") else ():
                copy.execute(f"UPDATE {table} SET record = replace(record, ?, ?)", [secret, HIDDEN])
        # Free pages keep what rows once held.
        copy.execute("VACUUM")


def check_run(run: Run) -> list[str]:
    """Refuse a run that cannot safely be read. Returns the tasks that differ from their hashes."""
    changed = []
    for stored in with_confirmations(run):
        manifest = stored.manifest
        if odd := [n for n in (manifest.id, *manifest.suite.tasks) if not is_name(n)]:
            raise FairtrialError(f"'{odd[0][:100]}' is not a plain name")
        if stored.ledger.path.exists():
            _check_ledger(stored)
        later = {f"regrades/{n}": entry.tasks for n, entry in enumerate(manifest.regrades, 1)}
        changed += [
            name
            for folder, hashes in {".": {}, **later}.items()
            for name in manifest.task_names
            if read_task(stored.root / folder / "tasks" / name).hash
            != hashes.get(name, manifest.suite.tasks[name].hash)
        ]
    return changed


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


def file_hashes(data: bytes) -> dict[str, int]:
    """The hashes that a manifest may hold for an arm's file, with the mode that each means."""
    return {digest(File(data, mode))[:12]: mode for mode in (PLAIN, EXECUTABLE)}
