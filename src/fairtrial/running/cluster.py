"""The Dask engine. It needs no shared file system, and never lets Dask retry a paid trial."""

import contextlib
import hashlib
import io
import os
import pickle
import tarfile
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import distributed

from fairtrial.errors import Cancelled, FairtrialError
from fairtrial.output.progress import Progress
from fairtrial.records.attempt import Attempt, Ending
from fairtrial.records.manifest import Machine
from fairtrial.running import worker
from fairtrial.running.context import TrialContext
from fairtrial.running.engine import Capacity
from fairtrial.running.machine import capacity_for
from fairtrial.running.spec import Save, TrialSpec
from fairtrial.store.runs import PATCH
from fairtrial.version import __version__


class _Lost(Exception):
    """The worker has left the cluster."""


class DaskEngine:
    """All the arms of a block go to one worker, so that a worker's quirks favour none."""

    def __init__(
        self,
        address: str,
        site: TrialContext,
        setup: worker.Setup,
        jobs: int | None,
        progress: Progress,
    ) -> None:
        self.site, self.setup, self.progress = site, setup, progress
        if address.startswith("tls://") and not distributed.Security().tls_ca_file:  # type: ignore[no-untyped-call,attr-defined]
            raise FairtrialError(
                f"{address} needs TLS, and no certificate is set",
                "Set DASK_DISTRIBUTED__COMM__TLS__CA_FILE, and the same with CLIENT__CERT and "
                "CLIENT__KEY in place of CA_FILE.",
            )
        try:
            self.client: Any = distributed.Client(address, timeout=15, set_as_default=False)  # type: ignore[no-untyped-call]
        except (OSError, ValueError, RuntimeError, TypeError) as error:
            raise FairtrialError(
                f"the scheduler at {address} cannot be reached ({error})",
                "Check the address and the TLS settings.",
            ) from None
        self.workers: dict[str, Machine] = {}
        self._names: dict[str, str] = {}
        self._slots: dict[str, int] = {}
        self._homes: dict[tuple[str, int], str] = {}
        self._load, self._hashes = Counter[str](), dict[Path, str]()
        self._lock, self._sending, self._closing = (
            threading.Lock(),
            threading.Lock(),
            threading.Event(),
        )
        self._pool = ThreadPoolExecutor(1024)
        threading.Thread(target=self._keep_in_touch, daemon=True).start()
        try:
            self._join()
        except BaseException:
            self.close()
            raise
        # Dask admits each trial by its floor. We only keep its queues from running dry.
        self.capacity = Capacity(
            jobs or len(setup.contenders) * sum(self._slots.values()), float("inf"), float("inf")
        )

    def submit(self, spec: TrialSpec, save: Save) -> Future[Attempt]:
        return self._pool.submit(self._attempt, spec, save, self._choose(spec))

    def cancel(self) -> None:
        self._closing.set()

    def close(self) -> None:
        if self.client.status == "closed":
            return
        self._closing.set()
        self._pool.shutdown()
        with contextlib.suppress(Exception):
            self.client.run(worker.leave, self.setup.id, on_error="ignore")
        self.client.close()

    def _present(self) -> dict[str, Any]:
        return dict(self.client.sync(self.client.scheduler.identity, n_workers=-1)["workers"])

    def _join(self) -> None:
        if not (present := self._present()):
            raise FairtrialError("the cluster has no workers", "Start one: `dask worker ADDRESS`.")
        arms = [found.arm for found in self.setup.contenders]
        for address, answer in self.client.run(worker.join, self.setup, on_error="return").items():
            name = str(present[address]["name"])
            if isinstance(answer, BaseException):
                fix = getattr(answer, "fix", f"Install fairtrial {__version__} on it.")
                raise FairtrialError(f"worker {name}: {getattr(answer, 'cause', answer)}", fix)
            machine, resources = answer
            if machine.packages["fairtrial"] != __version__:
                raise FairtrialError(
                    f"worker {name} has another fairtrial", f"Install {__version__} on it."
                )
            # Dask would wait forever for a request that no worker can meet.
            room = capacity_for(
                arms, None, self.progress, (resources["CPU"], resources["MEMORY"]), f"worker {name}"
            )
            self._names[address], self._slots[address] = name, min(room.jobs, machine.jobs)
            self.workers[name] = machine.replace(jobs=self._slots[address])

    def _keep_in_touch(self) -> None:
        while not self._closing.wait(1):
            with contextlib.suppress(Exception):
                present = self._present()
                for address in [address for address in self._slots if address not in present]:
                    del self._slots[address]
                    self.progress.note(f"Worker {self._names[address]} has left.")
                self.client.run(worker.renew, self.setup.id, wait=True, on_error="ignore")

    def _choose(self, spec: TrialSpec) -> str:
        block = (spec.attempt.task, spec.attempt.trial)
        with self._lock:
            if not (slots := dict(self._slots)):
                raise FairtrialError(
                    "every worker has left",
                    "Start workers, and run again: finished trials are kept.",
                )
            if self._homes.get(block) not in slots:
                self._homes[block] = min(
                    slots, key=lambda address: self._load[address] / slots[address]
                )
            if len(self._homes) > 2048:
                del self._homes[next(iter(self._homes))]
            self._load[self._homes[block]] += 1
            return self._homes[block]

    def _attempt(self, spec: TrialSpec, save: Save, address: str) -> Attempt:
        latest = spec

        def keep(attempt: Attempt, state: Any, files: Any) -> None:
            nonlocal latest
            save(attempt, state, files)
            latest = replace(latest, attempt=attempt, patch=files.get(PATCH, latest.patch))

        if spec.patch is None:
            latest = replace(spec, attempt=spec.attempt.replace(worker=self._names[address]))
        try:
            return self._follow(latest, keep, address)
        except _Lost:
            if latest.patch is not None:
                return self._attempt(latest, save, self._choose(latest))
            ending = Ending(stop="sandbox_error", detail=f"worker {self._names[address]} was lost")
            save(lost := latest.attempt.replace(ending=ending), "done", {})
            return lost
        finally:
            with self._lock:
                self._load[address] -= 1

    def _follow(self, spec: TrialSpec, save: Save, address: str) -> Attempt:
        name, envelope = f"fairtrial-{uuid.uuid4().hex}", spec.contender.arm.envelope
        self._send_commit(spec, address)
        inbox: Any = distributed.Queue(name, client=self.client)  # type: ignore[no-untyped-call]
        floors = {"CPU": envelope.cpus.floor, "MEMORY": envelope.memory.floor}
        task = self.client.submit(
            worker.run_on_worker,
            self.setup.id,
            name,
            spec,
            key=name,
            workers=[address],
            resources=floors,
            retries=0,
        )
        try:
            while not self._closing.is_set():
                # Looked at first, so that whatever was sent before the end is still read.
                is_over = task.done() or address not in self._slots
                for message in inbox.get(batch=True):
                    attempt, state, files = pickle.loads(message)
                    save(attempt, state, files)
                    if state == "done":
                        assert isinstance(attempt, Attempt)
                        return attempt
                if (
                    is_over
                    and task.status == "error"
                    and not isinstance(error := task.exception(), distributed.KilledWorker)
                ):
                    raise FairtrialError(
                        f"worker {self._names[address]}: {getattr(error, 'cause', repr(error))}",
                        getattr(error, "fix", None),
                    )
                if is_over:
                    raise _Lost
                time.sleep(0.1)
            raise Cancelled
        finally:
            task.release()
            inbox.close()

    def _send_commit(self, spec: TrialSpec, address: str) -> None:
        layers = (self.site.commits.files(spec.task), self.site.history(spec.task))
        with self._sending:
            archives = {layer: _archive(layer) for layer in layers if layer not in self._hashes}
            self._hashes |= {
                layer: hashlib.sha256(data).hexdigest() for layer, data in archives.items()
            }
            hashes = tuple(self._hashes[layer] for layer in layers)
            try:
                lacking = self.client.run(
                    worker.lacks, self.setup.id, spec.task.facts.base, hashes, workers=[address]
                )[address]
                for layer in (layer for layer in layers if self._hashes[layer] in lacking):
                    data = archives.get(layer) or _archive(layer)
                    self.client.run(
                        worker.receive, self.setup.id, self._hashes[layer], data, workers=[address]
                    )
            except (OSError, KeyError):
                self._slots.pop(address, None)
                raise _Lost from None


def _archive(layer: Path) -> bytes:
    """The same bytes for the same content, on any machine."""

    def plain(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid, entry.gid, entry.uname, entry.gname, entry.mtime = 0, 0, "", "", 0
        return entry

    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name in sorted(os.listdir(layer)):
            archive.add(layer / name, name, filter=plain)
    return stream.getvalue()
