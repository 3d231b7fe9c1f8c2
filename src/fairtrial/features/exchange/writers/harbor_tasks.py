"""Write a task as a Harbor task. The agent's work reaches a separate verifier as a patch."""

import json
import math
import re
from collections.abc import Mapping
from pathlib import Path

from fairtrial.features.exchange.portable.task import PortableTask, write_files
from fairtrial.files.sandbox_paths import WORKSPACE
from fairtrial.files.trees import EXECUTABLE, File
from fairtrial.grading.core.container.workspace import GIT, RECORD
from fairtrial.records.envelope import Envelope
from fairtrial.sandbox.base import SYSTEM_PATH
from fairtrial.units import MIB

_PATCH = f"{RECORD}/changes.patch"

_TEST_SCRIPT = """\
#!/bin/bash
# Any failure here is the grader's own, and leaves no reward.
set -e
export PATH={path}
trap 'rm -rf /logs/verifier/reward.*' EXIT
# The code under test runs as another user, who owns the project's PATH but not the reference.
chmod 700 /tests
cd {workspace}
[ -f {patch} ] || {{ echo "No grade: the agent's work was not collected."; exit 1; }}
[ ! -s {patch} ] || {git} apply --whitespace=nowarn {patch}
{stage}
{python} /tests/grader
trap - EXIT
rm -rf /logs/verifier/reward.* /logs/verifier/grade.json
cp /tests/grader/grade.json /logs/verifier/grade.json
cp /tests/grader/reward /logs/verifier/reward.txt
"""
_SOLVE_SCRIPT = f"""\
#!/bin/bash
set -e
cd {WORKSPACE}
{GIT} apply --whitespace=nowarn /solution/fix.patch
"""


def write_task(portable: PortableTask, folder: Path, agent: Envelope, grading: Envelope) -> None:
    """Write a task's folder, with the resource limits of its agent and of its grading."""
    task = portable.task
    test = _TEST_SCRIPT.format(
        path=SYSTEM_PATH,
        workspace=WORKSPACE,
        patch=_PATCH,
        git=GIT,
        stage=portable.stage,
        python=portable.python,
    )
    # Harbor drops a first line such as "# Fix canary deploy", unless a blank one comes before it.
    blank_line = "\n" if re.match(r"(?i)(#|<!--).*canary", task.prompt) else ""
    files = {
        "task.toml": File(_toml(_task_config(portable, agent, grading)).encode(errors="replace")),
        "instruction.md": File(f"{blank_line}{task.prompt}\n".encode()),
        "tests/test.sh": File(test.encode(errors="surrogateescape"), EXECUTABLE),
    }
    if task.fix:
        files["solution/solve.sh"] = File(_SOLVE_SCRIPT.encode(), EXECUTABLE)
        files["solution/fix.patch"] = File(task.fix)
    write_files(folder, files)
    write_files(folder / "environment", portable.image)
    write_files(folder / "tests/grader", portable.grader)


def _task_config(
    portable: PortableTask, agent: Envelope, grading: Envelope
) -> dict[str, Mapping[str, object]]:
    """Return task.toml's tables. With no [task], Harbor names it by its folder, our task id."""
    task = portable.task
    metadata_keys = {"title", "repository", "commit", "base", "date", "category"}
    metadata = task.facts.model_dump(mode="json", include=metadata_keys, exclude_none=True)
    metadata["fairtrial_hash"] = task.hash
    metadata["cpus_floor"] = agent.cpus.floor
    metadata["memory_floor_mb"] = math.ceil(agent.memory.floor / MIB)
    collect = (
        f"set -e\nexport PATH={SYSTEM_PATH}\n{portable.stage}\n"
        f"{GIT} diff --cached --binary --no-renames built >{_PATCH}.part\n"
        f"mv {_PATCH}.part {_PATCH}"
    )
    return {
        "": {"schema_version": "1.4", "artifacts": [_PATCH]},
        "[metadata]": metadata,
        "[agent]": {"user": "dev", "timeout_sec": agent.timeout},
        "[environment]": _resources(agent),
        "[verifier]": {
            "environment_mode": "separate",
            "user": "root",
            "timeout_sec": portable.seconds,
        },
        "[verifier.environment]": _resources(grading) | {"network_mode": "no-network"},
        "[[verifier.collect]]": {"command": collect, "user": "root", "timeout_sec": 300},
    }


def _resources(envelope: Envelope) -> dict[str, object]:
    """Return one number for each resource, which Harbor's Docker enforces as a ceiling."""
    return {
        "build_timeout_sec": 3600,
        "cpus": envelope.cpus.ceiling or envelope.cpus.floor,
        "memory_mb": math.ceil((envelope.memory.ceiling or envelope.memory.floor) / MIB),
        "storage_mb": math.ceil(envelope.disk / MIB),
    }


def _toml(tables: Mapping[str, Mapping[str, object]]) -> str:
    """Return TOML, whose strings, numbers and lists are JSON's, except that DEL is escaped."""
    lines = []
    for heading, table in tables.items():
        values = (f"{key} = {json.dumps(v, ensure_ascii=False)}" for key, v in table.items())
        lines += [heading, *values, ""]
    return "\n".join(lines).lstrip().replace("\x7f", "\\u007f")
