"""Install a harness once, in the sandbox, and mount it read-only ever after."""

import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

from fairtrial.agents.base import INSTALLED, Package
from fairtrial.environments.builder import DOWNLOADS, Builder, BuildStep
from fairtrial.environments.runtimes import choose
from fairtrial.languages.node.runtime import installed_nodes
from fairtrial.languages.python.interpreters import find, interpreter
from fairtrial.languages.python.uv import BUILD_VARIABLES, UV, make_venv, uv_mounts
from fairtrial.sandbox.base import HOME, SYSTEM_PATH, Mount

_FOLDER = "tools"


@dataclass(frozen=True)
class Installed:
    """`runtimes` are the interpreters that the program needs."""

    folder: Path
    runtimes: list[Mount]
    was_cached: bool

    @property
    def mounts(self) -> list[Mount]:
        return [Mount(self.folder, INSTALLED), *self.runtimes]


def install(builder: Builder, package: Package) -> Installed:
    installer = _npm if package.registry == "npm" else _pypi
    script, variables, runtimes, tools = installer(builder, package)
    step = BuildStep(
        f"installing {package.name} {package.version}",
        f"{script}\ntest -x {HOME}/{_FOLDER}/bin/{package.program}",
        "Check the arm's `version`, and that this machine reaches its package registry.",
        variables=variables,
        mounts=[*runtimes, *tools],
    )
    key = builder.key(step.script)
    was_cached = builder.cache.has("harnesses", key)
    layer = builder.layer("harnesses", key, step, keep=[_FOLDER])
    return Installed(layer / _FOLDER, runtimes, was_cached)


def _npm(
    builder: Builder, package: Package
) -> tuple[str, dict[str, str], list[Mount], list[Mount]]:
    node, _ = choose(installed_nodes(builder), lambda version: version >= (20,))
    wanted = shlex.join([f"{package.name}@{package.version}", *package.also])
    program = f"node_modules/.bin/{package.program}"
    # The project may put another Node first on the path, so a script is told which one is its own.
    runner = (
        f'$(head -c 40 {program} | grep -aq "^#!.*node" && echo {shlex.quote(str(node.program))})'
    )
    script = f"""
mkdir -p {_FOLDER}/bin; cd {_FOLDER}; echo '{{}}' >package.json
npm install --no-audit --no-fund --loglevel=error {wanted}
test -e {program}
printf '#!/bin/sh\\nexec %s "${{0%%/*}}/../{program}" "$@"\\n' "{runner}" >bin/{package.program}
chmod +x bin/{package.program}"""
    variables = {
        "PATH": f"{node.program.parent}:{SYSTEM_PATH}",
        "npm_config_cache": f"{DOWNLOADS}/npm",
    }
    return script, variables, builder.runtime_mounts(node.prefix), []


def _pypi(
    builder: Builder, package: Package
) -> tuple[str, dict[str, str], list[Mount], list[Mount]]:
    # Agents' pinned dependencies lag behind new Pythons.
    ours = f"3.{sys.version_info.minor}"
    python = find(builder, "3.11") or find(builder, "3.12") or interpreter(builder, ours)
    wanted = shlex.join([f"{package.name}=={package.version}", *package.also])
    dated = f"--exclude-newer {package.as_of}" if package.as_of else ""
    script = f"{make_venv(python)}\n{UV} pip install -q --compile-bytecode {dated} {wanted}"
    *runtimes, uv = uv_mounts(builder, python)
    return script, BUILD_VARIABLES | {"VIRTUAL_ENV": f"{HOME}/{_FOLDER}"}, runtimes, [uv]
