"""The one way to call git. Nothing here writes to the user's repository."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from fairtrial.errors import Cancelled, FairtrialError
from fairtrial.files.trees import Changes, File, Tree, is_inside, read_file, write_file

SUBMODULE = 0o160000
_UNCONFIGURED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class GitError(FairtrialError):
    pass


def git(
    folder: Path, *args: str, stdin: bytes = b"", variables: Mapping[str, str] | None = None
) -> bytes:
    # Inherited GIT_* variables can point a command at another repository.
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(("GIT_CONFIG", "GIT_EXEC", "GIT_SSL"))
    }
    env |= {"LC_ALL": "C", "GIT_OPTIONAL_LOCKS": "0", "GIT_TERMINAL_PROMPT": "0"}
    env |= {"GIT_LITERAL_PATHSPECS": "1", **(variables or {})}
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), *args], input=stdin, env=env, capture_output=True
        )
    except FileNotFoundError:
        raise FairtrialError("git is not installed", "Install git and try again.") from None
    if done.returncode == -2:
        raise Cancelled
    if done.returncode:
        raise GitError(done.stderr.decode(errors="replace").strip() or f"git {args[0]} failed")
    return done.stdout


def private_git(folder: Path, *args: str, stdin: bytes = b"", **variables: str) -> bytes:
    """git in a folder of our own, where the user's configuration must not apply."""
    return git(folder, *args, stdin=stdin, variables=_UNCONFIGURED | variables)


@dataclass(frozen=True)
class Commit:
    id: str
    parents: tuple[str, ...]
    author: str
    date: datetime
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0].strip()


class Entry(NamedTuple):
    mode: int
    object: str


class Repository:
    def __init__(self, root: Path) -> None:
        self.root = root

    @classmethod
    def containing(cls, folder: Path) -> Repository:
        try:
            top = git(folder, "rev-parse", "--show-toplevel")
        except GitError as error:
            if "dubious ownership" in error.cause:
                raise
            raise FairtrialError(
                f"{folder.absolute()} is not inside a git repository",
                "Change to your repository's folder, or try `fairtrial demo`.",
            ) from None
        return cls(Path(os.fsdecode(top.removesuffix(b"\n"))))

    def text(self, *args: str) -> str:
        return git(self.root, *args).decode(errors="replace").strip()

    def maybe(self, *args: str) -> str | None:
        try:
            return self.text(*args) or None
        except GitError:
            return None

    def resolve(self, revision: str) -> str | None:
        return self.maybe("rev-parse", "-q", "--verify", "--end-of-options", revision + "^{commit}")

    @property
    def is_shallow(self) -> bool:
        return self.text("rev-parse", "--is-shallow-repository") == "true"

    @cached_property
    def remote(self) -> str | None:
        return self.maybe("config", "--get", "remote.origin.url")

    @cached_property
    def name(self) -> str:
        """The same in every clone that has a remote."""
        for location in ((self.remote or "").rstrip("/").removesuffix(".git"), self.root.name):
            last = re.sub(r"[^A-Za-z0-9._-]+", "-", re.split("[/:]", location)[-1]).strip("._-")
            if last and (last != "repo" or location == self.root.name):
                return last[:40]
        return "repository"

    def log(self, *args: str) -> list[Commit]:
        layout = "--format=%H%x00%P%x00%ae%x00%ct%x00%B"
        options = ("-z", "--no-show-signature", "--encoding=UTF-8", layout)
        fields = git(self.root, "-c", "log.follow=false", "log", *options, *args).split(b"\0")
        text = [field.decode(errors="replace") for field in fields]
        return [
            Commit(id, tuple(up.split()), who, datetime.fromtimestamp(int(when), UTC), body.strip())
            for id, up, who, when, body in zip(*[iter(text)] * 5, strict=False)
        ]

    def entries(self, commit: str) -> dict[str, Entry]:
        listed = git(self.root, "ls-tree", "-rz", "--full-tree", commit).split(b"\0")[:-1]
        rows = (row.partition(b"\t") for row in listed)
        return {
            os.fsdecode(path): Entry(int(head[:6], 8), head.split()[2].decode())
            for head, _, path in rows
        }

    def changed(self, base: str, commit: str) -> dict[str, Entry | None]:
        fields = git(self.root, "diff-tree", "-r", "-z", "--no-renames", base, commit).split(b"\0")
        rows = zip((head.split() for head in fields[::2]), fields[1::2], strict=False)
        return {
            os.fsdecode(path): Entry(int(head[1], 8), head[3].decode()) if int(head[1]) else None
            for head, path in rows
        }

    def blobs(self, objects: Sequence[str]) -> Iterator[bytes]:
        for start in range(0, len(objects), 1000):
            batch = objects[start : start + 1000]
            data = git(self.root, "cat-file", "--batch", stdin="\n".join([*batch, ""]).encode())
            offset = 0
            for name in batch:
                body = data.index(b"\n", offset) + 1
                size = data[offset:body].split()[-1]
                if not size.isdigit():
                    raise GitError(f"object {name} is missing from {self.root}", "Run `git fetch`.")
                offset = body + int(size) + 1
                yield data[body : offset - 1]

    def changes(self, changed: Mapping[str, Entry | None]) -> dict[str, File | None]:
        files = {path: e for path, e in changed.items() if e and e.mode != SUBMODULE}
        contents = zip(files.items(), self.blobs([e.object for e in files.values()]), strict=True)
        deleted: dict[str, File | None] = {path: None for path, e in changed.items() if e is None}
        return deleted | {path: File(data, entry.mode) for (path, entry), data in contents}

    def patch_id(self, base: str, commit: str, paths: Sequence[str]) -> str:
        options = ("-p", "-U0", "--no-renames", "--binary")
        patch = git(self.root, "diff-tree", *options, base, commit, "--", *paths)
        return git(self.root, "patch-id", "--stable", stdin=patch).decode().partition(" ")[0]

    def describe(self, commit: str) -> tuple[str, int] | None:
        """The nearest version tag at or before a commit, and the number of commits since."""
        found = self.maybe("describe", "--tags", "--long", "--match", "*[0-9]*", commit)
        if not found:
            return None
        tag, distance, _ = found.rsplit("-", 2)
        return tag, int(distance)

    def pack(self, commit: str, known: str | None, prefix: Path) -> None:
        """Write the objects that are reachable from `commit` and not from `known`."""
        revisions = f"{commit}\n" + (f"^{known}\n" if known else "")
        args = ("pack-objects", "--revs", "-q", "--delta-base-offset", "--stdout")
        # Given a path, pack-objects would put its temporary files in the user's repository.
        data = git(self.root, *args, stdin=revisions.encode())
        private_git(prefix, "index-pack", "--stdin", stdin=data)


