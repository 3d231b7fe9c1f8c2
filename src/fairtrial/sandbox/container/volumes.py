"""Folders of this machine as volumes in the engine, each sent once."""

import contextlib
import io
import os
import subprocess
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from fairtrial.errors import SandboxError
from fairtrial.files.cache import Cache
from fairtrial.files.trees import list_files
from fairtrial.records.base import digest
from fairtrial.sandbox.container.engine import LABEL, ContainerTool
from fairtrial.sandbox.system import GUEST


class Volumes:
    """A volume holds its folder or file as `data`, and then an empty file `whole`."""

    def __init__(self, engine: ContainerTool, cache: Cache, run: Sequence[str], image: str) -> None:
        self.engine, self.cache, self.run, self.image = engine, cache, run, image
        self._present: dict[tuple[object, ...], str] = {}

    def shared(self, source: Path) -> str:
        """One that jobs write to, and that is never read back."""
        return self._provide(digest(source.as_posix()), lambda _: None)

    def copy_of(self, source: Path, hidden: Sequence[Path] = ()) -> str:
        source = source.resolve()
        left_out = sorted(
            str(path.relative_to(source)) for path in hidden if path.is_relative_to(source)
        )
        if (known := (source, *left_out)) not in self._present:
            # Entries of our cache never change, but a user's folder may have since the last run.
            paths = (
                []
                if source.is_relative_to(self.cache.root)
                else list_files(source)
                if source.is_dir()
                else [""]
            )
            stamps = [
                (path, (found := os.lstat(source / path)).st_size, found.st_mtime_ns)
                for path in paths
            ]

            def kept(entry: tarfile.TarInfo) -> tarfile.TarInfo | None:
                entry.uid, entry.gid, entry.uname, entry.gname = GUEST, GUEST, "", ""
                here = Path(entry.name).relative_to("data")
                is_inside = any(str(folder) in left_out for folder in here.parents)
                return None if is_inside or (str(here) in left_out and not entry.isdir()) else entry

            key = digest(ascii((known, source.stat().st_ino, stamps)))
            self._present[known] = self._provide(
                key, lambda archive: archive.add(source, "data", filter=kept)
            )
        return self._present[known]

    def _provide(self, key: str, fill: Callable[[tarfile.TarFile], None]) -> str:
        name = f"{LABEL}-{key[:24]}"
        if (name,) in self._present:
            return name
        with self.cache.lock("volumes", key):
            if not (self.cache.read("volumes", key) and self.engine.inspect("volume", name)):
                with contextlib.suppress(SandboxError):
                    self.engine.call("volume", "rm", "--force", name)
                self.engine.call(
                    "volume", "create", f"--label={LABEL}={digest(str(self.cache.root))[:12]}", name
                )
                self._send(name, fill)
                self.cache.write("volumes", key, f"{self.engine.name} {name}".encode())
        return self._present.setdefault((name,), name)

    def _send(self, name: str, fill: Callable[[tarfile.TarFile], None]) -> None:
        command = [
            *self.run,
            "--network=none",
            f"--volume={name}:/v",
            "--entrypoint=tar",
            self.image,
            "-x",
            "-C",
            "/v",
        ]
        with (
            tempfile.TemporaryFile() as log,
            subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log) as process,
        ):
            with (
                contextlib.suppress(BrokenPipeError),
                tarfile.open(fileobj=process.stdin, mode="w|") as archive,
            ):
                fill(archive)
                archive.addfile(tarfile.TarInfo("whole"), io.BytesIO())
            process.communicate()
            if process.returncode:
                log.seek(0)
                raise SandboxError(
                    (
                        "a volume could not be filled: "
                        f"{log.read().decode(errors='replace').strip()[-300:]}"
                    ),
                    "The image needs `tar`.",
                )
