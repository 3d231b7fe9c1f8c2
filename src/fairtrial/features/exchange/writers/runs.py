"""A run and its trials as the writers need them, and warnings of what an export loses."""

import json
import math
import re
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from fairtrial.features.results.measures import rate_of
from fairtrial.features.results.source import Source
from fairtrial.features.results.table import ResultsTable
from fairtrial.files.json_access import Json, get_dict, parse_json
from fairtrial.files.redaction import Redactor
from fairtrial.output.format import dollars, format_list, percent, plural
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.records.attempt import Attempt, Usage, total_cost
from fairtrial.records.base import digest
from fairtrial.records.manifest import Manifest
from fairtrial.records.secrets import attempt_without_secrets
from fairtrial.records.task import Task
from fairtrial.store.runs import LOG, TRANSCRIPT, Run


@dataclass(frozen=True)
class ExportedTrial:
    """A trial that ended, with the attempt that counts."""

    run: Run
    attempt: Attempt
    task: Task
    redactor: Redactor

    @property
    def reward(self) -> int:
        return int(self.attempt.grade == "resolved")

    @property
    def cost_usd(self) -> float | None:
        """The cost if all of it is known, since no other format can mark a lower bound."""
        return self.attempt.metering.cost_usd if self.attempt.metering.cost_complete else None

    @property
    def usage(self) -> Usage | None:
        """The tokens used, or None if the agent may have reached its model unmetered."""
        usage = self.attempt.metering.usage
        return usage if usage.tokens or self.cost_usd is not None else None

    @property
    def finished(self) -> datetime:
        return self.attempt.started + timedelta(seconds=self.attempt.seconds or 0)

    @property
    def error_message(self) -> str:
        """Why the agent stopped, or else why it has no grade."""
        ending = self.attempt.ending
        if ending and ending.stop != "finished":
            return f"{ending.stop}: {ending.detail}" if ending.detail else ending.stop
        return self.grade_message or ""

    @property
    def grade_message(self) -> str | None:
        grading = self.attempt.grading
        return f"{grading.grade}: {grading.detail}" if grading else None

    @property
    def patch(self) -> bytes:
        return self.redactor.patch(self.run.patch(self.attempt))

    @property
    def patch_text(self) -> str:
        return self.patch.decode(errors="replace")

    @property
    def trajectory(self) -> Json:
        stored = self.run.read(self.attempt, TRANSCRIPT) or b""
        return self.redactor.within(get_dict(parse_json(stored)))

    @property
    def log(self) -> bytes | None:
        stored = self.run.read(self.attempt, LOG)
        return stored and self.redactor.log(stored)

    @property
    def metadata(self) -> Json:
        """What another tool's own fields cannot hold exactly. Our readers take it back."""
        arm = self.run.manifest.arms[self.attempt.arm].settings
        fields: Json = {
            "arm": self.attempt.arm,
            "harness": arm.harness,
            "model": arm.model,
            "effort": arm.effort,
            "stop": self.attempt.stop,
            "grade": self.attempt.grade,
            "trial": self.attempt.trial,
            "category": self.task.facts.category,
            "task_hash": self.task.hash,
            "cluster": self.task.facts.repository,
            "run": self.run.manifest.id,
        }
        if family := self.run.manifest.suite.tasks[self.task.id].family:
            fields["task_family"] = family
        if early_stop := self.run.manifest.stop:
            fields["early_stop"] = early_stop.model_dump(mode="json")
        return {"fairtrial": fields}


class ExportedRun:
    """The counted trials of the tasks in `source`. `ended` is None while some have yet to run."""

    def __init__(self, run: Run, source: Source) -> None:
        self.manifest = run.manifest
        self.source = source
        self.arms: dict[str, list[ExportedTrial]] = defaultdict(list)
        tasks = {name: run.task(name) for name in source.tasks}
        redactors = {name: run.redactor(task) for name, task in tasks.items()}
        for attempt in (history.counted for history in run.histories()):
            if attempt and attempt.task in tasks:
                task, redactor = tasks[attempt.task], redactors[attempt.task]
                cleaned = attempt_without_secrets(attempt, redactor)
                self.arms[attempt.arm].append(ExportedTrial(run, cleaned, task, redactor))
        self.trials = [trial for trials in self.arms.values() for trial in trials]
        self.ended = run.manifest.totals.ended
        if not self.ended and not source.unfinished:
            # A run stays open while faults may be retried, though every trial already counts.
            self.ended = max(trial.finished for trial in self.trials)

    def planned(self, arm: str) -> int:
        """Return how many trials an arm has, with those that have yet to start."""
        if self.ended:
            return len(self.arms[arm])
        return self.manifest.planned_for(arm)

    def stable_id(self, *parts: object) -> uuid.UUID:
        """Return an id that is the same in every export, so that a tool given two sees one."""
        return uuid.UUID(digest(self.manifest.id, self.manifest.suite.hash, parts)[:32], version=4)


