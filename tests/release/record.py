"""A script that records a release's public surface under `recorded/NAME`.

Run it from the project's folder, with the Python of an environment that has that release:

    PYTHONPATH=tests RELEASE_VENV/bin/python -m release.record 157d941

It needs what the tests need: git, bubblewrap and a package index. Record again only to cover more
of the same release, never from newer code to make a test pass. `task/` is written by hand.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from release import scenarios, surface
from release.scenarios import RECORDED, SCENARIOS, Session

# The steps whose values are the same on every machine, with the keys to keep, or None for all.
REPEATABLE = {
    "tables": dict.fromkeys(["report", "compare", "gate passes", "gate fails", "leaderboard"]),
    "stored": dict.fromkeys(
        ["report", "compare", "gate", "trials list", "replay --verify-only", "tasks", "plan"]
    ),
    "whole_flow": {"mine": None},
    "resumed": {
        "mine again": ["new", "tasks"],
        "run": ["run", "ran", "remaining"],
        "run that stops early": ["ran", "remaining", "halt", "stopped_early"],
    },
}


def describe_step(scenario, name, step):
    """Return what is pinned of a step: its exit code, its key paths, and any repeatable values."""
    document = step["document"]
    described = {"keys": surface.key_types(document)}
    if "exit" in step and name != "doctor":  # Its exit code speaks of the machine.
        described["exit"] = step["exit"]
    if name in REPEATABLE.get(scenario, ()):
        keys = REPEATABLE[scenario][name] or document
        described["values"] = surface.values({key: document[key] for key in keys})
    elif (scenario, name) == ("python_project", "mine"):
        keys = ("id", "base", "commit", "category", "targets", "prompt")
        described["values"] = {"tasks": [{k: task[k] for k in keys} for task in document["tasks"]]}
    elif (scenario, name) == ("resumed", "manifest.yaml"):
        described["values"] = [_identity(manifest) for manifest in document]
    return described


def _identity(manifest):
    """Return the hashes in a manifest, and its settings with their defaults filled in."""
    contract = manifest["contract"]
    return {
        "contract": {key: contract[key] for key in ("trials", "seed", "bar", "stop_early")},
        "arms": {
            name: {key: arm[key] for key in ("settings", "config_hash", "contents")}
            for name, arm in manifest["arms"].items()
        },
        "suite": {key: manifest["suite"][key] for key in ("hash", "grading_envelope", "tasks")},
    }


def _as_lines(value, depth, indent=""):
    """Return JSON that has a line for each entry down to a depth, to keep the files short."""
    if not (depth and value and isinstance(value, dict)):
        return json.dumps(value)
    inner = indent + " "
    lines = [f"{inner}{json.dumps(k)}: {_as_lines(v, depth - 1, inner)}" for k, v in value.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def record(folder, scratch):
    """Write every record into a folder."""

    def save(name, data, depth):
        (folder / f"{name}.json").write_text(_as_lines(data, depth) + "\n")

    if not (folder / "task").exists():
        shutil.copytree(RECORDED / "task", folder / "task")
    session = Session(scratch / "unfinished")
    if not (folder / "unfinished.zip").exists():
        state = scenarios.start_unfinished_run(session)
        shutil.make_archive(folder / "unfinished", "zip", state)
    save("commands", surface.describe_commands(), 3)
    save("config", surface.describe_config(json.loads(session.command("schema").stdout)), 2)
    save("api", surface.describe_api(), 3)
    for scenario, play in SCENARIOS.items():
        play(session := Session(scratch / scenario, folder))
        steps = {name: describe_step(scenario, name, step) for name, step in session.steps.items()}
        save(scenario, steps, 3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        record(RECORDED.with_name(sys.argv[1]), Path(temporary))
