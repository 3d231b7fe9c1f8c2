"""Install a harness once, in the sandbox, and mount it read-only ever after."""

import json
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from fairtrial.agents.base import COULD_NOT_START, INSTALLED, Package
from fairtrial.agents.registry import is_built_in
from fairtrial.environments.builder import DOWNLOADS, Builder, BuildStep
from fairtrial.environments.logs import first_error
from fairtrial.environments.runtimes import Runtime, choose_runtime, version_numbers
from fairtrial.errors import BuildError
from fairtrial.files.sandbox_paths import HOME
from fairtrial.languages.node.versions import NODE_JS, installed_nodes
from fairtrial.languages.python.interpreters import OUR_SERIES, PYTHON, find_python, require_python
from fairtrial.languages.python.uv import BUILD_VARIABLES, UV, make_venv, uv_tool
from fairtrial.records.envelope import Envelope
from fairtrial.sandbox.base import SYSTEM_PATH, Job, Mount, Sandbox

_NODE_TO_DOWNLOAD = "24"
_PYTHON_TO_DOWNLOAD = "3.12"
_FOLDER = "tools"
_START_ENVELOPE = Envelope(timeout=300)


@dataclass(frozen=True)
class InstalledHarness:
    """An installed harness, with the mounts of its folder and its interpreter."""

    folder: Path
    mounts: list[Mount]
    was_cached: bool


def install(builder: Builder, package: Package, *, portable: bool = False) -> InstalledHarness:
    """Install a harness's package from its registry, unless it is in the cache.

    A `portable` install uses downloaded programs alone, so that it runs in any task's image.
    """
    if package.registry == "npm":
        if portable:
            runtime = NODE_JS.download(builder, _NODE_TO_DOWNLOAD)
        else:
            runtime = _node_for(builder, package)
        script = _npm_script(package, runtime)
        path = f"{runtime.program.parent}:{SYSTEM_PATH}"
        variables = {"PATH": path, "npm_config_cache": f"{DOWNLOADS}/npm"}
        mounts = builder.mounts(runtime)
    else:
        if portable:
            runtime = PYTHON.download(builder, _PYTHON_TO_DOWNLOAD)
        else:
            runtime = _python_for(builder, package)
        script = _pypi_script(package, runtime)
        variables = BUILD_VARIABLES | {"VIRTUAL_ENV": f"{HOME}/{_FOLDER}"}
        mounts = builder.mounts(runtime, uv_tool(runtime))

    helpers = []
    has_ripgrep = not (portable or builder.in_image) and shutil.which("rg", path=SYSTEM_PATH)
    if package.needs_ripgrep and not has_ripgrep:
        ripgrep = builder.provide("ripgrep")
        helpers.append(ripgrep)
        script += (
            f"""\nsed -i '1a export PATH="$PATH:{ripgrep.prefix}/bin"' bin/{package.program}"""
        )

    def run_mounts(layer: Path) -> list[Mount]:
        own = Mount(layer / _FOLDER, INSTALLED)
        return [own, *builder.mounts(runtime), *(helper.mount for helper in helpers)]

    step = BuildStep(
        f"installing {package.name} {package.version}",
        f"{script}\ntest -x {HOME}/{_FOLDER}/bin/{package.program}",
        "Check the arm's `version`, and that this machine reaches its package registry.",
        variables=variables,
        mounts=mounts,
        keep=[_FOLDER],
        verify=lambda layer: _require_it_starts(builder.sandbox, package, run_mounts(layer)),
    )
    key = builder.key(step.script)
    was_cached = builder.cache.has("harnesses", key)
    layer = builder.layer("harnesses", key, step)
    return InstalledHarness(layer / _FOLDER, run_mounts(layer), was_cached)


