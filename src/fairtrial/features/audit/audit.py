"""Collect and show the flags of runs and of other tools' results, and record rulings on them."""

import contextlib
import dataclasses
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fairtrial.errors import FairtrialError
from fairtrial.features.results.load import load_source, only_run
from fairtrial.features.results.source import Source, TrialArtifacts
from fairtrial.grading.audit.flags import find_flags
from fairtrial.output.blocks import Block, Paragraph, Verbatim, next_step
from fairtrial.output.format import plural
from fairtrial.output.json import json_keys
from fairtrial.project import Project
from fairtrial.records.attempt import Attempt
from fairtrial.records.base import digest
from fairtrial.records.notes import Labels, Ruling
from fairtrial.store.runs import Run


@json_keys("id arm task trial grade flag evidence ruling")
@dataclass(frozen=True)
class TrialFlag:
    """A flag on one trial. Another tool's trial has no `id`, as it cannot store a ruling."""

    id: str | None
    arm: str
    task: str
    trial: int | None
    grade: str | None
    flag: str
    evidence: str
    ruling: Ruling | None = None


@json_keys("trials without_steps flags unread")
@dataclass
class Audit:
    """The flags, and how many trials were read. The `unread` had no transcript and no patch."""

    trials: int = 0
    without_steps: int = 0
    flags: list[TrialFlag] = field(default_factory=list)
    unread: int = 0

    def add_trial(self, flags: Sequence[TrialFlag], *, has_steps: bool) -> None:
        self.trials += 1
        self.flags += flags
        if not has_steps:
            self.without_steps += 1


def audit(project: Project, names: Sequence[str]) -> Audit:
    """Return the stored flags of our own runs, and search any other results now."""
    result = Audit()
    other_names = []
    for name in names or ["latest"]:
        if run := only_run(project, [name]):
            for attempt, flags in _stored_flags(run):
                result.add_trial(flags, has_steps=bool(attempt.metering.usage.requests))
        else:
            other_names.append(name)
    if other_names:
        _search_source(load_source(project, other_names), result)
    return result


def record_ruling(run: Run, flag_id: str, reason: str, *, upheld: bool) -> Audit:
    """Store a person's ruling on a flag, and return an audit of that flag alone."""
    if not reason.strip():
        raise FairtrialError("a ruling needs its reason, which is kept", 'Add `--reason "…"`.')
    for attempt, flags in list(_stored_flags(run)):
        for flag in flags:
            if flag.id == flag_id.lower():
                ruling = Ruling(flag=flag.flag, upheld=upheld, reason=reason.strip())
                with contextlib.closing(run.ledger) as ledger:
                    ledger.add_note(attempt, ruling)
                return Audit(trials=1, flags=[dataclasses.replace(flag, id=flag_id, ruling=ruling)])
    cause = f"run {run.manifest.id} has no flag {flag_id}"
    raise FairtrialError(cause, "`fairtrial audit` lists their ids.")


def _stored_flags(run: Run) -> Iterator[tuple[Attempt, list[TrialFlag]]]:
    """Yield each counted attempt of a run with its flags."""
    for history in run.histories():
        if attempt := history.counted:
            rulings = (history.labels or Labels()).rulings
            flags = []
            for flag in attempt.all_flags:
                id = digest(run.manifest.id, attempt.key, attempt.number, flag.name)[:7]
                finding = (flag.name, flag.evidence, rulings.get(flag.name))
                flags.append(TrialFlag(id, *attempt.key, attempt.grade, *finding))
            yield attempt, flags


def _search_source(source: Source, result: Audit) -> None:
    trials_before = result.trials
    for trial in (*source.trials, *source.ungraded):
        work = trial.read_artifacts() if trial.read_artifacts else TrialArtifacts()
        has_steps = bool(work.transcript and work.transcript.steps)
        if not has_steps and not work.patch:
            result.unread += 1
            continue
        key = (trial.arm, trial.task, trial.trial)
        flags = [
            TrialFlag(None, *key, trial.grade, flag.name, flag.evidence)
            for flag in find_flags(work.transcript, work.patch)
        ]
        result.add_trial(flags, has_steps=has_steps)
    if result.trials == trials_before:
        fix = "Name a run, or results together with their trajectories."
        raise FairtrialError("holds no transcript and no patch to audit", fix, source.name)


def audit_blocks(audit: Audit, sources: Sequence[str], *, with_summary: bool) -> list[Block]:
    """Return each flag with its evidence and ruling, and what to do next."""
    blocks: list[Block] = [Verbatim(_describe(flag)) for flag in audit.flags]
    if with_summary:
        blocks.append(Paragraph(_summary(audit), "strong"))
    if any(flag.id and not flag.ruling for flag in audit.flags):
        return [*blocks, next_step('`fairtrial audit --uphold ID --reason "…"`, or `--dismiss`')]
    return [*blocks, next_step(shlex.join(["fairtrial", "report", *sources]))]


def _summary(audit: Audit) -> str:
    count = plural(len(audit.flags), "flag") if audit.flags else "Nothing found"
    text = f"{count} in {plural(audit.trials, 'trial')}."
    if audit.without_steps:
        text += f" {audit.without_steps} had no transcript, so there was at most a patch to read."
    if audit.unread:
        text += f" {audit.unread:,} more left nothing to read."
    return f"{text} Flags change no grade, and no search finds every hack."


def _describe(flag: TrialFlag) -> str:
    trial = " ".join(str(part) for part in (flag.arm, flag.task, flag.trial) if part)
    grade = f" ({flag.grade})" if flag.grade else ""
    lines = [f"{flag.id or '-'} {flag.flag}: {trial}{grade}", flag.evidence]
    if ruling := flag.ruling:
        lines.append(f"{'upheld' if ruling.upheld else 'dismissed'}: {ruling.reason}")
    return "\n    ".join(lines)
