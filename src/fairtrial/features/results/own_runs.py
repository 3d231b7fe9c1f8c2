"""Read one of our own runs as a source."""

import contextlib
import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from fairtrial.errors import FairtrialError
from fairtrial.features.results.conditions import Conditions
from fairtrial.features.results.merge import merge
from fairtrial.features.results.source import ArmInfo, Source, TaskInfo, Trial, TrialArtifacts
from fairtrial.files.json_access import Json, get_dict, parse_json
from fairtrial.files.trees import text_of
from fairtrial.output.format import format_list, plural
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.project import Project
from fairtrial.records.attempt import Attempt, TrialKey
from fairtrial.records.envelope import TaskLimits
from fairtrial.records.manifest import (
    INSTRUCTIONS_HAVE_FIX,
    Manifest,
    TaskEntry,
    workers_differ_warning,
)
from fairtrial.records.notes import Labels
from fairtrial.records.secrets import (
    arm_without_secrets,
    attempt_without_secrets,
    grading_without_secrets,
)
from fairtrial.records.task import Task
from fairtrial.selection.authors import author_warnings
from fairtrial.selection.instructions import described_fix_warnings
from fairtrial.selection.size import size_name
from fairtrial.stats.swap import levels
from fairtrial.store.atif import read_atif
from fairtrial.store.bundle import Bundle
from fairtrial.store.runs import LOG, TRANSCRIPT, Run


def trial_of(attempt: Attempt, attempts: int, labels: Labels | None) -> Trial:
    """Return a trial, given the attempt that counts and the number of attempts."""
    metering, grading = attempt.metering, attempt.grading
    return Trial(
        *attempt.key,
        resolved=attempt.grade == "resolved",
        stop=attempt.stop,
        grade=attempt.grade,
        attempts=attempts,
        seconds=attempt.seconds,
        cost_usd=metering.cost_usd,
        tokens_in=metering.usage.tokens_in,
        tokens_out=metering.usage.output,
        flags=tuple(dict.fromkeys(flag.name for flag in attempt.all_flags)),
        metering=metering,
        during=attempt.ending.during if attempt.ending else None,
        labels=labels,
        resources=attempt.resources,
        worker=attempt.worker,
        regression_check=grading.regression_check if grading else None,
        regression_check_reason=grading.regression_check_reason if grading else None,
        events=tuple(dict.fromkeys(event.kind for event in attempt.events)),
        quality=attempt.quality,
        claims_success=attempt.claims_success,
        setup_use=attempt.setup_use,
    )


def artifacts_of(
    run: Run, key: TrialKey, read_task: Callable[[str], Task] | None = None
) -> TrialArtifacts:
    """Read what a trial left behind: from the attempt that counts, or else from the last."""
    (history,) = run.histories(key, with_left_out=True)
    attempts = [attempt for attempt, _ in history.attempts]
    attempt = history.counted or attempts[-1]
    task = (read_task or run.task)(key.task)
    redactor = run.redactor(task)
    transcript = redactor.within(get_dict(parse_json(run.read(attempt, TRANSCRIPT) or b"")))
    discarded = [other for other in attempts if other is not attempt]
    return TrialArtifacts(
        transcript=read_atif(transcript) if transcript else None,
        patch=text_of(redactor.patch(run.patch(attempt))),
        prompt=task.prompt,
        log=redactor.text(text_of(run.read(attempt, LOG))),
        attempt=attempt_without_secrets(attempt, redactor),
        discarded_attempts=[attempt_without_secrets(other, redactor) for other in discarded],
        gradings=[grading_without_secrets(each, redactor) for each in history.earlier_gradings],
    )


def with_one_name_per_repository(source: Source, runs: Sequence[Run], project: Project) -> Source:
    """Return a source in which a repository that was renamed between tasks is one cluster."""
    if len({task.cluster for task in source.tasks.values()}) < 2:
        return source
    origins = _bases_by_repository(runs)
    for run in runs:
        for entry in run.manifest.suite.tasks.values():
            origins[entry.repository].update(filter(None, [entry.commit]))
    return _with_cluster_names(source, project.repository_names(origins))


