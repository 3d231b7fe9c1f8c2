"""Install a Python project's pinned packages.

They take two layers: the packages, which many commits share, and the project itself.
"""

import posixpath
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from fairtrial.environments.builder import Builder, BuildStep, StepExecutor
from fairtrial.environments.runtimes import Runtime
from fairtrial.files.sandbox_paths import HOME, WORKSPACE
from fairtrial.files.trees import ChangedTree, Changes
from fairtrial.languages import installer
from fairtrial.languages.installer import BuiltEnvironment, Checkout, EnvironmentRequest, Reinstall
from fairtrial.languages.python import django, interpreters, skipping, uv
from fairtrial.languages.python.build_settings import (
    ADVICE,
    TOUCH_BUILD_FILES,
    build_variables,
    version_variables,
    without_required_uv,
)
from fairtrial.languages.python.bundled import inside_file
from fairtrial.languages.python.pins import is_local
from fairtrial.languages.python.project import BUILD_FILES, PythonProject
from fairtrial.languages.python.requirements import requirement_name
from fairtrial.languages.python.resolve import resolve_python
from fairtrial.languages.python.uv import UV, VENV
from fairtrial.records.task import Environment

_BUILD_TOOLS = ".build-tools"
# Build back ends from before this date cannot all make an editable install.
_EDITABLES_FROM = "2023-10-01"
# What build back ends say of an application that was never meant to be installed.
_NOT_A_LIBRARY = re.compile(
    r"Unable to determine which files to ship|Multiple top-level (packages|modules) discovered"
    r"|No file/folder found for (module|package)|Expected a Python module at"
)
# Before Python 3.12, every virtual environment had these. Later setuptools lacks pkg_resources.
_LACKS_SETUPTOOLS = re.compile(r"No module named '(pkg_resources|setuptools|distutils)'")
_OLD_SETUPTOOLS = "setuptools<81"
# Agents type `uv run pytest`, which must use this environment as it is.
_UV_RUN = {"UV_OFFLINE": "1", "UV_NO_SYNC": "1", "UV_PROJECT_ENVIRONMENT": f"{HOME}/{VENV}"}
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
        environment = resolve_python(builder, request)
        project = PythonProject(request.reference, request.path)
        names = set(map(requirement_name, environment.packages))
        variables = django.settings_variables(project, names, request.test_command)
        has_settings = bool(variables) or django.SETTINGS in request.variables
        if django.uses_own_runner(project, names, request.test_command, has_settings=has_settings):
            environment = environment.replace(runner="django")
        return environment.replace(learned_variables=variables)

    def assumed_packages(self, errors: str) -> Sequence[str]:
        return [_OLD_SETUPTOOLS] if _LACKS_SETUPTOOLS.search(errors) else []

    def after_failure(
        self, environment: Environment, request: EnvironmentRequest, log: str
    ) -> Environment | None:
        project = PythonProject(request.reference, request.path)
        if _NOT_A_LIBRARY.search(log) and project.is_installed(environment.skipped_packages):
            skipped = (*environment.skipped_packages, project.name)
            return environment.replace(skipped_packages=skipped)
        name = skipping.failed_package(log)
        if not name or name not in map(requirement_name, environment.packages):
            return None
        return environment.replace(
            packages=tuple(skipping.without(environment.packages, [name])),
            skipped_packages=(*environment.skipped_packages, name),
        )

    def build(
        self, executor: StepExecutor, environment: Environment, base: Checkout, manifests: Changes
    ) -> BuiltEnvironment:
        python = interpreters.python_of(executor, environment)
        packages = _packages_layer(executor, environment, python)
        project = _project_layer(executor, environment, python, base, packages)
        layers = [packages, project]
        reinstalls: list[Reinstall] = []
        reference = ChangedTree(base.tree, manifests)
        for folder in _project_folders(environment):
            old, new = PythonProject(base.tree, folder), PythonProject(reference, folder)
            paths = old.entry_point_files | new.entry_point_files
            if paths and new.name not in environment.skipped_packages:
                tools = posixpath.join(_BUILD_TOOLS, str(len(reinstalls)))
                installable = new if new.is_package else old
                needed = sorted(set(installable.build_requirements))
                # Back ends fetch these by themselves for an editable install.
                needed += ["wheel", "editables"]
                layers.append(tools_layer(executor, environment, python, needed, tools))
                command = _reinstall_command(environment, new, tools)
                reinstalls.append(Reinstall(command, frozenset(paths)))
        variables = uv.VENV_VARIABLES | _UV_RUN
        if without_required_uv(base.tree) or without_required_uv(reference):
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
    variables = version_variables(environment)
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
    folders = [pin.removeprefix("-e ") for pin in environment.packages if is_local(pin)]
    return ["" if folder == "." else folder for folder in [*folders, environment.path]]


