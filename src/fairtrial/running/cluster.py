"""The Dask engine. It needs no shared file system, and never lets Dask retry a paid trial."""

import contextlib
import hashlib
import math
import pickle
import threading
import time
import uuid
from collections import Counter, OrderedDict
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import distributed

from fairtrial.errors import Cancelled, FairtrialError
from fairtrial.gateway.caps import Claim
from fairtrial.output.progress import Progress
from fairtrial.records.attempt import Attempt, Ending
from fairtrial.records.manifest import Machine
from fairtrial.running import worker
from fairtrial.running.context import TrialContext
from fairtrial.running.machine import Capacity, capacity_for
from fairtrial.running.spec import Save, TrialSpec
from fairtrial.store.ledger import State
from fairtrial.store.runs import PATCH
from fairtrial.version import __version__

_MOST_ATTEMPTS_AT_ONCE = 1024
_MOST_GROUPS_REMEMBERED = 2048


class _WorkerLost(Exception):
    """The worker has left the cluster."""


class DaskEngine:
    """Runs trials on Dask workers. A group's arms share one, so that its quirks favour none."""

    def __init__(
        self,
        address: str,
        context: TrialContext,
        setup: worker.WorkerSetup,
        jobs: int | None,
        progress: Progress,
    ) -> None:
        self._context = context
        self._setup = setup
        self._progress = progress
        self._client = _connect(address)
        self.workers: dict[str, Machine] = {}
        # These three are by worker address. A worker that leaves is removed from `_slots`.
        self._names: dict[str, str] = {}
        self._slots: dict[str, int] = {}
        self._load: Counter[str] = Counter()
        self._worker_of_group: OrderedDict[tuple[str, int], str] = OrderedDict()
        self._layer_hashes: dict[Path, str] = {}
        self._load_lock = threading.Lock()
        self._sending_lock = threading.Lock()
        self._closing = threading.Event()
        self._pool = ThreadPoolExecutor(_MOST_ATTEMPTS_AT_ONCE)
        threading.Thread(target=self._renew_leases, daemon=True).start()
        try:
            self._set_up_workers()
        except BaseException:
            self.close()
            raise
        # Dask admits each trial by its floor. We only keep its queues from running dry.
        enough_jobs = len(setup.arms) * sum(self._slots.values())
        self.capacity = Capacity(jobs or enough_jobs, math.inf, math.inf)

    def submit(self, spec: TrialSpec, save: Save, claim: Claim | None = None) -> Future[Attempt]:
        return self._pool.submit(self._run_attempt, spec, save, claim, self._choose_worker(spec))

    def cancel(self) -> None:
        self._closing.set()

    def close(self) -> None:
        if self._client.status == "closed":
            return
        self._closing.set()
        self._pool.shutdown()
        with contextlib.suppress(Exception):
            self._client.run(worker.leave, self._setup.id, on_error="ignore")
        self._client.close()

    def _present_workers(self) -> dict[str, Any]:
        return dict(self._client.sync(self._client.scheduler.identity, n_workers=-1)["workers"])

    def _set_up_workers(self) -> None:
        present = self._present_workers()
        if not present:
            raise FairtrialError("the cluster has no workers", "Start one: `dask worker ADDRESS`.")
        arms = [resolved.arm for resolved in self._setup.arms]
        answers = self._client.run(worker.join, self._setup, on_error="return")
        for address, answer in answers.items():
            name = str(present[address]["name"])
            if isinstance(answer, BaseException):
                fix = getattr(answer, "fix", f"Install fairtrial {__version__} on it.")
                raise FairtrialError(f"worker {name}: {getattr(answer, 'cause', answer)}", fix)
            machine, resources = answer
            if machine.packages["fairtrial"] != __version__:
                fix = f"Install {__version__} on it."
                raise FairtrialError(f"worker {name} has another fairtrial", fix)
            # Dask would wait forever for a request that no worker can meet.
            size = (resources["CPU"], resources["MEMORY"])
            capacity = capacity_for(arms, None, self._progress, size, f"worker {name}")
            self._names[address] = name
            self._slots[address] = min(capacity.jobs, machine.jobs)
            self.workers[name] = machine.replace(jobs=self._slots[address])

    def _renew_leases(self) -> None:
        """Every second, tell the workers that the run goes on, and notice those that have left."""
        while not self._closing.wait(1):
            with contextlib.suppress(Exception):
                present = self._present_workers()
                for address in self._slots.keys() - present.keys():
                    del self._slots[address]
                    self._progress.note(f"Worker {self._names[address]} has left.")
                self._client.run(worker.renew, self._setup.id, wait=True, on_error="ignore")

    def _choose_worker(self, spec: TrialSpec) -> str:
        """Return the address of the worker that has this trial's group, or of the least busy."""
        group = (spec.attempt.task, spec.attempt.trial)
        with self._load_lock:
            slots = dict(self._slots)
            if not slots:
                fix = "Start workers, and run again: finished trials are kept."
                raise FairtrialError("every worker has left", fix)
            address = self._worker_of_group.get(group, "")
            if address not in slots:
                address = min(slots, key=lambda each: self._load[each] / slots[each])
                self._worker_of_group[group] = address
            if len(self._worker_of_group) > _MOST_GROUPS_REMEMBERED:
                self._worker_of_group.popitem(last=False)
            self._load[address] += 1
            return address

    def _run_attempt(
        self, spec: TrialSpec, save: Save, claim: Claim | None, address: str
    ) -> Attempt:
        """Run an attempt on a worker. If that is lost after the patch came, another grades it."""
        latest = spec
        if spec.patch is None:
            latest = replace(spec, attempt=spec.attempt.replace(worker=self._names[address]))

        def save_latest(attempt: Attempt, state: State, files: Mapping[str, bytes]) -> None:
            nonlocal latest
            save(attempt, state, files)
            latest = replace(latest, attempt=attempt, patch=files.get(PATCH, latest.patch))

        try:
            self._send_commit(latest, address)
            return self._submit_and_wait(latest, save_latest, claim, address)
        except _WorkerLost:
            if latest.patch is not None:
                return self._run_attempt(latest, save, claim, self._choose_worker(latest))
            ending = Ending(stop="sandbox_error", detail=f"worker {self._names[address]} was lost")
            lost = latest.attempt.replace(ending=ending)
            save(lost, "done", {})
            return lost
        finally:
            with self._load_lock:
                self._load[address] -= 1

    def _submit_and_wait(
        self, spec: TrialSpec, save: Save, claim: Claim | None, address: str
    ) -> Attempt:
        """Submit an attempt to a worker, and save its states and answer its claims to its end."""
        name = f"fairtrial-{uuid.uuid4().hex}"
        inbox: Any = distributed.Queue(name, client=self._client)  # type: ignore[no-untyped-call]
        answers: Any = distributed.Queue(worker.answer_queue(name), client=self._client)  # type: ignore[no-untyped-call]
        envelope = spec.arm.envelope
        future = self._client.submit(
            worker.run_on_worker,
            self._setup.id,
            name,
            spec,
            claim is not None,
            key=name,
            workers=[address],
            resources={"CPU": envelope.cpus.floor, "MEMORY": envelope.memory.floor},
            retries=0,
        )
        try:
            while not self._closing.is_set():
                # Checked first, so that whatever was sent before the end is still read.
                is_over = future.done() or address not in self._slots
                for message in inbox.get(batch=True):
                    kind, *contents = pickle.loads(message)
                    if kind == "claim":
                        assert claim
                        answers.put(claim(*contents))
                        continue
                    attempt, state, files = contents
                    save(attempt, state, files)
                    if state in ("done", "interrupted"):
                        assert isinstance(attempt, Attempt)
                        return attempt
                if is_over:
                    raise self._failure(future, address)
                time.sleep(worker.POLL_SECONDS if claim else 0.1)
            raise Cancelled
        finally:
            future.release()
            inbox.close()
            answers.close()

    def _failure(self, future: Any, address: str) -> Exception:
        """Return the error to raise for an attempt that ended without a result."""
        error = future.exception() if future.status == "error" else None
        if error is None or isinstance(error, distributed.KilledWorker):
            return _WorkerLost()
        cause = f"worker {self._names[address]}: {getattr(error, 'cause', repr(error))}"
        return FairtrialError(cause, getattr(error, "fix", None))

    def _send_commit(self, spec: TrialSpec, address: str) -> None:
        """Send a worker those layers of a task's base commit that it does not have."""
        layers = (self._context.commits.files(spec.task), self._context.history(spec.task))

        def call_worker(function: Any, *args: Any) -> Any:
            return self._client.run(function, self._setup.id, *args, workers=[address])[address]

        with self._sending_lock:
            archives = {}
            for layer in layers:
                if layer not in self._layer_hashes:
                    archives[layer] = worker.pack_layer(layer)
                    self._layer_hashes[layer] = hashlib.sha256(archives[layer]).hexdigest()
            hashes = tuple(self._layer_hashes[layer] for layer in layers)
            try:
                missing = call_worker(worker.missing_layers, spec.task.facts.base, hashes)
                for layer, layer_hash in zip(layers, hashes, strict=True):
                    if layer_hash in missing:
                        archive = archives.get(layer) or worker.pack_layer(layer)
                        call_worker(worker.receive_layer, layer_hash, archive)
            except (OSError, KeyError):
                self._slots.pop(address, None)
                raise _WorkerLost from None


def _connect(address: str) -> Any:
    """Return a Dask client of the scheduler at an address."""
    if address.startswith("tls://") and not distributed.Security().tls_ca_file:  # type: ignore[no-untyped-call,attr-defined]
        raise FairtrialError(
            f"{address} needs TLS, and no certificate is set",
            "Set DASK_DISTRIBUTED__COMM__TLS__CA_FILE, and the same with CLIENT__CERT and "
            "CLIENT__KEY in place of CA_FILE.",
        )
    try:
        return distributed.Client(address, timeout=15, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        cause = f"the scheduler at {address} cannot be reached ({error})"
        raise FairtrialError(cause, "Check the address and the TLS settings.") from None