@contextmanager
def _scratch_repository() -> Iterator[Path]:
    """A repository that never converts line endings, whatever .gitattributes says."""
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        for folder in ("objects", "refs", "info"):
            (root / ".git" / folder).mkdir(parents=True)
        (root / ".git/HEAD").write_text("ref: refs/heads/main\n")
        (root / ".git/info/attributes").write_text("* -text -filter -ident -working-tree-encoding")
        yield root


def _import_commit(branch: str, files: Iterable[tuple[str, File | None]]) -> Iterator[bytes]:
    yield b"commit refs/heads/%s\ncommitter a <a> 0 +0000\ndata 0\n" % branch.encode()
    for path, file in files:
        if file:
            quoted = b"".join(b"\\%03o" % byte for byte in os.fsencode(path))
            yield b'M %o inline "%s"\ndata %d\n' % (file.mode, quoted, len(file.data))
            yield file.data + b"\n"


def make_patch(base: Tree, changes: Changes) -> bytes:
    """A patch that `git apply` accepts, and that `apply_patch` turns back into the same bytes."""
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
    if not patch.strip():
        return {}
    with _scratch_repository() as root:
        paths = set()
        # A rename names its old path only when the patch is read backwards.
        for direction in ([], ["-R"]) if b"\nrename from " in patch else ([],):
            rows = private_git(root, "apply", *direction, "--numstat", "-z", stdin=patch)
            paths |= {os.fsdecode(row.split(b"\t", 2)[2]) for row in rows.split(b"\0")[:-1]}
        if outside := [path for path in paths if not is_inside(path) or path.startswith(".git/")]:
            raise GitError(f"the patch writes outside the repository: {outside[0]}")
        for path in paths:
            if file := base.get(path):
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                write_file(root / path, file)
        private_git(root, "apply", "--whitespace=nowarn", stdin=patch)
        return {path: read_file(root, path) for path in sorted(paths)}
