"""Every attempt of a run, in SQLite. A row is written before its work starts, and never removed."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from fairtrial.errors import FairtrialError
from fairtrial.records.attempt import Attempt, TrialKey
from fairtrial.records.notes import Note

State = Literal["running", "worked", "done", "interrupted"]
"""`worked` means that the agent has ended and its patch is stored, but is not graded yet."""

_SCHEMA = """
CREATE TABLE IF NOT EXISTS attempts (
    arm TEXT NOT NULL, task TEXT NOT NULL, trial INTEGER NOT NULL, number INTEGER NOT NULL,
    state TEXT NOT NULL, record TEXT NOT NULL,
    PRIMARY KEY (arm, task, trial, number)
);
CREATE TABLE IF NOT EXISTS notes (
    arm TEXT NOT NULL, task TEXT NOT NULL, trial INTEGER NOT NULL, number INTEGER NOT NULL,
    record TEXT NOT NULL
);
"""


class Ledger:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._writer: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    def put(self, attempt: Attempt, state: State) -> None:
        row = (*attempt.key, attempt.number, state, attempt.model_dump_json(exclude_defaults=True))
        with self._writing() as database:
            database.execute("INSERT OR REPLACE INTO attempts VALUES (?, ?, ?, ?, ?, ?)", row)

    def mark_interrupted(self) -> None:
        """Rows still marked as running belong to a supervisor that is gone."""
        with self._writing() as database:
            database.execute("UPDATE attempts SET state = 'interrupted' WHERE state = 'running'")

    def attempts(self, only: TrialKey | None = None) -> Iterator[tuple[Attempt, State]]:
        """Ordered by arm, task, trial and number."""
        for record, state in self._rows(
            "attempts", "record, state", "arm, task, trial, number", only
        ):
            yield Attempt.model_validate_json(record), state

    def add(self, attempt: Attempt, note: Note) -> None:
        with self._writing() as database:
            row = (*attempt.key, attempt.number, note.model_dump_json())
            database.execute("INSERT INTO notes VALUES (?, ?, ?, ?, ?)", row)

    def notes(self, only: TrialKey | None = None) -> Iterator[tuple[TrialKey, int, Note]]:
        """Oldest first, each with its trial and the attempt's number."""
        reader: TypeAdapter[Note] | None = None
        for *key, number, record in self._rows("notes", "*", "rowid", only):
            reader = reader or TypeAdapter(Note)
            yield TrialKey(*key), number, reader.validate_json(record)

    def _rows(self, table: str, columns: str, order: str, only: TrialKey | None) -> Iterator[Any]:
        where = "WHERE arm = ? AND task = ? AND trial = ?" if only else ""
        if self.path.exists():
            with self._explained(), contextlib.closing(self._reader()) as database:
                if database.execute(
                    "SELECT 1 FROM sqlite_master WHERE name = ?", [table]
                ).fetchone():
                    yield from database.execute(
                        f"SELECT {columns} FROM {table} {where} ORDER BY {order}", only or ()
                    )

    def close(self) -> None:
        with self._lock, contextlib.suppress(sqlite3.Error):
            if database := self._writer:
                self._writer = None
                with contextlib.closing(database):
                    # A ledger at rest is one file, which can be read from a read-only folder.
                    database.execute("PRAGMA busy_timeout = 0")
                    database.execute("PRAGMA journal_mode = DELETE")

    def _reader(self) -> sqlite3.Connection:
        return sqlite3.connect(self.path, timeout=30)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explained():
            if self._writer is None:
                database = sqlite3.connect(
                    self.path, 30, isolation_level=None, check_same_thread=False
                )
                database.execute("PRAGMA journal_mode = WAL")
                database.execute("PRAGMA synchronous = FULL")
                database.executescript(_SCHEMA)
                self._writer = database
            yield self._writer

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            fix = "If the disk is full, free some space and run again. Else restore the file."
            raise FairtrialError(f"the ledger cannot be used ({error})", fix, self.path) from None