def suite_name(manifest: Manifest) -> str:
    """Return the name of the tasks' repository, or "suite" if they come from several."""
    names = {entry.repository for entry in manifest.suite.tasks.values()}
    return _slug(names.pop()) if len(names) == 1 else "suite"


def file_names(arms: Iterable[str]) -> dict[str, str]:
    """Return a safe file name for each arm, distinct even where letter case is ignored."""
    names = {}
    for arm in arms:
        slug = _slug(arm).lower()
        names[arm] = slug if slug == arm else f"{slug}-{digest(arm)[:6]}".lstrip("-")
    return names


def _slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9.]+", "-", name).strip("-.")[:60]


def rounded_total(amounts: Iterable[float | None]) -> float | None:
    """Return a sum without floating-point noise, or None if any amount is unknown."""
    total = total_cost(amounts)
    return None if total is None else round(total, 8)


def json_bytes(document: object) -> bytes:
    """Encode JSON with ISO 8601 times. A lone surrogate, which other tools refuse, becomes "?"."""

    def as_text(value: object) -> str:
        return value.isoformat() if isinstance(value, datetime) else str(value)

    text = json.dumps(document, default=as_text, indent=1, ensure_ascii=False)
    return text.encode(errors="replace")


def viewer_warnings(source: Source, tool: Literal["Harbor", "Inspect"]) -> Iterator[CodedWarning]:
    """Yield the warnings for a Harbor job or an Inspect log.

    Neither tool has weights. Harbor averages over trials, and Inspect over tasks as we do.
    """
    yield from cost_warnings(source)
    if source.early_stop:
        text = f"{tool} does not know that the run stopped early, so its errors will be too small."
        yield CodedWarning(WarningCode.STOPPED_EARLY, text)
    yield from flag_warnings(source)
    table = ResultsTable(source)
    differences = []
    for name, arm in table.unweighted.arms.items():
        if not arm.rows:
            continue
        our_rate = rate_of(table, table.arms[name].counts).value
        over_trials = arm.counts.passes.sum() / arm.counts.trials.sum()
        tool_rate = float(over_trials if tool == "Harbor" else arm.counts.shares.mean())
        if our_rate is None or not math.isclose(our_rate, tool_rate, abs_tol=1e-9):
            differences.append(f"{name} {percent(tool_rate)}, not {percent(our_rate)}")
    if differences:
        reason = "has no weights for categories" if table.weights else "counts trials, not tasks"
        rates = "; ".join(differences)
        text = f"{tool} {reason}, so it will show other rates than `report`: {rates}."
        yield CodedWarning(WarningCode.EXPORT_READS_DIFFERENTLY, text)


def patch_warnings(run: ExportedRun) -> Iterator[CodedWarning]:
    """Yield the warnings for a format that holds patches as text, if any is not as it was made."""
    yield from redaction_warnings(trial.attempt for trial in run.trials)
    lossy = [t.attempt.key for t in run.trials if t.patch_text.encode() != t.patch]
    if names := format_list("/".join(map(str, key)) for key in lossy):
        text = f"These patches are not UTF-8, so their exported text may not apply: {names}."
        text += " A bundle keeps their bytes."
        yield CodedWarning(WarningCode.EXPORT_READS_DIFFERENTLY, text)


def redaction_warnings(attempts: Iterable[Attempt]) -> Iterator[CodedWarning]:
    """Yield a warning if a secret was taken out of any patch."""
    redacted = [attempt.key for attempt in attempts if attempt.has_redacted_patch]
    if names := format_list("/".join(map(str, key)) for key in redacted):
        text = f"A secret was taken out of these patches, so they may be graded otherwise: {names}."
        yield CodedWarning(WarningCode.EXPORT_READS_DIFFERENTLY, text)


def cost_warnings(source: Source) -> Iterator[CodedWarning]:
    """Yield a warning for each kind of cost that an export leaves out."""
    if count := sum(trial.is_part_priced for trial in source.trials):
        text = f"The cost of {plural(count, 'trial')} is known only in part, and is left unknown."
        yield CodedWarning(WarningCode.COST_INCOMPLETE, text)
    if cost := sum(arm.discarded_usd for arm in source.arms.values()):
        text = f"Preflights and discarded attempts are left out, with their {dollars(cost)}."
        yield CodedWarning(WarningCode.COST_INCOMPLETE, text)


def flag_warnings(source: Source) -> Iterator[CodedWarning]:
    """Yield a warning if a resolved trial loses its flag."""
    if count := sum(trial.resolved and trial.is_suspect for trial in source.trials):
        text = f"This format holds no flags, and {plural(count, 'resolved trial')} had one."
        yield CodedWarning(WarningCode.NOT_EXPORTED, text)
