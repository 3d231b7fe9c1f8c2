"""Run installers in the sandbox. These are the only jobs of ours that have a network."""

import contextlib
import os
import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from fairtrial.environments.indexes import network_access
from fairtrial.errors import BuildError
from fairtrial.files.cache import Cache
from fairtrial.files.trees import Changes
from fairtrial.output.progress import Progress
from fairtrial.records.base import digest
from fairtrial.records.envelope import Cpus, Envelope, Memory
from fairtrial.sandbox.base import HOME, FinishedJob, Job, Mount, Sandbox
from fairtrial.units import GIB

DOWNLOADS = "/var/cache/downloads"
SLOW_SECONDS = 60
_ENVELOPE = Envelope(
    cpus=Cpus(floor=1, ceiling=None),
    memory=Memory(floor=GIB, ceiling=None),
    processes=8192,
    disk=100 * GIB,
    timeout=3600,
)
_CAUSE = re.compile(r"error|fatal|failed|not found|no such|cannot|unable|×|╰─▶", re.I)
Result = TypeVar("Result")


@dataclass(frozen=True)
class BuildStep:
    """A shell script that installs something. `fix` is the advice to give when it fails."""

    what: str
    script: str
    fix: str
    layers: Sequence[Path] = ()
    files: Changes = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    mounts: Sequence[Mount] = ()
    folder: str = HOME


class Builder:
    def __init__(
        self,
        sandbox: Sandbox,
        cache: Cache,
        secrets: Sequence[str] = (),
        progress: Progress | None = None,
    ) -> None:
        self.progress = progress or Progress()
        self.sandbox, self.cache, self.access = sandbox, cache, network_access(secrets)
        self._failed: dict[str, BuildError] = {}

    def key(self, *parts: object) -> str:
        """Layers are made for one kind of sandbox, on one kind of machine or in one image."""
        isolation = self.sandbox.isolation
        return digest(isolation.kind, isolation.image or os.uname().machine, *parts)

    @property
    def in_image(self) -> bool:
        """Whether jobs use an image's programs, and not this machine's."""
        return self.sandbox.isolation.image is not None

    def ask_image(self, script: str) -> list[str]:
        def ask() -> bytes:
            with self.sandbox.run(
                Job(["sh", "-c", f"({script}) 2>/dev/null"], _ENVELOPE, folder=HOME)
            ) as done:
                return done.output + b"\n"

        return (
            self.cache.remember("resolutions", self.key(script), ask).decode().strip().splitlines()
        )

    def runtime_mounts(self, prefix: Path) -> list[Mount]:
        return [] if self.in_image else [Mount.in_place(prefix)]

    def layer(
        self,
        kind: str,
        key: str,
        step: BuildStep,
        keep: Sequence[str] = ("",),
        drop: Sequence[str] = (),
    ) -> Path:
        """What a step writes beneath `keep`, as a layer that is built once."""

        def build(layer: Path) -> None:
            self._run(
                key, step, lambda done: done.disk.freeze(layer, keep, [*drop, *self.access.files])
            )

        return self.cache.entry(kind, key, build)

    def output(self, key: str, step: BuildStep, path: str) -> str:
        """The text of one file that a step writes, computed once."""

        def read(done: FinishedJob) -> bytes:
            file = done.disk.written(path, GIB)
            return (file.data if file else b"") + b"\n"

        return self.cache.remember("resolutions", key, lambda: self._run(key, step, read)).decode()

    @contextlib.contextmanager
    def _patiently(self, step: BuildStep) -> Iterator[None]:
        said = (
            f"Still {step.what}, after {SLOW_SECONDS} s. A package source that cannot be "
            "reached is "
            f"retried for minutes. If that is so: {step.fix}"
        )
        timer = threading.Timer(SLOW_SECONDS, self.progress.note, [said])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _run(self, key: str, step: BuildStep, take: Callable[[FinishedJob], Result]) -> Result:
        # Many commits share an environment, and one failure is enough to wait for.
        if key in self._failed:
            raise self._failed[key]
        access = self.access
        downloads = self.cache.entry("downloads", self.key(), lambda _: None)
        job = Job(
            ["sh", "-ec", step.script],
            _ENVELOPE,
            layers=step.layers,
            files={**access.files, **step.files},
            variables=access.variables | dict(step.variables),
            folder=step.folder,
            mounts=[*step.mounts, *access.mounts, Mount(downloads, DOWNLOADS, writable=True)],
            network=True,
        )
        with self._patiently(step), self.sandbox.run(job) as done:
            if done.exit_code == 0:
                return take(done)
            log = access.redact(done.log)
        self.cache.write("logs", key, log.encode())
        cause = done.limit or first_error(log) or f"exit code {done.exit_code}"
        fix = f"{step.fix} The whole log is {self.cache.root / 'logs' / key[:32]}"
        self._failed[key] = BuildError(f"{step.what} failed: {cause}", fix)
        raise self._failed[key]


def first_error(log: str) -> str:
    """The lines of a log that most likely say what went wrong."""
    lines = [" ".join(line.split()) for line in log.splitlines() if line.strip()]
    lines = [line for line in lines if not line.startswith(("hint:", "help:"))]
    marked = [index for index, line in enumerate(lines) if _CAUSE.search(line)]
    if not marked:
        return " ".join(lines[-2:])[:400]
    if marked[-1] - marked[0] <= 3:
        return " ".join(lines[marked[0] : marked[-1] + 3])[:400]
    return f"{lines[marked[0]][:160]} … {lines[marked[-1]][:240]}"
