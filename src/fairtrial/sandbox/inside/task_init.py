"""The first process of a container in a task's own image.

It runs one command after another as the image's users, and leaves their processes running. An
agent may change any file of the image, so after the start nothing is loaded from it.
"""

from __future__ import annotations

import contextlib
import fnmatch
import io
import os
import signal
import stat
import subprocess
import tarfile
from typing import IO, Any, NamedTuple

from fairtrial.sandbox.inside import private_folders, protocol
from fairtrial.sandbox.inside.files import link_volumes, remove, write_files
from fairtrial.sandbox.inside.private_folders import LOGS, VERIFIER_LOGS
from fairtrial.sandbox.inside.relay import Relay, send, send_file, start_job

_COULD_NOT_START = 127
_MAX_REWARD_BYTES = 1 << 16
# Looking up an owner's name would load one of the image's libraries.
tarfile.pwd = tarfile.grp = None  # type: ignore[attr-defined]


class User(NamedTuple):
    uid: int
    gid: int
    groups: list[int]
    home: str


def _table(path: str) -> list[list[str]]:
    with contextlib.suppress(OSError), open(path, errors="replace") as lines:
        return [line.rstrip("\n").split(":") for line in lines if line.count(":") >= 3]
    return []


def find_user(text: str) -> User:
    """Return the user that an engine would take for a name or number, with `:group` or without."""
    name, _, group = (text or "0").partition(":")
    row = next((row for row in _table("/etc/passwd") if name in (row[0], row[2])), None)
    groups = _table("/etc/group")
    gid = next((row[2] for row in groups if row[0] == group), group)
    if not (row or name.isdigit()) or (gid and not gid.isdigit()):
        raise SystemExit(f"the image has no user {text}")
    if not row:
        return User(int(name), int(gid or 0), [], "/")
    others = [int(each[2]) for each in groups if row[0] in each[3].split(",")]
    return User(int(row[2]), int(gid or row[3]), others, row[5] or "/")


def write_agents_files(plan: dict[str, Any], user: User, home: str) -> None:
    """Write a harness's files. Its command names them beneath the home folder of our sandboxes."""
    owner = (user.uid, user.gid)
    write_files(plan["folder"], plan["folder_files"], owner)
    if not plan["home_files"]:
        return
    for folder in (home, os.path.dirname(plan["home"])):
        if not os.path.isdir(folder):
            os.makedirs(folder)
            os.chown(folder, *owner)
    if not os.path.lexists(plan["home"]):
        os.symlink(home, plan["home"])
    for folder in {os.path.realpath(home), os.path.realpath(plan["home"])}:
        write_files(folder, plan["home_files"], owner)


def start(plan: dict[str, Any], user: User) -> subprocess.Popen[bytes]:
    """Start a plan's command."""

    def drop_privileges() -> None:
        os.setgroups(user.groups)
        os.setgid(user.gid)
        if plan["role"] == "verifier":
            private_folders.become_verifier(user.uid)
        else:
            private_folders.become_outsider(user.uid)

    variables = {"HOME": user.home, **plan["variables"]}
    os.makedirs(plan["folder"], exist_ok=True)
    write_agents_files(plan, user, variables["HOME"])
    return start_job(plan, plan["command"], variables, drop_privileges)


def unpack(archives: IO[bytes]) -> None:
    """Unpack the supervisor's archives, which follow one another, at the root."""
    if archives.read(1):
        archives.seek(0)
        with tarfile.open(fileobj=archives, mode="r:", ignore_zeros=True) as archive:
            archive.extraction_filter = lambda member, _: member
            archive.extractall("/", numeric_owner=True)


def send_artifacts(artifacts: dict[str, list[str]]) -> None:
    """Send one archive of some paths, leaving out what matches each one's patterns."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, patterns in artifacts.items():

            def keep(member: tarfile.TarInfo, patterns: list[str] = patterns) -> Any:
                is_left_out = any(fnmatch.fnmatch(member.name, f"*/{p}") for p in patterns)
                member.uid = member.gid = 0
                return None if is_left_out or member.isdev() else member

            with contextlib.suppress(OSError):
                archive.add(os.path.realpath(path), path, filter=keep)
    packed.seek(0)
    send_file(protocol.ARTIFACTS, packed)


def send_rewards() -> None:
    for name in protocol.REWARD_FILES:
        path = f"{VERIFIER_LOGS}/{name}"
        with contextlib.suppress(OSError):
            if stat.S_ISREG(os.lstat(path).st_mode):
                with open(path, "rb") as stream:
                    send_file(name, io.BytesIO(stream.read(_MAX_REWARD_BYTES)))


def run(relay: Relay, plan: dict[str, Any], user: User, namespace: int | None) -> int | None:
    """Run a plan's command, and return its exit code, or None if it was stopped."""
    job = None
    try:
        unpack(relay.take_received())
        for name in protocol.REWARD_FILES if plan["role"] == "verifier" else ():
            remove(f"{VERIFIER_LOGS}/{name}")
        job = start(plan, user)
    except (OSError, tarfile.TarError) as error:
        # An agent can break its own container, which is no reason to give it another try.
        send(protocol.OUTPUT, f"{plan['command'][0]} could not be started: {error}\n".encode())
    if plan["role"] == "agent" and namespace is not None:
        private_folders.enter_private_folders(namespace)
    if job is None:
        return _COULD_NOT_START
    code = relay.watch(job)
    if code is None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(job.pid, signal.SIGKILL)
    return code


def main() -> None:
    """Set the container up as the first plan says, and then run each plan as it comes."""
    # The kernel shields a first process from every signal for which it has no handler.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    relay = Relay()
    setup = relay.next_plan()
    link_volumes(setup)
    users = {name: find_user(name) for name in setup["users"]}
    for folder in (VERIFIER_LOGS, f"{LOGS}/agent", f"{LOGS}/artifacts"):
        os.makedirs(folder, exist_ok=True)
        os.chmod(folder, 0o777)
    namespace = None
    if setup["has_private_folders"]:
        private_folders.pin_folders()
        namespace = private_folders.prepare_private_folders()
    while True:
        plan = relay.next_plan()
        user = users[plan["user"]]
        own_folders = {user.home, plan["folder"]} - {"/"} if plan["role"] == "agent" else ()
        relay.begin(plan["ports"], sorted(own_folders))
        code = run(relay, plan, user, namespace)
        usage = relay.finish()
        if plan["role"] == "verifier":
            send_rewards()
        if plan["artifacts"]:
            send_artifacts(plan["artifacts"])
        send(protocol.END, {"code": code, "counters": usage, "disk": relay.disk_used()})
