"""The first process of a container that runs one job.

It makes the home folder, runs the job as another user, relays its forwarded ports, and sends back
what it changed. It ends everything when the supervisor falls silent.
"""

from __future__ import annotations

import contextlib
import os
import signal
import stat
import subprocess
from typing import Any, Iterator

from fairtrial.sandbox.inside import protocol
from fairtrial.sandbox.inside.files import link_volumes, remove, write_files
from fairtrial.sandbox.inside.protocol import JOB_UID, fingerprint
from fairtrial.sandbox.inside.relay import Relay, send, send_file, start_job

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy")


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
    link_volumes(plan)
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
    write_files(home, plan["files"], (JOB_UID, JOB_UID))
    return before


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
        os.setgroups([])
        os.setgid(JOB_UID)
        os.setuid(JOB_UID)

    # The image's own variables say where its tools are.
    variables = {name: value for name, value in os.environ.items() if name != "container"}
    _mend_proxies(variables, plan)
    variables.update(plan["variables"])
    image_path = f"{os.environ.get('PATH', '')}:{plan['system_path']}"
    variables["PATH"] = variables["PATH"].replace(plan["system_path"], image_path)
    return start_job(plan, [*protocol.SHELL_EXEC, *plan["command"]], variables, drop_privileges)


def send_changes(home: str, before: dict[str, tuple[int, ...]]) -> list[str]:
    """Send each file that is new or changed, and return the paths of those that are gone."""
    for path, status in walk(home):
        if before.pop(path, None) != fingerprint(status):
            link = os.readlink(f"{home}/{path}") if stat.S_ISLNK(status.st_mode) else None
            executable = bool(status.st_mode & stat.S_IXUSR)
            # A folder arrives as an empty file, so that its depth can be reported.
            is_file = stat.S_ISREG(status.st_mode)
            with open(f"{home}/{path}" if is_file else os.devnull, "rb") as stream:
                send_file(path, stream, link, executable=executable)
    return list(before)


def end_all_processes() -> None:
    with contextlib.suppress(OSError):
        while True:
            with contextlib.suppress(ProcessLookupError):
                os.kill(-1, signal.SIGKILL)
            os.wait()


def main() -> None:
    """Read the plan, run its job, and send back the result."""
    relay = Relay()
    plan = relay.next_plan()
    before = prepare(plan)
    relay.begin(plan["ports"], [plan["home"]])
    code = relay.watch(start(plan))
    end_all_processes()
    usage = relay.finish()
    deleted = send_changes(plan["home"], before)
    result = {"code": code, "counters": usage, "disk": relay.disk_used(), "deleted": deleted}
    send(protocol.END, result)
