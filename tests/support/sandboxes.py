import contextlib
from unittest import mock

from fairtrial.sandbox.bubblewrap import Bubblewrap
from fairtrial.sandbox.unconfined import Unconfined

KINDS = ["bubblewrap", "bubblewrap-copy-polling", "none"]


@contextlib.contextmanager
def open_kind(kind, cache, shared):
    if kind == "bubblewrap-copy-polling":
        # The poorest machine: no overlay, and no cgroup that we may write.
        with mock.patch("fairtrial.sandbox.cgroups.own_groups", return_value={}):
            sandbox = Bubblewrap(cache, overlay=False)
    else:
        sandbox = {"bubblewrap": Bubblewrap, "none": Unconfined}[kind](cache)
    with contextlib.closing(sandbox):
        yield sandbox
