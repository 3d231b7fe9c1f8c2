"""The default sandbox: bubblewrap namespaces around a copy-on-write home folder."""

import os
import shutil
import stat
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairtrial.errors import SandboxError
from fairtrial.files.cache import Cache
from fairtrial.files.ownership import make_folder, sandbox_uid
from fairtrial.files.sandbox_paths import HOME
from fairtrial.files.trees import File
from fairtrial.records.envelope import Envelope
from fairtrial.records.manifest import Isolation
from fairtrial.sandbox import launch
from fairtrial.sandbox.base import BASE_VARIABLES, SYSTEM_FOLDERS, Job, Mount
from fairtrial.sandbox.disk import CopyDisk, Disk, OverlayDisk
from fairtrial.sandbox.inside.protocol import JOB_UID, SHELL_EXEC
from fairtrial.sandbox.local import LaunchPlan, LocalSandbox

_HOW_TO_INSTALL = "Install it: `sudo apt-get install bubblewrap` or `sudo dnf install bubblewrap`."
_NETWORK_FILES = (Path("/etc/resolv.conf"), Path("/etc/hosts"))
_ETC_COPIED = """alternatives ca-certificates crypto-policies debian_version fonts gai.conf java
    java-* ld.so.cache ld.so.conf ld.so.conf.d locale.alias magic maven/m2.conf maven/logging
    mime.types os-release pki/ca-trust pki/tls/cert.pem pki/tls/certs protocols python3 python3.*
    services shells ssl/cert.pem ssl/certs ssl/openssl.cnf terminfo""".split()  # noqa: SIM905
_ETC_WRITTEN = {
    "passwd": f"root:x:0:0::/root:/bin/sh\ndev:x:{JOB_UID}:{JOB_UID}::{HOME}:/bin/bash\n"
    "nobody:x:65534:65534::/:/bin/false\n",
    "group": f"root:x:0:\ndev:x:{JOB_UID}:\nnogroup:x:65534:\n",
    "hosts": "127.0.0.1 localhost dev\n::1 localhost ip6-localhost\n",
    "resolv.conf": "options attempts:1 timeout:1\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    "gitconfig": "[user]\n\tname = dev\n\temail = dev@localhost\n",
}


class Bubblewrap(LocalSandbox):
    """A sandbox of Linux namespaces. `private` folders stay hidden even when a mount holds them."""

    def __init__(self, cache: Cache, private: Sequence[Path] = (), overlay: bool = True) -> None:
        program = shutil.which("bwrap")
        if not program:
            raise SandboxError("bubblewrap is not installed", _HOW_TO_INSTALL)
        super().__init__(cache)
        self.program = program
        self.private = [path.resolve() for path in (*private, cache.root)]
        self._etc = self.scratch.path / "etc"
        self._empty = make_folder(self.scratch.path / "empty")
        try:
            _write_etc(self._etc)
            self.overlay = overlay
            fault = self._probe()
            if fault and overlay:
                self.overlay = False
                fault = self._probe()
            if fault:
                raise SandboxError(f"bubblewrap cannot run here ({fault})", _namespace_advice())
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
        """Return what goes wrong when a job deletes a layer's file, or None if it is seen to go."""
        layer = self.scratch.path / "probe"
        if not layer.exists():
            OverlayDisk(make_folder(layer), []).write_files({"a/b": File(b""), "c": File(b"")})
        script = "! test -e c && rm -r a && mkdir a"
        job = Job(["sh", "-c", script], Envelope(timeout=60), [layer], {"c": None}, folder=HOME)
        try:
            with self.run(job) as finished:
                touched = list(finished.disk.touched_paths("a", lambda *_: False))
                if finished.exit_code == 0 and touched == [("a/b", None)]:
                    return None
                return finished.log.strip() or "the file system lost a change"
        except SandboxError as error:
            return error.cause

    def prepare(self, job: Job, folder: Path) -> tuple[Disk, LaunchPlan]:
        home = make_folder(folder / "rw/home")
        disk = OverlayDisk(home, job.layers) if self.overlay else CopyDisk(home, job.layers)
        disk.write_files(job.files)
        staged: list[tuple[str, list[str]]] = []
        options = [*_base_options(job), *self._mounts(job, folder, staged)]
        options += ["--remount-ro", "/dev", "--remount-ro", "/", "--chdir", job.folder]
        for name, value in (BASE_VARIABLES | dict(job.variables)).items():
            options += ["--setenv", name, value]
        (folder / "arguments").write_bytes(os.fsencode("\0".join(options) + "\0"))
        return disk, LaunchPlan(
            command=[self.program, "--args", str(launch.ARGS_FD), *SHELL_EXEC, *job.command],
            bubblewrap_arguments=str(folder / "arguments"),
            staged_mounts=staged,
            uid=sandbox_uid(),
            ports=[] if job.network else [forwarded.port for forwarded in job.forwarded_ports],
        )

    def _mounts(self, job: Job, folder: Path, staged: list[tuple[str, list[str]]]) -> Iterator[str]:
        """Yield the options for a job's own mounts, adding to `staged` those that come first."""

        def stage(kind: str, *paths: Path) -> str:
            # An ordinary user who cannot mount an overlay cannot mount anything else either.
            if not self.overlay and sandbox_uid() is None:
                return str(paths[0])
            if not self.overlay and kind in ("overlay", "read_only_overlay"):
                kind = "bind"
            staged.append((kind, [str(path) for path in paths]))
            return f"{launch.STAGE}/{len(staged) - 1}"

        def stage_writable(name: str, layers: Sequence[Path]) -> str:
            work = make_folder(folder / f"{name}.work")
            return stage("overlay", folder / "rw" / name, work, *reversed(layers), self._empty)

        for name in ("rw/tmp", "rw/tmp/tmp", "rw/tmp/shm"):
            make_folder(folder / name)
        scratch = stage_writable("tmp", [])
        yield from ("--ro-bind", stage("read_only_overlay", self._etc, self._empty), "/etc")
        yield from ("--bind", f"{scratch}/tmp", "/tmp", "--bind", f"{scratch}/shm", "/dev/shm")
        yield from ("--bind", stage_writable("home", job.layers), HOME)
        yield from ("--symlink", "/tmp", "/var/tmp")
        mounts = list(dict.fromkeys(job.mounts))
        if job.network:
            mounts += [Mount.in_place(path) for path in _NETWORK_FILES if path.exists()]
        for mount in sorted(mounts, key=lambda mount: mount.target):
            in_place = mount.target == str(mount.source)
            if in_place and any(map(mount.source.is_relative_to, SYSTEM_FOLDERS)):
                continue
            if mount.writable:
                yield from ("--bind", stage("bind", mount.source), mount.target)
            else:
                kind = "idmapped" if in_place else "read_only_overlay"
                yield from ("--ro-bind", stage(kind, mount.source, self._empty), mount.target)
        yield from _hide([*self.private, *job.hidden], mounts)


