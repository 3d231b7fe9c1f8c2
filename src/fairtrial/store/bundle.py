"""A bundle: a ZIP archive of a run and its git objects, with an index of their hashes."""

import contextlib
import hashlib
import shutil
import sqlite3
import stat
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Annotated

from pydantic import AfterValidator, Field, ValidationError

from fairtrial.errors import FairtrialError
from fairtrial.files.json_access import get_dict, get_int, parse_json
from fairtrial.files.text import is_zip
from fairtrial.files.trees import EXECUTABLE, PLAIN, File, is_inside, list_files, parents
from fairtrial.git import GitError, Repository, git, private_git
from fairtrial.records.base import Record, digest
from fairtrial.records.task import CommitId, is_name
from fairtrial.store.runs import Run
from fairtrial.store.snapshots import fetched_lfs_files, init_repository, object_format, submodules
from fairtrial.store.suite import read_task
from fairtrial.store.versions import require_readable
from fairtrial.units import MIB

BUNDLE_FORMAT = 1
INDEX = "fairtrial-bundle.json"
RUN = "run"
ARM_FILES = "files"

_MAX_INDEX_BYTES = 128 * MIB
_MAX_FILES = 500_000
_MAX_DEPTH = 20
_MAX_EXPANSION = 100
_ANY_EXPANSION_BELOW = 256 * MIB
_ZIP_HEADER_BYTES = 30
_ENCRYPTED_FLAG = 1
_METHODS = (zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED)
_GET_AGAIN = "Get the bundle again, or make it again with `fairtrial export bundle`."
# What zipfile raises for bytes that are not as it wrote them.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError)


class BundleAltered(FairtrialError):
    """A bundle's content does not match its hashes."""


def _check_submodule_path(path: str) -> str:
    is_reserved = {".git", ".fairtrial"} & set(path.lower().split("/"))
    if path and (is_reserved or not is_inside(path)):
        raise ValueError(f"'{path}' is not a place for a submodule")
    return path


class GitBundle(Record):
    """A git bundle. `submodule` is its folder, or empty for the repository itself."""

    file: str
    submodule: Annotated[str, AfterValidator(_check_submodule_path)] = ""
    commits: Annotated[tuple[CommitId, ...], Field(min_length=1)]


class Index(Record):
    """A bundle's list of contents. `files` gives the SHA-256 of every other member."""

    format: int
    histories: Annotated[tuple[GitBundle, ...], Field(min_length=1)]
    files: dict[str, Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]]


@dataclass(frozen=True)
class Bundle:
    """A verified bundle: the archive at `path`, unpacked in `root`."""

    path: Path
    root: Path
    index: Index
    run: Run


def sha256_of(path: Path) -> str:
    """Return the SHA-256 of a file, in hexadecimal."""
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def write_bundle(root: Path, bases: Iterable[tuple[Repository, str]], path: Path) -> None:
    """Pack the files in `root`, and the histories of the base commits, into a bundle at `path`."""
    histories = _write_histories(bases, root)
    files = {name: sha256_of(root / name) for name in list_files(root)}
    index = Index(format=BUNDLE_FORMAT, histories=histories, files=files)
    for method in _METHODS:
        with zipfile.ZipFile(path, "w", method, strict_timestamps=False) as archive:
            archive.writestr(INDEX, index.model_dump_json(indent=1))
            for name in files:
                archive.write(root / name, name)
        # Repetitive logs can shrink so far that a reader would refuse them.
        if not _expands_too_far(archive, path):
            break
    _check_members(archive, path)


def is_bundle(path: Path) -> bool:
    """Return whether a file is a bundle, even a truncated one, whose index comes first."""
    if not path.is_file():
        return False
    with open(path, "rb") as stream:
        start = stream.read(_ZIP_HEADER_BYTES + len(INDEX))
    if not is_zip(start):
        return False
    if start.endswith(INDEX.encode()):
        return True
    with contextlib.suppress(*_DAMAGE), zipfile.ZipFile(path) as archive:
        return INDEX in archive.namelist()
    return False


@contextlib.contextmanager
def open_bundle(path: Path) -> Iterator[Bundle]:
    """Verify a bundle, and unpack it into a temporary folder. None of its code is run."""
    with tempfile.TemporaryDirectory(prefix="fairtrial-") as scratch:
        root = Path(scratch)
        with _open_archive(path) as archive:
            _check_members(archive, path)
            index = _read_index(archive, path)
            _extract(archive, index, root, path)
        run = Run(root / RUN)
        try:
            altered = altered_tasks(run)
        except FairtrialError as error:
            cause = f"its run cannot be read: {error.cause}"
            raise FairtrialError(cause, _GET_AGAIN, path) from None
        if altered:
            raise BundleAltered(f"task {altered[0]} is not the task that was run", _GET_AGAIN, path)
        yield Bundle(path, root, index, run)


