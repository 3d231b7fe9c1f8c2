"""Install a harness once, in the sandbox, and mount it read-only ever after."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from fairtrial.agents.base import INSTALLED, Package
from fairtrial.environments.builder import DOWNLOADS, Builder, BuildStep
from fairtrial.environments.runtimes import Runtime, choose_runtime
from fairtrial.files.sandbox_paths import HOME
from fairtrial.languages.node.install import installed_nodes
from fairtrial.languages.python.interpreters import OUR_SERIES, find_python, require_python
from fairtrial.languages.python.uv import BUILD_VARIABLES, UV, make_venv, uv_tool
from fairtrial.sandbox.base import SYSTEM_PATH, Mount

_FOLDER = "tools"


@dataclass(frozen=True)
class InstalledHarness:
    """An installed harness, with the mounts of its folder and its interpreter."""

    folder: Path
    mounts: list[Mount]
    was_cached: bool


def install(builder: Builder, package: Package) -> InstalledHarness:
    """Install a harness's package from its registry, unless it is in the cache."""
    if package.registry == "npm":
        runtime = choose_runtime(installed_nodes(builder), lambda node: node.numbers >= (20,))
        script = _npm_script(package, runtime)
        path = f"{runtime.program.parent}:{SYSTEM_PATH}"
        variables = {"PATH": path, "npm_config_cache": f"{DOWNLOADS}/npm"}
        mounts = builder.mounts(runtime)
    else:
        # Agents' pinned dependencies lag behind new Pythons.
        preferred = find_python(builder, "3.11") or find_python(builder, "3.12")
        runtime = preferred or require_python(builder, OUR_SERIES)
        script = _pypi_script(package, runtime)
        variables = BUILD_VARIABLES | {"VIRTUAL_ENV": f"{HOME}/{_FOLDER}"}
        mounts = builder.mounts(runtime, uv_tool(runtime))
    step = BuildStep(
        f"installing {package.name} {package.version}",
        f"{script}\ntest -x {HOME}/{_FOLDER}/bin/{package.program}",
        "Check the arm's `version`, and that this machine reaches its package registry.",
        variables=variables,
        mounts=mounts,
        keep=[_FOLDER],
    )
    key = builder.key(step.script)
    was_cached = builder.cache.has("harnesses", key)
    folder = builder.layer("harnesses", key, step) / _FOLDER
    run_mounts = [Mount(folder, INSTALLED), *builder.mounts(runtime)]
    return InstalledHarness(folder, run_mounts, was_cached)


def _npm_script(package: Package, node: Runtime) -> str:
    requirements = shlex.join([f"{package.name}@{package.version}", *package.also])
    program = f"node_modules/.bin/{package.program}"
    # The project may put another Node first on the path, so a script is told which one is its own.
    own_node = shlex.quote(str(node.program))
    interpreter = f'$(head -c 40 {program} | grep -aq "^#!.*node" && echo {own_node})'
    return f"""
mkdir -p {_FOLDER}/bin; cd {_FOLDER}; echo '{{}}' >package.json
npm install --no-audit --no-fund --loglevel=error {requirements}
test -e {program}
printf '#!/bin/sh\\nexec %s "${{0%%/*}}/../{program}" "$@"\\n' "{interpreter}" \
>bin/{package.program}
chmod +x bin/{package.program}"""


def _pypi_script(package: Package, python: Runtime) -> str:
    requirements = shlex.join([f"{package.name}=={package.version}", *package.also])
    cutoff = f"--exclude-newer {package.as_of}" if package.as_of else ""
    return f"{make_venv(python)}\n{UV} pip install -q --compile-bytecode {cutoff} {requirements}"