def _packages_layer(executor: StepExecutor, environment: Environment, python: Runtime) -> Path:
    pins = [pin for pin in environment.packages if not is_local(pin)]
    install = f"{UV} pip install -q --no-deps --compile-bytecode -r pins.txt"
    sync = f"{UV} pip sync -q --compile-bytecode pins.txt && python tidy.py"
    commands = [
        # A neighbouring commit's packages are nearly the same, and quicker to bring up to date.
        f'if ! {{ [ -d "$VIRTUAL_ENV" ] && {sync}; }} >/dev/null 2>&1; then',
        f'rm -rf "$VIRTUAL_ENV"; {uv.make_venv(python)}; {install}',
        "fi",
        # pytest rewrites its plug-ins on first use; this keeps the result for every later run.
        "mkdir empty; cd empty; python -m pytest -q >/dev/null 2>&1 || true",
    ]
    step = BuildStep(
        "installing the project's packages",
        "\n".join(commands),
        ADVICE,
        files={"pins.txt": uv.lines_file(pins), "tidy.py": inside_file("tidy_packages.py")},
        variables=build_variables(environment.replace(version=None)),
        mounts=executor.mounts(python, uv.uv_tool(python)),
        keep=[VENV],
        series=f"{python.program} {python.version}",
    )
    return executor.layer("packages", executor.key(python.version, str(python.program), pins), step)


def tools_layer(
    executor: StepExecutor,
    environment: Environment,
    python: Runtime,
    wanted: Sequence[str],
    folder: str,
) -> Path:
    """Install a project's tools in a folder of their own, where tests cannot import them."""
    date = max(environment.as_of or "", _EDITABLES_FROM)
    program = shlex.quote(str(python.program))
    install = f"{UV} pip install -q -p {program} --target {folder} -r tools.txt"
    step = BuildStep(
        "installing the project's tools",
        f"{install} --exclude-newer {date} 2>/dev/null || {install}",
        ADVICE,
        files={"tools.txt": uv.lines_file(wanted)},
        variables=build_variables(environment.replace(version=None)),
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
    commands = [_USERS_UV_SETTINGS] if without_required_uv(base.tree) else []
    inputs: list[object] = []
    for folder in _project_folders(environment):
        project = PythonProject(base.tree, folder)
        commands.append(f"cd {shlex.quote(posixpath.join(WORKSPACE, project.folder))}")
        inputs.append(folder)
        if project.is_installed(environment.skipped_packages):
            install = f"{UV} pip install -q --no-deps --no-sources -e ."
            commands.append(TOUCH_BUILD_FILES)
            commands.append(f"{install} --exclude-newer {date} 2>/dev/null || {install}")
            inputs.append(project.static_inputs() or base.commit)
        else:
            path_file = f"{HOME}/{VENV}/lib/python{python.series}/site-packages/project.pth"
            commands.append(f'printf "%s\\n" "$PWD" "$PWD/src" >>{path_file}')
    step = BuildStep(
        "installing the project",
        "\n".join(commands),
        ADVICE,
        layers=[base.layer, packages],
        variables=build_variables(environment),
        mounts=executor.mounts(python, uv.uv_tool(python)),
        drop=[".cache"],
    )
    key = executor.key(packages.name, environment.version, inputs)
    return executor.layer("projects", key, step)
