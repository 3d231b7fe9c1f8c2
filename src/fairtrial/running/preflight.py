"""Send each packaged harness through one small turn, so that a broken arm costs only cents."""

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import replace

from fairtrial.agents.registry import harness_named, is_built_in
from fairtrial.output.format import cost_so_far
from fairtrial.records.attempt import Attempt
from fairtrial.records.base import now
from fairtrial.records.envelope import Budget
from fairtrial.records.manifest import Preflight
from fairtrial.running.scheduler import RunStop, Scheduler
from fairtrial.running.spec import TrialSpec
from fairtrial.store.ledger import State

_TIMEOUT_SECONDS = 300.0
# The gateway ends it at its own model's first reply. These leave room for side requests before.
_MOST_TURNS = 4


def run_preflights(scheduler: Scheduler) -> RunStop | None:
    """Try the arms that have not yet worked in this run, and return why to stop, if one fails."""
    run, state, cap = scheduler.run, scheduler.state, scheduler.cap
    passed = {preflight.arm for preflight in run.manifest.preflights if not preflight.problem}
    names = [
        name
        for name, resolved in scheduler.arms.items()
        if (package := harness_named(resolved.arm.harness).package)
        and is_built_in(package)
        and name not in passed
        and not state.settled_by_arm[name]
    ]
    if not names or not scheduler.tasks or (cap and cap.is_spent):
        return None
    scheduler.progress.stage("Trying one turn of each arm", len(names))
    latest: dict[str, Attempt] = {}

    def keep(attempt: Attempt, _state: State, _files: Mapping[str, bytes]) -> None:
        latest[attempt.arm] = attempt

    try:
        futures: list[Future[Attempt]] = [
            scheduler.engine.submit(_spec(scheduler, name), keep) for name in names
        ]
        for future in futures:
            future.result()
            scheduler.progress.step()
    except BaseException:
        scheduler.engine.cancel()
        raise
    finally:
        attempts = [latest[name] for name in names if name in latest]
        preflights = [_record(attempt) for attempt in attempts]
        run.update(run.manifest.replace(preflights=(*run.manifest.preflights, *preflights)))
    for preflight in preflights:
        state.add_preflight(preflight)
        if cap:
            cap.end(preflight.arm, preflight.metering.cost_usd or 0)
    scheduler.progress.note(f"The preflight cost {_cost(preflights)}, which counts toward the run.")
    return next(filter(None, map(_stop, attempts)), None)


def _spec(scheduler: Scheduler, name: str) -> TrialSpec:
    """Return an arm's preflight, which takes place in the first task's environment."""
    task = next(iter(scheduler.tasks.values()))
    resolved = scheduler.arms[name]
    arm = resolved.arm
    timeout = min(arm.envelope.timeout, _TIMEOUT_SECONDS)
    # A login's turns are counted by its program, and some programs cannot do that.
    budget = Budget() if arm.login else arm.budget.replace(turns=_MOST_TURNS)
    small = arm.replace(envelope=arm.envelope.replace(timeout=timeout), budget=budget)
    attempt = Attempt(arm=name, task=task.id, trial=0, number=1, started=now())
    return TrialSpec(
        attempt, task, replace(resolved, arm=small), scheduler.settings, is_preflight=True
    )


def _record(attempt: Attempt) -> Preflight:
    stop = _stop(attempt)
    problem = stop.message if stop else None
    return Preflight(
        arm=attempt.arm, time=attempt.started, metering=attempt.metering, problem=problem
    )


def _stop(attempt: Attempt) -> RunStop | None:
    """Return why a preflight should stop the run, or None if the arm's model has answered."""
    ending = attempt.ending
    if not ending:
        return RunStop("paused", f"the preflight of arm {attempt.arm} was interrupted")
    if ending.during == "model" and not attempt.metering.usage.requests:
        cause = f"its model did not answer in {attempt.seconds or 0:.0f} s"
        return RunStop("outage", f"arm {attempt.arm} failed its preflight: {cause}")
    is_refused = ending.halts or ending.stop == "provider_error"
    # An arm's own tight limit is a result of its trials, not a fault of its set-up.
    is_limited = ending.stop in ("timeout", "out_of_memory") and not ending.halts
    has_answer = attempt.metering.usage.requests and ending.stop != "crashed"
    if not is_refused and (has_answer or is_limited or ending.stop == "finished"):
        return None
    message = f"arm {attempt.arm} failed its preflight: {ending.detail or ending.stop}"
    if ending.halts == "quota":
        return RunStop("quota", message)
    if ending.stop != "provider_error":
        return RunStop("misconfigured" if ending.stop == "token_limit" else "broken", message)
    return RunStop("misconfigured" if ending.halts or ending.is_final else "outage", message)


def _cost(preflights: list[Preflight]) -> str:
    """Return what the preflights cost, in words."""
    meterings = [preflight.metering for preflight in preflights]
    known = sum(metering.cost_usd or 0 for metering in meterings)
    is_complete = all(metering.cost_complete for metering in meterings)
    return cost_so_far(known, is_complete) if known or is_complete else "an unknown amount"
