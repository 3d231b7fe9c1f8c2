"""A run's trials: their order, and the loop that starts, retries and stops them."""

import functools
import itertools
import random
import time
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Literal, NamedTuple

from fairtrial.gateway.caps import ROUNDING_USD, RunCap
from fairtrial.output.json import json_keys
from fairtrial.output.progress import Progress
from fairtrial.records.attempt import MAX_ATTEMPTS, RETRIED, Attempt, Ending, TrialKey
from fairtrial.records.base import digest, now
from fairtrial.records.manifest import Manifest
from fairtrial.records.task import Task
from fairtrial.running.engine import Engine
from fairtrial.running.machine import ROUNDING_ERROR
from fairtrial.running.run_progress import RunProgress
from fairtrial.running.spec import ResolvedArm, TrialSettings, TrialSpec
from fairtrial.store.runs import Run


class TrialGroup(NamedTuple):
    """One trial of one task by every arm: the smallest piece of a run that can be compared."""

    task: str
    trial: int
    arms: tuple[str, ...]
    index_in_run: int

    @property
    def keys(self) -> list[TrialKey]:
        return [TrialKey(arm, self.task, self.trial) for arm in self.arms]


def _shuffled(names: Collection[str], *seed: object) -> list[str]:
    """Shuffle by hash, so that the order is the same in every version of Python."""
    return sorted(names, key=lambda name: digest(*seed, name))


def trial_groups(
    arms: Collection[str], tasks: Collection[str], trials: int, seed: int
) -> Iterator[TrialGroup]:
    """Yield a run's groups in order. Each round has one group for every task.

    Arms take turns on each task, so that drift over time hits them alike.
    """
    indexes = itertools.count()
    for trial in range(1, trials + 1):
        for task in _shuffled(tasks, seed, trial):
            arms_in_order = tuple(_shuffled(arms, seed, trial, task))
            yield TrialGroup(task, trial, arms_in_order, next(indexes))


# In seconds. Each further retry of a trial waits three times as long.
FIRST_RETRY_DELAY = 2.0
_LONGEST_RETRY_DELAY = 300
_LONGEST_SLEEP = 60
_CUT_OFF = "the trials that it cut off count for nothing and will be run again"
_FAILED_TRIALS_IN_AN_OUTAGE = 3


@json_keys("kind message")
@dataclass(frozen=True)
class RunStop:
    """Why a run stopped before its end."""

    kind: Literal[
        "misconfigured", "broken", "quota", "outage", "budget", "settled", "paused", "no_tasks"
    ]
    message: str


def no_tasks_stop(manifest: Manifest) -> RunStop | None:
    """Return the stop of a run whose every task is set aside, or None if it has a task left."""
    if manifest.task_names:
        return None
    task, problem = next(iter(manifest.suite.left_out.items()))
    return RunStop("no_tasks", f"every task is set aside, such as {task}: {problem}")


@dataclass(frozen=True)
class Wait:
    """An instruction to start no further group until a trial has ended, or this long has passed."""

    seconds: float


BeforeGroup = Callable[[TrialGroup, bool], RunStop | Wait | None]
"""Given the next group and whether no trial is running, return None to let the group start."""


