"""A run on disk: its manifest, its own copy of the tasks, the ledger, and each attempt's files."""

from __future__ import annotations

import contextlib
import itertools
import re
import uuid
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import or_
from pathlib import Path

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.files.ownership import remove_tree
from fairtrial.files.redaction import Redactor
from fairtrial.files.text import write_atomically
from fairtrial.files.yaml import dump, load
from fairtrial.records.attempt import Attempt, Grading, TrialKey
from fairtrial.records.base import digest
from fairtrial.records.manifest import RUN_FORMAT, Manifest
from fairtrial.records.notes import Judgement, Labels, Note, Regrading, Review
from fairtrial.records.secrets import task_redactor
from fairtrial.records.task import Task
from fairtrial.records.variables import redactor_for
from fairtrial.store.latest_steps import LATEST_STEPS
from fairtrial.store.ledger import Ledger, State
from fairtrial.store.suite import read_task, write_task
from fairtrial.store.versions import load_versioned

MANIFEST = "manifest.yaml"
PATCH = "patch.diff"
TRANSCRIPT = "transcript.json"
LOG = "agent.log"
_RESTORE_OR_START_AGAIN = "Restore the file, or start another run with `fairtrial run --new`."


@dataclass(frozen=True)
class TrialHistory:
    """All the attempts at one trial, in order, and the gradings that a regrade has replaced."""

    key: TrialKey
    attempts: Sequence[tuple[Attempt, State]]
    labels: Labels | None = None
    earlier_gradings: Sequence[Grading] = ()

    @property
    def counted(self) -> Attempt | None:
        """The last attempt that ended, unless the run's cap has cut a later one off."""
        if self.attempts[-1][0].is_cut_off:
            return None
        ended = [attempt for attempt, state in self.attempts if state == "done"]
        return ended[-1] if ended else None


