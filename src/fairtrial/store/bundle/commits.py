"""The commits that a bundle's tasks start from, as git bundles."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from fairtrial.errors import FairtrialError
from fairtrial.files.trees import is_inside
from fairtrial.git import SUBMODULE, GitError, Repository, git, private_git
from fairtrial.records.base import Record, digest
from fairtrial.records.task import CommitId


def _submodule(path: str) -> str:
    is_ours = {".git", ".fairtrial"} & {*path.lower().split("/")}
    if path and (is_ours or not is_inside(path)):
        raise ValueError(f"'{path}' is not a place for a submodule")
    return path


class GitBundle(Record):
    """A git bundle. `submodule` is its folder, or empty for the repository itself."""

    file: str
    submodule: Annotated[str, AfterValidator(_submodule)] = ""
    commits: Annotated[tuple[CommitId, ...], Field(min_length=1)]


def write_histories(bases: Iterable[tuple[Repository, str]], root: Path) -> tuple[GitBundle, ...]:
    """What is reachable from each base and from its submodules, and no later commit or branch."""
    wanted: dict[tuple[str, Path], set[str]] = defaultdict(set)
    for repository, base in bases:
        for folder, owner, commit in _with_submodules("", repository, base):
            wanted[folder, owner].add(commit)
    (root / "git").mkdir()
    histories = []
    for number, ((folder, owner), commits) in enumerate(sorted(wanted.items()), 1):
        history = GitBundle(file=f"git/{number}.bundle", submodule=folder, commits=sorted(commits))
        _write(Repository(owner), history.commits, root / history.file)
        histories.append(history)
    return tuple(histories)


def _with_submodules(
    folder: str, repository: Repository, commit: str
) -> Iterator[tuple[str, Path, str]]:
    yield folder, repository.root, commit
    for path, entry in repository.entries(commit).items():
        if entry.mode == SUBMODULE and (repository.root / path / ".git").exists():
            inner = Repository(repository.root / path)
            if inner.resolve(entry.object):
                yield from _with_submodules(f"{folder}/{path}".lstrip("/"), inner, entry.object)


def _branch(commit: str) -> str:
    return f"refs/heads/base-{commit[:12]}"


def _write(repository: Repository, commits: Sequence[str], path: Path) -> None:
    """`git bundle create` takes only named commits, and we add no name to the user's repository."""
    if repository.is_shallow:
        raise FairtrialError(
            f"{repository.root} is a shallow clone, and a bundle needs the history",
            "Run `git fetch --unshallow` there.",
        )
    start = "# v2 git bundle" if len(commits[0]) == 40 else "# v3 git bundle\n@object-format=sha256"
    header = "\n".join([start, *(f"{commit} {_branch(commit)}" for commit in commits), "\n"])
    args = ("pack-objects", "--revs", "-q", "--delta-base-offset", "--stdout")
    with open(path, "xb") as stream:
        stream.write(header.encode())
        stream.write(git(repository.root, *args, stdin="\n".join([*commits, ""]).encode()))


def restore_histories(histories: Sequence[GitBundle], root: Path, target: Path) -> None:
    """Make `target` a repository. Nothing is checked out, so no file of it can act as config."""
    for history in sorted(histories, key=lambda history: history.submodule):
        folder = target / history.submodule
        try:
            if not (folder / ".git").exists():
                _init(history, folder, target)
            private_git(folder, "bundle", "unbundle", str(root / history.file))
            names = "".join(f"update {_branch(commit)} {commit}\n" for commit in history.commits)
            private_git(folder, "update-ref", "--stdin", stdin=names.encode())
            private_git(folder, "rev-list", "--objects", "--quiet", "--branches")
        except GitError as error:
            said = error.cause.splitlines()[-1].replace(f"{root}/", "")
            raise GitError(f"{history.file} is not whole ({said})") from None


def _init(history: GitBundle, folder: Path, target: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    kind = "sha1" if len(history.commits[0]) == 40 else "sha256"
    private_git(folder, "init", "-q", "--template=", f"--object-format={kind}")
    if history.submodule:
        # Snapshots are cached by what is here, so that one without submodules is not reused.
        (target / ".git/modules" / digest(history.submodule)[:12]).mkdir(parents=True)
