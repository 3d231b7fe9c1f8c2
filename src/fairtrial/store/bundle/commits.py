"""The commits that a bundle's tasks start from, as git bundles."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from fairtrial.errors import FairtrialError
from fairtrial.files.trees import is_inside
from fairtrial.git import SUBMODULE, GitError, Repository, git, private_git
from fairtrial.records.base import Record, digest
from fairtrial.records.task import CommitId

_SHA1_LENGTH = 40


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


def write_histories(bases: Iterable[tuple[Repository, str]], root: Path) -> tuple[GitBundle, ...]:
    """Write what is reachable from each base commit and its submodules, and nothing later."""
    commits: dict[tuple[str, Path], set[str]] = defaultdict(set)

    def add(folder: str, repository: Repository, commit: str) -> None:
        commits[folder, repository.root].add(commit)
        for path, entry in repository.entries(commit).items():
            if entry.mode == SUBMODULE and (repository.root / path / ".git").exists():
                submodule = Repository(repository.root / path)
                if submodule.resolve(entry.object):
                    add(f"{folder}/{path}".lstrip("/"), submodule, entry.object)

    for repository, base in bases:
        add("", repository, base)
    (root / "git").mkdir()
    histories = []
    for number, ((folder, clone), tips) in enumerate(sorted(commits.items()), 1):
        history = GitBundle(file=f"git/{number}.bundle", submodule=folder, commits=sorted(tips))
        _write_git_bundle(Repository(clone), history.commits, root / history.file)
        histories.append(history)
    return tuple(histories)


def _branch(commit: str) -> str:
    return f"refs/heads/base-{commit[:12]}"


def _write_git_bundle(repository: Repository, commits: Sequence[str], path: Path) -> None:
    """Write it by hand, since `git bundle create` needs branches in the user's repository."""
    if repository.is_shallow:
        cause = f"{repository.root} is a shallow clone, and a bundle needs the history"
        raise FairtrialError(cause, "Run `git fetch --unshallow` there.")
    is_sha1 = len(commits[0]) == _SHA1_LENGTH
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
                _init_repository(history, folder, target)
            private_git(folder, "bundle", "unbundle", str(root / history.file))
            updates = "".join(f"update {_branch(commit)} {commit}\n" for commit in history.commits)
            private_git(folder, "update-ref", "--stdin", stdin=updates.encode())
            private_git(folder, "rev-list", "--objects", "--quiet", "--branches")
        except GitError as error:
            last_line = error.cause.splitlines()[-1].replace(f"{root}/", "")
            raise GitError(f"{history.file} is not whole ({last_line})") from None


def _init_repository(history: GitBundle, folder: Path, target: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    object_format = "sha1" if len(history.commits[0]) == _SHA1_LENGTH else "sha256"
    private_git(folder, "init", "-q", "--template=", f"--object-format={object_format}")
    if history.submodule:
        # Snapshots are cached by what is here, so that one without submodules is not reused.
        (target / ".git/modules" / digest(history.submodule)[:12]).mkdir(parents=True)
