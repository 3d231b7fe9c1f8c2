"""Other tools, each installed in an environment of its own, to check our files with their code."""

import os
import subprocess
import sys

from filelock import FileLock
from uv import find_uv_bin

from fairtrial.languages.python.interpreters import host_programs

VERSIONS = {
    "harbor": "harbor==0.25.0",
    "inspect": "inspect-ai==0.3.298",
    "mcp": "mcp==1.30.0",
    "swebench": "swebench==5.0.2",
}
# What the peers depend on is held at this day too, so that no later release breaks a test.
AS_OF = "2026-12-25"
QUIET = {"HARBOR_TELEMETRY": "off", "LITELLM_LOCAL_MODEL_COST_MAP": "True", "HF_HUB_OFFLINE": "1"}


def peer_python(kept, name):
    """Install a peer, and return its Python."""
    home = kept / "peers" / name
    with FileLock(kept / f"{name}.lock"):
        if not (home / "ready").exists():
            programs = dict(reversed(host_programs()))
            python = programs.get("3.12") or programs.get("3.13") or "3.12"
            uv = find_uv_bin()
            subprocess.run(
                [uv, "venv", "-q", "--clear", "--no-project", "-p", python, home], check=True
            )
            compiled = ["--compile-bytecode"] if name == "mcp" else []  # It is mounted read-only.
            install = [uv, "pip", "install", "-q", *compiled, "--exclude-newer", AS_OF]
            subprocess.run([*install, "-p", home, VERSIONS[name]], check=True)
            (home / "ready").touch()
    return home / "bin/python"


def run_peer(kept, name, *args):
    """Run the peer's Python with loopback as its only network."""
    offline = ["bwrap", "--dev-bind", "/", "/", "--unshare-net"] if sys.platform == "linux" else []
    command = [*offline, peer_python(kept, name), *map(str, args)]
    done = subprocess.run(command, env=os.environ | QUIET, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def validate_atif(kept, paths):
    script = """
import sys
from harbor.utils.trajectory_validator import TrajectoryValidator
for path in sys.argv[1:]:
    validator = TrajectoryValidator()
    assert validator.validate(path), (path, validator.get_errors())
print(len(sys.argv) - 1)
"""
    assert paths
    assert int(run_peer(kept, "harbor", "-c", script, *paths)) == len(paths)
