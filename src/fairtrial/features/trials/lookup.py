"""Look up one trial, with all that was kept of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.features.results.load import load_source, only_run
from fairtrial.features.results.own_runs import artifacts_of, trial_of
from fairtrial.features.results.source import Source, Trial, TrialArtifacts
from fairtrial.project import Project
from fairtrial.store.runs import History, Run


@dataclass(frozen=True)
class TrialDetail:
    trial: Trial
    work: TrialArtifacts
    folder: Path | None = None


def look_up(project: Project, sources: Sequence[str], words: Sequence[str]) -> TrialDetail:
    if not (run := only_run(project, sources)):
        trial = _in_source(load_source(project, sources), words)
        return TrialDetail(trial, trial.work() if trial.work else TrialArtifacts())
    work = artifacts_of(run, (history := _in_run(run, words)).key)
    assert work.attempt
    return TrialDetail(
        trial_of(work.attempt, len(history.attempts), history.labels),
        work,
        run.folder(work.attempt),
    )


def _in_run(run: Run, words: Sequence[str]) -> History:
    """By arm, task and number, in any order. A task may be given by a part of its id."""
    manifest = run.manifest
    arm = task = number = None
    for word in (
        part
        for given in words
        for part in ([given] if given in manifest.arms else given.split("/"))
    ):
        tasks = [
            name
            for name, entry in manifest.suite.tasks.items()
            if word in name or (entry.commit or "").startswith(word)
        ]
        if word in manifest.arms and arm is None:
            arm = word
        elif word.isdigit() and len(word) < 4 and word not in tasks:
            number = int(word)
        elif word in tasks or len(tasks) == 1:
            task = word if word in tasks else tasks[0]
        else:
            cause = (
                f"'{word}' names {'several tasks' if tasks else 'no arm or task'} of run "
                f"{manifest.id}"
            )
            raise FairtrialError(
                cause, did_you_mean(word, tasks or [*manifest.arms, *manifest.suite.tasks])
            )
    for history in run.histories():
        if all(
            wanted in (None, found)
            for wanted, found in zip((arm, task, number), history.key, strict=True)
        ):
            return history
    raise FairtrialError(f"run {manifest.id} has no such trial", "`fairtrial trials` lists them.")


def _in_source(source: Source, words: Sequence[str]) -> Trial:
    """By arm, task and number, in that order."""
    trials = [*source.trials, *source.ungraded]
    for place, (kind, word) in enumerate(zip(("arm", "task", "trial"), words, strict=False)):
        known = {str(trial[place]): None for trial in trials}
        if not (trials := [trial for trial in trials if str(trial[place]) == word]):
            raise FairtrialError(
                f"{source.name} has no such {kind}: {word}", did_you_mean(word, known)
            )
    return trials[0]