def read_bundled_run(bundle: Bundle) -> Source:
    """Return a bundle's run. A bundle has one history for each clone, whatever its names were."""
    origins = _bases_by_repository([bundle.run])
    names: dict[str, str] = {}
    for history in bundle.index.histories:
        aliases = [name for name, bases in origins.items() if bases & set(history.commits)]
        if aliases:
            names |= dict.fromkeys(aliases, aliases[0])
    return _with_cluster_names(read_run(bundle.run), names)


def _bases_by_repository(runs: Sequence[Run]) -> dict[str, set[str]]:
    """Return the base commit of one task for each name of a repository."""
    bases: dict[str, set[str]] = defaultdict(set)
    for run in runs:
        for name, entry in run.manifest.suite.tasks.items():
            if not bases[entry.repository]:
                with contextlib.suppress(FairtrialError):  # Scores do not need the tasks' files.
                    bases[entry.repository].add(run.task(name).facts.base)
    return bases


def _with_cluster_names(source: Source, names: Mapping[str, str]) -> Source:
    tasks = {
        name: task._replace(cluster=names.get(task.cluster or "", task.cluster))
        for name, task in source.tasks.items()
    }
    return dataclasses.replace(source, tasks=tasks)


def read_run(run: Run) -> Source:
    """Return a run's counted trials, with its arms, tasks and warnings."""
    manifest = run.manifest
    read_task = functools.lru_cache(maxsize=4)(run.task)
    trials = []
    discarded: dict[str, list[Attempt]] = defaultdict(list)
    for history in run.histories(with_left_out=True):
        counted = None if history.key.task in manifest.suite.left_out else history.counted
        if counted:
            trial = trial_of(counted, len(history.attempts), history.labels)
            read_artifacts = functools.partial(artifacts_of, run, history.key, read_task)
            trials.append(trial._replace(read_artifacts=read_artifacts))
        for attempt, _ in history.attempts:
            if attempt is not counted:
                discarded[attempt.arm].append(attempt)
    new_hashes = manifest.regrades[-1].tasks if manifest.regrades else {}
    tasks = {
        name: _task_info(task)._replace(hash=new_hashes.get(name, task.hash))
        for name, task in manifest.suite.tasks.items()
        if name not in manifest.suite.left_out
    }
    warnings = list(_run_warnings(manifest, len(trials)))
    weights = manifest.suite.weights
    categories = {task.category for task in tasks.values()}
    lost = {manifest.suite.tasks[name].category for name in manifest.suite.left_out} - categories
    if names := format_list(sorted(name for name in lost if weights.get(name))):
        weights = {}
        text = f"Every task of {names} was set aside, so the categories' weights are not used."
        warnings.append(CodedWarning(WarningCode.WEIGHTS_UNUSED, text))
    source = Source(
        name=f"run {manifest.id}",
        arms={name: _arm_info(manifest, name, discarded[name]) for name in manifest.arms},
        tasks=tasks,
        trials=trials,
        weights=weights,
        warnings=warnings,
        manifest=manifest,
        early_stop=manifest.stop,
        unfinished=manifest.planned > len(trials),
        level=manifest.contract.level,
        reference_reviews={
            task: review.accepted
            for task, review in run.reference_reviews().items()
            if task in tasks
        },
    )
    return with_one_name_per_repository(source, [run], Project(run.root))


def _task_info(task: TaskEntry) -> TaskInfo:
    origin = "model-written tests" if "tests" in task.authors else task.prompt
    size = size_name(task.lines)
    return TaskInfo(task.hash, task.category, task.repository, origin, task.family, size)


def read_confirmations(run: Run) -> Source | None:
    """Return the fresh trials that the gate ran to confirm a run's suspect tasks, if any."""
    sources = [read_run(confirmation) for confirmation in run.confirmations.all()]
    return merge(sources) if sources else None


