"""Call git, read history, and make and apply patches. Nothing writes to the user's repository."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

from fairtrial.errors import Cancelled, FairtrialError
from fairtrial.files.lfs import (
    FETCH_ADVICE,
    MAX_POINTER_SIZE,
    Pointer,
    describe_missing,
    parse_pointer,
    pointer_to,
)
from fairtrial.files.trees import Changes, File, Tree, is_inside, read_file, write_file

SUBMODULE = 0o160000
_BLOBS_PER_CALL = 1000
_MAX_PATH_CHARACTERS = 100_000
_BARE_PATCH = ("-p", "-U0", "--full-index")
_COMMIT_LINE = re.compile(rb"^([0-9a-f]{40,64})\n", re.M)
_UNCONFIGURED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class GitError(FairtrialError):
    """git refused a command. The cause is its own message."""


def git(
    folder: Path, *args: str, stdin: bytes = b"", variables: Mapping[str, str] | None = None
) -> bytes:
    """Run git in a folder and return its output, raising GitError if it fails."""
    # Inherited GIT_* variables can point a command at another repository.
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(("GIT_CONFIG", "GIT_EXEC", "GIT_SSL"))
    }
    env |= {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
    env |= {"GIT_LITERAL_PATHSPECS": "1", **(variables or {})}
    command = ["git", "-C", str(folder), *args]
    try:
        process = subprocess.run(command, input=stdin, env=env, capture_output=True)
    except FileNotFoundError:
        raise FairtrialError("git is not installed", "Install git and try again.") from None
    if process.returncode == -signal.SIGINT:
        raise Cancelled
    if process.returncode:
        raise GitError(process.stderr.decode(errors="replace").strip() or f"git {args[0]} failed")
    return process.stdout


def private_git(folder: Path, *args: str, stdin: bytes = b"", **variables: str) -> bytes:
    """Run git in a folder of our own, where the user's configuration must not apply."""
    return git(folder, *args, stdin=stdin, variables=_UNCONFIGURED | variables)


@dataclass(frozen=True)
class Commit:
    """A commit. `author` is an email address, and `date` is when it was committed."""

    id: str
    parents: tuple[str, ...]
    author: str
    date: datetime
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0].strip()


class Entry(NamedTuple):
    """A file in a commit: its mode, and the id of its content."""

    mode: int
    object: str


