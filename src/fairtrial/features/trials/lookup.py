"""Look up trials, and show them as blocks and as JSON: the list, and one trial in full."""

from collections.abc import Sequence
from pathlib import Path

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.features.results.load import load_source, only_run
from fairtrial.features.results.own_runs import artifacts_of, trial_of
from fairtrial.features.results.source import Source, Trial, TrialArtifacts
from fairtrial.project import Project
from fairtrial.store.runs import Run, TrialHistory

_MAX_TRIAL_DIGITS = 3  # A longer number is a part of a commit's hash.


def find_trial(
    project: Project, sources: Sequence[str], words: Sequence[str]
) -> tuple[Trial, TrialArtifacts, Path | None]:
    """Return the trial that the words name, its artifacts, and its folder if a run holds it."""
    run = only_run(project, sources)
    if not run:
        trial = _find_in_source(load_source(project, sources), words)
        return trial, trial.read_artifacts() if trial.read_artifacts else TrialArtifacts(), None
    history = _find_in_run(run, words)
    artifacts = artifacts_of(run, history.key)
    assert artifacts.attempt
    trial = trial_of(artifacts.attempt, len(history.attempts), history.labels)
    return trial, artifacts, run.folder(artifacts.attempt)


def _find_in_run(run: Run, words: Sequence[str]) -> TrialHistory:
    """Match an arm, a task and a number, in any order. A part of a task's id is enough."""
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
    for history in run.histories():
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
