"""Build steps, and the builder that runs them in the sandbox.

Only these jobs have a network, and this machine's proxies, package indexes and credentials.
"""

import contextlib
import dataclasses
import functools
import os
import platform
import shlex
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from fairtrial.environments.conda import CHANNEL, Downloader, Program
from fairtrial.environments.logs import first_error, keep_log
from fairtrial.environments.registry_access import registry_access
from fairtrial.environments.runtimes import Runtime, RuntimeProbe, host_output
from fairtrial.errors import BuildError
from fairtrial.files.cache import Cache
from fairtrial.files.redaction import Redactor
from fairtrial.files.sandbox_paths import HOME
from fairtrial.files.trees import Changes
from fairtrial.output.progress import Progress
from fairtrial.records.base import digest
from fairtrial.records.envelope import Cpus, Envelope, Memory
from fairtrial.sandbox.base import FinishedJob, Job, Mount, Sandbox
from fairtrial.sandbox.disk import link_other_files
from fairtrial.units import GIB

DOWNLOADS = "/var/cache/downloads"
"""A folder that outlives a step, for package managers' caches."""


@dataclass(frozen=True)
class BuildStep:
    """A shell script that installs something, with advice for the user in case it fails.

    Its layer keeps what it writes beneath `keep` (by default everything), except for `drop`.
    Those paths, like `files`, are relative to the home folder. `verify` is given the layer
    before it is cached, and raises a BuildError to reject it. A step with a `series` may find the
    result of another step of that series in place, and must then turn it into its own.
    """

    description: str
    script: str
    advice: str
    layers: Sequence[Path] = ()
    files: Changes = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    mounts: Sequence[Mount] = ()
    folder: str = HOME
    keep: Sequence[str] = ("",)
    drop: Sequence[str] = ()
    verify: Callable[[Path], None] | None = None
    redactor: Redactor = field(default_factory=Redactor)
    series: str = ""


class StepFailed(BuildError):
    """A build step's script failed. `log` is all that it printed, without secrets."""

    def __init__(self, cause: str, fix: str, log: str) -> None:
        super().__init__(cause, fix)
        self.log = log


@dataclass(frozen=True)
class HostTool:
    """A program of this machine that jobs need.

    For an image in which it cannot run, the step `install` writes another at `installed_path`.
    """

    mount: Mount
    install: BuildStep
    installed_path: str


class StepExecutor(Protocol):
    """Carries out an installer's steps: `Builder` runs them, and an export writes them down."""

    @property
    def in_image(self) -> bool:
        """Whether steps use an image's programs, and not this machine's."""

    def runtimes(self, probe: RuntimeProbe) -> list[Runtime]:
        """Return the runtimes that steps can use, in order of preference."""

    def provide(self, package: str, version: str = "") -> Program:
        """Return a package of conda-forge whose version begins so, or raise a BuildError."""

    def mounts(self, runtime: Runtime, *tools: HostTool) -> list[Mount]:
        """Return what a job must mount in order to use a runtime and some tools."""

    def key(self, *inputs: object) -> str:
        """Return the cache key of a step that depends on these inputs alone."""

    def layer(self, cache_section: str, key: str, step: BuildStep) -> Path:
        """Carry out a step, once for each key, and return its layer for later steps to name."""


SLOW_SECONDS = 60
_ENVELOPE = Envelope(
    cpus=Cpus(floor=1, ceiling=None),
    memory=Memory(floor=GIB, ceiling=None),
    processes=8192,
    disk=100 * GIB,
    timeout=3600,
)
_IMAGE_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


