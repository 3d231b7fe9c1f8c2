"""The cached list of a folder's files is never out of date."""

import os
import shutil
import time

import pytest

from fairtrial.files.cache import Cache
from fairtrial.grading import folder_index


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setattr(folder_index, "MIN_FOLDERS_TO_CACHE", 0)
    for folder in ("a/b", "c"):
        (tmp_path / "root" / folder).mkdir(parents=True)
    (tmp_path / "root/c/core.py").touch()
    time.sleep(0.02)  # A file's times are coarse.
    return tmp_path / "root"


def found(root, names=("core.py",), private=()):
    index = folder_index.index_of(root, names, private, Cache(root.parent / "cache"))
    paths = [*index.bundles, *(path for paths in index.by_name.values() for path in paths)]
    return sorted(os.path.relpath(path, root) for path in paths)


def test_an_unchanged_folder_is_walked_once(root, monkeypatch):
    assert found(root) == ["c/core.py"]
    monkeypatch.delattr(folder_index, "_walk")
    assert found(root) == ["c/core.py"]


def test_a_new_file_is_found_even_if_its_folder_gets_its_time_back(root):
    found(root)
    before = (root / "a/b").stat()
    (root / "a/b/core.py").touch()
    os.utime(root / "a/b", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert found(root) == ["a/b/core.py", "c/core.py"]
    shutil.rmtree(root / "c")
    assert found(root) == ["a/b/core.py"]


def test_other_names_and_private_folders_get_lists_of_their_own(root):
    assert found(root, private=[root / "c"]) == []
    assert found(root, names=["other.py"]) == []
    assert found(root) == ["c/core.py"]
