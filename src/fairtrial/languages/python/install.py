"""Pin a Python project's packages, from its lock file or else as of its date, and install them.

They take two layers: the packages, which many commits share, and the project itself.
"""

import functools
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

from fairtrial.environments.builder import Builder, BuildStep, StepExecutor
from fairtrial.environments.runtimes import Runtime
from fairtrial.files.sandbox_paths import HOME, PROJECT, WORKSPACE
from fairtrial.files.trees import (
    ChangedTree,
    Changes,
    File,
    Tree,
    in_folder,
    prefix_paths,
    read_text,
)
from fairtrial.languages import installer
from fairtrial.languages.installer import BuiltEnvironment, Checkout, EnvironmentRequest, Reinstall
from fairtrial.languages.python import interpreters, requirements, uv
from fairtrial.languages.python.project import BUILD_FILES, PythonProject, without_credentials
from fairtrial.languages.python.requirements import Requirements, requirement_name
from fairtrial.languages.python.uv import UV, VENV
from fairtrial.records.base import digest
from fairtrial.records.task import Environment

_ADVICE = (
    'Name another Python or more packages in fairtrial.yaml: `tests: {python: "3.12", '
    "packages: [NAME]}`."
)
# Every project sits at the same path, and uv would reuse a build unless these look new.
_TOUCH_BUILD_FILES = "touch -c pyproject.toml setup.py setup.cfg"
_VERSION_VARIABLES = (
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PBR_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
)
_INDEX_OPTION = re.compile(r"(-i|--(extra-)?index-url)\b")
_LOCAL_PATH = re.compile(r"(?:-e )?(?:[\w.-]+ @ )?(?:file://)?(\.\.?(?:/\S*)?|/\S+)(?:\s|$)")
_BUILD_TOOLS = ".build-tools"
_UNUSABLE_LOCK = b"#unusable"
# Build back ends from before this date cannot all make an editable install.
_EDITABLES_FROM = "2023-10-01"
# Agents type `uv run pytest`, which must use this environment as it is.
_UV_RUN = {"UV_OFFLINE": "1", "UV_NO_SYNC": "1", "UV_PROJECT_ENVIRONMENT": f"{HOME}/{VENV}"}
_REQUIRED_UV = re.compile(r"(?m)^[ \t]*(?:tool\.)?(?:uv\.)?required-version\b.*")
# With a file named, uv reads the user's settings and not the project's.
_USERS_UV_SETTINGS = (
    f"export UV_CONFIG_FILE={HOME}/.config/uv/uv.toml; "
    '[ -e "$UV_CONFIG_FILE" ] || UV_CONFIG_FILE=/dev/null'
)


