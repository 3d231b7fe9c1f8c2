"""Write instances, with their images' recipes, and predictions for version 5 of SWE-bench."""

import base64
import gzip
import io
import json
import shlex
import tarfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.exchange.portable import (
    GRADER_PYTHON,
    PortableTask,
    grader_files,
    write_files,
)
from fairtrial.features.exchange.writers.runs import ExportedRun, file_names, patch_warnings
from fairtrial.files.json_access import Json
from fairtrial.files.trees import EXECUTABLE, File, write_file
from fairtrial.grading.core.container.main import one_line
from fairtrial.output.warnings import CodedWarning
from fairtrial.records.base import digest
from fairtrial.sandbox.base import SYSTEM_PATH

# Only the grader's own lines stand between the markers, never what the tests print.
_EVAL_SCRIPT = """\
#!/bin/bash
set -uxo pipefail
set +x
export PATH={path}
# The code under test runs as another user, who owns the project's PATH but not the reference.
chmod go-rwx "$0"
grader=$(mktemp -d)
base64 -d <<'END' | tar -xz -C "$grader"
{payload}END
(
set -e
{stage}
{python} "$grader" --all
)
[ -f "$grader/reward" ] || {{ echo '>>>>> Tests Errored'; exit 1; }}
echo '>>>>> Start Test Output'
cat "$grader/results"
echo '>>>>> End Test Output'
"""


def write_instance(portable: PortableTask, folder: Path, repository: str) -> Json:
    """Write the image's recipe beneath `folder`, and return the instance."""
    task = portable.task
    try:
        patch = (task.fix or b"").decode()
        test_patch = task.tests.decode()
    except UnicodeDecodeError:
        raise FairtrialError("one of its patches is not UTF-8, which JSON cannot hold") from None
    write_files(folder / "images" / task.id, portable.image)
    payload = base64.encodebytes(_tar_gz(grader_files(portable.plan))).decode()
    recipe = sorted(item for item in portable.image.items() if not item[0].endswith(".gz"))
    return {
        "instance_id": task.id,
        "repo": repository,
        "base_commit": task.facts.base,
        "environment_setup_commit": task.facts.base,
        "version": task.facts.environment.version or "0",
        "created_at": task.facts.date.isoformat(),
        "problem_statement": task.prompt,
        "hints_text": "",
        "patch": patch,
        "test_patch": test_patch,
        "FAIL_TO_PASS": [one_line(test) for test in portable.plan.targets],
        "PASS_TO_PASS": [one_line(test) for test in portable.plan.others],
        # The harness pulls an image that it lacks, so no stranger may own this name.
        "image": f"localhost/sweb.eval:{task.id}-{digest(task.facts.base, recipe)[:12]}",
        "eval_type": "pass_and_fail",
        # For every language: this parser keeps the spaces in a test's name, and knows of skips.
        "log_parser": "parse_log_gotest",
        "eval_script": _EVAL_SCRIPT.format(
            path=SYSTEM_PATH, payload=payload, stage=portable.stage, python=GRADER_PYTHON
        ),
    }


def write_index(instances: Sequence[Json], folder: Path) -> None:
    """Write the file of instances, and a script that builds their images."""
    script = '#!/bin/sh\nset -e\ncd "$(dirname "$0")"\n'
    for instance in instances:
        arguments = shlex.join(["-t", instance["image"], f"images/{instance['instance_id']}"])
        script += f'"${{ENGINE:-docker}}" build "$@" {arguments}\n'
    rows = "".join(json.dumps(row) + "\n" for row in instances)
    write_file(folder / "instances.jsonl", File(rows.encode()))
    write_file(folder / "build-images.sh", File(script.encode(), EXECUTABLE))


def write_predictions(run: ExportedRun, folder: Path) -> list[CodedWarning]:
    """Write a file for each arm and repeat, since SWE-bench keeps only an instance's last row."""
    for arm, name in file_names(run.arms).items():
        for trial in run.arms[arm]:
            row = {
                "instance_id": trial.attempt.task,
                "model_name_or_path": name,  # It becomes the name of a folder and of a container.
                "model_patch": trial.patch_text,
            }
            with open(folder / f"{name}.{trial.attempt.trial}.jsonl", "a") as stream:
                print(json.dumps(row), file=stream)
    return list(patch_warnings(run))


def _tar_gz(files: Mapping[str, File]) -> bytes:
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w") as archive:
        for path, file in files.items():
            entry = tarfile.TarInfo(path)
            entry.size = len(file.data)
            archive.addfile(entry, io.BytesIO(file.data))
    return gzip.compress(stream.getvalue(), mtime=0)
