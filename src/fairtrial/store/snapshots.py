"""Commits as sandbox layers: their files, and the history that leads up to them."""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.files.cache import Cache
from fairtrial.files.lfs import Pointer
from fairtrial.files.ownership import chown_to_sandbox, chown_tree_to_sandbox, make_folder
from fairtrial.files.sandbox_paths import PROJECT
from fairtrial.files.trees import File, is_inside, parents, printable, write_file
from fairtrial.git import SUBMODULE, Entry, Repository, private_git
from fairtrial.records.base import digest

# An overlay changes inode numbers and change times, which would make git read every file.
_GIT_CONFIG = "[core]\n\tcheckStat = minimal\n\ttrustctime = false\n\tlogAllRefUpdates = true\n"
_MOST_BORROWED_FILES = 60


class Snapshots:
    """Makes the sandbox layers of commits, and keeps them in the cache."""

    def __init__(self, cache: Cache) -> None:
        self.cache = cache

    def files(self, repository: Repository, commit: str) -> Path:
        """Return the layer of a commit's files. Layers share unchanged files by hard link."""
        modules = repository.root / ".git/modules"
        module_names = sorted(os.listdir(modules)) if modules.is_dir() else []
        # The key of a commit that has nothing in LFS stays as the first release made it.
        lfs_paths = _lfs_paths(repository, commit)
        key = digest(commit, module_names, lfs_paths) if lfs_paths else digest(commit, module_names)
        return self.cache.entry("snapshots", key, partial(self._write_files, repository, commit))

    def history(self, repository: Repository, commit: str) -> Path:
        """Return the layer of a .git folder with only the objects that a commit can reach."""
        files = self.files(repository, commit) / PROJECT
        lfs_paths = sorted(fetched_lfs_files(repository, commit))

        def build(layer: Path) -> None:
            root = make_folder(layer / PROJECT)
            os.lchown(root, os.getuid(), os.getgid())
            init_repository(root, commit)
            repository.pack(commit, self._borrow_packs(repository, commit, root), root)
            (root / ".git/refs/heads/main").write_text(commit + "\n")
            (root / ".git/HEAD").write_text("ref: refs/heads/main\n")
            with open(root / ".git/config", "a") as config:
                config.write(_GIT_CONFIG)
            private_git(root, "read-tree", commit)
            if lfs_paths:
                # Or git would show them as modified, and `git stash` would put the pointers back.
                names = b"".join(os.fsencode(path) + b"\0" for path in lfs_paths)
                private_git(root, "update-index", "--skip-worktree", "-z", "--stdin", stdin=names)
            refresh = ("update-index", "-q", "--ignore-submodules", "--refresh")
            private_git(root, f"--git-dir={root}/.git", f"--work-tree={files}", *refresh)
            chown_tree_to_sandbox(layer)

        key = digest(commit, lfs_paths) if lfs_paths else commit
        return self.cache.entry("histories", key, build)

    def _borrow_packs(self, repository: Repository, commit: str, root: Path) -> str | None:
        """Link the packs of the nearest ancestor that has some, so a long history is kept once."""
        for ancestor in repository.text("rev-list", "--max-count=2000", commit).split():
            packs = self.cache.path("histories", ancestor) / PROJECT / ".git/objects/pack"
            if not self.cache.has("histories", ancestor):
                continue
            pack_files = list(packs.iterdir())
            if len(pack_files) < _MOST_BORROWED_FILES:
                for pack in pack_files:
                    os.link(pack, root / ".git/objects/pack" / pack.name)
                return ancestor
        return None

    def _write_files(self, repository: Repository, commit: str, layer: Path) -> None:
        if not repository.resolve(commit):
            cause = f"commit {commit[:10]} is not in {repository.root}"
            fix = "Run `git fetch`, or after a rebase `fairtrial mine`, or retire its task."
            raise FairtrialError(cause, fix)
        root = make_folder(layer / PROJECT)
        blobs = self.cache.folder("blobs")
        folders_made = set()
        lfs_paths = set(_lfs_paths(repository, commit))
        for owner, entries in _walk(repository, commit, ""):
            # Keyed by path too, so that no two files of one tree are the same inode.
            stored = {path: blobs / digest(path, *entry)[:32] for path, entry in entries.items()}
            for path in lfs_paths & entries.keys():
                stored[path] = blobs / digest(path, *entries[path], "lfs")[:32]
            files = [path for path, entry in entries.items() if entry.mode != SUBMODULE]
            missing = [path for path in files if not os.path.lexists(stored[path])]
            contents = owner.blobs([entries[path].object for path in missing])
            for path, data in zip(missing, contents, strict=True):
                content = owner.with_lfs_content(data) if path in lfs_paths else data
                draft = layer / "draft"
                write_file(draft, File(content, entries[path].mode))
                chown_to_sandbox(draft)
                draft.rename(stored[path])
            for path, entry in entries.items():
                for folder in parents(path + "/" if entry.mode == SUBMODULE else path):
                    if folder not in folders_made:
                        folders_made.add(folder)
                        _require_unused(root, folder)
                        make_folder(root / folder)
                if entry.mode != SUBMODULE:
                    _require_unused(root, path)
                    _link(stored[path], root / path)


