"""Every kind of sandbox, so that the tests in this folder hold for each."""

import pytest
from support.sandboxes import KINDS, open_kind

from fairtrial.files.ownership import make_folder
from fairtrial.files.trees import File
from fairtrial.sandbox.disk import OverlayDisk


@pytest.fixture(params=KINDS)
def sandbox(request, cache, kept):
    with open_kind(request.param, cache, kept) as opened:
        yield opened


@pytest.fixture
def isolated(sandbox):
    if not sandbox.isolation.isolated:
        pytest.skip("this sandbox does not isolate")
    return sandbox


@pytest.fixture
def layer(tmp_path):
    folder = make_folder(tmp_path / "layer")
    names = ("project/keep", "project/old", "project/pkg/a", "project/pkg/deep/b")
    OverlayDisk(folder, []).write_files({name: File(name.encode()) for name in names})
    return folder