class PythonInstaller(installer.Installer):
    """Pins and installs a Python project's packages."""

    version_key = "python"
    offline_variables = ("UV_OFFLINE",)

    def resolve(self, builder: Builder, request: EnvironmentRequest) -> Environment:
        project = PythonProject(request.reference, request.path)
        settings = request.settings
        day = request.date.date()
        if settings.python:
            python = interpreters.require_python(builder, settings.python)
        else:
            python = interpreters.choose_python(builder, project, day)
        locked = _uv_lock_pins(builder, project, python, request.all_extras)
        if locked is None:
            needed = requirements.requirements_of(project, request.all_extras)
        else:
            needed = Requirements([pin for pin in locked if not _is_local(pin)], lock="uv.lock")
        names = {requirement_name(line) for line in needed.lines} | {project.name}
        added = _added_packages(project, settings.packages, has_pytest="pytest" in names)
        index_lines = list(filter(_INDEX_OPTION.match, needed.lines))
        index_urls = [without_credentials(re.sub(r"^\S+?[= ]+", "", line)) for line in index_lines]
        needed.lines = [line for line in needed.lines if line not in index_lines] + added

        base_project = PythonProject(request.base.tree, request.path)
        needs_version = base_project.version_comes_from_tags or project.version_comes_from_tags
        uses_pytest = "pytest" in names or "pytest" in project.build_text
        environment = Environment(
            toolchain="python",
            runner=settings.runner or ("pytest" if uses_pytest else "unittest"),
            path=request.path,
            runtime=python.series,
            origin=needed.lock or "date",
            # Packages from before an interpreter existed seldom work on it.
            as_of=(max(day, interpreters.supported_from(python)) + timedelta(days=1)).isoformat(),
            version=request.version() if needs_version else None,
        ).replace(indexes=(*project.indexes, *index_urls))
        pins = locked or []
        if locked is None or added:
            local_pins = [pin for pin in pins if _is_local(pin)]
            pins = _compile_pins(builder, request, environment, python, needed) + local_pins
        own_pin = f"-e {request.path or '.'}"
        return environment.replace(packages=tuple(pin for pin in pins if pin != own_pin))

    def build(
        self, executor: StepExecutor, environment: Environment, base: Checkout, manifests: Changes
    ) -> BuiltEnvironment:
        python = interpreters.require_python(executor, environment.runtime or "3")
        packages = _packages_layer(executor, environment, python)
        project = _project_layer(executor, environment, python, base, packages)
        layers = [packages, project]
        reinstalls: list[Reinstall] = []
        reference = ChangedTree(base.tree, manifests)
        for folder in _project_folders(environment):
            old, new = PythonProject(base.tree, folder), PythonProject(reference, folder)
            if paths := old.entry_point_files | new.entry_point_files:
                tools = posixpath.join(_BUILD_TOOLS, str(len(reinstalls)))
                needed = sorted({*(new if new.is_package else old).build_requirements})
                layers.append(_build_tools_layer(executor, environment, python, needed, tools))
                command = _reinstall_command(environment, new, tools)
                reinstalls.append(Reinstall(command, frozenset(paths)))
        variables = uv.VENV_VARIABLES | _UV_RUN
        if _without_required_uv(base.tree) or _without_required_uv(reference):
            variables["UV_NO_CONFIG"] = "1"
        return BuiltEnvironment(
            key=project.name,
            layers=layers,
            reinstalls=reinstalls,
            mounts=executor.mounts(python, uv.uv_tool(python)),
            variables=variables,
        )

    def default_image_lines(self, root: Path, version: str | None) -> list[str]:
        # Whatever the project's language, since agent programs need it.
        return [f"FROM {installer.official_image('python', version or interpreters.OUR_SERIES)}"]

    def export_image(self, environment: Environment) -> installer.ExportImage:
        series = f"{environment.runtime}"
        return installer.ExportImage(
            installer.official_image("python", series),
            Runtime(f"{series}.0", Path(f"python{series}"), Path("/usr/local")),
            check=f"python{series} -V",
            setup=uv.export_uv_commands(series),
            # This machine's own indexes may hold credentials.
            step_variables={"UV_INDEX": " ".join(environment.indexes)},
        )


def rebuild(environment: Environment) -> str:
    """Return the command that compiles the project again, with no network."""
    variables = _version_variables(environment)
    assignments = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
    options = "--offline --no-cache --no-build-isolation --no-deps --no-sources --reinstall"
    return " ".join([*assignments, f"{UV} pip install -q {options} -e ."])


def _reinstall_command(environment: Environment, reference: PythonProject, tools: str) -> str:
    """Return the command that installs a project again, with the build tools in a folder."""
    steps = [f"cd {shlex.quote(posixpath.join(WORKSPACE, reference.folder))}"]
    if "pytest11" not in reference.build_text:
        # A plug-in for pytest is a hook, and a patch may not add those.
        adds_plugin = f"cat {' '.join(BUILD_FILES)} 2>/dev/null | grep -q pytest11"
        steps.append(f"if {adds_plugin}; then echo error: it adds a pytest plug-in; exit 1; fi")
    steps.append(f"PYTHONPATH={HOME}/{tools} {rebuild(environment)}")
    return " && ".join(steps)


def _project_folders(environment: Environment) -> list[str]:
    """Return the folders of the repository that are installed, with the project's own last."""
    folders = [pin.removeprefix("-e ") for pin in environment.packages if _is_local(pin)]
    return ["" if folder == "." else folder for folder in [*folders, environment.path]]


def _version_variables(environment: Environment) -> dict[str, str]:
    """Return the variables that tell a build the project's version, since it sees no tags."""
    return dict.fromkeys(_VERSION_VARIABLES, environment.version) if environment.version else {}


def _build_variables(environment: Environment) -> dict[str, str]:
    variables = uv.BUILD_VARIABLES | _version_variables(environment)
    if indexes := [*os.environ.get("UV_INDEX", "").split(), *environment.indexes]:
        variables["UV_INDEX"] = " ".join(indexes)
    return variables


