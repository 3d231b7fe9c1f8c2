"""Every kind of sandbox, so that the tests in this folder hold for each."""

import contextlib

import pytest
from support.sandboxes import ENGINES, KINDS, open_kind

from fairtrial.files.cache import Cache
from fairtrial.files.ownership import make_folder
from fairtrial.files.trees import File
from fairtrial.sandbox.disk import OverlayDisk


@pytest.fixture(scope="session")
def open_shared(kept):
    """Opening a container sandbox is slow, so tests share one until it is cancelled."""
    opened = {}
    with contextlib.ExitStack() as stack:

        def of_kind(kind):
            if kind not in opened or opened[kind].cancelled.is_set():
                opened[kind] = stack.enter_context(open_kind(kind, Cache(kept / "cache"), kept))
            return opened[kind]

        yield of_kind


@pytest.fixture(params=KINDS)
def sandbox(request, cache, kept, open_shared):
    if request.param in ENGINES:
        yield open_shared(request.param)
        return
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
