"""A container's first process.

It makes the home folder, runs the job as another user, relays its forwarded ports, and sends back
what it changed. It ends everything when the supervisor falls silent.
"""

from __future__ import annotations

import base64
import contextlib
import json
import os
import resource
import selectors
import shutil
import signal
import socket
import stat
import subprocess
import tempfile
import time
from typing import Any, Callable, Iterator

from fairtrial.sandbox.inside import protocol
from fairtrial.sandbox.inside.counters import CONTROLLERS, Counters, disk_use, read_counters
from fairtrial.sandbox.inside.protocol import CHUNK, JOB_UID, fingerprint

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy")
MAX_SILENT_SECONDS = 60
POLL_SECONDS = 0.1
STDIN, STDOUT = 0, 1


def send(kind: int, data: object = b"", channel: int = 0) -> None:
    """Send the supervisor some bytes, or any other value as JSON."""
    payload = data if isinstance(data, bytes) else json.dumps(data).encode()
    unsent = protocol.frame(kind, payload, channel)
    while unsent:
        unsent = unsent[os.write(STDOUT, unsent) :]


def counters(*names: str) -> Counters:
    """Read the container's own cgroup, under v1 or v2."""
    root = "/sys/fs/cgroup"
    v1_folders = {name: f"{root}/{name}" for name in CONTROLLERS if os.path.isdir(f"{root}/{name}")}
    return read_counters({**dict.fromkeys(CONTROLLERS, root), **v1_folders}, names)


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def walk(home: str) -> Iterator[tuple[str, os.stat_result]]:
    """Yield each file and link beneath a folder, and each folder too deep to enter."""
    pending = [""]
    while pending:
        prefix = pending.pop()
        for entry in list(os.scandir(f"{home}/{prefix}")):
            status = entry.stat(follow_symlinks=False)
            path = prefix + entry.name
            if stat.S_ISDIR(status.st_mode) and len(os.fsencode(path)) <= protocol.MAX_PATH:
                pending.append(f"{path}/")
            elif stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR):
                yield path, status


def prepare(plan: dict[str, Any]) -> dict[str, tuple[int, ...]]:
    """Set up the job's files and user, and return the fingerprints of the layers' files."""
    home = plan["home"]
    for path in plan["hidden"]:
        remove(path)
    for folder in plan["volumes"]:
        if not os.path.exists(f"{folder}/whole"):
            raise OSError("a volume has been removed from the engine")
    for target, source in plan["links"].items():
        os.makedirs(os.path.dirname(target), exist_ok=True)
        remove(target)
        os.symlink(source, target)
    remove(home)
    os.makedirs(home)
    for folder in (home, *plan["writable"]):
        os.chown(folder, JOB_UID, JOB_UID)
    for layer in plan["layers"]:
        subprocess.run(["cp", "-af", f"{layer}/.", home], check=True)
    with open("/etc/passwd", "r+") as users:
        others = [line for line in users if line.split(":")[2:3] != [str(JOB_UID)]]
        users.seek(0)
        users.truncate()
        users.writelines([*others, f"dev:x:{JOB_UID}:{JOB_UID}::{home}:/bin/sh\n"])
    with open("/etc/gitconfig", "a") as config:
        config.write("[user]\n\tname = dev\n\temail = dev@localhost\n")
    before = {path: fingerprint(status) for path, status in walk(home)}
    for path, file in sorted(plan["files"].items(), key=lambda item: item[1] is not None):
        write_file(home, path, file)
    return before


def write_file(home: str, path: str, file: tuple[str, int] | None) -> None:
    """Write a file, given as base64 and a mode, or delete it if None. No link is followed."""
    folder = home
    for part in path.split("/")[:-1]:
        folder += f"/{part}"
        if os.path.islink(folder) or not os.path.isdir(folder):
            if file is None:
                return
            remove(folder)
            os.mkdir(folder)
            os.chown(folder, JOB_UID, JOB_UID)
    target = f"{home}/{path}"
    remove(target)
    if file is None:
        return
    data = base64.b64decode(file[0])
    if stat.S_ISLNK(file[1]):
        os.symlink(os.fsdecode(data), target)
    else:
        with open(target, "xb") as stream:
            stream.write(data)
            os.fchmod(stream.fileno(), file[1] & 0o777)
    os.lchown(target, JOB_UID, JOB_UID)


