"""Reading a repository, and making and applying patches."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairtrial.files.trees import EXECUTABLE, PLAIN, SYMLINK, ChangedTree, File, is_under
from fairtrial.git import GitError, Repository, apply_patch, make_patch


class Empty:
    paths = ()

    def get(self, path):
        return None


PATHS = ["a", "a/b", "a b", 'q"\t\n', "é/ü", "\udcff", ".gitattributes", "d/e/f", "d", "-x"]


contents = st.binary(max_size=30) | st.sampled_from(
    [b"a\r\nb", b"a\nb\n", b"* text eol=crlf\n", b""]
)


files = st.builds(File, contents, st.sampled_from([PLAIN, EXECUTABLE])) | st.just(
    File(b"../t", SYMLINK)
)


trees = st.dictionaries(st.sampled_from(PATHS), files, max_size=5).filter(
    lambda tree: not any(a != b and is_under(a, b) for a in tree for b in tree)
)


@given(trees, trees)
@settings(max_examples=50)
def test_a_patch_gives_back_the_same_bytes(before, after):
    base = ChangedTree(Empty(), before)
    changes = {
        path: after.get(path) for path in {*before, *after} if before.get(path) != after.get(path)
    }
    assert apply_patch(base, make_patch(base, changes)) == changes


def test_a_patch_cannot_write_outside_the_repository():
    patch = b"--- /dev/null\n+++ b/../escape\n@@ -0,0 +1 @@\n+x\n"
    with pytest.raises(GitError):
        apply_patch(Empty(), patch)


def test_inherited_git_variables_are_ignored(repo, monkeypatch):
    commit = repo.commit("One", {"a": "a"})
    monkeypatch.setenv("GIT_DIR", "/nowhere")
    assert Repository.containing(repo.root).resolve("HEAD") == commit


def test_log_gives_each_commit_with_its_parents_and_message(repo):
    first = repo.commit("One", {"a": "a"})
    second = repo.commit("Two\n\nWhy.", {"a": "b"})
    latest, earliest = Repository(repo.root).log("-2")
    assert latest.id == second
    assert latest.parents == (first,)
    assert latest.message == "Two\n\nWhy."
    assert earliest.subject == "One"


def test_changes_hold_new_contents_and_deletions(repo):
    first = repo.commit("One", {"a": "a", "b c": "b"})
    second = repo.commit("Two", {"a": None, "b c": "new"})
    repository = Repository(repo.root)
    changes = repository.read_changes(repository.changed_entries(first, second))
    assert changes == {"a": None, "b c": File(b"new")}


def test_a_history_that_lacks_an_old_file_can_still_be_packed(repo, tmp_path):
    repo.commit("first", {"big.bin": "large"})
    blob = repo.git("rev-parse", "HEAD:big.bin")
    head = repo.commit("second", {"big.bin": None, "a.txt": "a"})
    (repo.root / ".git/objects" / blob[:2] / blob[2:]).unlink()
    copy = type(repo).new(tmp_path / "copy")
    repo.project.repository.pack(head, None, copy.root)
    assert copy.git("log", "--format=%s", head) == "second\nfirst"
    assert copy.git("show", f"{head}:a.txt") == "a"
