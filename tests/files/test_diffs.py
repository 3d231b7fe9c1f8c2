"""One reader of patches serves the audit, the size of a patch, and mining."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairtrial.files.diffs import changed_lines, file_diffs
from fairtrial.files.trees import ChangedTree, File, FolderTree
from fairtrial.git import make_patch


@pytest.fixture
def base(tmp_path):
    files = {"query.sql": b"-- old note\nSELECT 1;\n", "gone.py": b"x = 1\n"}
    return ChangedTree(FolderTree(tmp_path), {path: File(data) for path, data in files.items()})


def read(patch):
    return {file.path: (file.added, file.removed) for file in file_diffs(patch)}


@pytest.mark.parametrize("path", ["a.py", "my app/a b.py", "größe.py", 'say"so".py'])
def test_a_path_is_read_as_it_was_written(base, path):
    assert read(make_patch(base, {path: File(b"new\n")})) == {path: (["new"], [])}
    assert read(make_patch(base, {path: File(b"")})) == {path: ([], [])}


def test_lines_that_look_like_a_header_belong_to_their_file(base):
    patch = make_patch(base, {"query.sql": File(b"++ new note\nSELECT 1;\n")})
    assert read(patch) == {"query.sql": (["++ new note"], ["-- old note"])}


def test_deleted_and_binary_files_are_named(base):
    patch = make_patch(base, {"gone.py": None, "logo.png": File(b"\0\1")})
    assert read(patch) == {"gone.py": ([], ["x = 1"]), "logo.png": ([], [])}
    assert changed_lines(patch) == {"gone.py": 1}


def test_a_patch_that_git_did_not_write_is_read_too():
    patch = "--- a.py\t2024\r\n+++ a.py\t2025\r\n@@ -1 +1 @@\r\n-x\r\n--- b.py\n+++ b.py\n+y\n"
    assert read(patch) == {"a.py": ([], ["x\r"]), "b.py": (["y"], [])}


PIECES = ["diff --git ", "--- ", "+++ ", '"', "b/", "\\", "\\N", "\\u20ac", "é", "\n", "@@", "+"]


@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_any_text_is_read_without_an_error_or_a_loss(text):
    assert text.endswith("".join(file.text for file in file_diffs(text)))
