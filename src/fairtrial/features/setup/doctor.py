"""Find out, by trying, what this machine can isolate and enforce, and how to fix each gap."""

import contextlib
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from fairtrial.errors import FairtrialError
from fairtrial.output.blocks import Block, TableBlock, Verbatim, next_step
from fairtrial.output.json import json_keys
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.manifest import Isolation
from fairtrial.running.arms import choose_arms, resolve_arm
from fairtrial.running.machine import capacity_for
from fairtrial.sandbox.bubblewrap import Bubblewrap
from fairtrial.sandbox.cgroups import own_groups
from fairtrial.sandbox.choose import find_container_tool
from fairtrial.units import GIB

_MIN_FREE_BYTES = 5 * GIB
# No kernel feature enforces these, so polling is as good as it gets.
_ALWAYS_POLLED = ("timeout", "disk", "output")


@json_keys("name state detail fix")
@dataclass(frozen=True)
class Finding:
    """The outcome of one check. A run cannot start with one `missing`, but can with one `weak`."""

    name: str
    state: Literal["ok", "weak", "missing"]
    detail: str
    fix: str | None = None


@json_keys("ready findings", ready="is_ready")
@dataclass(frozen=True)
class Diagnosis:
    """The result of `doctor`."""

    findings: list[Finding]

    @property
    def is_ready(self) -> bool:
        return all(finding.state != "missing" for finding in self.findings)


def diagnose(project: Project) -> Diagnosis:
    """Check the sandboxes, git, the free disk space and the config's arms."""
    return Diagnosis([*_sandboxes(project), _git(), _disk_space(project), *_arms(project)])


def _git() -> Finding:
    if shutil.which("git"):
        return Finding("git", "ok", "installed")
    return Finding("git", "missing", "not installed", "Install git.")


def _disk_space(project: Project) -> Finding:
    free_bytes = shutil.disk_usage(project.cache.folder("scratch")).free
    detail = f"{free_bytes / GIB:.0f} GiB free for the cache"
    if free_bytes >= _MIN_FREE_BYTES:
        return Finding("disk space", "ok", detail)
    fix = "Run `fairtrial cache prune`, or set FAIRTRIAL_CACHE."
    return Finding("disk space", "weak", detail, fix)


def _sandboxes(project: Project) -> Iterator[Finding]:
    try:
        tool = find_container_tool("container")
        containers = Finding("containers", "ok", f"{tool.name} {tool.version}")
    except FairtrialError as error:
        fix = "Needed only without bubblewrap, or for your own image: start Docker or Podman."
        containers = Finding("containers", "weak", error.cause[:160], fix)
    try:
        with contextlib.closing(Bubblewrap(project.cache)) as sandbox:
            yield from _isolation(sandbox.isolation)
    except FairtrialError as error:
        has_fallback = containers.state == "ok"
        yield Finding("bubblewrap", "weak" if has_fallback else "missing", error.cause, error.fix)
    yield containers


def _isolation(isolation: Isolation) -> Iterator[Finding]:
    yield Finding("bubblewrap", "ok", f"{isolation.version}: private files, processes and network")
    if isolation.workspace == "overlay":
        yield Finding("workspace", "ok", "copy on write")
    else:
        fix = "Use Linux 5.11 or later, with FAIRTRIAL_CACHE on ext4, xfs or btrfs."
        yield Finding("workspace", "weak", "copied for each job, which is slower", fix)
    for limit, method in isolation.enforced.items():
        if method == "kernel":
            yield Finding(limit, "ok", "enforced by the kernel")
        elif limit in _ALWAYS_POLLED:
            yield Finding(limit, "ok", "enforced by polling")
        elif method == "polling":
            detail = "enforced by polling, which can overshoot"
            yield Finding(limit, "weak", detail, _cgroup_advice())
        else:
            yield Finding(limit, "weak", "not enforced", _cgroup_advice())


def _cgroup_advice() -> str:
    is_cgroup_v2 = own_groups().keys() == {""}  # Its single hierarchy names no controller.
    if not is_cgroup_v2:
        return "Under cgroup v1 only root can set limits: use sudo, or `--sandbox container`."
    if not os.path.isdir("/run/systemd/system"):
        return "There is no systemd to give us a cgroup: start fairtrial alone in a writable one."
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
        yield Finding("config", "missing", error.located_cause, error.fix)
        return
    for name, arm in arms.items():
        try:
            capacity_for([resolve_arm(project.config, name, arm).arm], None, Progress())
            yield Finding(f"arm {name}", "ok", "its settings are valid, and its keys are set")
        except FairtrialError as error:
            yield Finding(f"arm {name}", "weak", error.cause, error.fix)


def diagnosis_blocks(diagnosis: Diagnosis, project: Project) -> list[Block]:
    """Return a table of the findings, each distinct fix once, and what to do next."""
    rows = []
    names_by_fix = defaultdict(list)
    for finding in diagnosis.findings:
        rows.append([finding.name, finding.state, finding.detail])
        if finding.fix:
            names_by_fix[finding.fix].append(finding.name)
    fixes = [Verbatim(f"{', '.join(names)}: {fix}") for fix, names in names_by_fix.items()]
    advice = "fairtrial demo"
    if (project.root / ".git").exists():
        advice = "fairtrial mine" if project.config.document.path.exists() else "fairtrial init"
    if not diagnosis.is_ready:
        advice = "fix what is missing"
    return [TableBlock(["what", "state", "here"], rows), *fixes, next_step(advice)]