class Builder:
    """The `StepExecutor` that runs steps in a sandbox and caches what they write."""

    def __init__(
        self,
        sandbox: Sandbox,
        cache: Cache,
        secrets: Sequence[str] = (),
        progress: Progress | None = None,
        download_from: str = CHANNEL,
    ) -> None:
        self.sandbox = sandbox
        self.cache = cache
        self.progress = progress or Progress()
        self._access = registry_access(secrets)
        self._failures: dict[str, BuildError] = {}
        self._noted_as_slow: set[str] = set()
        self._latest_of_series: dict[str, Path] = {}
        architecture = sandbox.isolation.architecture if self.in_image else None
        self._downloader_for = functools.cache(
            functools.partial(Downloader, cache, download_from, self.progress)
        )
        self._downloader = self._downloader_for(architecture)

    @property
    def in_image(self) -> bool:
        return self.sandbox.isolation.image is not None

    def key(self, *inputs: object) -> str:
        # A layer suits one kind of sandbox, on one kind of machine or in one image.
        isolation = self.sandbox.isolation
        return digest(isolation.kind, isolation.image or os.uname().machine, *inputs)

    def runtimes(self, probe: RuntimeProbe) -> list[Runtime]:
        if self.in_image:
            outputs = self._image_outputs(probe)
        else:
            outputs = [host_output(program, probe.arguments) for program in probe.host_programs]
        parsed = [probe.parse(output.strip().splitlines()) for output in outputs]
        return list(dict.fromkeys(filter(None, parsed)))

    def provide(self, package: str, version: str = "") -> Program:
        return self._downloader.provide(package, version)

    def provide_for_image(self, package: str, version: str, architecture: str) -> Program:
        """Return a package that runs in Linux images of an architecture."""
        is_like_this_machine = _this_machine() == ("linux", architecture)
        downloader = self._downloader_for(None if is_like_this_machine else architecture)
        return downloader.provide(package, version)

    def mounts(self, runtime: Runtime, *tools: HostTool) -> list[Mount]:
        runtime_mounts = [] if self.in_image else [Mount.in_place(runtime.prefix)]
        if runtime.download:
            runtime_mounts = [runtime.download.mount]
        return runtime_mounts + [self._tool_mount(tool) for tool in tools]

    def layer(self, cache_section: str, key: str, step: BuildStep) -> Path:
        def build(layer: Path) -> None:
            earlier = self._latest_of_series.get(step.series)
            layers = [*step.layers, earlier] if earlier else step.layers
            with self._run(key, dataclasses.replace(step, layers=layers)) as job:
                deleted = job.disk.deleted_paths() if earlier else set()
                job.disk.save_as_layer(layer, step.keep, [*step.drop, *self._access.files])
            if earlier:
                link_other_files(earlier, layer, deleted)
            if step.verify:
                step.verify(layer)

        layer = self.cache.entry(cache_section, key, build)
        # With no sandbox, a layer has a list of its own files to adjust, which linking would lose.
        if step.series and self.sandbox.isolation.isolated:
            self._latest_of_series[step.series] = layer
        return layer

    def output(self, key: str, step: BuildStep, path: str) -> str:
        """Run a step, once for each key, and return the text of one file that it wrote."""

        def read() -> bytes:
            with self._run(key, step) as job:
                file = job.disk.read_written(path, GIB)
            return (file.data if file else b"") + b"\n"

        return self.cache.get_or_compute("resolutions", key, read).decode()

    def _image_outputs(self, probe: RuntimeProbe) -> list[str]:
        """Return what each of a probe's programs prints in the image."""
        commands = [shlex.join([program, *probe.arguments]) for program in probe.image_programs]
        script = "".join(f"{command} 2>/dev/null; echo\n" for command in commands)

        def run() -> bytes:
            with self.sandbox.run(Job(["sh", "-c", script], _ENVELOPE, folder=HOME)) as job:
                return job.output + b"\n"

        outputs = self.cache.get_or_compute("resolutions", self.key(script), run)
        return outputs.decode().split("\n\n")

    def _tool_mount(self, tool: HostTool) -> Mount:
        if not self.in_image or _this_machine() == ("linux", self.sandbox.isolation.architecture):
            return tool.mount
        layer = self.layer("harnesses", self.key(tool.install.script), tool.install)
        return dataclasses.replace(tool.mount, source=layer / tool.installed_path)

    @contextlib.contextmanager
    def _note_if_slow(self, step: BuildStep) -> Iterator[None]:
        def note() -> None:
            # It is said once for each kind of step, since many commits may each need one.
            if step.description not in self._noted_as_slow:
                self._noted_as_slow.add(step.description)
                self.progress.note(
                    f"Still {step.description}, after {SLOW_SECONDS} s. A package source that "
                    f"cannot be reached is retried for minutes. If that is so: {step.advice}"
                )

        timer = threading.Timer(SLOW_SECONDS, note)
        timer.start()
        try:
            with self.progress.doing(step.description):
                yield
        finally:
            timer.cancel()

    @contextlib.contextmanager
    def _run(self, key: str, step: BuildStep) -> Iterator[FinishedJob]:
        """Run a step and yield its job, or raise a BuildError if it fails."""
        # Many commits share an environment, and one failure is enough to wait for.
        if key in self._failures:
            raise self._failures[key]
        access = self._access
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
        with self._note_if_slow(step), self.sandbox.run(job) as finished:
            if finished.exit_code == 0:
                yield finished
                return
            log = access.redactor.text(step.redactor.text(finished.log))
        cause = finished.limit or first_error(log) or f"exit code {finished.exit_code}"
        advice = f"{step.advice} The whole log is {keep_log(self.cache, log)}"
        self._failures[key] = StepFailed(f"{step.description} failed: {cause}", advice, log)
        raise self._failures[key]


def _this_machine() -> tuple[str, str | None]:
    """Return this machine's system and architecture, as an image would name them."""
    return sys.platform, _IMAGE_ARCHITECTURES.get(platform.machine())
