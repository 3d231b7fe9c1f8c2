"""Bundles that are altered, damaged or unsafe are refused."""

import json
import sqlite3
import stat
import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.bundles import bundle, edited, empty, members, patch_of  # noqa: F401
from support.varied import varied  # noqa: F401

from fairtrial.errors import FairtrialError
from fairtrial.features.exchange.replay import verify
from fairtrial.store.bundle import INDEX, BundleAltered, is_bundle, open_bundle

# ruff: noqa: F811


def test_what_was_altered_is_named(bundle):
    patch, prompt = patch_of(bundle, "reference"), next(n for n in members(bundle) if "prompt" in n)
    for changes, rehash, cause in [
        ({patch: b"other"}, False, "patch.diff does not match its hash"),
        ({patch: None}, False, "patch.diff is missing"),
        ({"run/more": b""}, False, "run/more is not in its index"),
        ({"git/1.bundle": None}, True, "git/1.bundle is missing"),
        ({prompt: b"An easier task"}, True, "is not the task that was run"),
    ]:
        with pytest.raises(BundleAltered, match=cause):
            verify(edited(bundle, changes, rehash=rehash))


def test_what_is_unsafe_or_unknown_is_refused(bundle, tmp_path):
    link, files = zipfile.ZipInfo("run/link"), members(bundle)
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    history, manifest = json.loads(files[INDEX])["histories"][0], files["run/manifest.yaml"]
    with sqlite3.connect(tmp_path / "view") as ledger:
        ledger.execute("CREATE VIEW attempts AS SELECT 1")
    again = {"rehash": True}
    for changes, options, cause in [
        ({"../out": b""}, again, "'../out' leaves the folder"),
        ({f"{tmp_path}/out": b""}, again, "leaves the folder"),
        ({link: b".."}, {}, "'run/link' is a link"),
        ({"a/" * 30 + "b": b""}, {}, "folders deep"),
        ({"README.txt/a": b""}, again, "is both a file and a folder"),
        ({INDEX: None}, {}, "is not a bundle"),
        ({INDEX: b"[" * 100_000}, {}, "index is not valid"),
        ({}, {"format": 2}, "has format 2"),
        ({}, {"histories": []}, "index is not valid"),
        ({}, {"histories": [history | {"submodule": "../out"}]}, "not a place for a submodule"),
        ({}, {"histories": [history | {"commits": ["0" * 39 + "1"]}]}, "is not whole"),
        ({"git/1.bundle": files["git/1.bundle"][:-40]}, again, "git/1.bundle is not whole"),
        ({"run/manifest.yaml": manifest.replace(b"\nid: ", b"\nid: ../")}, again, "plain name"),
        ({"run/ledger.sqlite": b"not a database"}, again, "ledger is damaged"),
        ({"run/ledger.sqlite": (tmp_path / "view").read_bytes()}, again, "more than tables"),
    ]:
        with pytest.raises(FairtrialError, match=cause):
            verify(edited(bundle, changes, **options))
    assert not (tmp_path / "out").exists()


def test_an_archive_that_expands_hugely_is_refused(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(INDEX, "w") as stream,
    ):
        for _ in range(260):
            stream.write(bytes(1 << 20))
    with pytest.raises(FairtrialError, match="expands to over 100 times its size"):
        verify(tmp_path / "a.zip")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(st.integers(0, 2**32), st.integers(1, 255))
def test_no_damage_goes_unnoticed_or_crashes(bundle, seed, bits):
    data, copy = bytearray(bundle.read_bytes()), bundle.with_name("damaged.zip")
    place = seed * 7919 % len(data)
    copy.write_bytes(data[: max(place, 100)])
    assert is_bundle(copy)
    with pytest.raises(FairtrialError, match="truncated"):
        verify(copy)
    data[place] ^= bits
    copy.write_bytes(data)
    try:
        with open_bundle(copy) as opened:
            # Some bytes, such as a member's date, are no part of the content.
            for name, content in members(bundle).items():
                assert name == INDEX or (opened.root / name).read_bytes() == content
    except FairtrialError:
        pass
