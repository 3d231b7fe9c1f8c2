"""The default sandbox: bubblewrap namespaces around a copy-on-write home folder."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairtrial.errors import SandboxError
from fairtrial.files.cache import Cache
from fairtrial.files.ownership import guest_id, make_folder
from fairtrial.files.trees import File
from fairtrial.records.envelope import Envelope
from fairtrial.records.manifest import Isolation
from fairtrial.sandbox import launch, system
from fairtrial.sandbox.base import BASE_VARIABLES, HOME, Job, Mount
from fairtrial.sandbox.disk import CopyDisk, Disk, OverlayDisk
from fairtrial.sandbox.local import LaunchPlan, LocalSandbox

INSTALL = "Install it: `sudo apt-get install bubblewrap` or `sudo dnf install bubblewrap`."
# A failed exec should be the command's exit code 127, not a fault of the sandbox.
_SHELL = ("/bin/sh", "-c", 'exec "$@"', "sh")


class Bubblewrap(LocalSandbox):
    """`private` names folders that stay out of sight even when a mount holds them."""

    def __init__(self, cache: Cache, private: Sequence[Path] = (), overlay: bool = True) -> None:
        program = shutil.which("bwrap")
        if not program:
            raise SandboxError("bubblewrap is not installed", INSTALL)
        super().__init__(cache)
        self.program = program
        self.private = [path.resolve() for path in (*private, cache.root)]
        self._etc = self.scratch.path / "etc"
        self._empty = make_folder(self.scratch.path / "empty")
        try:
            system.write_etc(self._etc)
            self.overlay = overlay
            if overlay and self._probe():
                self.overlay = False
            if not self.overlay and (fault := self._probe()):
                raise SandboxError(f"bubblewrap cannot run here ({fault})", namespace_advice())
        except BaseException:
            self.close()
            raise
        version = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
        self.isolation = Isolation(
            kind="bubblewrap",
            version=version.split()[-1],
            workspace="overlay" if self.overlay else "copy",
            isolated=True,
            enforced=self.enforced(network=True),
        )

    def _probe(self) -> str | None:
        """Try what trials rely on: deleting a layer's file, and seeing that it was deleted."""
        layer = self.scratch.path / "probe"
        if not layer.exists():
            OverlayDisk(make_folder(layer), []).lay({"a/b": File(b""), "c": File(b"")})
        script = "! test -e c && rm -r a && mkdir a"
        job = Job(["sh", "-c", script], Envelope(timeout=60), [layer], {"c": None}, folder=HOME)
        try:
            with self.run(job) as done:
                seen = list(done.disk.touched("a", lambda *_: False))
                works = done.exit_code == 0 and seen == [("a/b", None)]
                return None if works else done.log.strip() or "the file system lost a change"
        except SandboxError as error:
            return error.cause

    def prepare(self, job: Job, folder: Path) -> tuple[Disk, LaunchPlan]:
        home, temporary = make_folder(folder / "rw/home"), make_folder(folder / "rw/tmp")
        disk = (OverlayDisk if self.overlay else CopyDisk)(home, job.layers)
        disk.lay(job.files)
        for name in ("tmp", "shm"):
            make_folder(temporary / name)
        stage: list[tuple[str, list[str]]] = []

        def staged(kind: str, *paths: Path) -> str:
            # An ordinary user who cannot mount an overlay cannot mount anything else either.
            if not self.overlay and guest_id() is None:
                return str(paths[0])
            if not self.overlay and kind in ("overlay", "veiled"):
                kind = "bind"
            stage.append((kind, [str(path) for path in paths]))
            return f"{launch.STAGE}/{len(stage) - 1}"

        def writable(upper: Path, layers: Sequence[Path]) -> str:
            work = make_folder(folder / f"{upper.name}.work")
            return staged("overlay", upper, work, *reversed(layers), self._empty)

        scratch = writable(temporary, [])
        options = [*self._namespaces(job), *_system_mounts()]
        options += ["--ro-bind", staged("veiled", self._etc, self._empty), "/etc"]
        options += ["--bind", f"{scratch}/tmp", "/tmp", "--bind", f"{scratch}/shm", "/dev/shm"]
        options += ["--bind", writable(home, job.layers), HOME, "--symlink", "/tmp", "/var/tmp"]
        mounts = list(dict.fromkeys(job.mounts))
        if job.network:
            present = [Path("/etc", name) for name in system.NETWORK_FILES]
            mounts += [Mount.in_place(path) for path in present if path.exists()]
        for mount in sorted(mounts, key=lambda mount: mount.target):
            in_place = mount.target == str(mount.source)
            if in_place and system.is_system(mount.source):
                continue
            if mount.writable:
                options += ["--bind", staged("bind", mount.source), mount.target]
            else:
                kind = "foreign" if in_place else "veiled"
                options += ["--ro-bind", staged(kind, mount.source, self._empty), mount.target]
        options += self._hide([*self.private, *job.hidden], mounts)
        options += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", job.folder]
        for name, value in (BASE_VARIABLES | dict(job.variables)).items():
            options += ["--setenv", name, value]
        (folder / "arguments").write_bytes(b"".join(os.fsencode(o) + b"\0" for o in options))
        return disk, LaunchPlan(
            command=[self.program, "--args", str(launch.ARGS_FD), *_SHELL, *job.command],
            arguments=str(folder / "arguments"),
            stage=stage,
            guest=guest_id(),
            ports=[] if job.network else [door.port for door in job.doors],
        )

    def _namespaces(self, job: Job) -> list[str]:
        guest = str(system.GUEST)
        return [
            *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts"),
            *("--unshare-cgroup-try", "--die-with-parent", "--new-session"),
            *([] if job.network else ["--unshare-net"]),
            *("--uid", guest, "--gid", guest, "--hostname", "dev"),
            *("--json-status-fd", str(launch.STATUS_FD), "--block-fd", str(launch.BLOCK_FD)),
            *("--proc", "/proc", "--dev", "/dev"),
        ]

    def _hide(self, paths: Sequence[Path], mounts: Sequence[Mount]) -> Iterator[str]:
        views = [(Path(root), root) for root in system.ROOTS if not os.path.islink(root)]
        views += [(mount.source.resolve(), mount.target) for mount in mounts]
        for source, target in views:
            # A mount can show a part of a hidden folder, so each is judged by what it holds.
            held = [path for path in paths if path.is_relative_to(source) and path.exists()]
            for path in held:
                if any(path != other and path.is_relative_to(other) for other in held):
                    continue
                inside = str(Path(target) / path.relative_to(source))
                if path.is_dir():
                    yield from ("--tmpfs", inside, "--remount-ro", inside)
                else:
                    yield from ("--ro-bind", os.devnull, inside)


def _system_mounts() -> Iterator[str]:
    for root in system.ROOTS:
        if os.path.islink(root):
            yield from ("--symlink", os.readlink(root), root)
        elif os.path.isdir(root):
            yield from ("--ro-bind", root, root)


def namespace_advice() -> str:
    restriction = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
    if restriction.exists() and restriction.read_text().strip() == "1":
        return (
            "AppArmor blocks user namespaces here. Allow them for bubblewrap alone:\n"
            "echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' "
            "| sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap\n"
            "or for every program, which also gives the faster workspaces: "
            "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`."
        )
    return (
        "Allow user namespaces (`sudo sysctl user.max_user_namespaces=15000`). "
        "Inside a container, start the container with --privileged."
    )
