"""Run arms on the suite, or resume the run that was left unfinished."""

from __future__ import annotations

import contextlib
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fairtrial.errors import FairtrialError
from fairtrial.gateway.clouds import open_upstream
from fairtrial.grading.grader import GRADER_VERSION
from fairtrial.grading.leaks import file_names
from fairtrial.records.base import digest, now
from fairtrial.records.manifest import (
    RUN_FORMAT,
    Contract,
    Manifest,
    SuiteEntry,
    TaskEntry,
    Totals,
)
from fairtrial.records.progress import Progress
from fairtrial.records.task import Task
from fairtrial.records.units import format_size
from fairtrial.running import order
from fairtrial.running.engine import Capacity, LocalEngine
from fairtrial.running.identity import differences
from fairtrial.running.machine import cores, describe_machine, memory
from fairtrial.running.scheduler import BACK_OFF, Halt, Scheduler, Work
from fairtrial.running.site import Site
from fairtrial.running.spec import Contender, Rules
from fairtrial.running.tally import Tally
from fairtrial.store.runs import Run
from fairtrial.workflows.contenders import arm_entry, choose_arms, contender, require_prices
from fairtrial.workflows.project import Project
from fairtrial.workflows.sites import matching, open_site, prove


@dataclass(frozen=True)
class RunOptions:
    arms: Sequence[str] = ()
    trials: int | None = None
    tasks: Sequence[str] = ()
    jobs: int | None = None
    new: bool = False
    seed: int | None = None
    sandbox: str | None = None
    cap_usd: float | None = None
    back_off: float = BACK_OFF


@dataclass(frozen=True)
class Intent:
    """What a run is about to do."""

    manifest: Manifest
    remaining: int
    resumes: bool
    cap_usd: float | None
    is_paid: bool


@dataclass(frozen=True)
class Outcome:
    run: Run
    ran: int
    remaining: int
    faulted: int
    halt: Halt | None = None


def run(
    project: Project,
    options: RunOptions,
    progress: Progress | None = None,
    confirm: Callable[[Intent], None] = lambda _: None,
) -> Outcome:
    """`confirm` is called before the first trial, and may raise to prevent it."""
    progress, config, settings = progress or Progress(), project.config, project.settings
    cap = settings.run_budget_usd if options.cap_usd is None else options.cap_usd
    arms = choose_arms(config, options.arms)
    contenders = {name: contender(config, name, arm) for name, arm in arms.items()}
    for found in contenders.values():
        require_prices(config, found, cap)
    tasks = matching(project.suite.tasks(), options.tasks)
    capacity = _capacity(list(contenders.values()), options.jobs, progress)
    with project.exclusively("run"), open_site(project, options.sandbox) as site:
        wanted = _manifest(project, options, contenders, tasks, site, capacity)
        earlier = None if options.new else _resumable(project, wanted, options)
        manifest = earlier.manifest if earlier else wanted
        tally = Tally(earlier.histories() if earlier else ())
        if earlier and not _remaining(manifest, tally):
            return Outcome(earlier, 0, 0, 0)
        rules = Rules(
            manifest.contract.seed,
            settings.tests.envelope,
            settings.tests.regression_scope,
            settings.prices,
            needs_prices=cap is not None,
            answers=file_names(tasks),
        )
        manifest = _prepare(site, manifest, contenders, tasks, rules, options, progress, earlier)
        tasks = [task for task in tasks if task.id not in manifest.suite.left_out]
        before = _remaining(manifest, tally)
        confirm(Intent(manifest, before, bool(earlier), cap, _is_paid(contenders)))
        stored = earlier or project.runs.create(manifest, tasks)
        by_id, contract = {task.id: task for task in tasks}, manifest.contract
        blocks = order.blocks(contenders, by_id, contract.trials, contract.seed)
        work = Work(by_id, contenders, rules, blocks, cap, options.back_off)
        progress.stage("Running trials", before)
        halt = _carry_out(stored, LocalEngine(site, capacity), work, tally, progress)
    remaining = _remaining(manifest, tally)
    return Outcome(stored, before - remaining, remaining, len(tally.faulted), halt)


def _carry_out(
    stored: Run, engine: LocalEngine, work: Work, tally: Tally, progress: Progress
) -> Halt | None:
    stored.ledger.mark_interrupted()
    try:
        with contextlib.closing(engine):
            return Scheduler(stored, engine, work, tally, progress).to_the_end()
    finally:
        with contextlib.suppress(OSError, FairtrialError), contextlib.closing(stored.ledger):
            stored.ledger.mark_interrupted()
            _record_totals(stored)


def _record_totals(stored: Run) -> None:
    manifest, tally = stored.manifest, Tally(stored.histories())
    ended = not _remaining(manifest, tally)
    arms = {
        name: entry.replace(observed={k: tuple(sorted(v)) for k, v in tally.observed[name].items()})
        for name, entry in manifest.arms.items()
    }
    totals = tally.totals(manifest.totals).replace(ended=now() if ended else None)
    stored.update(manifest.replace(arms=arms, totals=totals))


def _remaining(manifest: Manifest, tally: Tally) -> int:
    tasks = len(manifest.suite.tasks.keys() - manifest.suite.left_out.keys())
    return len(manifest.arms) * tasks * manifest.contract.trials - len(tally.settled)


