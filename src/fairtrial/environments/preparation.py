"""Steps such as migrations, which run at the start of each mining, agent and grading sandbox."""

import dataclasses
import hashlib
import shlex
from collections.abc import Sequence

from fairtrial.files.sandbox_paths import HOME, PROJECT, WORKSPACE
from fairtrial.files.trees import is_inside, text_of
from fairtrial.sandbox.base import Job
from fairtrial.sandbox.disk import Disk
from fairtrial.units import GIB, MIB

_RECORD = ".cache/prepared"
_MAX_RECORD = 64 * MIB
# The pause is for the file system's clock, which may not have moved on since the mark was made.
_BEFORE_AGENT = """\
mkdir -p {home}/.cache; : >{record}; sleep 0.02
{steps}(
    cd {workspace}
    written=$(find . -name .git -prune -o -name node_modules -prune -o -type f -cnewer {record} \\
        -exec sha256sum {{}} +)
    {{ printf '%s\\n' "$written"; git ls-files --deleted | sed 's|^|deleted  ./|'; }} >{record}
) </dev/null >/dev/null 2>&1
exec "$@"
"""
# Whatever differs from the commit by now is ours, and an agent would take it for work in progress.
_CLEAN_STATUS = r"""(
    cd %s; mkdir -p .git/info
    git ls-files -z --modified --deleted | git update-index -z --skip-worktree --stdin
    git -c core.quotePath=false ls-files --others --exclude-standard --directory |
        sed 's/[][*?\\ ]/\\&/g; s|^|/|' >>.git/info/exclude
) </dev/null >/dev/null 2>&1
exec "$@"
"""


def preparation_script(steps: Sequence[str], error_file: str) -> str:
    """Return shell code that runs steps quietly, and keeps the output of any that fails.

    A failure stops nothing: the tests show whether the step was needed.
    """
    output = '"${TMPDIR:-/tmp}/step.log"'
    keep_error = f'mkdir -p "$(dirname {error_file})"; cat {output} >>{error_file}'
    keep_error += f"; echo >>{error_file}"  # A step may fail without a word.
    runs = [f"sh -ec {shlex.quote(step)} >{output} 2>&1 </dev/null" for step in steps]
    return "".join(f"{run} || ({keep_error})\n" for run in runs)


def with_preparation(job: Job, steps: Sequence[str]) -> Job:
    """Return an agent's job with steps put in front, and a record of the files that they change."""
    if not steps:
        return job
    script = _BEFORE_AGENT.format(
        home=HOME,
        record=f"{HOME}/{_RECORD}",
        workspace=WORKSPACE,
        steps=preparation_script(steps, f"{HOME}/.cache/prepare.log"),
    )
    return dataclasses.replace(job, command=["sh", "-c", script, "sh", *job.command])


def with_clean_status(job: Job) -> Job:
    """Return an agent's job that first tells git to overlook the files which we have changed."""
    command = ["sh", "-c", _CLEAN_STATUS % WORKSPACE, "sh", *job.command]
    return dataclasses.replace(job, command=command)


def prepared_files(disk: Disk) -> set[str]:
    """Return the workspace's files that are still as the steps left them: no work of the agent."""
    record = disk.read_written(_RECORD, _MAX_RECORD)
    unchanged = set()
    for line in text_of(record.data if record else b"").splitlines():
        state, separator, path = line.partition("  ./")
        # The agent can rewrite the record, so it must not lead outside the workspace.
        if separator and is_inside(path):
            file = disk.read_written(f"{PROJECT}/{path}", GIB)
            if state == (hashlib.sha256(file.data).hexdigest() if file else "deleted"):
                unchanged.add(path)
    return unchanged