def _without_required_uv(tree: Tree) -> dict[str, File]:
    """Return the files that require a version of uv, without that line, as ours may be another."""
    paths = [p for p in tree.paths if posixpath.basename(p) in ("pyproject.toml", "uv.toml")]
    texts = {path: read_text(tree, path) for path in paths}
    return {
        path: File(_REQUIRED_UV.sub("", text).encode())
        for path, text in texts.items()
        if _REQUIRED_UV.search(text)
    }


def _is_local(pin: str) -> bool:
    """Return whether a pin names a folder of the repository."""
    return pin.startswith("-e ")


def _added_packages(
    project: PythonProject, configured: Sequence[str], has_pytest: bool
) -> list[str]:
    """Return the packages to install beyond those that the project lists."""
    added = [*configured] if has_pytest else [*configured, "pytest"]
    if project.is_compiled:
        # Grading rebuilds with no network, so the build's own tools must be installed.
        added += project.build_requirements
        # Before 70.1, setuptools fetched this by itself when it was asked for a wheel.
        if "setuptools" in map(requirement_name, added):
            added.append("wheel")
    return added


def _parse_pins(text: str, folder: str) -> list[str]:
    """Return uv's output as pins. A folder of the repository is an editable path from its root."""
    pins = []
    for line in map(str.strip, text.splitlines()):
        local = _LOCAL_PATH.match(line)
        if local and not local[1].endswith((".whl", ".gz", ".zip")):
            without_extras = re.sub(r"\[.*\]$", "", local[1])
            path = re.sub(f"^/.*?/{PROJECT}(/|$)", "./", posixpath.join(folder, without_extras))
            pins.append(f"-e {posixpath.normpath(path)}")
        elif line and not line.startswith("#"):
            pins.append(line)
    return pins


def _uv_lock_pins(
    builder: Builder, project: PythonProject, python: Runtime, all_extras: bool
) -> list[str] | None:
    """Return the pins that tests need from uv.lock, or None if there is no usable one."""
    tree = project.tree
    folder = installer.nearest_folder(tree, project.folder, "uv.lock")
    if folder is None:
        return None
    lock = read_text(tree, in_folder(folder, "uv.lock"))
    paths = {in_folder(folder, "pyproject.toml"), in_folder(project.folder, "pyproject.toml")}
    manifests = {posixpath.relpath(path, folder or "."): read_text(tree, path) for path in paths}
    groups = set(project.table("dependency-groups"))
    if "dev-dependencies" in project.table("tool", "uv"):
        groups.add("dev")
    extras = project.table("project", "optional-dependencies")
    chosen = requirements.groups_for_tests({*groups, *extras}, all_extras)
    options = [f"--group={name}" for name in chosen if name in groups]
    options += [f"--extra={name}" for name in chosen if name in extras]
    if project.folder != folder:
        options.append(f"--package={project.name}")
    elif project.table("tool", "uv", "workspace"):
        options.append("--all-packages")
    export = functools.partial(_export_lock, {"uv.lock": lock, **manifests}, python, options)
    exported = builder.cache.get_or_compute("resolutions", digest(lock, manifests, options), export)
    return None if exported == _UNUSABLE_LOCK else _parse_pins(exported.decode(), folder)


def _export_lock(files: dict[str, str], python: Runtime, options: Sequence[str]) -> bytes:
    """Run `uv export` outside the sandbox: with --frozen it runs no code and needs no network."""
    with tempfile.TemporaryDirectory() as folder:
        for path, text in files.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_text(_REQUIRED_UV.sub("", text))
        export = "export -q --frozen --offline --no-cache --no-config --no-hashes --no-header"
        export += " --no-annotate --no-default-groups --no-python-downloads -o pins.txt"
        program = str(python.program if python.program.exists() else sys.executable)
        command = [find_uv_bin(), *export.split(), "--python", program, *options]
        if subprocess.run(command, cwd=folder, env={}, capture_output=True).returncode:
            return _UNUSABLE_LOCK
        return Path(folder, "pins.txt").read_bytes() + b"\n"