def _is_paid(contenders: dict[str, Contender]) -> bool:

    for found in contenders.values():
        for name, provider in found.providers.values():
            with contextlib.suppress(FairtrialError):
                return bool(open_upstream(name, provider))
    return any(found.arm.login for found in contenders.values())


def _capacity(contenders: Sequence[Contender], jobs: int | None, progress: Progress) -> Capacity:
    cpus, available = cores(), memory()
    for found in contenders:
        envelope = found.arm.envelope
        if envelope.cpus.floor > cpus or envelope.memory.floor > available:
            raise FairtrialError(
                f"arm {found.name} needs {envelope.cpus.floor:g} CPUs and "
                f"{format_size(envelope.memory.floor)}, and this machine has {cpus} and "
                f"{available / 2**30:.1f}GiB",
                "Lower the floors under `envelope:`, or use a larger machine.",
            )
    envelopes = [found.arm.envelope for found in contenders]
    fit = int(max(min(cpus / e.cpus.floor + 1e-9, available / e.memory.floor) for e in envelopes))
    if jobs and jobs > fit:
        progress.note(f"The envelope's floors leave room for {fit} trials at once, not {jobs}.")
    return Capacity(min(jobs or 16, fit), cpus, available)


def _manifest(
    project: Project,
    options: RunOptions,
    contenders: dict[str, Contender],
    tasks: Sequence[Task],
    site: Site,
    capacity: Capacity,
) -> Manifest:
    settings = project.settings
    seeds = (options.seed, settings.seed, random.randrange(1_000_000))
    entries = {
        task.id: TaskEntry(
            hash=task.hash, **task.facts.model_dump(include={"repository", "commit", "category"})
        )
        for task in tasks
    }
    return Manifest(
        format=RUN_FORMAT,
        id="",
        contract=Contract(
            trials=options.trials or settings.trials,
            seed=next(seed for seed in seeds if seed is not None),
        ),
        arms={name: arm_entry(found) for name, found in contenders.items()},
        machine=describe_machine(site.sandbox.isolation, capacity.jobs),
        totals=Totals(started=now()),
        suite=SuiteEntry(
            hash=digest(sorted(task.hash for task in tasks))[:16],
            revision=project.repository.resolve("HEAD"),
            grader=GRADER_VERSION,
            grading_envelope=settings.tests.envelope,
            regression_scope=settings.tests.regression_scope,
            weights=settings.weights,
            tasks=entries,
        ),
    )


def _resumable(project: Project, wanted: Manifest, options: RunOptions) -> Run | None:
    """The latest run, if it is this same one. An unfinished one that differs is an error."""
    if not (runs := project.runs.all()):
        return None
    latest = runs[-1]
    if options.seed is None and project.settings.seed is None:
        wanted = wanted.replace(
            contract=wanted.contract.replace(seed=latest.manifest.contract.seed)
        )
    if not (changed := differences(latest.manifest, wanted)):
        return latest
    if not _remaining(latest.manifest, Tally(latest.histories())) or _never_began(latest):
        return None
    more = f"; and {len(changed) - 4} more" if len(changed) > 4 else ""
    raise FairtrialError(
        (
            f"run {latest.manifest.id} is unfinished, and cannot be resumed: "
            f"{'; '.join(changed[:4])}{more}"
        ),
        "Undo the change to resume it, or pass `--new` to start another run.",
    )


def _never_began(stored: Run) -> bool:
    """A run in which no trial got past a wrong key or model name has nothing to protect."""
    endings = [attempt.ending for attempt, _ in stored.ledger.attempts()]
    return all(ending and ending.halts == "misconfigured" for ending in endings)


def _prepare(
    site: Site,
    manifest: Manifest,
    contenders: dict[str, Contender],
    tasks: Sequence[Task],
    rules: Rules,
    options: RunOptions,
    progress: Progress,
    earlier: Run | None,
) -> Manifest:
    """Install the harnesses and prove the tasks, so that no paid trial meets a broken set-up."""
    arms = dict(manifest.arms)
    for name, found in contenders.items():
        if arms[name].harness_version and found.arm.harness != "command":
            progress.note(f"Preparing {found.arm.harness} {arms[name].harness_version}")
        if installed := site.installed(found.arm):
            arms[name] = arms[name].replace(install="cached" if installed.was_cached else "cold")
    tasks = [task for task in tasks if task.id not in manifest.suite.left_out]
    problems = prove(site, tasks, rules, options.jobs, progress)
    if problems and (earlier or len(problems) == len(tasks)):
        name, problem = next(iter(problems.items()))
        raise FairtrialError(f"task {name} cannot be run here: {problem.cause}", problem.fix)
    for name, problem in problems.items():
        progress.note(f"Leaving out {name}: {problem.cause}")
    for found in contenders.values():
        views = [site.view(task, found, rules) for task in tasks if task.id not in problems]
        if exposed := [view.flags[0].evidence for view in views if view.flags]:
            progress.note(
                f"Arm {found.name} can read the fix of {len(exposed)} tasks in {exposed[0]}, "
                "which cannot be hidden. Those trials will be flagged answer_reachable."
            )
    left_out = manifest.suite.left_out | {name: problem.cause for name, problem in problems.items()}
    return manifest.replace(arms=arms, suite=manifest.suite.replace(left_out=left_out))