def _node_for(builder: Builder, package: Package) -> Runtime:
    """Return the Node.js for a package, or raise a BuildError if all are too old for it."""
    oldest = version_numbers(package.min_node or "20")
    installed = installed_nodes(builder) or [NODE_JS.require(builder, _NODE_TO_DOWNLOAD)]
    node = choose_runtime(installed, lambda node: node.numbers >= oldest)
    if package.min_node and node.numbers < oldest:
        place = "in the image" if builder.in_image else "on this machine"
        fix = (
            "Name an image that has one under `container.image`."
            if builder.in_image
            else "Install one with nvm, fnm, mise, asdf or Volta, or add its folder to the end of "
            "PATH. It need not be your default."
        )
        raise BuildError(
            f"{package.program} needs Node.js {package.min_node} or later, "
            f"and the newest {place} is {node.version}",
            fix,
        )
    return node


def _python_for(builder: Builder, package: Package) -> Runtime:
    """Return the Python for a package. Agents' pinned dependencies lag behind new ones."""
    if python := find_python(builder, "3.11") or find_python(builder, "3.12"):
        return python
    if package.needs_old_python:
        fix = "Run `uv python install 3.12`."
        if builder.in_image:
            fix = "Name an image that has one under `container.image`."
        raise BuildError(f"{package.program} needs Python 3.11 or 3.12", fix)
    return require_python(builder, OUR_SERIES)


def _require_it_starts(sandbox: Sandbox, package: Package, mounts: list[Mount]) -> None:
    """Ask a program for its version as a trial would run it: read-only, and with no network."""
    program = shlex.quote(f"{INSTALLED}/bin/{package.program}")
    # mini-swe-agent has no --version.
    script = f"{program} --version >/dev/null 2>&1 || {program} --help"
    job = Job(["sh", "-c", script], _START_ENVELOPE, folder=HOME, mounts=mounts)
    with sandbox.run(job) as finished:
        # A plug-in's program may know neither option, so it only has to be runnable.
        is_runnable = finished.exit_code not in COULD_NOT_START
        if finished.exit_code == 0 or (is_runnable and not is_built_in(package)):
            return
        cause = finished.limit or first_error(finished.log) or f"exit code {finished.exit_code}"
    raise BuildError(
        f"{package.name} {package.version} was installed, but does not start: {cause}",
        "Check that the arm's `version` supports this system. The install was not kept.",
    )


def _npm_script(package: Package, node: Runtime) -> str:
    requirements = shlex.join([f"{package.name}@{package.version}", *package.also])
    program = f"node_modules/.bin/{package.program}"
    # Some programs are a placeholder until their package's own install script has run. npm 12 runs
    # only those under `allowScripts`, and `ignore-scripts` in the user's .npmrc stops them all.
    # The rebuild runs that one script, and leaves the user's choice for every dependency.
    manifest = shlex.quote(json.dumps({"allowScripts": {package.name: True}}))
    # The project may put another Node first on the path, so a script is told which one is its own.
    own_node = shlex.quote(str(node.program))
    interpreter = f'$(head -c 40 {program} | grep -aq "^#!.*node" && echo {own_node})'
    return f"""
mkdir -p {_FOLDER}/bin; cd {_FOLDER}; echo {manifest} >package.json
export npm_config_loglevel=error npm_config_bin_links=true npm_config_strict_allow_scripts=false
npm install --no-audit --no-fund --include=optional {requirements}
npm rebuild --ignore-scripts=false {shlex.quote(package.name)}
test -e {program}
printf '#!/bin/sh\\nexec %s "${{0%%/*}}/../{program}" "$@"\\n' "{interpreter}" \
>bin/{package.program}
chmod +x bin/{package.program}"""


def _pypi_script(package: Package, python: Runtime) -> str:
    requirements = shlex.join([f"{package.name}=={package.version}", *package.also])
    cutoff = f"--exclude-newer {package.as_of}" if package.as_of else ""
    return f"{make_venv(python)}\n{UV} pip install -q --compile-bytecode {cutoff} {requirements}"