def _base_options(job: Job) -> Iterator[str]:
    """Yield the options for a job's namespaces and the system's own folders."""
    yield from ("--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts")
    yield from ("--unshare-cgroup-try", "--die-with-parent", "--new-session")
    if not job.network:
        yield "--unshare-net"
    yield from ("--uid", str(JOB_UID), "--gid", str(JOB_UID), "--hostname", "dev")
    yield from ("--json-status-fd", str(launch.STATUS_FD), "--block-fd", str(launch.BLOCK_FD))
    yield from ("--proc", "/proc", "--dev", "/dev")
    for root in SYSTEM_FOLDERS:
        if os.path.islink(root):
            yield from ("--symlink", os.readlink(root), root)
        elif os.path.isdir(root):
            yield from ("--ro-bind", root, root)


def _hide(paths: Sequence[Path], mounts: Sequence[Mount]) -> Iterator[str]:
    """Yield the options that cover these paths wherever a mount would show them."""
    visible = [(Path(root), root) for root in SYSTEM_FOLDERS if not os.path.islink(root)]
    visible += [(mount.source.resolve(), mount.target) for mount in mounts]
    for source, target in visible:
        # A mount can show a part of a hidden folder, so each is judged by what it holds.
        exposed = [path for path in paths if path.is_relative_to(source) and path.exists()]
        for path in exposed:
            if any(parent in exposed for parent in path.parents):
                continue
            inside = str(Path(target) / path.relative_to(source))
            if path.is_dir():
                yield from ("--tmpfs", inside, "--remount-ro", inside)
            else:
                yield from ("--ro-bind", os.devnull, inside)


def _namespace_advice() -> str:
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


def _write_etc(etc: Path) -> None:
    """Make a job's /etc: our own files, and the public settings that programs need."""
    etc.mkdir()
    for pattern in _ETC_COPIED:
        for source in Path("/etc").glob(pattern):
            target = etc / source.relative_to("/etc")
            target.parent.mkdir(parents=True, exist_ok=True)
            _copy_public(str(source), str(target))
    for name, text in _ETC_WRITTEN.items():
        (etc / name).write_text(text)
        (etc / name).chmod(0o644)
    for folder, _, _ in os.walk(etc):
        os.chmod(folder, 0o755)


def _copy_public(source: str, target: str) -> None:
    mode = os.lstat(source).st_mode
    if stat.S_ISLNK(mode):
        os.symlink(os.readlink(source), target)
    elif stat.S_ISDIR(mode) and mode & stat.S_IROTH and mode & stat.S_IXOTH:
        os.mkdir(target)
        for name in os.listdir(source):
            _copy_public(f"{source}/{name}", f"{target}/{name}")
    elif stat.S_ISREG(mode) and mode & stat.S_IROTH:
        shutil.copy(source, target)
