"""Pin a commit's third-party packages: from its lock file, or else as of its date."""

import os
import posixpath
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from uv import find_uv_bin

from fairtrial.environments.builder import Builder, BuildStep
from fairtrial.files.trees import Changes, in_folder, prefix_paths, read_text
from fairtrial.languages.installer import EnvironmentRequest
from fairtrial.languages.python.interpreters import Interpreter, choose, interpreter
from fairtrial.languages.python.project import PythonProject, requirement_name
from fairtrial.languages.python.requirements import Wanted, for_tests, wanted
from fairtrial.languages.python.uv import BUILD_VARIABLES, UV, lines_file, uv_mounts
from fairtrial.records.base import digest
from fairtrial.records.task import Environment
from fairtrial.sandbox.base import HOME, PROJECT, WORKSPACE

ADVICE = (
    'Name another Python or more packages in fairtrial.yaml: `tests: {python: "3.12", '
    "packages: [NAME]}`."
)
_VERSION_VARIABLES = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PBR_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
)


def version_variables(environment: Environment) -> dict[str, str]:
    return dict.fromkeys(_VERSION_VARIABLES, environment.version) if environment.version else {}


def build_variables(environment: Environment) -> dict[str, str]:
    indexes = " ".join([*os.environ.get("UV_INDEX", "").split(), *environment.indexes])
    return (
        BUILD_VARIABLES
        | version_variables(environment)
        | ({"UV_INDEX": indexes} if indexes else {})
    )


def resolve(builder: Builder, request: EnvironmentRequest) -> Environment:
    project, settings = PythonProject(request.reference, request.path), request.settings
    day = request.date.date()
    python = (
        interpreter(builder, settings.python) if settings.python else choose(builder, project, day)
    )
    from_tags = PythonProject(request.base.tree, request.path).version_comes_from_tags
    environment = Environment(
        toolchain="python",
        runner="pytest",
        path=request.path,
        runtime=python.series,
        # Packages from before an interpreter existed seldom work on it.
        as_of=(max(day, python.supported_from) + timedelta(days=1)).isoformat(),
        version=request.version() if from_tags or project.version_comes_from_tags else None,
    )
    environment = environment.replace(indexes=tuple(project.indexes))
    pins = _from_uv_lock(builder, project, python, request.wide)
    if pins is None:
        asked = wanted(project, request.wide)
    else:
        third_party = [pin for pin in pins if not is_local(pin)]
        asked = Wanted(third_party, lock="uv.lock")
    names = {requirement_name(line) for line in asked.lines} | {project.name}
    added = [*settings.packages, *(["pytest"] if "pytest" not in names else [])]
    if project.is_compiled:
        # Grading rebuilds with no network, so the build's own tools must be installed.
        added += project.table("build-system").get("requires", ["setuptools"])
        # Before 70.1, setuptools fetched this by itself when it was asked for a wheel.
        added += ["wheel"] if "setuptools" in map(requirement_name, added) else []
    stated = [line for line in asked.lines if re.match(r"(-i|--(extra-)?index-url)\b", line)]
    urls = [re.sub(r"^\S+?[= ]+|(?<=://)[^/@]+@", "", line) for line in stated]
    asked.lines = [line for line in asked.lines if line not in stated]
    environment = environment.replace(indexes=(*environment.indexes, *urls))
    if pins is None or added:
        asked.lines += added
        local = [pin for pin in pins or () if is_local(pin)]
        pins = _compile(builder, request, environment, python, asked) + local
    uses_pytest = "pytest" in names or "pytest" in project.build_text
    return environment.replace(
        runner=settings.runner or ("pytest" if uses_pytest else "unittest"),
        packages=tuple(pin for pin in pins if pin != f"-e {request.path or '.'}"),
        origin=asked.lock or "date",
    )


def is_local(pin: str) -> bool:
    return pin.startswith("-e ")


def _pins(text: str, folder: str) -> list[str]:
    """uv's output, with folders of this repository as editable paths from its root."""
    pins = []
    for line in map(str.strip, text.splitlines()):
        local = re.match(r"(?:-e )?(?:[\w.-]+ @ )?(?:file://)?(\.\.?(?:/\S*)?|/\S+)(?:\s|$)", line)
        if local and not local[1].endswith((".whl", ".gz", ".zip")):
            path = posixpath.join(folder, re.sub(r"\[.*\]$", "", local[1]))
            pins.append(f"-e {posixpath.normpath(re.sub(f'^/.*?/{PROJECT}(/|$)', './', path))}")
        elif line and not line.startswith("#"):
            pins.append(line)
    return pins


