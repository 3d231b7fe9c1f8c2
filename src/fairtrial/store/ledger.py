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
"""An attempt's state. `worked` means that its patch is stored, but is not graded yet."""

_BUSY_SECONDS = 30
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
    """A run's table of attempts and of notes on them. Threads may share one."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._writer: sqlite3.Connection | None = None
        self._lock = threading.Lock()

    def put(self, attempt: Attempt, state: State) -> None:
        """Store an attempt, in place of its earlier state."""
        row = (*attempt.key, attempt.number, state, attempt.model_dump_json(exclude_defaults=True))
        with self._writing() as database:
            database.execute("INSERT OR REPLACE INTO attempts VALUES (?, ?, ?, ?, ?, ?)", row)

    def mark_interrupted(self) -> None:
        """Mark all running attempts as interrupted, since their supervisor is gone."""
        with self._writing() as database:
            database.execute("UPDATE attempts SET state = 'interrupted' WHERE state = 'running'")

    def attempts(self, only: TrialKey | None = None) -> Iterator[tuple[Attempt, State]]:
        """Yield the attempts of one trial or of all, ordered by arm, task, trial and number."""
        order = "arm, task, trial, number"
        for record, state in self._rows("attempts", "record, state", order, only):
            yield Attempt.model_validate_json(record), state

    def count_attempts(self) -> int:
        """Return how many attempts are stored. A ledger that is missing or empty has none."""
        return sum(count for (count,) in self._rows("attempts", "count(*)", "1", None))

    def add_note(self, attempt: Attempt, note: Note) -> None:
        """Store a note on an attempt."""
        with self._writing() as database:
            row = (*attempt.key, attempt.number, note.model_dump_json())
            database.execute("INSERT INTO notes VALUES (?, ?, ?, ?, ?)", row)

    def notes(self, only: TrialKey | None = None) -> Iterator[tuple[TrialKey, int, Note]]:
        """Yield the notes, oldest first, each with its trial and its attempt's number."""
        reader: TypeAdapter[Note] | None = None
        for *key, number, record in self._rows("notes", "*", "rowid", only):
            reader = reader or TypeAdapter(Note)
            yield TrialKey(*key), number, reader.validate_json(record)

    def _rows(self, table: str, columns: str, order: str, only: TrialKey | None) -> Iterator[Any]:
        if not self.path.exists():
            return
        where = "WHERE arm = ? AND task = ? AND trial = ?" if only else ""
        with (
            self._explaining_errors(),
            contextlib.closing(sqlite3.connect(self.path, _BUSY_SECONDS)) as database,
        ):
            if database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone():
                query = f"SELECT {columns} FROM {table} {where} ORDER BY {order}"
                yield from database.execute(query, only or ())

    def close(self) -> None:
        with self._lock, contextlib.suppress(sqlite3.Error):
            if database := self._writer:
                self._writer = None
                with contextlib.closing(database):
                    # A ledger at rest is one file, which can be read from a read-only folder.
                    database.execute("PRAGMA busy_timeout = 0")
                    database.execute("PRAGMA journal_mode = DELETE")

    @contextlib.contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        with self._lock, self._explaining_errors():
            if self._writer is None:
                database = sqlite3.connect(
                    self.path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False
                )
                database.execute("PRAGMA journal_mode = WAL")
                database.execute("PRAGMA synchronous = FULL")
                database.executescript(_SCHEMA)
                self._writer = database
            yield self._writer

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            fix = "If the disk is full, free some space and run again. Else restore the file."
            raise FairtrialError(f"the ledger cannot be used ({error})", fix, self.path) from None