class Repository:
    """A git repository that is only read."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._lfs_pointers: dict[str, dict[str, Pointer]] = {}

    @classmethod
    def containing(cls, folder: Path) -> Self:
        """Return the repository that a folder is in."""
        try:
            top = git(folder, "rev-parse", "--show-toplevel")
        except GitError as error:
            if "dubious ownership" in error.cause:
                raise
            cause = f"{folder.absolute()} is not inside a git repository"
            fix = "Change to your repository's folder, or try `fairtrial demo`."
            raise FairtrialError(cause, fix) from None
        return cls(Path(os.fsdecode(top.removesuffix(b"\n"))))

    def text(self, *args: str) -> str:
        """Run git here and return its output as stripped text."""
        return git(self.root, *args).decode(errors="replace").strip()

    def text_or_none(self, *args: str) -> str | None:
        """Run git here and return its output, or None if it fails or prints nothing."""
        try:
            return self.text(*args) or None
        except GitError:
            return None

    def resolve(self, revision: str) -> str | None:
        """Return the id of the commit that a revision names, if there is one."""
        commit = revision + "^{commit}"
        return self.text_or_none("rev-parse", "-q", "--verify", "--end-of-options", commit)

    @property
    def is_shallow(self) -> bool:
        return self.text("rev-parse", "--is-shallow-repository") == "true"

    @cached_property
    def remote(self) -> str | None:
        return self.text_or_none("config", "--get", "remote.origin.url")

    @cached_property
    def name(self) -> str:
        """A short name for the repository, the same in every clone that has a remote."""
        remote = (self.remote or "").rstrip("/").removesuffix(".git")
        for location in (remote, self.root.name):
            last = re.sub(r"[^A-Za-z0-9._-]+", "-", re.split("[/:]", location)[-1]).strip("._-")
            if last and (last != "repo" or location == self.root.name):
                return last[:40]
        return "repository"

    def log(self, *args: str) -> list[Commit]:
        """Return the commits that `git log` lists for these arguments."""
        layout = "--format=%H%x00%P%x00%ae%x00%ct%x00%B"
        options = ("-z", "--no-show-signature", "--encoding=UTF-8", layout)
        output = git(self.root, "-c", "log.follow=false", "log", *options, *args)
        commits = []
        for id, parents, author, timestamp, message in _records(output, fields=5):
            date = datetime.fromtimestamp(int(timestamp), UTC)
            author_text = author.decode(errors="replace")
            text = message.decode(errors="replace").strip()
            parent_ids = tuple(parents.decode().split())
            commits.append(Commit(id.decode(), parent_ids, author_text, date, text))
        return commits

    def entries(self, commit: str) -> dict[str, Entry]:
        """Return every file of a commit, by path."""
        entries = {}
        for [row] in _records(git(self.root, "ls-tree", "-rz", "--full-tree", commit)):
            header, _, path = row.partition(b"\t")
            mode, _, object_id = header.split()
            entries[os.fsdecode(path)] = Entry(int(mode, 8), object_id.decode())
        return entries

    def changed_entries(self, base: str, commit: str) -> dict[str, Entry | None]:
        """Return the new entry of each path that differs from `base`, or None if deleted."""
        output = git(self.root, "diff-tree", "-r", "-z", "--no-renames", base, commit)
        entries = {}
        for header, path in _records(output, fields=2):
            _, mode, _, object_id, _ = header.decode().split()
            entries[os.fsdecode(path)] = Entry(int(mode, 8), object_id) if int(mode) else None
        return entries

    def blobs(self, objects: Sequence[str]) -> Iterator[bytes]:
        """Yield the content of each object, in order."""
        for start in range(0, len(objects), _BLOBS_PER_CALL):
            batch = objects[start : start + _BLOBS_PER_CALL]
            data = git(self.root, "cat-file", "--batch", stdin="\n".join([*batch, ""]).encode())
            offset = 0
            for name in batch:
                body = data.index(b"\n", offset) + 1
                size = data[offset:body].split()[-1]
                if not size.isdigit():
                    raise GitError(f"object {name} is missing from {self.root}", "Run `git fetch`.")
                offset = body + int(size) + 1
                yield data[body : offset - 1]

    def read_changes(self, changed: Mapping[str, Entry | None]) -> dict[str, File | None]:
        """Read the contents of changed entries, from Git LFS too, leaving out submodules."""
        files: dict[str, File | None] = {path: None for path in changed if not changed[path]}
        present = {path: new for path, new in changed.items() if new and new.mode != SUBMODULE}
        contents = self.blobs([entry.object for entry in present.values()])
        for (path, entry), data in zip(present.items(), contents, strict=True):
            files[path] = File(self.with_lfs_content(data), entry.mode)
        return files

    @cached_property
    def lfs_store(self) -> Path:
        """The folder in which Git LFS keeps the content that this clone has fetched."""
        git_folder = self.root / self.text("rev-parse", "--git-common-dir")
        storage = self.text_or_none("config", "--type=path", "--get", "lfs.storage")
        return git_folder / (storage or "lfs") / "objects"

    def lfs_pointers(self, commit: str) -> dict[str, Pointer]:
        """Return the files of a commit that are kept in Git LFS, by path."""
        if commit not in self._lfs_pointers:
            attributes, small = [], {}
            for [row] in _records(git(self.root, "ls-tree", "-rlz", "--full-tree", commit)):
                header, _, path = row.partition(b"\t")
                _, kind, object_id, size = header.decode().split()
                if kind == "blob" and os.path.basename(path) == b".gitattributes":
                    attributes.append(object_id)
                elif size.isdigit() and int(size) < MAX_POINTER_SIZE:
                    small[os.fsdecode(path)] = object_id
            pointers = {}
            if self.lfs_store.is_dir() or b"filter=lfs" in b"".join(self.blobs(attributes)):
                for name, data in zip(small, self.blobs(list(small.values())), strict=True):
                    if pointer := parse_pointer(data):
                        pointers[name] = pointer
            self._lfs_pointers[commit] = pointers
        return self._lfs_pointers[commit]

    def with_lfs_content(self, data: bytes) -> bytes:
        """Return the content that a Git LFS pointer names, if it is here, or else the data."""
        pointer = parse_pointer(data)
        if not pointer or not pointer.is_in(self.lfs_store):
            return data
        path = pointer.path_in(self.lfs_store)
        content = path.read_bytes()
        if pointer_to(content) != pointer:
            raise GitError("this Git LFS object is damaged", f"Delete it. {FETCH_ADVICE}", path)
        return content

    def existing(self, commits: Iterable[str]) -> set[str]:
        """Return those of these commits that the clone has."""
        names = "".join(f"{commit}\n" for commit in commits).encode()
        output = git(self.root, "cat-file", "--batch-check", stdin=names) if names else b""
        rows = [line.split() for line in output.decode().splitlines()]
        return {row[0] for row in rows if row[1] == "commit"}

    def holds_text(self, commit: str, text: str) -> bool:
        """Return whether any file of a commit holds some text."""
        return bool(self.text_or_none("grep", "-l", "-F", "-e", text, commit, "--"))

    def is_ancestor(self, earlier: str, later: str) -> bool:
        """Return whether a commit is in the history of another, or is that commit."""
        return self.text_or_none("merge-base", earlier, later) == earlier

    def diff(self, base: str, commit: str, *, find_renames: bool = False) -> bytes:
        """Return the lines that differ between two commits, as a patch with no context."""
        renames = "--find-renames" if find_renames else "--no-renames"
        return git(self.root, "diff-tree", *_BARE_PATCH, renames, base, commit)

    def patches(self, paths: Sequence[str], limit: int) -> Iterator[tuple[str, bytes]]:
        """Yield the id and the patch of each recent commit to some files, newest first.

        A merge is compared with its first parent. The first commit is left out.
        """
        if not paths:
            return
        # Where the files are too many for a command line, all files are read.
        names = paths if sum(map(len, paths)) < _MAX_PATH_CHARACTERS else []
        options = ("--full-history", "--topo-order", "--min-parents=1", f"--max-count={limit}")
        commits = self.log(*options, "HEAD", "--", *names)
        pairs = "".join(f"{commit.id} {commit.parents[0]}\n" for commit in commits).encode()
        command = ("diff-tree", "--stdin", *_BARE_PATCH, "--no-renames", "--", *names)
        _, *parts = _COMMIT_LINE.split(git(self.root, *command, stdin=pairs))
        yield from zip(map(bytes.decode, parts[::2]), parts[1::2], strict=True)

    def describe(self, commit: str) -> tuple[str, int] | None:
        """Return the nearest version tag at or before a commit, and the commits since."""
        options = ("--tags", "--long", "--match", "*[0-9]*")
        description = self.text_or_none("describe", *options, commit)
        if not description:
            return None
        tag, distance, _ = description.rsplit("-", 2)
        return tag, int(distance)

    def pack(self, commit: str, excluded: str | None, destination: Path) -> None:
        """Copy the objects reachable from `commit`, and not `excluded`, to another repository."""
        revisions = f"{commit}\n" + (f"^{excluded}\n" if excluded else "")
        # A clone may lack old files, and a task needs only those of its own commit.
        options = ("--revs", "-q", "--delta-base-offset", "--missing=allow-any")
        # Given a path, pack-objects would put its temporary files in the user's repository.
        data = git(self.root, "pack-objects", *options, "--stdout", stdin=revisions.encode())
        private_git(destination, "index-pack", "--stdin", stdin=data)


def _records(output: bytes, fields: int = 1) -> Iterator[list[bytes]]:
    """Split git's NUL-terminated output into records of so many fields."""
    values = output.split(b"\0")
    return (values[start : start + fields] for start in range(0, len(values) - fields, fields))


