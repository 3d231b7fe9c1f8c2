"""Look up trials, and show them as blocks and as JSON: the list, and one trial in full."""

import itertools
import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.features.results.load import load_source, only_run
from fairtrial.features.results.own_runs import artifacts_of, trial_of
from fairtrial.features.results.source import Source, Trial, TrialArtifacts
from fairtrial.features.trials.detail import outcome_of
from fairtrial.output.blocks import Block, Paragraph, TableBlock, next_step
from fairtrial.output.format import (
    UNKNOWN,
    dollars,
    duration,
)
from fairtrial.output.warnings import CodedWarning, HasWarnings, WarningCode
from fairtrial.project import Project
from fairtrial.records.attempt import TrialKey
from fairtrial.records.notes import Labels
from fairtrial.store.atif import write_atif
from fairtrial.store.runs import Run, TrialHistory

_MAX_TRIAL_DIGITS = 3  # A longer number is a part of a commit's hash.


@dataclass
class FoundTrial(HasWarnings):
    """A trial, what it left behind, and its folder if a run holds it."""

    trial: Trial
    artifacts: TrialArtifacts
    folder: Path | None
    warnings: Sequence[CodedWarning]


def find_trial(project: Project, sources: Sequence[str], words: Sequence[str]) -> FoundTrial:
    """Return the trial that the words name."""
    run = only_run(project, sources)
    if not run:
        trial = _find_in_source(load_source(project, sources), words)
        artifacts = trial.read_artifacts() if trial.read_artifacts else TrialArtifacts()
        return FoundTrial(trial, artifacts, None, list(_warnings(trial, None)))
    history = find_in_run(run, words)
    artifacts = artifacts_of(run, history.key)
    assert artifacts.attempt
    trial = trial_of(artifacts.attempt, len(history.attempts), history.labels)
    warnings = list(_warnings(trial, run.manifest.suite.left_out.get(trial.task)))
    return FoundTrial(trial, artifacts, run.folder(artifacts.attempt), warnings)


def _warnings(trial: Trial, why_set_aside: str | None) -> Iterator[CodedWarning]:
    if why_set_aside:
        text = f"This trial does not count. Its task was set aside for every arm: {why_set_aside}."
        yield CodedWarning(WarningCode.TASKS_LEFT_OUT, text)
    elif trial.may_hide_regression:
        text = "This pass may hide a regression, as the tests were cut short."
        advice = "`fairtrial regrade` on its run tries again; raise `tests.envelope` if need be."
        yield CodedWarning(WarningCode.REGRESSIONS_UNCHECKED, f"{text} {advice}")


def find_in_run(run: Run, words: Sequence[str], first: Sequence[TrialKey] = ()) -> TrialHistory:
    """Match an arm, a task and a number, in any order. A part of a task's id is enough.

    Where several trials match, one of those in `first` is taken.
    """
    manifest = run.manifest
    parts = []
    for word in words:
        parts += [word] if word in manifest.arms else word.split("/")
    arm = task = number = None
    for part in parts:
        tasks = [
            name
            for name, entry in manifest.suite.tasks.items()
            if part in name or (entry.commit or "").startswith(part)
        ]
        if part in manifest.arms and arm is None:
            arm = part
        elif part in tasks:
            task = part
        elif part.isdigit() and len(part) <= _MAX_TRIAL_DIGITS:
            number = int(part)
        elif len(tasks) == 1:
            task = tasks[0]
        else:
            problem = "several tasks" if tasks else "no arm or task"
            fix = did_you_mean(part, tasks or [*manifest.arms, *manifest.suite.tasks])
            raise FairtrialError(f"'{part}' names {problem} of run {manifest.id}", fix)
    preferred = (history for key in first for history in run.histories(key, with_left_out=True))
    for history in itertools.chain(preferred, run.histories(with_left_out=True)):
        fields = zip((arm, task, number), history.key, strict=True)
        if all(requested in (None, actual) for requested, actual in fields):
            return history
    raise FairtrialError(f"run {manifest.id} has no such trial", "`fairtrial trials` lists them.")