def object_format(commit: str) -> str:
    """Return git's name for the hash that made a commit's id."""
    return "sha1" if len(commit) == 40 else "sha256"


def init_repository(folder: Path, commit: str) -> None:
    """Make an empty repository that can hold a commit."""
    private_git(folder, "init", "-q", "--template=", f"--object-format={object_format(commit)}")


def submodules(parent: Repository, tree: dict[str, Entry]) -> Iterator[tuple[str, Repository, str]]:
    """Yield the path, repository and commit of each submodule that is checked out here."""
    for path, entry in tree.items():
        if entry.mode == SUBMODULE and (parent.root / path / ".git").exists():
            submodule = Repository(parent.root / path)
            if submodule.resolve(entry.object):
                yield path, submodule, entry.object


def fetched_lfs_files(repository: Repository, commit: str) -> dict[str, Pointer]:
    """Return the Git LFS files of a commit whose content the clone has, by path."""
    store = repository.lfs_store
    if not store.is_dir() or not repository.resolve(commit):
        return {}
    pointers = repository.lfs_pointers(commit)
    return {path: pointer for path, pointer in pointers.items() if pointer.is_in(store)}


def _lfs_paths(repository: Repository, commit: str) -> list[str]:
    """Return the paths of the fetched Git LFS files of a commit and its submodules."""
    paths = sorted(fetched_lfs_files(repository, commit))
    if (repository.root / ".gitmodules").exists() and repository.resolve(commit):
        for folder, submodule, tip in submodules(repository, repository.entries(commit)):
            paths += [f"{folder}/{path}" for path in _lfs_paths(submodule, tip)]
    return paths


def _require_unused(root: Path, path: str) -> None:
    """Refuse a path that a disk which ignores case, as macOS's does, takes for an earlier one."""
    if os.path.lexists(root / path):
        cause = f"{printable(path)} differs from another path only in case, which this disk ignores"
        raise FairtrialError(cause, "Set FAIRTRIAL_CACHE to a folder on a case-sensitive disk.")


def _link(source: Path, target: Path) -> None:
    try:
        os.link(source, target, follow_symlinks=False)
    except (OSError, NotImplementedError):
        shutil.copy2(source, target, follow_symlinks=False)
        chown_to_sandbox(target)


def _walk(
    repository: Repository, commit: str, prefix: str
) -> Iterator[tuple[Repository, dict[str, Entry]]]:
    """Yield a commit's entries, then those of each submodule that is checked out here."""
    entries = {
        path: entry
        for path, entry in repository.entries(commit).items()
        if is_inside(path) and ".git" not in path.split("/")
    }
    yield repository, {prefix + path: entry for path, entry in entries.items()}
    for path, submodule, tip in submodules(repository, entries):
        yield from _walk(submodule, tip, f"{prefix}{path}/")
