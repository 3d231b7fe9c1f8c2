"""What this machine can isolate and enforce, found by trying, and how to mend each gap."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from fairtrial.errors import FairtrialError
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.manifest import Isolation
from fairtrial.running.arms import choose_arms, resolve_arm
from fairtrial.running.machine import capacity_for
from fairtrial.sandbox.bubblewrap import Bubblewrap
from fairtrial.sandbox.cgroups import own_groups
from fairtrial.sandbox.choose import find_engine
from fairtrial.units import GIB


@dataclass(frozen=True)
class Finding:
    name: str
    state: Literal["ok", "weak", "missing"]
    detail: str
    fix: str | None = None


def examine(project: Project) -> list[Finding]:
    """`missing` keeps a run from starting; with `weak` it runs, and records what it lacked."""
    free = shutil.disk_usage(project.cache.folder("scratch")).free
    room = Finding("disk space", "ok", f"{free / GIB:.0f} GiB free for the cache")
    if free < 5 * GIB:
        room = Finding(
            "disk space",
            "weak",
            room.detail,
            "Run `fairtrial cache prune`, or set FAIRTRIAL_CACHE.",
        )
    git = (
        Finding("git", "ok", "installed")
        if shutil.which("git")
        else Finding("git", "missing", "not installed", "Install git.")
    )
    return [*_sandboxes(project), git, room, *_arms(project)]


def _sandboxes(project: Project) -> Iterator[Finding]:
    try:
        engine = find_engine("container")
        containers = Finding("containers", "ok", f"{engine.name} {engine.version}")
    except FairtrialError as error:
        containers = Finding(
            "containers",
            "weak",
            error.cause[:160],
            "Needed only without bubblewrap, or for your own image: start Docker or Podman.",
        )
    try:
        with contextlib.closing(Bubblewrap(project.cache)) as sandbox:
            yield from _isolation(sandbox.isolation)
    except FairtrialError as error:
        yield Finding(
            "bubblewrap", "weak" if containers.state == "ok" else "missing", error.cause, error.fix
        )
    yield containers


def _isolation(isolation: Isolation) -> Iterator[Finding]:
    yield Finding("bubblewrap", "ok", f"{isolation.version}: private files, processes and network")
    if isolation.workspace == "overlay":
        yield Finding("workspace", "ok", "copy on write")
    else:
        yield Finding(
            "workspace",
            "weak",
            "copied for each job, which is slower",
            "Use Linux 5.11 or later, with FAIRTRIAL_CACHE on ext4, xfs or btrfs.",
        )
    for limit, how in isolation.enforced.items():
        if how == "kernel" or limit in ("timeout", "disk", "output"):
            yield Finding(
                limit, "ok", "enforced by the kernel" if how == "kernel" else "enforced by polling"
            )
        else:
            yield Finding(
                limit,
                "weak",
                "enforced by polling, which can overshoot" if how == "polling" else "not enforced",
                _cgroup_advice(),
            )


def _cgroup_advice() -> str:
    if own_groups().keys() != {""}:
        return "Under cgroup v1 only root can set limits: use sudo, or `--sandbox container`."
    if not os.path.isdir("/run/systemd/system"):
        return (
            "Without systemd nothing gives us a cgroup: start fairtrial alone in one that it may "
            "write."
        )
    return (
        "Have systemd delegate the controllers, then log in again:\n"
        "sudo mkdir -p /etc/systemd/system/user@.service.d\n"
        "printf '[Service]\\nDelegate=cpu memory pids\\n' | sudo tee "
        "/etc/systemd/system/user@.service.d/delegate.conf\n"
        "sudo systemctl daemon-reload && sudo loginctl enable-linger $USER"
    )


def _arms(project: Project) -> Iterator[Finding]:
    try:
        arms = choose_arms(project.config, ()) if project.config.arms else {}
    except FairtrialError as error:
        yield Finding("config", "missing", str(error).partition("\nFix")[0], error.fix)
        return
    for name, arm in arms.items():
        try:
            capacity_for([resolve_arm(project.config, name, arm).arm], None, Progress())
            yield Finding(f"arm {name}", "ok", "its settings hold, and its keys are set")
        except FairtrialError as error:
            yield Finding(f"arm {name}", "weak", error.cause, error.fix)
