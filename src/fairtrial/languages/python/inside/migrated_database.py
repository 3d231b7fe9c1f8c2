"""Reuse the SQLite database that Django migrated in an earlier run, if it would be the same.

A stored database has the hash of every file that it was made from: the migrations, what they
import or read, the models and the settings.
"""

from __future__ import annotations

import contextlib
import glob
import hashlib
import marshal
import os
import sqlite3
import sys
import tempfile
from typing import Any, Iterator

import django.core.management  # type: ignore[import-not-found]


class MigratedDatabases:
    """Stands in for the command `migrate`, and keeps its results in the file at `path`."""

    def __init__(self, path: str, workspace: str) -> None:
        self.path = path
        self.workspace = workspace + os.sep
        self.opened: set[str] | None = None
        try:
            with open(path, "rb") as stream:
                self.stored: dict[str, Any] = marshal.loads(stream.read())
        except (OSError, ValueError, EOFError):
            self.stored = {}
        self.call_command = django.core.management.call_command

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Take the place of `migrate` while the test databases are set up."""
        sys.addaudithook(self._note_opened_file)
        django.core.management.call_command = self._call_or_restore
        try:
            yield
        finally:
            django.core.management.call_command = self.call_command

    def _note_opened_file(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open" and self.opened is not None and isinstance(arguments[0], str):
            self.opened.add(os.path.realpath(arguments[0]))

    def _call_or_restore(self, name: str, *arguments: Any, **options: Any) -> Any:
        from django.db import connections  # type: ignore[import-not-found]

        alias = options.get("database", "default")
        connection = connections[alias]
        if name != "migrate" or connection.vendor != "sqlite":
            return self.call_command(name, *arguments, **options)
        connection.ensure_connection()
        expected, hashes, content = self.stored.get(alias, (None, {}, b""))
        with tempfile.NamedTemporaryFile() as file:
            if expected == _migration_files() and hashes == _hashes(hashes):
                file.write(content)
                file.flush()
                with contextlib.closing(sqlite3.connect(file.name)) as stored:
                    return stored.backup(connection.connection)
            self.opened = set()
            self.call_command(name, *arguments, **options)
            opened, self.opened = self.opened, None
            read = {path for path in opened if path.startswith(self.workspace)}
            inputs = {path for path in read | _modules_used() if "__pycache__" not in path}
            connection.ensure_connection()
            with contextlib.closing(sqlite3.connect(file.name)) as stored:
                connection.connection.backup(stored)
            self.stored[alias] = (_migration_files(), _hashes(inputs), file.read())
        with open(self.path, "wb") as stream:
            marshal.dump(self.stored, stream)
        return None


def _migration_files() -> list[str]:
    """Return Django's version, and each application with the files among its migrations."""
    from django.apps import apps  # type: ignore[import-not-found]
    from django.conf import settings  # type: ignore[import-not-found]

    found = [django.get_version(), repr(settings.MIGRATION_MODULES)]
    for application in apps.get_app_configs():
        found += [application.name, *sorted(glob.glob(f"{application.path}/migrations/*.py"))]
    return found


def _modules_used() -> set[str]:
    """Return the files of the settings, the models, the migrations, and what those last import."""
    from django.apps import apps
    from django.conf import settings

    names = {settings.SETTINGS_MODULE, *(model.__module__ for model in apps.get_models())}
    names.update(type(application).__module__ for application in apps.get_app_configs())
    for name, module in list(sys.modules.items()):
        if "migrations" in name and "Migration" in getattr(module, "__dict__", ()):
            names.add(name)
            for value in vars(module).values():
                is_module = type(value) is type(sys)
                names.add(value.__name__ if is_module else getattr(value, "__module__", ""))
    files = (getattr(sys.modules.get(name), "__file__", None) for name in names)
    return {os.path.realpath(file) for file in files if file}


def _hashes(paths: Any) -> dict[str, bytes]:
    hashes = dict.fromkeys(paths, b"")
    for path in hashes:
        with contextlib.suppress(OSError), open(path, "rb") as stream:
            hashes[path] = hashlib.sha256(stream.read()).digest()
    return hashes