def _from_uv_lock(
    builder: Builder, project: PythonProject, python: Interpreter, wide: bool
) -> list[str] | None:
    if (folder := project.nearest("uv.lock")) is None:
        return None
    lock = read_text(project.tree, in_folder(folder, "uv.lock"))
    manifests = {
        posixpath.relpath(path, folder or "."): read_text(project.tree, path)
        for path in {
            in_folder(folder, "pyproject.toml"),
            in_folder(project.folder, "pyproject.toml"),
        }
    }
    root = PythonProject(project.tree, folder)
    groups = {*project.table("dependency-groups")}
    groups |= {"dev"} if "dev-dependencies" in project.table("tool", "uv") else set()
    extras = project.table("project", "optional-dependencies")
    chosen = for_tests({*groups, *extras}, wide)
    options = [f"--group={name}" for name in chosen if name in groups]
    options += [f"--extra={name}" for name in chosen if name in extras]
    if project.folder != folder:
        options += [f"--package={project.name}"]
    elif root.table("tool", "uv", "workspace"):
        options += ["--all-packages"]

    def export() -> bytes:
        return _export({"uv.lock": lock, **manifests}, python, options)

    exported = builder.cache.remember("resolutions", digest(lock, manifests, options), export)
    if exported.startswith(b"#unusable"):
        return None
    return _pins(exported.decode(), folder)


def _export(files: dict[str, str], python: Interpreter, options: Sequence[str]) -> bytes:
    """With --frozen, uv only reads the lock: it runs no code and needs no network."""
    with tempfile.TemporaryDirectory() as name:
        for path, text in files.items():
            Path(name, path).parent.mkdir(parents=True, exist_ok=True)
            Path(name, path).write_text(re.sub(r"(?m)^required-version\b.*", "", text))
        fixed = "export -q --frozen --offline --no-cache --no-config --no-hashes --no-header"
        fixed += " --no-annotate --no-default-groups --no-python-downloads --python"
        program = str(python.program if python.program.exists() else sys.executable)
        command = [find_uv_bin(), *fixed.split(), program, *options, "-o", "pins.txt"]
        if subprocess.run(command, cwd=name, env={}, capture_output=True).returncode:
            return b"#unusable"
        return Path(name, "pins.txt").read_bytes() + b"\n"


def _compile(
    builder: Builder,
    request: EnvironmentRequest,
    environment: Environment,
    python: Interpreter,
    asked: Wanted,
) -> list[str]:
    """Resolve in the reference's tree. Only the list of versions leaves this step."""
    project = PythonProject(request.reference, request.path)
    files: Changes = prefix_paths(PROJECT, request.changes) | {
        "wanted.in": lines_file(asked.lines),
        "locked.txt": lines_file(asked.constraints),
    }
    command = (
        f"{UV} pip compile -q --no-header --no-annotate -p {shlex.quote(str(python.program))} "
        f"-o {HOME}/pins.txt - <{HOME}/wanted.in"
    )
    locked, dated = f"-c {HOME}/locked.txt", f"--exclude-newer {environment.as_of}"
    # A private index may not know upload dates, so the date is the first thing given up.
    script = f"{REFRESH}\n{command} {locked} {dated} || {command} {locked}"
    step = BuildStep(
        "resolving the project's packages",
        script,
        ADVICE,
        layers=[request.base.layer],
        files=files,
        variables=build_variables(environment),
        mounts=uv_mounts(builder, python),
        folder=posixpath.join(WORKSPACE, request.path),
    )
    reads_files = re.search(r"requirements|dynamic", project.build_text)
    inputs = [
        read_text(project.tree, path)
        for path in project.tree.paths
        if path.endswith("pyproject.toml") or (reads_files and "requirements" in path)
    ]
    key = builder.key(
        python.series, script, project.build_text, inputs, vars(asked), environment.indexes
    )
    return _pins(builder.output(key, step, "pins.txt"), request.path)


# Every project sits at the same path, and uv would reuse a build unless these look new.
REFRESH = "touch -c pyproject.toml setup.py setup.cfg"
