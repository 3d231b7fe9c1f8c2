"""The Engine protocol, and this machine: its engine, its description and how many trials fit."""

from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol

from fairtrial.records.attempt import Attempt
from fairtrial.records.manifest import Machine
from fairtrial.running.context import TrialContext
from fairtrial.running.spec import Save, TrialSpec
from fairtrial.running.trial import run_trial

# Allowed for when fractions of a CPU or a dollar are added up.
ROUNDING_ERROR = 1e-9


@dataclass(frozen=True)
class Capacity:
    """How many trials may run at once, and the resources that their floors share."""

    jobs: int
    cpus: float
    memory: float


class Engine(Protocol):
    """Carries out the attempts that the scheduler submits."""

    capacity: Capacity
    # The other machines that it uses, by name.
    workers: dict[str, Machine]

    def submit(self, spec: TrialSpec, save: Save) -> Future[Attempt]:
        """Start an attempt. By the time that its future is done, `save` has stored it."""

    def cancel(self) -> None:
        """End the attempts under way."""

    def close(self) -> None: ...


class LocalEngine:
    """Runs trials in threads of this process."""

    def __init__(self, context: TrialContext, capacity: Capacity) -> None:
        self._context = context
        self.capacity = capacity
        self.workers: dict[str, Machine] = {}
        self._pool = ThreadPoolExecutor(capacity.jobs)

    def submit(self, spec: TrialSpec, save: Save) -> Future[Attempt]:
        return self._pool.submit(run_trial, spec, self._context, save)

    def cancel(self) -> None:
        self._context.sandbox.cancel()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
