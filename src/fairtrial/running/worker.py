"""What runs on a Dask worker: a trial context for each run, fed with the commits it is sent."""

import asyncio
import contextlib
import io
import os
import pickle
import stat
import tarfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from fairtrial.environments.builder import Builder
from fairtrial.errors import Cancelled, FairtrialError
from fairtrial.files.cache import Cache
from fairtrial.files.ownership import chown_tree_to_sandbox
from fairtrial.files.trees import EXECUTABLE, PLAIN, SYMLINK, File, is_inside
from fairtrial.gateway.caps import Permission
from fairtrial.records.attempt import Attempt
from fairtrial.records.manifest import Machine
from fairtrial.records.task import Task
from fairtrial.running.context import TrialContext
from fairtrial.running.machine import describe_machine, size_of
from fairtrial.running.spec import ResolvedArm, TrialSpec
from fairtrial.running.trial import run_trial
from fairtrial.sandbox.choose import SandboxOptions, open_sandbox
from fairtrial.sandbox.disk import OverlayDisk
from fairtrial.store.ledger import State

# A supervisor that has been silent for this long is gone, and its trials are ended.
LEASE_SECONDS = 30
# Under a run's cap each model request waits for the supervisor's answer, so both sides look often.
POLL_SECONDS = 0.02


@dataclass(frozen=True)
class WorkerSetup:
    """What a worker is told about a run. It holds the names of secrets, never their values."""

    id: str
    sandbox: SandboxOptions
    build_env: Sequence[str]
    download_from: str
    arms: Sequence[ResolvedArm]


class _HostedRun:
    """A run's state on this worker while its lease lasts. It is its context's source of commits."""

    def __init__(self, setup: WorkerSetup) -> None:
        for resolved in setup.arms:
            resolved.require_keys()
            for path in resolved.arm.mounts:
                if not os.path.exists(path):
                    cause = f"arm {resolved.name} mounts {path}, which is not there"
                    raise FairtrialError(cause, "Install it at the same path.")
        self.cache = Cache()
        # By commit: the folders of its files' layer and of its history's layer.
        self.layers: dict[str, list[Path]] = {}
        sandbox = open_sandbox(setup.sandbox, self.cache, lambda _: None)
        builder = Builder(sandbox, self.cache, setup.build_env, download_from=setup.download_from)
        self.context = TrialContext(builder, self, setup.sandbox.private)
        self.renewed_at = time.monotonic()
        self.has_left = False
        self.begun: set[str] = set()
        self.running: set[str] = set()
        self.watcher = threading.Thread(target=self._close_at_end, args=(setup.id,), daemon=True)
        self.watcher.start()
        _RUNS[setup.id] = self

    def files(self, task: Task) -> Path:
        return self.layers[task.facts.base][0]

    def history(self, task: Task) -> Path:
        return self.layers[task.facts.base][1]

    def _close_at_end(self, run_id: str) -> None:
        while not self.has_left and time.monotonic() - self.renewed_at < LEASE_SECONDS:
            time.sleep(0.1)
        self.has_left = True
        self.context.sandbox.cancel()
        while self.running:
            time.sleep(0.1)
        self.context.close()
        self.context.sandbox.close()
        _RUNS.pop(run_id, None)


_RUNS: dict[str, _HostedRun] = {}


async def join(
    setup: WorkerSetup, dask_worker: Any
) -> tuple[Machine, dict[str, float]] | FairtrialError:
    """Set this worker up for a run. Return its machine and resources, or why it cannot serve."""
    try:
        run = await asyncio.to_thread(_HostedRun, setup)
    except FairtrialError as error:
        return error
    sandbox = run.context.sandbox
    resources = dask_worker.state.total_resources
    cpus, memory = size_of(sandbox)
    # What the worker was started with takes precedence over what is measured.
    measured = {"CPU": cpus, "MEMORY": memory}
    await dask_worker.set_resources(**{k: v for k, v in measured.items() if k not in resources})
    return describe_machine(sandbox.isolation, dask_worker.state.nthreads), dict(resources)


def renew(run_id: str) -> None:
    """Extend a run's lease on this worker."""
    if run := _RUNS.get(run_id):
        run.renewed_at = time.monotonic()


async def leave(run_id: str) -> None:
    """End a run's trials on this worker, and wait until its sandbox is closed."""
    if run := _RUNS.get(run_id):
        run.has_left = True
        await asyncio.to_thread(run.watcher.join)


def missing_layers(run_id: str, commit: str, hashes: Sequence[str]) -> list[str]:
    """Note the hashes of a commit's layers, and return those that this worker does not have."""
    run = _RUNS[run_id]
    run.layers[commit] = [run.cache.path("received", layer_hash) for layer_hash in hashes]
    return [layer_hash for layer_hash in hashes if not run.cache.has("received", layer_hash)]


def pack_layer(layer: Path) -> bytes:
    """Return a layer as a tar archive: the same bytes for the same content, on any machine."""

    def without_owner_or_time(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid = entry.gid = entry.mtime = 0
        entry.uname = entry.gname = ""
        return entry

    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for name in sorted(os.listdir(layer)):
            archive.add(layer / name, name, filter=without_owner_or_time)
    return stream.getvalue()


async def receive_layer(run_id: str, layer_hash: str, archive: bytes) -> None:
    """Unpack a layer into this worker's cache."""

    # Not `extractall`: Python before 3.11.4 has no filter that keeps it inside the folder.
    def unpack(layer: Path) -> None:
        disk = OverlayDisk(layer, [])
        with tarfile.open(fileobj=io.BytesIO(archive)) as entries:
            for entry in entries:
                if not is_inside(entry.name):
                    continue
                if entry.isdir():
                    (layer / entry.name).mkdir(0o755, exist_ok=True)
                elif entry.issym():
                    disk.write_files({entry.name: File(os.fsencode(entry.linkname), SYMLINK)})
                elif content := entries.extractfile(entry):
                    mode = EXECUTABLE if entry.mode & stat.S_IXUSR else PLAIN
                    disk.write_files({entry.name: File(content.read(), mode)})
        chown_tree_to_sandbox(layer)

    await asyncio.to_thread(_RUNS[run_id].cache.entry, "received", layer_hash, unpack)


def answer_queue(name: str) -> str:
    """Return the name of the queue on which an attempt's claims on the run's cap are answered."""
    return f"{name}-answers"


def run_on_worker(run_id: str, name: str, spec: TrialSpec, is_capped: bool) -> None:
    """Run an attempt. Each state is sent at once to the queue `name`, in case this worker dies."""
    from distributed import Queue

    run = _RUNS[run_id]
    # Dask may run a task twice, and this one is paid for.
    if name in run.begun:
        return
    run.begun.add(name)
    run.running.add(name)
    outbox: Any = Queue(name)  # type: ignore[no-untyped-call]
    answers: Any = Queue(answer_queue(name))  # type: ignore[no-untyped-call]

    def save(attempt: Attempt, state: State, files: Mapping[str, bytes]) -> None:
        outbox.put(pickle.dumps(("save", attempt, state, dict(files))))

    def claim(spent: float, reserved: float) -> Permission:
        outbox.put(pickle.dumps(("claim", spent, reserved)))
        while not run.has_left:
            if received := answers.get(batch=True):
                return cast(Permission, received[0])
            time.sleep(POLL_SECONDS)
        return "wait"  # The supervisor is gone, and this trial is being ended.

    try:
        with contextlib.suppress(Cancelled):
            run_trial(spec, run.context, save, claim if is_capped else None)
    finally:
        run.running.discard(name)
        outbox.close()
        answers.close()
