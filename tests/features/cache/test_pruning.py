"""Showing and pruning the cache."""

import os

from support.repos import cli, cli_json

from fairtrial.files.cache import Cache, Scratch


def test_the_cache_is_shown_and_pruned_by_age_but_not_while_in_use(tmp_path):
    cache, env = Cache(tmp_path), {"FAIRTRIAL_CACHE": str(tmp_path)}
    old, _ = (
        cache.entry("packages", name, lambda to: (to / "f").write_bytes(b"x" * 2**20))
        for name in ("old", "new")
    )
    os.utime(old, (0, 0))
    assert cli_json("cache", env=env)["bytes"] == 2**21
    assert cli_json("cache", "prune", env=env)["freed_bytes"] == 2**20
    busy = Scratch(cache, lambda _: None)
    assert "is using the cache" in cli("cache", "prune", "--all", env=env, code=2).stderr
    busy.close()
    assert cli_json("cache", "prune", "--all", env=env)["bytes"] == 0


def test_reading_a_cached_result_counts_as_using_it(tmp_path, monkeypatch):
    monkeypatch.setenv("FAIRTRIAL_CACHE", str(tmp_path))
    cache = Cache()
    for key in ("used", "idle"):
        cache.write("proofs", key, b"x")
        os.utime(tmp_path / "proofs" / key, (0, 0))
    cache.read("proofs", "used")
    assert cli_json("cache", "prune")["freed_bytes"] is not None
    assert [path.name for path in (tmp_path / "proofs").iterdir()] == ["used"]