def _compile_pins(
    builder: Builder,
    request: EnvironmentRequest,
    environment: Environment,
    python: Runtime,
    needed: Requirements,
) -> list[str]:
    """Resolve requirements in the reference's tree. Only the list of versions leaves this step."""
    project = PythonProject(request.reference, request.path)
    changes = {**request.changes, **_without_required_uv(request.reference)}
    files: Changes = prefix_paths(PROJECT, changes) | {
        "wanted.in": uv.lines_file(needed.lines),
        "locked.txt": uv.lines_file(needed.constraints),
    }
    command = (
        f"{UV} pip compile -q --no-header --no-annotate -p {shlex.quote(str(python.program))} "
        f"-o {HOME}/pins.txt - <{HOME}/wanted.in -c {HOME}/locked.txt"
    )
    # A private index may not know upload dates, so the date is the first thing given up.
    script = f"{_TOUCH_BUILD_FILES}\n{command} --exclude-newer {environment.as_of} || {command}"
    step = BuildStep(
        "resolving the project's packages",
        script,
        _ADVICE,
        layers=[request.base.layer],
        files=files,
        variables=_build_variables(environment),
        mounts=builder.mounts(python, uv.uv_tool(python)),
        folder=posixpath.join(WORKSPACE, request.path),
    )
    reads_other_files = re.search(r"requirements|dynamic", project.build_text)
    inputs = [
        read_text(project.tree, path)
        for path in project.tree.paths
        if path.endswith("pyproject.toml") or (reads_other_files and "requirements" in path)
    ]
    key = builder.key(
        python.series, script, project.build_text, inputs, vars(needed), environment.indexes
    )
    return _parse_pins(builder.output(key, step, "pins.txt"), request.path)


def _packages_layer(executor: StepExecutor, environment: Environment, python: Runtime) -> Path:
    pins = [pin for pin in environment.packages if not _is_local(pin)]
    commands = [
        uv.make_venv(python),
        f"{UV} pip install -q --no-deps --compile-bytecode -r pins.txt",
        # pytest rewrites its plug-ins on first use; this keeps the result for every later run.
        "mkdir empty; cd empty; python -m pytest -q >/dev/null 2>&1 || true",
    ]
    step = BuildStep(
        "installing the project's packages",
        "\n".join(commands),
        _ADVICE,
        files={"pins.txt": uv.lines_file(pins)},
        variables=_build_variables(environment.replace(version=None)),
        mounts=executor.mounts(python, uv.uv_tool(python)),
        keep=[VENV],
    )
    return executor.layer("packages", executor.key(python.version, str(python.program), pins), step)


def _build_tools_layer(
    executor: StepExecutor,
    environment: Environment,
    python: Runtime,
    needed: Sequence[str],
    folder: str,
) -> Path:
    """Install a project's build tools in a folder of their own, where tests cannot import them."""
    # Back ends fetch the last two by themselves for an editable install.
    wanted = [*needed, "wheel", "editables"]
    date = max(environment.as_of or "", _EDITABLES_FROM)
    program = shlex.quote(str(python.program))
    install = f"{UV} pip install -q -p {program} --target {folder} -r tools.txt"
    step = BuildStep(
        "installing the project's build tools",
        f"{install} --exclude-newer {date} 2>/dev/null || {install}",
        _ADVICE,
        files={"tools.txt": uv.lines_file(wanted)},
        variables=_build_variables(environment.replace(version=None)),
        mounts=executor.mounts(python, uv.uv_tool(python)),
        keep=[folder],
    )
    key = executor.key(python.version, wanted, folder, date, environment.indexes)
    return executor.layer("packages", key, step)


def _project_layer(
    executor: StepExecutor,
    environment: Environment,
    python: Runtime,
    base: Checkout,
    packages: Path,
) -> Path:
    date = max(environment.as_of or "", _EDITABLES_FROM)
    commands = [_USERS_UV_SETTINGS] if _without_required_uv(base.tree) else []
    inputs: list[object] = []
    for folder in _project_folders(environment):
        project = PythonProject(base.tree, folder)
        commands.append(f"cd {shlex.quote(posixpath.join(WORKSPACE, project.folder))}")
        inputs.append(folder)
        if project.is_package:
            install = f"{UV} pip install -q --no-deps --no-sources -e ."
            commands.append(_TOUCH_BUILD_FILES)
            commands.append(f"{install} --exclude-newer {date} 2>/dev/null || {install}")
            inputs.append(project.static_inputs() or base.commit)
        else:
            path_file = f"{HOME}/{VENV}/lib/python{python.series}/site-packages/project.pth"
            commands.append(f'printf "%s\\n" "$PWD" "$PWD/src" >>{path_file}')
    step = BuildStep(
        "installing the project",
        "\n".join(commands),
        _ADVICE,
        layers=[base.layer, packages],
        variables=_build_variables(environment),
        mounts=executor.mounts(python, uv.uv_tool(python)),
        drop=[".cache"],
    )
    key = executor.key(packages.name, environment.version, inputs)
    return executor.layer("projects", key, step)