def _find_in_source(source: Source, words: Sequence[str]) -> Trial:
    """Match an arm, a task and a number, in that order."""
    trials = [*source.trials, *source.ungraded]
    for field, word in zip(("arm", "task", "trial"), words, strict=False):
        choices = dict.fromkeys(str(getattr(trial, field)) for trial in trials)
        if word not in choices:
            cause = f"{source.name} has no such {field}: {word}"
            raise FairtrialError(cause, did_you_mean(word, choices))
        trials = [trial for trial in trials if str(getattr(trial, field)) == word]
    return trials[0]


def trial_json(trial: Trial) -> dict[str, object]:
    """Return a trial's entry in `trials --json`."""
    keys = ("arm", "task", "trial", "attempts", "stop", "grade", "flags", "seconds", "cost_usd")
    metering = trial.metering
    return {key: getattr(trial, key) for key in keys} | {
        "resolved": trial.resolved,
        "usage": metering.usage.model_dump() if metering else None,
        "cost_complete": metering.cost_complete if metering else trial.cost_usd is not None,
        "self_reported": metering.self_reported if metering else None,
        "model_seconds": metering.model_seconds if metering else None,
        "timeout_during": trial.during,
        "resources": trial.resources,
        "worker": trial.worker,
        "regression_check": trial.regression_check,
        "regression_check_reason": trial.regression_check_reason,
    }


def detail_json(found: FoundTrial) -> dict[str, object]:
    """Return all that was kept of a trial. The transcript is in ATIF, wherever it came from."""
    trial, artifacts = found.trial, found.artifacts
    attempt = artifacts.attempt
    transcript = None
    if artifacts.transcript:
        session = f"{trial.arm}/{trial.task}/{trial.trial}"
        transcript = json.loads(write_atif(artifacts.transcript, session))
    return {
        **(attempt.model_dump(mode="json") if attempt else {}),
        **trial_json(trial),
        "flags": attempt.all_flags if attempt else trial.flags,
        "prompt": artifacts.prompt,
        "patch": artifacts.patch,
        "tests": attempt.grading.targets if attempt and attempt.grading else artifacts.tests,
        "transcript": transcript,
        "labels": trial.labels or Labels(),
        "earlier_gradings": artifacts.gradings,
        "warnings": found.warning_texts,
        "warning_codes": found.warning_codes,
    }


def list_blocks(trials: Sequence[Trial], sources: Sequence[str]) -> list[Block]:
    """Return a table of trials, and the command that shows the first unresolved one."""
    has_costs = any(
        trial.cost_usd or (trial.metering and trial.cost_usd is None) for trial in trials
    )
    rows = [["arm", "task", "#", "stop", "grade", "time", "cost"]]
    for trial in trials:
        grade = outcome_of(trial) + ("*" if trial.flags else "")
        if trial.is_partly_checked:
            grade += "?"
        outcome = [trial.stop or UNKNOWN, grade, duration(trial.seconds), dollars(trial.cost_usd)]
        rows.append([trial.arm, trial.task, str(trial.trial), *outcome])
    headers, *rows = rows if has_costs else [row[:-1] for row in rows]
    blocks: list[Block] = [TableBlock(headers, rows, "llrllrr")]
    if any(trial.flags for trial in trials):
        blocks.append(Paragraph("* flagged", "quiet"))
    if any(trial.is_partly_checked for trial in trials):
        blocks.append(Paragraph("? not fully checked for regressions", "quiet"))
    if not trials:
        return [*blocks, next_step("fairtrial run")]
    example = min(trials, key=lambda trial: trial.resolved)
    words = [example.arm, example.task, str(example.trial), *(f"--run={name}" for name in sources)]
    return [*blocks, next_step(f"fairtrial trials show {shlex.join(words)}")]
