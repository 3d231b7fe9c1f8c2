"""Tell the user which Git LFS files a change needs and the clone lacks."""

from fairtrial.features.mine.candidates import Candidate, Rejected
from fairtrial.files.lfs import FETCH_ADVICE, describe_missing
from fairtrial.git import Repository
from fairtrial.records.task import Flag
from fairtrial.units import MIB, format_size

LFS_MISSING = "lfs_missing"
MAX_CHANGED_CONTENT = 100 * MIB


def missing_files(repository: Repository, base: str, commit: str) -> list[str]:
    """Return the paths whose content the clone lacks, before or after a change."""
    pointers = [*repository.lfs_pointers(base).items(), *repository.lfs_pointers(commit).items()]
    return sorted({path for path, pointer in pointers if not pointer.is_in(repository.lfs_store)})


def missing_flags(repository: Repository, base: str, commit: str) -> tuple[Flag, ...]:
    """Return a flag if a task has pointers in place of some files."""
    paths = missing_files(repository, base, commit)
    return (Flag(name=LFS_MISSING, evidence=describe_missing(paths)),) if paths else ()


def require_changed_content(repository: Repository, candidate: Candidate) -> None:
    """Raise `Rejected` if the change's own LFS files are absent, or too large for a patch."""
    assert candidate.change.base
    before = repository.lfs_pointers(candidate.change.base)
    after = repository.lfs_pointers(candidate.change.commit.id)
    store = repository.lfs_store
    # Hidden tests replace their earlier versions, but an agent starts from the earlier source.
    needed = [(path, before.get(path)) for path in candidate.paths_with_role("source")]
    for path in candidate.paths_with_role("source", "test", "support"):
        needed.append((path, after.get(path)))
    if absent := {path for path, pointer in needed if pointer and not pointer.is_in(store)}:
        raise Rejected("lfs_missing", describe_missing(sorted(absent)), FETCH_ADVICE)
    changed = [side[path] for side in (before, after) for path in side if path in candidate.changed]
    size = sum(pointer.size for pointer in changed if pointer.is_in(store))
    if size > MAX_CHANGED_CONTENT:
        limit = format_size(MAX_CHANGED_CONTENT)
        reason = f"it changes {format_size(size)} of Git LFS files, and the limit is {limit}"
        raise Rejected("too_large", reason)


def with_missing_files(rejected: Rejected, paths: list[str]) -> Rejected:
    """Return a rejection that also names the absent files, which may be its cause."""
    if not paths:
        return rejected
    fix = f"{FETCH_ADVICE} {rejected.fix or ''}".strip()
    return Rejected(rejected.kind, f"{rejected.reason}; {describe_missing(paths)}", fix)
