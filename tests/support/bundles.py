"""Make bundles, and edit them as someone else might."""

import hashlib
import json
import zipfile

import pytest

from fairtrial.features.exchange.export import export
from fairtrial.store.bundle import INDEX
from support.repos import Repo


def bundle_of(repo):
    return repo.root / export(repo.project, "bundle").path


@pytest.fixture
def bundle(varied, tmp_path):
    return bundle_of(varied).rename(tmp_path / "bundle.zip")


@pytest.fixture
def empty(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    return Repo(tmp_path / "elsewhere")


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def edited(path, changes, *, rehash=False, **index):
    """A copy with other members. With `rehash`, its index is made to agree with them."""
    files = {name: data for name, data in (members(path) | changes).items() if data is not None}
    if rehash:
        index["files"] = {n: hashlib.sha256(d).hexdigest() for n, d in files.items() if n != INDEX}
    if index:
        files[INDEX] = json.dumps(json.loads(files[INDEX]) | index)
    with zipfile.ZipFile(
        copy := path.with_name("edited.zip"), "w", zipfile.ZIP_DEFLATED
    ) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return copy


def patch_of(bundle, arm):
    return next(name for name in members(bundle) if f"/{arm}/" in name and "patch.diff" in name)