def _open_archive(path: Path) -> zipfile.ZipFile:
    if not path.is_file():
        cause = "is not a file" if path.exists() else "there is no such file"
        raise FairtrialError(cause, "Name the archive that `fairtrial export bundle` wrote.", path)
    if not path.stat().st_size:
        raise FairtrialError("is empty", _GET_AGAIN, path)
    try:
        return zipfile.ZipFile(path)
    except _DAMAGE:
        cause = "is truncated or damaged" if is_bundle(path) else "is not a bundle"
        raise FairtrialError(cause, _GET_AGAIN, path) from None


def _expands_too_far(archive: zipfile.ZipFile, path: Path) -> bool:
    # zipfile yields no more of a member than its stated size.
    size = sum(member.file_size for member in archive.infolist())
    return size > max(_ANY_EXPANSION_BELOW, _MAX_EXPANSION * path.stat().st_size)


def _check_members(archive: zipfile.ZipFile, path: Path) -> None:
    """Refuse an archive that is not safe to unpack."""
    if len(archive.infolist()) > _MAX_FILES:
        raise FairtrialError(f"holds more than the limit of {_MAX_FILES:,} files", None, path)
    if _expands_too_far(archive, path):
        raise FairtrialError(f"expands to over {_MAX_EXPANSION} times its size", _GET_AGAIN, path)
    for member in archive.infolist():
        name = member.filename.removesuffix("/")
        unix_mode = member.external_attr >> 16
        if not is_inside(name) or "\\" in name:
            problem = "leaves the folder"
        elif stat.S_IFMT(unix_mode) not in (0, stat.S_IFREG, stat.S_IFDIR):
            problem = "is a link or a special file"
        elif name.count("/") > _MAX_DEPTH:
            problem = f"is more than {_MAX_DEPTH} folders deep"
        elif member.flag_bits & _ENCRYPTED_FLAG or member.compress_type not in _METHODS:
            problem = "is encrypted, or not compressed with deflate"
        else:
            continue
        refusal = "cannot be used" if INDEX in archive.namelist() else "is not a bundle"
        raise FairtrialError(f"{refusal}: '{name[:200]}' {problem}", _GET_AGAIN, path)


@contextlib.contextmanager
def _open_member(archive: zipfile.ZipFile, name: str, path: Path) -> Iterator[IO[bytes]]:
    try:
        with archive.open(name) as stream:
            yield stream
    except _DAMAGE:
        raise BundleAltered(f"{name} is damaged or altered", _GET_AGAIN, path) from None


def _read_index(archive: zipfile.ZipFile, path: Path) -> Index:
    if INDEX not in archive.namelist():
        fix = _GET_AGAIN
        if any(name.endswith((INDEX, ".zip")) for name in archive.namelist()):
            fix = "It seems to hold one. Use the archive just as `export` wrote it."
        raise FairtrialError(f"is not a bundle: it has no {INDEX}", fix, path)
    if archive.getinfo(INDEX).file_size > _MAX_INDEX_BYTES:
        cause = f"its index is over the limit of {_MAX_INDEX_BYTES // MIB}MiB"
        raise FairtrialError(cause, _GET_AGAIN, path)
    with _open_member(archive, INDEX, path) as stream:
        document = parse_json(stream.read(_MAX_INDEX_BYTES))
    require_readable(get_int(get_dict(document), "format"), BUNDLE_FORMAT, path)
    try:
        return Index.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        problem = f"{field}: {first['msg']}" if field else first["msg"]
        raise FairtrialError(f"its index is not valid ({problem})", _GET_AGAIN, path) from None


def _extract(archive: zipfile.ZipFile, index: Index, root: Path, path: Path) -> None:
    """Unpack the members, which must be exactly those of the index, with the same hashes."""
    present = {name for name in archive.namelist() if not name.endswith("/")} - {INDEX}
    needed = index.files.keys() | {history.file for history in index.histories}
    if unlisted := present - index.files.keys():
        raise BundleAltered(f"{min(unlisted)} is not in its index", _GET_AGAIN, path)
    if missing := needed - present:
        raise BundleAltered(f"{min(missing)} is missing", _GET_AGAIN, path)
    if clashes := present & {folder for name in present for folder in parents(name)}:
        raise FairtrialError(f"{min(clashes)} is both a file and a folder", _GET_AGAIN, path)
    for name, expected in index.files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        with _open_member(archive, name, path) as stream, open(root / name, "xb") as copy:
            shutil.copyfileobj(stream, copy)
        if sha256_of(root / name) != expected:
            raise BundleAltered(f"{name} does not match its hash", _GET_AGAIN, path)


def altered_tasks(run: Run) -> list[str]:
    """Return the tasks that differ from their hashes. Refuse a run that is not safe to read."""
    altered = []
    for stored in run.with_confirmations():
        manifest = stored.manifest
        for name in (manifest.id, *manifest.suite.tasks):
            if not is_name(name):
                raise FairtrialError(f"'{name[:100]}' is not a plain name")
        if stored.ledger.path.exists():
            _check_ledger(stored)
        regrades = {f"regrades/{n}": entry.tasks for n, entry in enumerate(manifest.regrades, 1)}
        for folder, new_hashes in {".": {}, **regrades}.items():
            for name in manifest.task_names:
                expected = new_hashes.get(name, manifest.suite.tasks[name].hash)
                if read_task(stored.root / folder / "tasks" / name).hash != expected:
                    altered.append(name)
    return altered


