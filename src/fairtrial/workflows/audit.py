"""The flags on a run's trials, or on saved transcripts, and what people have ruled on them."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fairtrial.config.text import read_text_file
from fairtrial.errors import FairtrialError
from fairtrial.formats.transcripts import patch_in, read_transcript
from fairtrial.grading.audit import audit as audit_one
from fairtrial.records.attempt import Attempt
from fairtrial.records.base import digest
from fairtrial.records.notes import Ruling
from fairtrial.records.units import MIB
from fairtrial.store.runs import Run
from fairtrial.workflows.project import Project
from fairtrial.workflows.sources import only_run


@dataclass(frozen=True)
class Flagged:
    """`id` is None for a transcript from elsewhere, where there is nowhere to keep a ruling."""

    id: str | None
    arm: str
    task: str
    trial: int | None
    grade: str | None
    flag: str
    evidence: str
    ruling: Ruling | None = None


@dataclass
class Audit:
    trials: int = 0
    without_steps: int = 0
    flags: list[Flagged] = field(default_factory=list)


def audit(project: Project, names: Sequence[str]) -> Audit:
    found = Audit()
    for name in names or ["latest"]:
        if run := only_run(project, [name]):
            for history in run.histories():
                if attempt := history.counted:
                    found.trials += 1
                    found.without_steps += not attempt.metering.usage.requests
                    rulings = history.labels.rulings if history.labels else {}
                    found.flags += (
                        Flagged(
                            _id(run, attempt, f.name),
                            *attempt.key,
                            attempt.grade,
                            f.name,
                            f.evidence,
                            rulings.get(f.name),
                        )
                        for f in attempt.all_flags
                    )
        else:
            before = found.trials
            for path, text in _files(project.folder / name):
                if transcript := read_transcript(text):
                    found.trials += 1
                    arm = transcript.model or transcript.agent
                    found.flags += (
                        Flagged(None, arm, path, None, None, f.name, f.evidence)
                        for f in audit_one(transcript, patch_in(text))
                    )
            if found.trials == before:
                fix = "Name a run, or ATIF, mini-swe-agent, SWE-agent or Claude Code transcripts."
                raise FairtrialError("holds no transcript that can be read", fix, name)
    return found


def rule(run: Run, id: str, upheld: bool, reason: str) -> Flagged:
    if not reason.strip():
        raise FairtrialError("a ruling needs its reason, which is kept", 'Add `--reason "…"`.')
    for attempt in filter(None, (history.counted for history in list(run.histories()))):
        for flag in attempt.all_flags:
            if _id(run, attempt, flag.name) == id.lower():
                ruling = Ruling(flag=flag.name, upheld=upheld, reason=reason.strip())
                with contextlib.closing(run.ledger) as ledger:
                    ledger.add(attempt, ruling)
                return Flagged(id, *attempt.key, attempt.grade, flag.name, flag.evidence, ruling)
    raise FairtrialError(
        f"run {run.manifest.id} has no flag {id}", "`fairtrial audit` lists their ids."
    )


def _id(run: Run, attempt: Attempt, flag: str) -> str:
    return digest(run.manifest.id, attempt.key, attempt.number, flag)[:7]


def _files(path: Path) -> Iterator[tuple[str, str]]:
    inner = sorted(
        p for p in path.rglob("*") if p.suffix in (".json", ".jsonl", ".traj") and p.is_file()
    )
    for file in inner if path.is_dir() else [path]:
        yield (
            str(file.relative_to(path if path.is_dir() else path.parent)),
            read_text_file(file, 256 * MIB),
        )
