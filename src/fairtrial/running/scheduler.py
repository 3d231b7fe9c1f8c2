"""Start trials in order as room allows, retry our own faults, and stop when going on is waste."""

import random
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Literal

from fairtrial.output.progress import Progress
from fairtrial.records.attempt import MAX_ATTEMPTS, RETRIED, Attempt, TrialKey
from fairtrial.records.base import now
from fairtrial.records.task import Task
from fairtrial.running.engine import Engine
from fairtrial.running.order import TrialGroup
from fairtrial.running.progress import RunProgress
from fairtrial.running.spec import ResolvedArm, TrialSettings, TrialSpec
from fairtrial.store.runs import PATCH, Run

BACK_OFF = 2.0
LONGEST_WAIT = 300
EXHAUSTED_IN_A_ROW = 3


@dataclass(frozen=True)
class RunStop:
    """Why a run stopped before its end."""

    kind: Literal["misconfigured", "broken", "quota", "outage", "budget", "settled", "paused"]
    message: str


@dataclass(frozen=True)
class Wait:
    """Start no further block until a trial has ended, or this long has passed."""

    seconds: float


@dataclass(frozen=True)
class Workload:
    tasks: Mapping[str, Task]
    contenders: Mapping[str, ResolvedArm]
    rules: TrialSettings
    blocks: Iterable[TrialGroup]
    cap_usd: float | None = None
    back_off: float = BACK_OFF


