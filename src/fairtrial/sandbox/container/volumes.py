"""Copies of this machine's folders, kept in the engine's volumes for containers to mount."""

import contextlib
import os
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from subprocess import PIPE, Popen

from fairtrial.errors import SandboxError
from fairtrial.files.cache import Cache
from fairtrial.files.trees import list_files
from fairtrial.records.base import digest
from fairtrial.sandbox.container.tool import LABEL, ContainerTool
from fairtrial.sandbox.inside import protocol


class Volumes:
    """Makes volumes with the `tar` of an image.

    Each holds its folder or file as `data`, and then an empty file `whole`.
    """

    def __init__(self, tool: ContainerTool, cache: Cache, run: Sequence[str], image: str) -> None:
        self.tool = tool
        self.cache = cache
        self._run_command = run
        self._image = image
        self._names: dict[object, str] = {}

    def writable(self, source: Path) -> str:
        """Return the volume that jobs share in place of a folder. It is never read back."""
        if source not in self._names:
            self._names[source] = self._ensure(digest(source.as_posix()), lambda _: None)
        return self._names[source]

    def copy_of(self, source: Path, hidden: Sequence[Path] = ()) -> str:
        """Return a volume with a copy of a file or folder, leaving out the `hidden` paths."""
        source = source.resolve()
        inside = [path for path in hidden if path.is_relative_to(source)]
        left_out = sorted(str(path.relative_to(source)) for path in inside)

        def keep(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
            entry.uid = entry.gid = protocol.JOB_UID
            entry.uname = entry.gname = ""
            path = Path(entry.name).relative_to("data")
            in_hidden_folder = any(str(folder) in left_out for folder in path.parents)
            is_hidden_file = str(path) in left_out and not entry.isdir()
            return None if in_hidden_folder or is_hidden_file else entry

        spec = (source, *left_out)
        if spec not in self._names:
            key = digest(ascii((spec, source.stat().st_ino, self._file_versions(source))))
            self._names[spec] = self._ensure(key, lambda tar: tar.add(source, "data", filter=keep))
        return self._names[spec]

    def _file_versions(self, source: Path) -> list[tuple[str, int, int]]:
        # Entries of our cache never change, but a user's folder may have since the last run.
        if source.is_relative_to(self.cache.root):
            return []
        paths = list_files(source) if source.is_dir() else [""]
        statuses = {path: os.lstat(source / path) for path in paths}
        return [(path, status.st_size, status.st_mtime_ns) for path, status in statuses.items()]

    def _ensure(self, key: str, fill: Callable[[tarfile.TarFile], None]) -> str:
        name = f"{LABEL}-{key[:24]}"
        with self.cache.lock("volumes", key):
            if not (self.cache.read("volumes", key) and self.tool.inspect("volume", name)):
                with contextlib.suppress(SandboxError):
                    self.tool.call("volume", "rm", "--force", name)
                label = f"--label={LABEL}={digest(str(self.cache.root))[:12]}"
                self.tool.call("volume", "create", label, name)
                self._send(name, fill)
                self.cache.write("volumes", key, f"{self.tool.name} {name}".encode())
        return name

    def _send(self, name: str, fill: Callable[[tarfile.TarFile], None]) -> None:
        options = ["--network=none", f"--volume={name}:/v", "--entrypoint=tar"]
        command = [*self._run_command, *options, self._image, "-x", "-C", "/v"]
        with (
            tempfile.TemporaryFile() as log,
            Popen(command, stdin=PIPE, stdout=log, stderr=log) as process,
        ):
            with (
                contextlib.suppress(BrokenPipeError),
                tarfile.open(fileobj=process.stdin, mode="w|") as archive,
            ):
                fill(archive)
                archive.addfile(tarfile.TarInfo("whole"))
            process.communicate()
            if process.returncode:
                log.seek(0)
                message = log.read().decode(errors="replace").strip()[-300:]
                cause = f"a volume could not be filled: {message}"
                raise SandboxError(cause, "The image needs `tar`.")
