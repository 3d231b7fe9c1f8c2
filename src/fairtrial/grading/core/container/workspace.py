"""Run tests in an exported container: as root, with the tests themselves run as `dev`."""

import contextlib
import ctypes
import os
import shlex
import shutil
import signal
import stat
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fairtrial.files import trees
from fairtrial.files.sandbox_paths import HOME, RUN_FOLDER, WORKSPACE
from fairtrial.files.trees import Changes, File

# A git repository of our own, outside the workspace, which the image's recipe makes. It knows the
# workspace as it was built by the tag `built`, whatever becomes of the workspace's own .git.
RECORD = "/var/lib/workspace"
GIT = f"git --literal-pathspecs --git-dir={RECORD} --work-tree={WORKSPACE}"

_LEFT_ALONE = (".git", "node_modules")
_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm")
_SET_CHILD_SUBREAPER = 36
_MAX_LOG = 64 << 20


def git(*args: str, stdin: bytes = b"", index: Path | None = None) -> bytes:
    """Run git on our own record, and return its output. `index` is one to read in place of ours."""
    variables = os.environ | ({"GIT_INDEX_FILE": str(index)} if index else {})
    command = [*shlex.split(GIT), *args]
    return subprocess.check_output(command, cwd=WORKSPACE, input=stdin, env=variables)


def git_paths(command: str, *args: str, index: Path | None = None) -> list[str]:
    """Return the paths that a git command lists."""
    return os.fsdecode(git(command, "-z", *args, index=index)).split("\0")[:-1]


def staged_changes() -> dict[str, File | None]:
    """Return the changes that are staged in our own record."""
    paths = git_paths("diff", "--cached", "--name-only", "--no-renames", "built")
    return {path: trees.read_file(Path(WORKSPACE), path) for path in paths}


def installed_paths() -> set[str]:
    """Return the files that the image's build made and git ignores."""
    return set(os.fsdecode(Path(RECORD, "ignored").read_bytes()).split("\0"))


def take_changes() -> dict[str, File | None]:
    """Return the changes that are staged in our own record, and undo them in the workspace."""
    changes = staged_changes()
    git("read-tree", "--reset", "-u", "built")
    return changes


def remove_ignored_files() -> list[str]:
    """Remove new files that git ignores, and return the installed files that have been changed."""
    installed = installed_paths()
    built = Path(RECORD, "ignored").stat().st_mtime + 1
    now = time.time()
    changed = []
    for path in git_paths("ls-files", "--others"):
        if path not in installed:
            _remove(Path(WORKSPACE, path))
        elif built < Path(WORKSPACE, path).lstat().st_mtime <= now:
            changed.append(path)
    return changed


def _files(root: str) -> Iterator[str]:
    for entry in list(os.scandir(root)):
        if entry.name not in _LEFT_ALONE:
            if entry.is_dir(follow_symlinks=False):
                yield from _files(entry.path)
            yield entry.path


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _replace(path: str, file: File) -> None:
    """Write a file in the home folder, removing whatever is in its way."""
    for folder in (Path(HOME, parent) for parent in trees.parents(path)):
        if folder.is_symlink() or not folder.is_dir():
            _remove(folder)
            folder.mkdir()
    _remove(Path(HOME, path))
    trees.write_file(Path(HOME, path), file)


def _restore(clean: Path, live: Path, since: int) -> None:
    """Undo all that has happened in a folder, copying only what has changed."""
    shutil.copymode(clean, live)
    for name in {*os.listdir(clean), *os.listdir(live)}:
        old = trees.lstat_beneath(clean, name)
        new = trees.lstat_beneath(live, name)
        if old and new and stat.S_ISDIR(old.st_mode) and stat.S_ISDIR(new.st_mode):
            _restore(clean / name, live / name, since)
        elif not (old and new and old.st_mtime_ns == new.st_mtime_ns and new.st_ctime_ns <= since):
            _remove(live / name)
            if old and stat.S_ISDIR(old.st_mode):
                shutil.copytree(clean / name, live / name, symlinks=True)
            elif old:
                shutil.copy2(clean / name, live / name, follow_symlinks=False)


class HomeFolder:
    """The home folder, which is reset for every run so that none sees another's output."""

    def __init__(self) -> None:
        self.clean_workspace = Path(tempfile.mkdtemp(), "clean")
        self._clean_home = Path(tempfile.mkdtemp(), "home")
        ignore = shutil.ignore_patterns(*_LEFT_ALONE)
        shutil.copytree(WORKSPACE, self.clean_workspace, symlinks=True, ignore=ignore)
        subprocess.run(["cp", "-a", HOME, self._clean_home], check=True)
        self._reset_at = time.time_ns()
        # Daemons that the tests leave become our children, and so can be ended.
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def reset(self, changes: Changes) -> None:
        """Put the folder back as it was built, and apply changes that are relative to it."""
        _restore(self._clean_home, Path(HOME), self._reset_at)
        for leftover in (path for folder in _TEMPORARY for path in Path(folder).glob("*")):
            if leftover.lstat().st_uid != 0:
                _remove(leftover)
        _remove(Path(HOME, RUN_FOLDER))
        for path, file in changes.items():
            if not file and trees.read_file(Path(HOME), path):
                _remove(Path(HOME, path))
        for path, file in changes.items():
            if file:
                _replace(path, file)
        Path(HOME, RUN_FOLDER).mkdir(parents=True, exist_ok=True)
        subprocess.run(["chown", "-Rh", "--from=root", "dev:", HOME], check=True)
        self._reset_at = time.time_ns()


class FinishedCommand:
    """Runs a command as `dev`, and then holds its output for a report reader."""

    def __init__(
        self, command: Sequence[str], variables: Mapping[str, str], folder: str, timeout: float
    ) -> None:
        # File times are coarse, and a report that came with the patch must look older.
        self.started = time.time_ns()
        time.sleep(0.05)
        self.exit_code: int | None = None
        with tempfile.TemporaryFile() as output:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.exit_code = subprocess.run(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    cwd=folder,
                    env={**os.environ, **variables},
                    user="dev",
                    group="dev",
                    extra_groups=[],
                    start_new_session=True,
                    timeout=timeout,
                ).returncode
            _end_children()
            output.seek(max(0, output.seek(0, os.SEEK_END) - _MAX_LOG))
            self.log = trees.text_of(output.read())

    def read(self, path: str) -> bytes:
        file = trees.read_file(Path(HOME), path)
        return file.data if file and file.mode != trees.SYMLINK else b""

    def written(self) -> Sequence[str]:
        new = (path for path in _files(HOME) if os.lstat(path).st_ctime_ns > self.started)
        return [os.path.relpath(p, HOME) for p in new if os.path.isfile(p) and os.path.getsize(p)]


def _end_children() -> None:
    """Kill this process's children, and the orphans that it then inherits."""
    while True:
        children = []
        for path in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                _, parent_id, *_ = path.read_bytes().rpartition(b")")[2].split()
                if int(parent_id) == os.getpid():
                    children.append(int(path.parent.name))
        if not children:
            return
        for child in children:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