def _mend_proxies(variables: dict[str, str], plan: dict[str, Any]) -> None:
    """Keep the proxy that the engine or the image has set from coming between a job and loopback.

    A job with no network cannot reach that proxy, and need not see its password.
    """
    names = [name for name in variables if name.lower() in _PROXY_VARIABLES]
    if not plan["network"]:
        for name in names:
            del variables[name]
    elif names:
        listed = variables.get("no_proxy") or variables.get("NO_PROXY")
        direct = "*" if listed == "*" else ",".join(filter(None, [listed, "127.0.0.1,localhost"]))
        variables.update(no_proxy=direct, NO_PROXY=direct)


def start(plan: dict[str, Any]) -> subprocess.Popen[bytes]:
    """Start the job's command as the unprivileged user."""

    def drop_privileges() -> None:
        # So that the kernel's choice of a victim never falls on us.
        with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as score:
            score.write("1000")
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (plan["disk"], plan["disk"]))
        os.setgroups([])
        os.setgid(JOB_UID)
        os.setuid(JOB_UID)

    # The image's own variables say where its tools are.
    variables = {name: value for name, value in os.environ.items() if name != "container"}
    _mend_proxies(variables, plan)
    variables.update(plan["variables"])
    image_path = f"{os.environ.get('PATH', '')}:{plan['system_path']}"
    variables["PATH"] = variables["PATH"].replace(plan["system_path"], image_path)
    with tempfile.TemporaryFile() as stdin:
        stdin.write(base64.b64decode(plan["stdin"]))
        stdin.seek(0)
        return subprocess.Popen(
            [*protocol.SHELL_EXEC, *plan["command"]],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=plan["folder"],
            env=variables,
            preexec_fn=drop_privileges,
            start_new_session=True,
        )


