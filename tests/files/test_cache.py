"""Damaged cache entries are made again."""

import pytest

from fairtrial.files import cache as cache_module
from fairtrial.files.cache import Cache


@pytest.fixture
def next_process(tmp_path):
    """Return a function that opens the cache as a new process would find it."""

    def reopen():
        cache_module._checked_paths.clear()
        return Cache(tmp_path / "own-cache")

    return reopen


def install(folder):
    (folder / "lib").mkdir()
    (folder / "lib/index.js").write_text("exports.answer = 42")
    (folder / "main").symlink_to("lib/index.js")


@pytest.mark.parametrize("damaged", [b"", b'{"passed"', b'{"passed": 9}', b"\0" * 13])
def test_a_damaged_value_is_computed_again(next_process, damaged):
    cache = next_process()
    cache.write("grades", "k", b'{"passed": 1}')
    (cache.root / "grades/k").write_bytes(damaged)
    assert cache.read("grades", "k") is None
    assert cache.get_or_compute("grades", "k", lambda: b"new") == b"new"
    assert cache.read("grades", "k") == b"new"


@pytest.mark.parametrize(
    ("kind", "data", "is_kept"),
    [("proofs", b'{"cut', False), ("judgements", b'"paid"', True), ("judgements", b'"pa', False)],
)
def test_a_value_without_a_seal_is_kept_only_if_it_is_costly(next_process, kind, data, is_kept):
    cache = next_process()
    (cache.folder(kind) / "k").write_bytes(data)
    assert cache.read(kind, "k") == (data if is_kept else None)


@pytest.mark.parametrize(
    "damage",
    [
        lambda entry: (entry / "lib/index.js").write_text("exp"),
        lambda entry: (entry / "lib/index.js").unlink(),
        lambda entry: (entry / "main").unlink(),
        lambda entry: (entry.parent.parent / "seals/packages.k").write_text("{"),
    ],
)
def test_a_damaged_folder_is_built_again(next_process, damage):
    damage(next_process().entry("packages", "k", install))
    assert not next_process().has("packages", "k")
    entry = next_process().entry("packages", "k", install)
    assert (entry / "main").read_text() == "exports.answer = 42"
    assert next_process().has("packages", "k")


def test_packages_without_a_seal_are_kept_and_then_watched(next_process):
    entry = next_process().folder("packages") / "k"
    entry.mkdir()
    install(entry)
    assert next_process().has("packages", "k")
    (entry / "main").unlink()
    assert not next_process().has("packages", "k")
