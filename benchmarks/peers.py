"""Other tools, each installed from PyPI in an environment of its own, and a way to time them."""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import platformdirs
from uv import find_uv_bin

from fairtrial.files.ownership import remove_tree
from fairtrial.languages.python.interpreters import host_programs

KEPT = Path(platformdirs.user_cache_dir("fairtrial-benchmarks"))
FAIRTRIAL = Path(sys.executable).with_name("fairtrial")
FIRST_RELEASE = "157d941"
PEERS = {
    "harbor": ["harbor==0.25.0"],
    "harnesslab": ["harnesslab==0.3.0"],
    "homefield": ["homefield==0.2.0"],
    "inspect": ["inspect-ai==0.3.298"],
    # harnesslab and homefield build no environment, so they are given one.
    "pytest": ["pytest==9.0.2", "click"],
}
_QUIET = {"HARBOR_TELEMETRY": "off", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "HF_HUB_OFFLINE": "1"}


class Cost(NamedTuple):
    wall: float
    cpu: float


def install(name: str) -> Path:
    """The peer's bin folder."""
    home, uv = KEPT / name, find_uv_bin()
    if not (home / "ready").exists():
        python = dict(reversed(host_programs())).get("3.12", "3.12")
        subprocess.run(
            [uv, "venv", "-q", "--clear", "--no-project", "-p", python, home], check=True
        )
        command = [uv, "pip", "install", "-q", "--compile-bytecode", "-p", home, *PEERS[name]]
        subprocess.run(command, check=True)
        (home / "ready").touch()
    return home / "bin"


def first_release() -> Path:
    """The command of our own first release, installed from this repository's history."""
    home, uv = KEPT / FIRST_RELEASE, find_uv_bin()
    if not (home / "ready").exists():
        with tempfile.TemporaryDirectory() as scratch:
            source = clone(Path(__file__).parent.parent, Path(scratch, "source"), FIRST_RELEASE)
            subprocess.run([uv, "venv", "-q", "--clear", "-p", sys.executable, home], check=True)
            command = [uv, "pip", "install", "-q", "--compile-bytecode", "-p", home]
            subprocess.run([*command, "-c", source / "constraints.txt", source], check=True)
        (home / "ready").touch()
    return home / "bin/fairtrial"


def cache_with_downloads(name: str) -> Path:
    """A cache for fairtrial that holds nothing of earlier runs but what they downloaded."""
    cache = KEPT / name
    for entry in cache.glob("*"):
        if entry.name != "downloads":
            remove_tree(entry)
    return cache


def measure(
    command: Sequence[str | Path],
    folder: Path,
    variables: Mapping[str, str | Path],
    allowed: int = 0,
) -> Cost:
    """With every process that it starts. A peer has loopback as its only network."""
    is_ours = Path(command[0]).name == FAIRTRIAL.name
    offline = [] if is_ours else ["bwrap", "--dev-bind", "/", "/", "--unshare-net"]
    plain = {name: os.environ[name] for name in ("PATH", "HOME", "LANG") if name in os.environ}
    inherited = plain if offline else dict(os.environ)
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)
    before, started = _cpu(), time.perf_counter()
    done = subprocess.run(
        [*offline, *command],
        cwd=folder,
        env={**inherited, **_QUIET, **variables},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode not in (0, allowed):
        sys.exit(f"{Path(command[0]).name} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return Cost(time.perf_counter() - started, _cpu() - before)


def pytest_command(files: str) -> str:
    return f"PYTHONPATH=src:. {install('pytest')}/python -m pytest -q {files}"


def git(folder: Path, *arguments: str | Path) -> str:
    return subprocess.check_output(["git", *arguments], cwd=folder, text=True).strip()


def clone(repository: Path, to: Path, commit: str = "HEAD") -> Path:
    git(to.parent, "clone", "-q", repository.resolve(), to)
    git(to, "reset", "-q", "--hard", commit)
    return to


def _cpu() -> float:
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime
