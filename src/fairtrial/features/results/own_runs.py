"""One of our own runs as a source."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator

from fairtrial.features.results.conditions import Conditions
from fairtrial.features.results.merge import merge
from fairtrial.features.results.source import ArmInfo, Source, TaskInfo, Trial, TrialArtifacts
from fairtrial.files.json_access import get_dict, parse_json
from fairtrial.files.trees import text_of
from fairtrial.output.format import format_list, plural
from fairtrial.records.attempt import Attempt, TrialKey
from fairtrial.records.manifest import Manifest, unlike_workers
from fairtrial.records.notes import Labels
from fairtrial.records.task import Task
from fairtrial.store.atif import read_atif
from fairtrial.store.runs import LOG, PATCH, TRANSCRIPT, Run


def trial_of(attempt: Attempt, attempts: int, labels: Labels | None) -> Trial:
    metering = attempt.metering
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
    )


def artifacts_of(
    run: Run, key: TrialKey, task: Callable[[str], Task] | None = None
) -> TrialArtifacts:
    (history,) = run.histories(key)
    attempt = history.counted or history.attempts[-1][0]
    said = get_dict(parse_json(text_of(run.read(attempt, TRANSCRIPT))))
    return TrialArtifacts(
        read_atif(said) if said else None,
        text_of(run.read(attempt, PATCH)),
        (task or run.task)(key.task).prompt,
        log=text_of(run.read(attempt, LOG)),
        attempt=attempt,
        others=[other for other, _ in history.attempts if other is not attempt],
        gradings=history.gradings,
    )


def read_run(run: Run) -> Source:
    manifest, trials, task = run.manifest, [], functools.lru_cache(4)(run.task)
    discarded: dict[str, float] = defaultdict(float)
    partial: set[str] = set()
    for history in run.histories():
        if counted := history.counted:
            trial = trial_of(counted, len(history.attempts), history.labels)
            trials.append(
                trial._replace(work=functools.partial(artifacts_of, run, history.key, task))
            )
        for attempt, _ in history.attempts:
            if attempt is not counted:
                discarded[attempt.arm] += attempt.metering.cost_usd or 0
                if not attempt.metering.cost_complete and attempt.stop != "sandbox_error":
                    partial.add(attempt.arm)
    suite, regraded = manifest.suite, manifest.regrades[-1].tasks if manifest.regrades else {}
    tasks = {
        name: TaskInfo(
            regraded.get(name, entry.hash), entry.category, entry.repository, entry.prompt
        )
        for name, entry in suite.tasks.items()
        if name not in suite.left_out
    }
    arms = {
        name: _arm_info(manifest, name, discarded[name], name not in partial)
        for name in manifest.arms
    }
    return Source(
        name=f"run {manifest.id}",
        arms=arms,
        tasks=tasks,
        trials=trials,
        weights=suite.weights,
        warnings=list(_warnings(manifest, len(trials))),
        manifest=manifest,
        stop=manifest.stop,
        unfinished=manifest.planned > len(trials),
    )


def _warnings(manifest: Manifest, ended: int) -> Iterator[str]:
    suite = manifest.suite
    if manifest.planned > ended:
        yield (
            f"Run {manifest.id} is unfinished: {ended} of {manifest.planned} trials have ended. "
            "`fairtrial run` resumes it. Acting on a part of a run gives more false verdicts."
        )
    if suite.left_out:
        yield f"Left out before the run, as unfit here: {', '.join(suite.left_out)}."
    for regrade in manifest.regrades:
        changed = format_list(f"{arm} {counts}" for arm, counts in regrade.changed.items())
        yield (
            f"The grader of run {manifest.id} changed after the run, on {regrade.time:%Y-%m-%d}: "
            f"{regrade.reason.rstrip('.')}. Resolved before and after: {changed}."
        )
    if unlike := unlike_workers(manifest.workers):
        yield unlike
    if suite.held_out_use:
        yield (
            f"These are the held-out tasks, and this is use {suite.held_out_use} of them. "
            "Each use makes them less of a fresh test."
        )
    if unfair := [name for name, entry in suite.tasks.items() if entry.flags]:
        yield f"Included although their prompts are flagged as unfair: {format_list(unfair)}."
    landed = [task.date.date() for task in suite.tasks.values() if task.date and task.commit]
    for name, entry in manifest.arms.items():
        cutoff = entry.settings.training_cutoff
        seen = sum(day <= cutoff for day in landed) if cutoff else 0
        if seen:
            yield (
                f"{name} may have been trained on {plural(seen, 'task')} from before {cutoff}, "
                "if the repository is public."
            )
    if not manifest.machine.sandbox.isolated:
        yield "This run had no sandbox, so agents could have read the answers."


def read_confirmations(run: Run) -> Source | None:
    return merge([read_run(found) for found in runs]) if (runs := run.confirmations.all()) else None


def _arm_info(manifest: Manifest, name: str, discarded_usd: float, is_whole: bool) -> ArmInfo:
    entry, machine = manifest.arms[name], manifest.machine
    settings = entry.settings.model_dump(mode="json", exclude={"version", "files", "mounts"})
    conditions = Conditions.from_values(
        {
            **settings,
            "harness_version": entry.harness_version,
            "provider_model": entry.provider_model,
            "config_hash": entry.config_hash,
            "files": entry.contents,
            "endpoint": sorted(set(entry.endpoints.values())),
            **entry.observed,
            "sandbox": machine.sandbox.model_dump(mode="json", exclude={"isolated"}),
            "workers": sorted({worker.cpu for worker in manifest.workers.values()}) or None,
            "machine": machine.model_dump(mode="json", exclude={"sandbox"}),
            "grader": manifest.last_grader.model_dump(
                mode="json", include={"grading_envelope", "regression_scope"}
            )
            | {"version": manifest.last_grader.grader},
        }
    )
    return ArmInfo(
        name=name,
        model=entry.settings.model,
        harness=entry.settings.harness,
        conditions=conditions,
        run=manifest.id,
        discarded_usd=discarded_usd,
        discarded_complete=is_whole,
    )
