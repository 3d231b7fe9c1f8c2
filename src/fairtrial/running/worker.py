"""What runs on a Dask worker: a site of its own, fed with snapshots, while its run lasts."""

import asyncio
import contextlib
import io
import math
import os
import pickle
import tarfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fairtrial.environments.builder import Builder
from fairtrial.errors import Cancelled, FairtrialError
from fairtrial.files.cache import Cache
from fairtrial.files.ownership import chown_tree_to_guest
from fairtrial.files.trees import EXECUTABLE, PLAIN, SYMLINK, File, is_inside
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


@dataclass(frozen=True)
class Setup:
    """It holds the names of secrets, never their values."""

    id: str
    wish: SandboxOptions
    build_env: Sequence[str]
    contenders: Sequence[ResolvedArm]


class Received:
    """A worker's source of commits: the layers that it has been sent, by their content's hash."""

    def __init__(self, cache: Cache) -> None:
        self.cache = cache
        self.hashes: dict[str, tuple[str, str]] = {}

    def files(self, task: Task) -> Path:
        return self.cache.root / "received" / self.hashes[task.facts.base][0][:32]

    def history(self, task: Task) -> Path:
        return self.cache.root / "received" / self.hashes[task.facts.base][1][:32]


class _Host:
    def __init__(self, setup: Setup) -> None:
        self.commits = Received(cache := Cache())
        sandbox = open_sandbox(setup.wish, cache, lambda _: None)
        self.site = TrialContext(
            Builder(sandbox, cache, setup.build_env), self.commits, setup.wish.private
        )
        self.renewed, self.begun, self.busy = time.monotonic(), set[str](), set[str]()
        self.watcher = threading.Thread(target=self._expire, args=(setup.id,), daemon=True)
        self.watcher.start()

    def _expire(self, id: str) -> None:
        while time.monotonic() - self.renewed < LEASE_SECONDS:
            time.sleep(0.1)
        self.site.sandbox.cancel()
        while self.busy:
            time.sleep(0.1)
        self.site.close()
        self.site.sandbox.close()
        _HOSTS.pop(id, None)


_HOSTS: dict[str, _Host] = {}


async def join(setup: Setup, dask_worker: Any) -> tuple[Machine, dict[str, float]] | FairtrialError:
    """Check that this worker can run every arm. Unless stated, its resources are measured."""
    try:
        host = await asyncio.to_thread(_open, setup)
    except FairtrialError as error:
        return error
    sandbox, stated = host.site.sandbox, dask_worker.state.total_resources
    measured = dict(zip(("CPU", "MEMORY"), size_of(sandbox), strict=True))
    await dask_worker.set_resources(
        **{name: size for name, size in measured.items() if name not in stated}
    )
    return describe_machine(sandbox.isolation, dask_worker.state.nthreads), dict(stated)


def _open(setup: Setup) -> _Host:
    for found in setup.contenders:
        found.require_keys()
        for path in (path for path in found.arm.mounts if not os.path.exists(path)):
            raise FairtrialError(
                f"arm {found.name} mounts {path}, which is not there",
                "Install it at the same path.",
            )
    _HOSTS[setup.id] = _Host(setup)
    return _HOSTS[setup.id]


def renew(id: str) -> None:
    if id in _HOSTS and _HOSTS[id].renewed > -math.inf:
        _HOSTS[id].renewed = time.monotonic()


async def leave(id: str) -> None:
    if host := _HOSTS.get(id):
        host.renewed = -math.inf
        await asyncio.to_thread(host.watcher.join)


def lacks(id: str, commit: str, hashes: tuple[str, str]) -> list[str]:
    commits = _HOSTS[id].commits
    commits.hashes[commit] = hashes
    return [found for found in hashes if not commits.cache.has("received", found)]


async def receive(id: str, content: str, archive: bytes) -> None:
    def unpack(layer: Path) -> None:
        with tarfile.open(fileobj=io.BytesIO(archive)) as entries:
            for entry in (entry for entry in entries if is_inside(entry.name)):
                stream = entries.extractfile(entry) if entry.isfile() else None
                mode = SYMLINK if entry.issym() else EXECUTABLE if entry.mode & 0o100 else PLAIN
                if entry.isdir():
                    (layer / entry.name).mkdir(0o755, exist_ok=True)
                else:
                    OverlayDisk(layer, []).lay(
                        {
                            entry.name: File(
                                stream.read() if stream else os.fsencode(entry.linkname), mode
                            )
                        }
                    )
        chown_tree_to_guest(layer)

    await asyncio.to_thread(_HOSTS[id].commits.cache.entry, "received", content, unpack)


def run_on_worker(id: str, name: str, spec: TrialSpec) -> None:
    """Results leave through the queue `name` at once, so that none is lost with this worker."""
    from distributed import Queue

    host = _HOSTS[id]
    # Dask may run a task twice, and this one is paid for.
    if name in host.begun:
        return
    host.begun.add(name)
    host.busy.add(name)
    outbox: Any = Queue(name)  # type: ignore[no-untyped-call]

    def save(attempt: Attempt, state: State, files: Mapping[str, bytes]) -> None:
        outbox.put(pickle.dumps((attempt, state, dict(files))))

    try:
        with contextlib.suppress(Cancelled):
            run_trial(spec, host.site, save)
    finally:
        host.busy.discard(name)
        outbox.close()