class Relay:
    """Passes output, connections and counters between the job and the supervisor."""

    def __init__(self, plan: dict[str, Any], reader: protocol.FrameReader) -> None:
        self.reader = reader
        self.connections: dict[int, socket.socket] = {}
        self.last_channel = 0
        self.is_stopped = False
        self.heard_at = time.monotonic()
        self.next_walk = 0.0
        self.selector = selectors.DefaultSelector()
        self.when_readable(STDIN, self.from_supervisor)
        for index, port in enumerate(plan["ports"]):
            listener = socket.create_server(("127.0.0.1", port), backlog=256)
            self.when_readable(listener, self.accept, index)
        self.folders = [plan["home"], "/tmp", "/var/tmp", "/dev/shm"]
        self.disk_at_start = disk_use(self.folders)

    def when_readable(self, source: Any, handler: Callable[..., None], *args: int) -> None:
        self.selector.register(source, selectors.EVENT_READ, lambda: handler(source, *args))

    def watch(self, job: subprocess.Popen[bytes]) -> int | None:
        """Relay until the job ends, then end all else. Return its exit code, unless stopped."""
        assert job.stdout
        pipe = job.stdout.fileno()
        os.fchmod(pipe, 0o666)
        self.when_readable(pipe, self.from_job)
        code = None
        polled_at = time.monotonic()
        while code is None and not self.is_stopped:
            # A job that has closed its output is about to exit.
            timeout = POLL_SECONDS if pipe in self.selector.get_map() else 0.005
            for key, _ in self.selector.select(timeout):
                key.data()
            code = reap(job.pid)
            now = time.monotonic()
            if now - polled_at >= POLL_SECONDS:
                polled_at = now
                self.send_reading(now)
            if now - self.heard_at > MAX_SILENT_SECONDS:
                os._exit(1)
        with contextlib.suppress(OSError):
            while True:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(-1, signal.SIGKILL)
                os.wait()
        while pipe in self.selector.get_map():
            self.from_job(pipe)
        return code

    def send_reading(self, now: float) -> None:
        reading = counters("memory", "processes")
        if now > self.next_walk:
            reading["disk"] = self.disk_used()
            # Walking takes a twentieth of the time at most.
            self.next_walk = now + 20 * (time.monotonic() - now)
        send(protocol.READING, reading)

    def disk_used(self) -> int:
        return disk_use(self.folders) - self.disk_at_start

    def from_job(self, pipe: int) -> None:
        if chunk := os.read(pipe, CHUNK):
            send(protocol.OUTPUT, chunk)
        else:
            self.selector.unregister(pipe)

    def from_supervisor(self, pipe: int) -> None:
        chunk = os.read(pipe, CHUNK)
        if not chunk:
            os._exit(1)
        self.heard_at = time.monotonic()
        for kind, channel, data in self.reader.feed(chunk):
            with contextlib.suppress(OSError, KeyError):
                if kind == protocol.STOP:
                    self.is_stopped = True
                elif kind == protocol.STREAM:
                    self.connections[channel].sendall(data)
                elif kind == protocol.CLOSE:
                    self.connections.pop(channel).shutdown(socket.SHUT_WR)

    def accept(self, listener: socket.socket, port_index: int) -> None:
        connection = listener.accept()[0]
        connection.settimeout(10)  # A job that does not read must not be able to hold us.
        self.last_channel += 1
        self.connections[self.last_channel] = connection
        self.when_readable(connection, self.from_connection, self.last_channel)
        send(protocol.OPEN, port_index, self.last_channel)

    def from_connection(self, connection: socket.socket, channel: int) -> None:
        data = b""
        with contextlib.suppress(OSError):
            data = connection.recv(CHUNK)
        send(protocol.STREAM if data else protocol.CLOSE, data, channel)
        if not data:
            self.selector.unregister(connection)


def reap(job_pid: int) -> int | None:
    """Collect the children that have ended, and return the job's exit code if it is one."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if not pid:
            return None
        if pid == job_pid:
            return os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)


def send_changes(home: str, before: dict[str, tuple[int, ...]]) -> list[str]:
    """Send each file that is new or changed, and return the paths of those that are gone."""
    for path, status in walk(home):
        if before.pop(path, None) != fingerprint(status):
            link = os.readlink(f"{home}/{path}") if stat.S_ISLNK(status.st_mode) else None
            executable = bool(status.st_mode & stat.S_IXUSR)
            send(protocol.FILE, {"path": path, "link": link, "executable": executable})
            if not stat.S_ISREG(status.st_mode):
                continue  # A folder arrives as an empty file, so that its depth can be reported.
            with open(f"{home}/{path}", "rb") as stream:
                while chunk := stream.read(16 * CHUNK):
                    send(protocol.DATA, chunk)
    return list(before)


def main() -> None:
    """Read the plan, run its job, and send back the result."""
    reader = protocol.FrameReader()
    plan = None
    while plan is None:
        chunk = os.read(STDIN, 16 * CHUNK)
        if not chunk:
            return
        for _, _, data in reader.feed(chunk):
            plan = json.loads(data)
            break
    before = prepare(plan)
    relay = Relay(plan, reader)
    cpu_at_start = counters("cpu_seconds")["cpu_seconds"] or 0
    send(protocol.START)
    code = relay.watch(start(plan))
    usage = counters()
    usage["cpu_seconds"] = (usage["cpu_seconds"] or 0) - cpu_at_start
    send(protocol.STOP)
    deleted = send_changes(plan["home"], before)
    result = {"code": code, "counters": usage, "disk": relay.disk_used(), "deleted": deleted}
    send(protocol.END, result)