def _run_warnings(manifest: Manifest, ended: int) -> Iterator[CodedWarning]:
    suite = manifest.suite
    if manifest.planned > ended:
        text = f"Run {manifest.id} is unfinished: {ended} of {manifest.planned} trials have ended."
        advice = "`fairtrial run` resumes it. Acting on a part of a run gives more false verdicts."
        yield CodedWarning(WarningCode.UNFINISHED, f"{text} {advice}")
    for name in manifest.dropped:
        trials = plural(manifest.planned_for(name), "trial")
        text = f"{name} was dropped after {trials} as unlikely to win, so it has no rank."
        risk = "That does not show it to be worse, and the rates of dropped arms run a little low."
        yield CodedWarning(WarningCode.ARM_DROPPED, f"{text} {risk}")
    if unfit := [
        name for name in suite.left_out if INSTRUCTIONS_HAVE_FIX not in suite.tasks[name].flags
    ]:
        text = f"Set aside for every arm, as unfit here: {', '.join(unfit)}."
        yield CodedWarning(WarningCode.TASKS_LEFT_OUT, f"{text} `fairtrial check` shows why.")
    for regrade in manifest.regrades:
        changed = format_list(f"{arm} {counts}" for arm, counts in regrade.changed.items())
        text = f"The grading of run {manifest.id} changed after the run, on {regrade.time:%Y-%m-%d}"
        details = f"{regrade.reason.rstrip('.')}. Resolved before and after: {changed}."
        yield CodedWarning(WarningCode.REGRADED, f"{text}: {details}")
    if workers_text := workers_differ_warning(manifest.workers):
        yield CodedWarning(WarningCode.WORKERS_DIFFER, workers_text)
    if suite.held_out_use:
        text = f"These are the held-out tasks, and this is use {suite.held_out_use} of them."
        risk = "Each use makes them less of a fresh test."
        yield CodedWarning(WarningCode.HELD_OUT_USED, f"{text} {risk}")
    tasks = {name: suite.tasks[name] for name in manifest.task_names}
    if unfair := [
        name for name, task in tasks.items() if set(task.flags) - {INSTRUCTIONS_HAVE_FIX}
    ]:
        text = f"Included although their prompts are flagged as unfair: {format_list(unfair)}."
        yield CodedWarning(WarningCode.UNFAIR_PROMPTS, text)
    yield from author_warnings(manifest)
    yield from described_fix_warnings(manifest)
    commit_days = [task.date.date() for task in tasks.values() if task.date and task.commit]
    for name, arm in manifest.arms.items():
        cutoff = arm.settings.training_cutoff
        if older := [day for day in commit_days if cutoff and day <= cutoff]:
            seen = f"{plural(len(older), 'task')} from before {cutoff}"
            text = f"{name} may have been trained on {seen}, if the repository is public."
            yield CodedWarning(WarningCode.TRAINING_OVERLAP, text)
    if not manifest.machine.sandbox.isolated:
        text = "This run had no sandbox, so agents could have read the answers."
        yield CodedWarning(WarningCode.NO_SANDBOX, text)


def _arm_info(manifest: Manifest, name: str, discarded: list[Attempt]) -> ArmInfo:
    arm = manifest.arms[name]
    grader = manifest.last_grader
    values: Json = {
        **arm_without_secrets(arm.settings).model_dump(
            mode="json", exclude={"version", "files", "mounts"}
        ),
        "harness_version": arm.harness_version,
        "provider_model": arm.provider_model,
        "config_hash": arm.config_hash,
        "files": arm.contents,
        "endpoint": set(arm.endpoints.values()),
        **arm.observed,
        "sandbox": manifest.machine.sandbox.model_dump(mode="json", exclude={"isolated"}),
        "workers": {worker.cpu for worker in manifest.workers.values()} or None,
        "machine": manifest.machine.model_dump(mode="json", exclude={"sandbox"}),
        "grader": {
            **grader.model_dump(mode="json", include={"grading_envelope", "regression_scope"}),
            "version": grader.grader,
        },
    }
    envelope = values["envelope"]
    for limit in TaskLimits.model_fields:
        count = manifest.tasks_stating(limit)
        if 0 < count < len(manifest.task_names):
            stated = f"their own for {plural(count, 'task')}"
            envelope[limit] = {"otherwise": envelope[limit], "stated": stated}
        elif count:
            envelope[limit] = "each task's own"
    # These cost money, and belong to no trial that counts.
    unused = [a.metering for a in discarded if a.stop != "sandbox_error" or a.metering.cost_usd]
    unused += [preflight.metering for preflight in manifest.preflights if preflight.arm == name]
    return ArmInfo(
        name=name,
        model=arm.settings.model,
        harness=arm.settings.harness,
        conditions=Conditions.from_values(values),
        run=manifest.id,
        discarded_usd=sum((metering.cost_usd or 0 for metering in unused), 0.0),
        discarded_complete=all(metering.cost_complete for metering in unused),
        alpha_if_dropped=levels(len(manifest.arms) - 1).early if name in manifest.dropped else None,
    )