def _check_ledger(run: Run) -> None:
    tasks = run.manifest.suite.tasks
    try:
        with contextlib.closing(sqlite3.connect(run.ledger.path)) as ledger:
            # A view or a trigger is a program, and might never end.
            kinds = {kind for (kind,) in ledger.execute("SELECT lower(type) FROM sqlite_master")}
            if kinds - {"table", "index"}:
                raise FairtrialError("its ledger holds more than tables")
        for history in run.histories(with_left_out=True):
            if history.key.arm not in run.manifest.arms or history.key.task not in tasks:
                raise FairtrialError("its ledger names an arm or a task that its manifest does not")
    except (sqlite3.DatabaseError, ValidationError):
        raise FairtrialError("its ledger is damaged") from None


def modes_by_hash(data: bytes) -> dict[str, int]:
    """Return the hashes that a manifest may hold for an arm's file, with the mode of each."""
    return {digest(File(data, mode))[:12]: mode for mode in (PLAIN, EXECUTABLE)}


def _write_histories(bases: Iterable[tuple[Repository, str]], root: Path) -> tuple[GitBundle, ...]:
    """Write what is reachable from each base commit and its submodules, and nothing later."""
    commits: dict[tuple[str, Path], set[str]] = defaultdict(set)

    def add(folder: str, repository: Repository, commit: str) -> None:
        commits[folder, repository.root].add(commit)
        for path, submodule, tip in submodules(repository, repository.entries(commit)):
            add(f"{folder}/{path}".lstrip("/"), submodule, tip)

    for repository, base in bases:
        add("", repository, base)
    (root / "git").mkdir()
    histories = []
    for number, ((folder, clone), tips) in enumerate(sorted(commits.items()), 1):
        history = GitBundle(file=f"git/{number}.bundle", submodule=folder, commits=sorted(tips))
        _write_git_bundle(Repository(clone), history.commits, root / history.file)
        _copy_lfs_files(Repository(clone), history.commits, root / f"{history.file}.lfs")
        histories.append(history)
    return tuple(histories)


def _copy_lfs_files(repository: Repository, commits: Sequence[str], store: Path) -> None:
    fetched = {p for commit in commits for p in fetched_lfs_files(repository, commit).values()}
    for pointer in fetched:
        pointer.path_in(store).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(pointer.path_in(repository.lfs_store), pointer.path_in(store))


def _branch(commit: str) -> str:
    return f"refs/heads/base-{commit[:12]}"


def _write_git_bundle(repository: Repository, commits: Sequence[str], path: Path) -> None:
    """Write it by hand, since `git bundle create` needs branches in the user's repository."""
    if repository.is_shallow:
        cause = f"{repository.root} is a shallow clone, and a bundle needs the history"
        raise FairtrialError(cause, "Run `git fetch --unshallow` there.")
    is_sha1 = object_format(commits[0]) == "sha1"
    signature = "# v2 git bundle" if is_sha1 else "# v3 git bundle\n@object-format=sha256"
    branches = "".join(f"{commit} {_branch(commit)}\n" for commit in commits)
    command = ("pack-objects", "--revs", "-q", "--delta-base-offset", "--stdout")
    with open(path, "xb") as stream:
        stream.write(f"{signature}\n{branches}\n".encode())
        stream.write(git(repository.root, *command, stdin="\n".join([*commits, ""]).encode()))


def restore_histories(histories: Sequence[GitBundle], root: Path, target: Path) -> None:
    """Make `target` a repository. Nothing is checked out, so no file of it can act as config."""
    for history in sorted(histories, key=lambda history: history.submodule):
        folder = target / history.submodule
        try:
            if not (folder / ".git").exists():
                folder.mkdir(parents=True, exist_ok=True)
                init_repository(folder, history.commits[0])
                if history.submodule:
                    # Snapshots are cached by these names, so none without submodules is reused.
                    (target / ".git/modules" / digest(history.submodule)[:12]).mkdir(parents=True)
            private_git(folder, "bundle", "unbundle", str(root / history.file))
            updates = "".join(f"update {_branch(commit)} {commit}\n" for commit in history.commits)
            private_git(folder, "update-ref", "--stdin", stdin=updates.encode())
            private_git(folder, "rev-list", "--objects", "--quiet", "--branches")
            if (lfs_files := root / f"{history.file}.lfs").is_dir():
                shutil.copytree(lfs_files, Repository(folder).lfs_store, dirs_exist_ok=True)
        except GitError as error:
            last_line = error.cause.splitlines()[-1].replace(f"{root}/", "")
            raise GitError(f"{history.file} is not whole ({last_line})") from None
