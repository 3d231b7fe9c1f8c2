"""The Sandbox protocol, the job that it runs, and what comes back."""

import socket
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol, Self

from fairtrial.files.sandbox_paths import HOME, WORKSPACE
from fairtrial.files.trees import Changes
from fairtrial.records.envelope import Envelope, Resources
from fairtrial.records.manifest import Isolation
from fairtrial.sandbox.disk import Disk
from fairtrial.units import MIB

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
BASE_VARIABLES = {
    "HOME": HOME,
    "USER": "dev",
    "LOGNAME": "dev",
    "PATH": SYSTEM_PATH,
    "LANG": "C.UTF-8",
    "TZ": "UTC",
    "PYTHONHASHSEED": "0",
}
# The programs of this machine, which jobs see read-only.
SYSTEM_FOLDERS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store")

Limit = Literal["timeout", "out_of_memory", "out_of_disk", "process_limit", "output_limit"]


@dataclass(frozen=True)
class Mount:
    """A file or folder of this machine, and where a job sees it."""

    source: Path
    target: str
    writable: bool = False

    @classmethod
    def in_place(cls, path: Path) -> Self:
        """Return a read-only mount at the path's own location."""
        return cls(path, str(path))


class ForwardedPort:
    """A loopback port inside the sandbox, whose connections are handed to `accept`."""

    def __init__(self, accept: Callable[[socket.socket], None]) -> None:
        self.accept = accept
        # Held on the host too, so that the number is free when the network is shared.
        self.host_socket = socket.socket()
        self.host_socket.bind(("127.0.0.1", 0))
        self.port: int = self.host_socket.getsockname()[1]

    def close(self) -> None:
        self.host_socket.close()


@dataclass(frozen=True)
class Job:
    """A command and all that it may see.

    The home folder is `layers` (lowest first) with `files` on top; writes never reach a layer.
    `hidden` paths look empty, even within a mount. `max_output_kept` is in bytes.
    `extra_seconds` gives the time so far that does not count toward the timeout.
    """

    command: Sequence[str]
    envelope: Envelope
    layers: Sequence[Path] = ()
    files: Changes = field(default_factory=dict)
    variables: Mapping[str, str] = field(default_factory=dict)
    folder: str = WORKSPACE
    mounts: Sequence[Mount] = ()
    hidden: Sequence[Path] = ()
    stdin: bytes = b""
    network: bool = False
    forwarded_ports: Sequence[ForwardedPort] = ()
    should_stop: Callable[[], bool] | None = None
    extra_seconds: Callable[[], float] = lambda: 0.0
    max_output_kept: int = 4 * MIB


@dataclass(frozen=True)
class FinishedJob:
    """A job after all of its processes have ended.

    `exit_code` is None when we ended it: for `limit`, or else because `should_stop` said so.
    """

    exit_code: int | None
    limit: Limit | None
    seconds: float
    resources: Resources
    output: bytes
    disk: Disk

    @property
    def log(self) -> str:
        return self.output.decode(errors="replace")


class Sandbox(Protocol):
    """Runs jobs within their envelopes, from any number of threads."""

    # Set by `cancel`.
    cancelled: threading.Event

    @property
    def isolation(self) -> Isolation: ...

    def run(self, job: Job) -> AbstractContextManager[FinishedJob]:
        """Run a job. Its disk can be read until the context ends."""

    def system_files(self, names: Collection[str]) -> list[Path]:
        """Return local folders that hold every file with one of these names that all jobs see.

        A path beneath one of them can be a job's `hidden`.
        """

    def cancel(self) -> None:
        """End every job, running or yet to run, by raising Cancelled in its thread."""

    def close(self) -> None:
        """Remove everything that the sandbox made."""