class Scheduler:
    def __init__(
        self, run: Run, engine: Engine, work: Workload, tally: RunProgress, progress: Progress
    ) -> None:
        self.run, self.engine, self.work, self.tally = run, engine, work, tally
        self.progress = progress
        self.halt: RunStop | None = None
        self.before_block: Callable[[TrialGroup, bool], RunStop | Wait | None] = lambda *_: None
        self._blocks = iter(work.blocks)
        self._next = next(self._blocks, None)
        self._ready: deque[TrialKey] = deque()
        self._running: dict[Future[Attempt], TrialSpec] = {}
        self._faults: Counter[TrialKey] = Counter()
        self._exhausted: Counter[str] = Counter()
        self._width: float = engine.capacity.jobs
        self._quiet_until = 0.0

    def to_the_end(self) -> RunStop | None:
        try:
            while True:
                self._start_what_fits()
                pause = self._quiet_until - time.monotonic()
                if self._running:
                    done, _ = wait(self._running, pause if pause > 0 else None, FIRST_COMPLETED)
                    for future in done:
                        self._finish(self._running.pop(future), future.result())
                elif self.halt or not (self._ready or self._next):
                    return self.halt
                else:
                    time.sleep(max(pause, 0.01))
        except BaseException:
            self.engine.cancel()
            raise

    def _start_what_fits(self) -> None:
        while not self.halt and time.monotonic() >= self._quiet_until:
            if not self._ready and (
                len(self._running) >= int(self._width) or not self._open_block()
            ):
                return
            if self._ready:
                if not self._fits(self._ready[0]):
                    return
                self._start(self._ready.popleft())

    def _open_block(self) -> bool:
        """Blocks are started whole or not at all, so that a stop leaves complete pairs."""
        if self._next is None:
            return False
        keys = [key for key in self._next.keys if key not in self.tally.settled]
        if held := self.before_block(self._next, not self._running):
            if isinstance(held, RunStop):
                self.halt = held
            elif not self._running:
                self._quiet_until = time.monotonic() + min(held.seconds, 60)
            return False
        if len(keys) == len(self._next.keys) and not self._affordable(keys):
            if not self._running:
                spent, cap = self.tally.spent, self.work.cap_usd
                self.halt = RunStop(
                    "budget",
                    (
                        f"${spent:.2f} of the run's cap of ${cap:.2f} is spent, and one more "
                        "trial of each arm would pass it"
                    ),
                )
            return False
        self._ready += keys
        self._next = next(self._blocks, None)
        return True

    def _affordable(self, keys: list[TrialKey]) -> bool:
        if (cap := self.work.cap_usd) is None:
            return True
        arms = [key.arm for key in keys] + [spec.attempt.arm for spec in self._running.values()]
        if not all(self.tally.ended[arm] for arm in arms):
            # Nothing says yet what a trial costs, so one block goes first, alone.
            return not self._running and self.tally.spent < cap
        expected = sum(self.tally.costs[arm] / self.tally.ended[arm] for arm in arms)
        return self.tally.spent + expected <= cap + 1e-9

    def _fits(self, key: TrialKey) -> bool:
        """A trial is admitted only when its floor is free."""
        arms = [spec.contender.arm for spec in self._running.values()]
        envelopes = [arm.envelope for arm in (*arms, self.work.contenders[key.arm].arm)]
        capacity = self.engine.capacity
        return not arms or (
            len(envelopes) <= int(self._width)
            and sum(envelope.cpus.floor for envelope in envelopes) <= capacity.cpus + 1e-9
            and sum(envelope.memory.floor for envelope in envelopes) <= capacity.memory
        )

    def _start(self, key: TrialKey) -> None:
        patch = None
        if attempt := self.tally.ungraded.pop(key, None):
            patch = self.run.read(attempt, PATCH) or b""
        else:
            number = self.tally.tried[key] = self.tally.tried.get(key, 0) + 1
            attempt = Attempt(
                arm=key.arm, task=key.task, trial=key.trial, number=number, started=now()
            )
            self.run.record(attempt, "running", {})
            self.tally.round_began.setdefault(key.trial, time.time())
        work = self.work
        spec = TrialSpec(attempt, work.tasks[key.task], work.contenders[key.arm], work.rules, patch)
        self._running[self.engine.submit(spec, self.run.record)] = spec

    def _finish(self, spec: TrialSpec, attempt: Attempt) -> None:
        key, ending, tally = attempt.key, attempt.ending, self.tally
        if spec.patch is None:
            tally.spend(attempt)
        assert ending
        if attempt.stop not in RETRIED:
            self._exhausted[key.arm] = 0
            if ending.halts and attempt.grade == "no_change" and not tally.ended[key.arm]:
                self.halt = self.halt or RunStop(
                    "broken", f"arm {key.arm} cannot start: {ending.detail}"
                )
            self._width = min(self.engine.capacity.jobs, self._width + 1 / self._width)
        elif ending.halts:
            self.halt = self.halt or RunStop(ending.halts, f"arm {key.arm}: {ending.detail}")
        else:
            self._faults[key] += 1
            self._slow_down(attempt)
            if self._faults[key] < MAX_ATTEMPTS:
                self._ready.appendleft(key)
                return
            # A trial that failed in an earlier sitting too must not keep the rest from running.
            self._exhausted[key.arm] += key not in tally.faulted
            if self._exhausted[key.arm] >= EXHAUSTED_IN_A_ROW:
                self.halt = self.halt or RunStop(
                    "outage",
                    (
                        f"arm {key.arm} failed on {key.task} and the two trials before: "
                        f"{ending.detail}"
                    ),
                )
        self._faults.pop(key, None)
        tally.end(attempt)
        scores = ", ".join(
            f"{arm} {tally.resolved[arm]}/{n}" for arm, n in sorted(tally.ended.items())
        )
        self.progress.step(scores + (f", ${tally.spent:.2f}" if tally.spent else ""))

    def _slow_down(self, attempt: Attempt) -> None:
        ending, faults = attempt.ending, self._faults[attempt.key]
        assert ending
        pause = self.work.back_off * 3 ** (faults - 1) * random.uniform(1, 1.25)
        pause = min(max(pause, ending.retry_after or 0), LONGEST_WAIT) * (faults < MAX_ATTEMPTS)
        self._quiet_until = max(self._quiet_until, time.monotonic() + pause)
        if attempt.stop == "provider_error":
            self._width = max(1, self._width / 2)
        then = f"retrying in {pause:.0f} s, {int(self._width)} at a time" if pause else "giving up"
        self.progress.note(
            f"{attempt.arm} on {attempt.task}: {attempt.stop} ({ending.detail}); {then}"
        )
