"""The Engine protocol, and the engine that runs trials on this machine."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol

from fairtrial.gateway.caps import Claim
from fairtrial.records.attempt import Attempt
from fairtrial.records.manifest import Machine
from fairtrial.running.context import TrialContext
from fairtrial.running.machine import Capacity
from fairtrial.running.spec import Save, TrialSpec
from fairtrial.running.trial import run_trial


class Engine(Protocol):
    """Carries out the attempts that the scheduler submits."""

    capacity: Capacity
    # The other machines that it uses, by name.
    workers: dict[str, Machine]

    def submit(self, spec: TrialSpec, save: Save, claim: Claim | None = None) -> Future[Attempt]:
        """Start an attempt. By the time that its future is done, `save` has stored it.

        With `claim`, each of its model requests first asks the run's cap for room.
        """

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

    def submit(self, spec: TrialSpec, save: Save, claim: Claim | None = None) -> Future[Attempt]:
        return self._pool.submit(run_trial, spec, self._context, save, claim)

    def cancel(self) -> None:
        self._context.sandbox.cancel()

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