@dataclass(kw_only=True)
class Scheduler:
    """Submits a run's unsettled trials to an engine as room allows, and retries our own faults."""

    run: Run
    engine: Engine
    tasks: Mapping[str, Task]
    arms: Mapping[str, ResolvedArm]
    settings: TrialSettings
    cap: RunCap | None
    state: RunProgress
    progress: Progress
    before_group: BeforeGroup

    def __post_init__(self) -> None:
        # By task: the last of its rounds that has been admitted.
        self._admitted: Counter[str] = Counter()
        self._plan_groups()
        self._ready: deque[TrialKey] = deque()
        self._running: dict[Future[Attempt], TrialSpec] = {}
        self._faults: Counter[TrialKey] = Counter()
        self._failed_in_a_row: Counter[str] = Counter()
        # Halved when a provider fails, and raised by a fraction with each trial that ends well.
        self._concurrency: float = self.engine.capacity.jobs
        self._paused_until = 0.0
        self._stop: RunStop | None = None

    def _plan_groups(self) -> None:
        """Line up the groups that are still to be admitted, of the tasks that are not set aside."""
        manifest = self.run.manifest
        design = manifest.contract
        groups = trial_groups(self.arms, manifest.task_names, design.trials, design.seed)
        self._groups = (group for group in groups if group.trial > self._admitted[group.task])
        self._next_group = next(self._groups, None)

    def run_trials(self) -> RunStop | None:
        """Run until no trial is left, and return None, or else return why the run stopped."""
        try:
            while True:
                self._start_what_fits()
                pause = self._paused_until - time.monotonic()
                if self._running:
                    timeout = pause if pause > 0 else None
                    for future in wait(self._running, timeout, FIRST_COMPLETED).done:
                        self._finish(self._running.pop(future), future.result())
                elif self._stop or not (self._ready or self._next_group):
                    return self._stop or no_tasks_stop(self.run.manifest)
                else:
                    time.sleep(max(pause, 0.01))
        except BaseException:
            self.engine.cancel()
            raise

    def _start_what_fits(self) -> None:
        while not self._stop and time.monotonic() >= self._paused_until:
            if self._ready:
                if not self._fits(self._ready[0]):
                    return
                self._start(self._ready.popleft())
            elif len(self._running) >= int(self._concurrency) or not self._admit_next_group():
                return

    def _without_dropped_arms(self, group: TrialGroup) -> TrialGroup:
        dropped = self.run.manifest.dropped
        return group._replace(arms=tuple(arm for arm in group.arms if arm not in dropped))

    def _admit_next_group(self) -> bool:
        """Make the next group's trials ready, and return whether that was allowed.

        A group is started whole or not at all, so that a stop leaves complete pairs.
        """
        group = self._next_group
        if group is None:
            return False
        is_idle = not self._running
        answer = self.before_group(self._without_dropped_arms(group), is_idle)
        if isinstance(answer, RunStop):
            self._stop = answer
            return False
        if isinstance(answer, Wait):
            if is_idle:
                self._paused_until = time.monotonic() + min(answer.seconds, _LONGEST_SLEEP)
            return False
        group = self._without_dropped_arms(group)  # The stopping rule may just have dropped one.
        keys = [key for key in group.keys if key not in self.state.settled]
        if not self._is_affordable(group, keys):
            if is_idle:
                self._stop = self._budget_stop("one more trial of each arm would pass it")
            return False
        self._ready += keys
        self._admitted[group.task] = group.trial
        self._next_group = next(self._groups, None)
        return True

    def _budget_stop(self, consequence: str) -> RunStop:
        assert self.cap
        spent = f"${self.cap.spent:.2f} of the run's cap of ${self.cap.usd:.2f} is spent"
        return RunStop("budget", f"{spent}, and {consequence}")

    def _is_affordable(self, group: TrialGroup, keys: list[TrialKey]) -> bool:
        """Return whether these trials and the running ones are expected to stay within the cap."""
        cap, state = self.cap, self.state
        if cap is None or all(key in state.ungraded for key in keys):
            return True
        if keys != group.keys:
            return not cap.is_spent  # Finishing a group completes its pairs.
        arms = [key.arm for key in keys] + [spec.attempt.arm for spec in self._running.values()]
        if not all(state.settled_by_arm[arm] for arm in arms):
            # Nothing says yet what a trial costs, so one group goes first, alone.
            return not self._running and not cap.is_spent
        expected = sum(state.cost_per_trial(arm) for arm in arms)
        return cap.spent_by_ended + expected <= cap.usd + ROUNDING_USD

    def _fits(self, key: TrialKey) -> bool:
        """Return whether the CPU and memory that a trial is guaranteed are free."""
        if not self._running:
            return True
        envelopes = [spec.arm.envelope for spec in self._running.values()]
        envelopes.append(self.arms[key.arm].arm.envelope.for_task(self.tasks[key.task].limits))
        cpus = sum(envelope.cpus.floor for envelope in envelopes)
        memory = sum(envelope.memory.floor for envelope in envelopes)
        capacity = self.engine.capacity
        has_room = cpus <= capacity.cpus + ROUNDING_ERROR and memory <= capacity.memory
        return has_room and len(envelopes) <= int(self._concurrency)

    def _start(self, key: TrialKey) -> None:
        state = self.state
        patch = None
        if attempt := state.ungraded.pop(key, None):
            patch = self.run.patch(attempt)
        else:
            number = state.last_attempt_number.get(key, 0) + 1
            state.last_attempt_number[key] = number
            arm, task, trial = key
            attempt = Attempt(arm=arm, task=task, trial=trial, number=number, started=now())
            self.run.record(attempt, "running", {})
            state.round_began.setdefault(key.trial, time.time())
        spec = TrialSpec(attempt, self.tasks[key.task], self.arms[key.arm], self.settings, patch)
        claim = functools.partial(self.cap.claim, key) if self.cap else None
        self._running[self.engine.submit(spec, self.run.record, claim)] = spec

    def _finish(self, spec: TrialSpec, attempt: Attempt) -> None:
        """Count an attempt that has ended, and queue its trial again if a fault allows that."""
        key, ending = attempt.key, attempt.ending
        assert ending
        if spec.patch is None:
            self.state.add_spending(attempt)
            if self.cap:
                self.cap.end(key, attempt.metering.cost_usd or 0)
        if key.task in self.run.manifest.suite.left_out:
            return
        if attempt.is_cut_off:
            self.state.faulted.discard(key)
            if not self._stop or self._stop.kind == "budget":
                self._stop = self._budget_stop(_CUT_OFF)  # With the latest sum.
            return
        if attempt.grading and attempt.grading.reference_failed:
            self._set_aside(key.task, attempt.grading.detail)
            return
        if attempt.stop not in RETRIED:
            self._note_no_fault(attempt, ending)
        elif ending.halts and attempt.stop == "provider_error":
            self._request_stop(RunStop(ending.halts, f"arm {key.arm}: {ending.detail}"))
        elif ending.halts and not self.state.settled_by_arm[key.arm]:
            self._request_stop(RunStop("broken", f"arm {key.arm} cannot start: {ending.detail}"))
        elif ending.is_final:
            self.progress.note(
                f"{key.arm} on {key.task}: refused, and not retried ({ending.detail})"
            )
            self._count_lost_trial(key, ending)
        else:
            self._faults[key] += 1
            self._slow_down(attempt, ending)
            if self._faults[key] < MAX_ATTEMPTS:
                self._ready.appendleft(key)
                return
            self._count_lost_trial(key, ending)
        self._faults.pop(key, None)
        self.state.end_trial(attempt)
        self._show_scores()

    def _count_lost_trial(self, key: TrialKey, ending: Ending) -> None:
        """Count a trial that a fault has ended, and stop the run at an arm's third in a row."""
        # A trial that also failed before this resume must not keep the rest from running.
        if key not in self.state.faulted:
            self._failed_in_a_row[key.arm] += 1
        if self._failed_in_a_row[key.arm] >= _FAILED_TRIALS_IN_AN_OUTAGE:
            cause = f"arm {key.arm} failed on {key.task} and the two trials before: {ending.detail}"
            self._request_stop(RunStop("misconfigured" if ending.is_final else "outage", cause))

    def _set_aside(self, task: str, problem: str) -> None:
        """Drop a task whose reference has stopped working, with the grades that it has given."""
        manifest = self.run.manifest
        left_out = manifest.suite.left_out | {task: problem}
        self.run.update(manifest.replace(suite=manifest.suite.replace(left_out=left_out)))
        self.progress.note(f"Setting {task} aside for every arm: {problem}")
        self.state.forget_task(task)
        self._ready = deque(key for key in self._ready if key.task != task)
        self._plan_groups()

    def _request_stop(self, stop: RunStop) -> None:
        """Start no more trials. The first reason is the one that is reported."""
        self._stop = self._stop or stop

    def _note_no_fault(self, attempt: Attempt, ending: Ending) -> None:
        arm = attempt.arm
        self._failed_in_a_row[arm] = 0
        if ending.halts and attempt.may_have_done_nothing and not self.state.settled_by_arm[arm]:
            self._request_stop(RunStop("broken", f"arm {arm} cannot start: {ending.detail}"))
        raised = self._concurrency + 1 / self._concurrency
        self._concurrency = min(raised, self.engine.capacity.jobs)

    def _slow_down(self, attempt: Attempt, ending: Ending) -> None:
        """Pause before a retry, and run fewer trials at once if the provider failed."""
        if attempt.stop == "provider_error":
            self._concurrency = max(1, self._concurrency / 2)
        faults = self._faults[attempt.key]
        next_step = "giving up"
        if faults < MAX_ATTEMPTS:
            delay = FIRST_RETRY_DELAY * 3 ** (faults - 1) * random.uniform(1, 1.25)
            delay = min(max(delay, ending.retry_after or 0), _LONGEST_RETRY_DELAY)
            self._paused_until = max(self._paused_until, time.monotonic() + delay)
            next_step = f"retrying in {delay:.0f} s, {int(self._concurrency)} at a time"
        fault = f"{attempt.stop} ({ending.detail})"
        self.progress.note(f"{attempt.arm} on {attempt.task}: {fault}; {next_step}")

    def _show_scores(self) -> None:
        state = self.state
        counts = sorted(state.settled_by_arm.items())
        scores = ", ".join(f"{arm} {state.resolved_by_arm[arm]}/{n}" for arm, n in counts)
        if state.spent:
            scores += f", ${state.spent:.2f}"
        self.progress.step(scores)