@contextmanager
def _scratch_repository() -> Iterator[Path]:
    """Make a temporary repository that converts nothing, whatever .gitattributes says."""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        for folder in ("objects", "refs", "info"):
            (root / ".git" / folder).mkdir(parents=True)
        (root / ".git/HEAD").write_text("ref: refs/heads/main\n")
        (root / ".git/info/attributes").write_text("* -text -filter -ident -working-tree-encoding")
        yield root


def _import_commit(branch: str, files: Iterable[tuple[str, File | None]]) -> Iterator[bytes]:
    """Yield the `git fast-import` commands that commit these files to a branch."""
    yield b"commit refs/heads/%s\ncommitter a <a> 0 +0000\ndata 0\n" % branch.encode()
    for path, file in files:
        if file:
            quoted = b"".join(b"\\%03o" % byte for byte in os.fsencode(path))
            yield b'M %o inline "%s"\ndata %d\n' % (file.mode, quoted, len(file.data))
            yield file.data + b"\n"


def make_patch(base: Tree, changes: Changes) -> bytes:
    """Return a patch that `git apply` accepts, and `apply_patch` turns back into these changes."""
    if not changes:
        return b""
    before = _import_commit("a", ((path, base.get(path)) for path in changes))
    stream = b"".join([*before, *_import_commit("b", changes.items())])
    with _scratch_repository() as root:
        # One pack spares a further process, and nothing here needs to reach the disk.
        options = ("-c", "fastimport.unpackLimit=0", "-c", "core.fsync=none")
        private_git(root, *options, "fast-import", "--quiet", stdin=stream)
        return private_git(root, "diff-tree", "-p", "--binary", "--no-renames", "a", "b")


