import contextlib
import os
import re
import shutil
import subprocess
from pathlib import Path
from unittest import mock

import pytest
from filelock import FileLock

from fairtrial.sandbox.bubblewrap import Bubblewrap
from fairtrial.sandbox.container.sandbox import Container
from fairtrial.sandbox.container.tool import CONTAINER_TOOLS, ContainerTool, Image
from fairtrial.sandbox.unconfined import Unconfined

KINDS = [
    "bubblewrap",
    "bubblewrap-copy-polling",
    "none",
    pytest.param("podman", marks=pytest.mark.slow),
]
ENGINES = ["podman"]
IS_VIRTUAL_MACHINE = "FAIRTRIAL_TEST_VM" in os.environ
if IS_VIRTUAL_MACHINE:
    KINDS, ENGINES = ["bubblewrap", *CONTAINER_TOOLS], list(CONTAINER_TOOLS)
IMAGE = "localhost/fairtrial-test:1"


def local_image(kept):
    """A small Debian with Python, git and this machine's Node.js, made without any registry."""
    engine = ContainerTool("podman")
    with FileLock(kept / "image.lock"):
        if engine.inspect("image", IMAGE):
            return IMAGE
        if os.geteuid():
            pytest.skip(
                f"needs root to make {IMAGE}; or tag any image with Python, git and Node.js so"
            )
        root, node = kept / "image", Path(shutil.which("node")).resolve()
        release = re.search(r"VERSION_CODENAME=(\w+)", Path("/etc/os-release").read_text())[1]
        packages = "--include=python3,python3-pip,git,ca-certificates,libatomic1"
        subprocess.run(
            ["debootstrap", "--variant=minbase", packages, release, root],
            check=True,
            capture_output=True,
        )
        shutil.copy(node, root / "usr/local/bin/node")
        shutil.copytree(Path(shutil.which("npm")).resolve().parents[1], root / "usr/local/lib/npm")
        (root / "usr/local/bin/npm").symlink_to("../lib/npm/bin/npm-cli.js")
        shutil.copy("/etc/ssl/certs/ca-certificates.crt", root / "etc/ssl/certs")
        subprocess.run(
            f"tar -C {root} --exclude=./var/cache -c . | podman import - {IMAGE}",
            shell=True,
            check=True,
            capture_output=True,
        )
        shutil.rmtree(root)
    return IMAGE


@contextlib.contextmanager
def open_kind(kind, cache, kept):
    if kind in CONTAINER_TOOLS:
        sandbox = Container(ContainerTool(kind), cache, Image(local_image(kept)))
    elif kind == "bubblewrap-copy-polling":
        # The poorest machine: no overlay, and no cgroup that we may write.
        with mock.patch("fairtrial.sandbox.cgroups.own_groups", return_value={}):
            sandbox = Bubblewrap(cache, overlay=False)
    else:
        sandbox = {"bubblewrap": Bubblewrap, "none": Unconfined}[kind](cache)
    with contextlib.closing(sandbox):
        yield sandbox


def survivors(marker):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found += [path] if marker.encode() in path.read_bytes() else []
    return found