class Run:
    """One run's folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.ledger = Ledger(root / "ledger.sqlite")
        self._is_ledger_checked = False

    @cached_property
    def manifest(self) -> Manifest:
        return load_versioned(self.root / MANIFEST, Manifest, RUN_FORMAT)

    def update(self, manifest: Manifest) -> None:
        """Replace the stored manifest."""
        write_atomically(self.root / MANIFEST, dump(manifest.model_dump(mode="json")), durable=True)
        self.manifest = manifest

    @property
    def confirmations(self) -> Runs:
        """Fresh trials of suspect tasks, which stay out of the run's own results."""
        return Runs(self.root / "confirmations")

    def with_confirmations(self) -> list[Run]:
        """Return this run, followed by the runs that were made to confirm its result."""
        return [self, *self.confirmations.all()]

    def reference_reviews(self) -> dict[str, Review]:
        """Return what a reviewer said of each task's reference fix, taking it for an agent's."""
        paths = sorted((self.root / "reference-reviews").glob("*.json"))
        return {path.stem: load(path, Review) for path in paths}

    def add_reference_review(self, task: str, review: Review) -> None:
        """Store such a review, in place of any earlier one."""
        path = self.root / "reference-reviews" / f"{task}.json"
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, review.model_dump_json(), durable=True)

    def tasks(self) -> list[Task]:
        return [self.task(name) for name in self.manifest.task_names]

    def task(self, name: str) -> Task:
        """Return the run's copy of a task, as it was last graded."""
        regrades = len(self.manifest.regrades)
        was_regraded = regrades and name not in self.manifest.suite.left_out
        root = self.root / f"regrades/{regrades}" if was_regraded else self.root
        return read_task(root / "tasks" / name)

    def redactor(self, task: Task) -> Redactor:
        """Return a redactor for the secrets that the first release stored with a task's trials."""
        arms = (redactor_for(entry.settings.all_variables) for entry in self.manifest.arms.values())
        return reduce(or_, arms, task_redactor(task))

    @property
    def is_false_start(self) -> bool:
        """Whether no trial got past a wrong key, model or setting."""
        return all(attempt.is_false_start for attempt, _ in self.ledger.attempts())

    @property
    def left_out_late(self) -> list[str]:
        """The tasks that were set aside after the run had started with them."""
        names = self.manifest.suite.left_out
        return [name for name in names if (self.root / "tasks" / name).is_dir()]

    def histories(
        self, only: TrialKey | None = None, *, with_left_out: bool = False
    ) -> Iterator[TrialHistory]:
        """Yield the history of one trial or of each, with notes and regrades applied.

        The trials of a task that was set aside count nowhere, and need `with_left_out`.
        """
        self._require_whole_ledger()
        notes = defaultdict(list)
        latest_judge = None
        for key, number, note in self.ledger.notes(only):
            notes[key, number].append(note)
            if isinstance(note, Judgement):
                latest_judge = (note.model, note.rubric)
        for key, rows in itertools.groupby(self.ledger.attempts(only), lambda row: row[0].key):
            if key.task in self.manifest.suite.left_out and not with_left_out:
                continue
            history = TrialHistory(key, list(rows))
            counted = history.counted
            if counted and (key, counted.number) in notes:
                history = self._with_notes(history, notes[key, counted.number], latest_judge)
            yield history

    def _require_whole_ledger(self) -> None:
        """Refuse a ledger that lacks attempts of which the run's other files have a record."""
        if self._is_ledger_checked:
            return
        # A row is written before an attempt's files, so those are looked for first.
        expected = self.manifest.totals.attempts or int(any(self.root.glob("attempts/*")))
        stored = self.ledger.count_attempts()
        if stored < expected:
            state = "is empty" if self.ledger.path.exists() else "is missing"
            if stored:
                state = f"holds only {stored:,} of {expected:,} attempts"
            cause = f"the ledger {state}, so results of run {self.manifest.id} are lost"
            raise FairtrialError(cause, _RESTORE_OR_START_AGAIN, self.ledger.path)
        self._is_ledger_checked = True

    def _with_notes(
        self, history: TrialHistory, notes: Sequence[Note], judge: tuple[str, str] | None
    ) -> TrialHistory:
        counted = history.counted
        assert counted
        regradings = {
            note.number: note.grading
            for note in notes
            if isinstance(note, Regrading) and note.number <= len(self.manifest.regrades)
        }
        *earlier, latest = [counted.grading, *regradings.values()]
        attempts = [
            (attempt.replace(grading=latest) if attempt is counted else attempt, state)
            for attempt, state in history.attempts
        ]
        replaced = [grading for grading in earlier if grading]
        return TrialHistory(history.key, attempts, Labels.from_notes(notes, judge), replaced)

    def folder(self, attempt: Attempt) -> Path:
        """Return the folder of an attempt's files. An unsafe arm name is replaced by a safe one."""
        arm = attempt.arm
        if not re.fullmatch(r"[a-z0-9][a-z0-9._+@=-]*", arm):
            arm = f"{re.sub(r'[^A-Za-z0-9]+', '-', arm).strip('-')}-{digest(arm)[:6]}"
        return self.root / "attempts" / arm / attempt.task / f"{attempt.trial}.{attempt.number}"

    def record(self, attempt: Attempt, state: State, files: Mapping[str, bytes]) -> None:
        """Store an attempt. Its files go first, so that no row points at a missing patch."""
        for name, data in files.items():
            self.folder(attempt).mkdir(parents=True, exist_ok=True)
            write_atomically(self.folder(attempt) / name, data, durable=name == PATCH)
        self.ledger.put(attempt, state)
        if TRANSCRIPT in files:
            (self.folder(attempt) / LATEST_STEPS).unlink(missing_ok=True)

    def patch(self, attempt: Attempt, *, allow_emptied: bool = False) -> bytes:
        """Return an attempt's patch, which is empty if it left none. A lost one is an error.

        So is an empty file where the grade shows that there were changes, unless `allow_emptied`.
        """
        if not attempt.has_patch:
            return b""
        if not attempt.grading and attempt.stop in (None, "sandbox_error"):
            return self.read(attempt, PATCH) or b""
        try:
            patch = (self.folder(attempt) / PATCH).read_bytes()
        except OSError as error:
            raise self.patch_error(attempt, f"cannot be read ({error.strerror})") from None
        if not (patch or allow_emptied) and attempt.grade not in (None, "no_change"):
            raise self.patch_error(attempt, "is empty, and was not when it was graded")
        return patch

    def patch_error(self, attempt: Attempt, problem: str) -> FairtrialError:
        """Return the error for a stored patch that is lost or damaged."""
        path = self.folder(attempt) / PATCH
        return FairtrialError(f"this trial's patch {problem}", _RESTORE_OR_START_AGAIN, path)

    def read(self, attempt: Attempt, name: str) -> bytes | None:
        """Return one of an attempt's files, or None if it has no such file."""
        with contextlib.suppress(FileNotFoundError):
            return (self.folder(attempt) / name).read_bytes()
        return None


class Runs:
    """A folder of numbered runs."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def all(self) -> list[Run]:
        """Return the runs, oldest first."""
        return [Run(path.parent) for path in sorted(self.root.glob(f"[!.]*/{MANIFEST}"))]

    def find(self, name: str | None = None) -> Run:
        """Return a run by its id or its number; the latest by default."""
        if not (runs := self.all()):
            raise FairtrialError("there are no runs here yet", "Start one with `fairtrial run`.")
        if name is None or name == "latest":
            return runs[-1]
        for run in runs:
            if name == run.root.name or name.zfill(4) == run.root.name.partition("-")[0]:
                return run
        fix = did_you_mean(name, (run.root.name for run in runs))
        raise FairtrialError(f"no run is called '{name}'", fix)

    def create(self, manifest: Manifest, tasks: Sequence[Task]) -> Run:
        """Store a new run under the next number. It appears whole or not at all."""
        matches = [re.match(r"\d+", run.root.name) for run in self.all()]
        numbers = [int(match[0]) for match in matches if match]
        name = f"{max(numbers, default=0) + 1:04}-{manifest.totals.started:%Y%m%d-%H%M%S}"
        for leftover in self.root.glob(".*.part"):
            remove_tree(leftover)
        draft = Run(self.root / f".{uuid.uuid4().hex}.part")
        draft.root.mkdir(parents=True)
        for task in tasks:
            write_task(task, draft.root / "tasks" / task.id)
        draft.update(manifest.replace(id=name))
        return Run(draft.root.rename(self.root / name))