def apply_patch(base: Tree, patch: bytes) -> dict[str, File | None]:
    """Return the files that a patch changes, with None for those that it deletes."""
    if not patch.strip():
        return {}
    with _scratch_repository() as root:
        paths = set()
        # A rename names its old path only when the patch is read backwards.
        directions = [[], ["-R"]] if b"\nrename from " in patch else [[]]
        for direction in directions:
            rows = private_git(root, "apply", *direction, "--numstat", "-z", stdin=patch)
            paths |= {os.fsdecode(row.split(b"\t", 2)[2]) for [row] in _records(rows)}
        if outside := [path for path in paths if not is_inside(path) or path.startswith(".git/")]:
            raise GitError(f"the patch writes outside the repository: {outside[0]}")
        absent = []
        for path in paths:
            if file := base.get(path):
                if parse_pointer(file.data):
                    absent.append(path)
                elif b"\n-oid sha256:" in patch:
                    file = _as_patched(file, patch)
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                write_file(root / path, file)
        try:
            private_git(root, "apply", "--whitespace=nowarn", stdin=patch)
        except GitError:
            if not absent:
                raise
            raise GitError(f"{describe_missing(sorted(absent))}. {FETCH_ADVICE}") from None
        return {path: read_file(root, path) for path in sorted(paths)}


def _as_patched(file: File, patch: bytes) -> File:
    """Return a file's LFS pointer if the patch was made without the content, or else the file."""
    pointer = pointer_to(file.data)
    is_of_pointer = f"\n-oid sha256:{pointer.sha256}".encode() in patch
    return File(pointer.text, file.mode) if is_of_pointer else file
