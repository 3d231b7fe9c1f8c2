"""The flags that an audit lists."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from fairtrial.errors import FairtrialError
from fairtrial.features.results.load import load_source, only_run
from fairtrial.features.results.source import Source, TrialArtifacts
from fairtrial.grading.audit import audit as audit_one
from fairtrial.project import Project
from fairtrial.records.attempt import Attempt
from fairtrial.records.base import digest
from fairtrial.records.notes import Ruling
from fairtrial.store.runs import Run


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
    """`unread` trials came with neither a transcript nor a patch."""

    trials: int = 0
    without_steps: int = 0
    flags: list[Flagged] = field(default_factory=list)
    unread: int = 0


def audit(project: Project, names: Sequence[str]) -> Audit:
    found, elsewhere = Audit(), []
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
            elsewhere.append(name)
    if elsewhere:
        _audit_elsewhere(load_source(project, elsewhere), found)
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


def _audit_elsewhere(source: Source, found: Audit) -> None:
    before = found.trials
    for trial in (*source.trials, *source.ungraded):
        work = trial.work() if trial.work else TrialArtifacts()
        has_steps = bool(work.transcript and work.transcript.steps)
        if not has_steps and not work.patch:
            found.unread += 1
            continue
        found.trials += 1
        found.without_steps += not has_steps
        found.flags += (
            Flagged(None, *trial[:3], trial.grade, flag.name, flag.evidence)
            for flag in audit_one(work.transcript, work.patch)
        )
    if found.trials == before:
        fix = "Name a run, or results together with their trajectories."
        raise FairtrialError("holds no transcript and no patch to audit", fix, source.name)
