"""Programs from conda-forge that system packages lack, installed once for all tests."""

import asyncio
import os
import shutil
import subprocess

from filelock import FileLock


def conda_programs(kept, name, spec, finish=lambda programs: None):
    """Install a package in a folder of its own, and return the folder of its programs."""
    prefix = kept / "conda" / name
    with FileLock(kept / f"conda-{name}.lock"):
        if not (prefix / "ready").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            asyncio.run(_install(spec, prefix, kept / "conda" / "downloads"))
            finish(prefix / "bin")
            (prefix / "ready").touch()
    return prefix / "bin"


async def _install(spec, prefix, downloads):
    import rattler

    records = await rattler.solve(
        ["conda-forge"],
        [spec],
        gateway=rattler.Gateway(cache_dir=downloads),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=downloads, show_progress=False)


def new_node(kept):
    """Return a folder that holds Node.js 24 and npm 12."""

    def upgrade_npm(programs):
        command = ["npm", "install", "--global", "--prefix", programs.parent, "npm@12.2.3"]
        path = f"{programs}:{os.environ['PATH']}"
        subprocess.run(command, env=os.environ | {"PATH": path}, check=True)

    return conda_programs(kept, "node", "nodejs >=24.15,<25", upgrade_npm)
