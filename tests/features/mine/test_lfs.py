"""Git LFS content is used where the clone has it, and named where it has not."""

import pytest
from support.repos import FIX_ADD, fix_add, start

from fairtrial.files.lfs import pointer_to
from fairtrial.files.trees import File, FolderTree
from fairtrial.git import GitError, Repository, apply_patch, make_patch
from fairtrial.store.bundle import _write_histories, restore_histories
from fairtrial.store.snapshots import Snapshots

ATTRIBUTES = {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"}
TESTS = """\
from calc import add


def test_add():
    a, b = open("assets/terms.bin", "rb").read()
    assert [add(a, b)] == list(open("tests/sum.bin", "rb").read())
"""
TERMS, SUM = b"\1\2", b"\3"


def fetch(store, content):
    path = pointer_to(content).path_in(store)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


@pytest.mark.slow
def test_mining_names_absent_content_and_uses_it_once_it_is_fetched(repo):
    store = repo.root / ".git/lfs/objects"
    pointers = {"assets/terms.bin": pointer_to(TERMS).text, "logo.bin": pointer_to(b"logo").text}
    start(repo, ATTRIBUTES | pointers)
    commit = fix_add(repo, TESTS, {"tests/sum.bin": pointer_to(SUM).text})
    for content, kind, path in [(SUM, "lfs_missing", "sum.bin"), (TERMS, "tests_fail", "terms")]:
        (rejection,) = [each for each in repo.mine().rejected if each.commit == commit]
        assert rejection.kind == kind
        assert path in rejection.reason.partition("Git LFS")[2] and "lfs fetch" in rejection.fix
        fetch(store, content)
    assert repo.mine().warning_codes == ["lfs_missing"]
    is_clean = 'test -z "$(git status --porcelain)"'
    assert (
        repo.attempt(f"{is_clean} && {FIX_ADD} && git stash && git stash pop").grade == "resolved"
    )
    fetch(store, b"logo")
    assert repo.mine().warning_codes == []
    pointer_to(TERMS).path_in(store).unlink()
    assert "Git LFS content of assets/terms.bin" in repo.cli("run", "--new", "-y", code=2).stderr


def test_a_bundles_history_brings_its_content_from_a_configured_store(repo, cache, tmp_path):
    commit = repo.commit("Start", ATTRIBUTES | {"bundled.bin": pointer_to(TERMS).text})
    repo.git("config", "lfs.storage", str(tmp_path / "store"))
    fetch(tmp_path / "store/objects", TERMS)
    histories = _write_histories([(repo.project.repository, commit)], tmp_path)
    restore_histories(histories, tmp_path, tmp_path / "copy")
    layer = Snapshots(cache).files(Repository(tmp_path / "copy"), commit)
    assert next(layer.rglob("bundled.bin")).read_bytes() == TERMS


def test_damaged_content_is_refused(repo):
    fetch(repo.root / ".git/lfs/objects", TERMS).write_bytes(b"xx")
    with pytest.raises(GitError, match="damaged"):
        repo.project.repository.with_lfs_content(pointer_to(TERMS).text)


def test_patches_between_clones_with_and_without_the_content(tmp_path):
    tree, file = FolderTree(tmp_path), tmp_path / "a.bin"
    file.write_bytes(pointer_to(TERMS).text)
    new_pointer = {"a.bin": File(pointer_to(SUM).text)}
    of_pointers = make_patch(tree, new_pointer)
    file.write_bytes(TERMS)
    assert apply_patch(tree, of_pointers) == new_pointer
    of_content = make_patch(tree, {"a.bin": File(SUM)})
    file.write_bytes(pointer_to(TERMS).text)
    with pytest.raises(GitError, match=r"Git LFS content of a\.bin"):
        apply_patch(tree, of_content)
