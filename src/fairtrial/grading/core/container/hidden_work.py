"""Stage the agent's work that .gitignore hides, in an exported container.

The image holds a copy of this, because Harbor collects a patch before it brings in the grader.
"""

import functools
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from fairtrial.files import trees
from fairtrial.files.sandbox_paths import WORKSPACE
from fairtrial.files.trees import File
from fairtrial.grading.core.container import workspace
from fairtrial.grading.core.container.workspace import git, git_paths
from fairtrial.grading.core.ignored_work import MAX_FILE, TOOL_MARKERS, sort_hidden_files


class _BuiltTree:
    """The workspace as the image's build left it."""

    def __init__(self) -> None:
        self.paths: Sequence[str] = sorted(git_paths("ls-tree", "-r", "--name-only", "built"))
        self._known = set(self.paths)

    def get(self, path: str) -> File | None:
        return File(git("show", f"built:{path}")) if path in self._known else None


def main(_folder: str) -> None:
    """Stage the hidden files that are work, once all the rest has been staged."""
    root = Path(WORKSPACE)
    hidden = _hidden_files(root)
    if not hidden:
        return
    forced = hidden.keys() & _staged_by_agent(root)
    read = functools.partial(trees.read_file, root)
    work = workspace.staged_changes() | {path: read(path) for path in forced}
    unstaged = {path: hidden[path] for path in hidden.keys() - forced}
    paths = [*forced, *sort_hidden_files(unstaged, read, _BuiltTree(), work).work]
    git("update-index", "--add", "-z", "--stdin", stdin=b"\0".join(map(os.fsencode, paths)))


def _hidden_files(root: Path) -> dict[str, str]:
    """Return each new file that the project ignores, with its outermost ignored path."""

    @functools.cache
    def is_tool_output(folder: str) -> bool:
        return any(trees.lstat_beneath(root, f"{folder}/{name}") for name in TOOL_MARKERS)

    statuses = git_paths("status", "--porcelain", "--no-renames", "--ignored=matching")
    ignored = {line[3:].rstrip("/") for line in statuses if line.startswith("!!")}
    new = git_paths("ls-files", "--others", f"--exclude-from={workspace.RECORD}/info/exclude")
    hidden = {}
    for path in set(new) - workspace.installed_paths():
        folders = trees.parents(path)
        # git lists a repository inside the workspace as a folder.
        is_small_file = not path.endswith("/") and (root / path).lstat().st_size <= MAX_FILE
        if is_small_file and not any(map(is_tool_output, folders)):
            hidden[path] = next((folder for folder in folders if folder in ignored), path)
    return hidden


def _staged_by_agent(root: Path) -> list[str]:
    """Return the paths in the workspace's own index. Nothing else of its .git is used."""
    status = trees.lstat_beneath(root, ".git/index")
    if not (status and status.st_size and (root / ".git/index").is_file()):
        return []
    try:
        return git_paths("ls-files", index=root / ".git/index")
    except subprocess.CalledProcessError:
        return []
