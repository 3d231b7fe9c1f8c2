"""Install a Python project in two layers: its packages, shared by many commits, and itself."""

import posixpath
import shlex
from pathlib import Path

from fairtrial.environments.builder import Builder
from fairtrial.environments.runtimes import Runtime
from fairtrial.environments.steps import BuildStep, StepExecutor
from fairtrial.files.sandbox_paths import HOME, WORKSPACE
from fairtrial.files.trees import Changes
from fairtrial.languages.installer import (
    BuiltEnvironment,
    Checkout,
    EnvironmentRequest,
    ExportImage,
    Installer,
)
from fairtrial.languages.python import resolve, uv
from fairtrial.languages.python.interpreters import OUR_SERIES, require_python
from fairtrial.languages.python.project import PythonProject
from fairtrial.languages.python.uv import UV, VENV
from fairtrial.records.task import Environment

# Build back ends from before this date cannot all make an editable install.
_EDITABLES_FROM = "2023-10-01"
# Agents type `uv run pytest`, which must use this environment as it is.
_UV_RUN = {"UV_OFFLINE": "1", "UV_NO_SYNC": "1", "UV_PROJECT_ENVIRONMENT": f"{HOME}/{VENV}"}


class PythonInstaller(Installer):
    """Pins and installs a Python project's packages."""

    version_key = "python"
    offline_variables = ("UV_OFFLINE",)

    def resolve(self, builder: Builder, request: EnvironmentRequest) -> Environment:
        return resolve.pin_environment(builder, request)

    def build(
        self, executor: StepExecutor, environment: Environment, base: Checkout, manifests: Changes
    ) -> BuiltEnvironment:
        python = require_python(executor, environment.runtime or "3")
        packages = _packages_layer(executor, environment, python)
        project = _project_layer(executor, environment, python, base, packages)
        return BuiltEnvironment(
            key=project.name,
            layers=[packages, project],
            mounts=executor.mounts(python, uv.uv_tool(python)),
            variables=uv.VENV_VARIABLES | _UV_RUN,
        )

    def default_image_lines(self, root: Path, version: str | None) -> list[str]:
        # Whatever the project's language, since agent programs need it.
        return [f"FROM python:{version or OUR_SERIES}-bookworm"]

    def export_image(self, environment: Environment) -> ExportImage:
        series = f"{environment.runtime}"
        return ExportImage(
            f"python:{series}-bookworm",
            Runtime(f"{series}.0", Path(f"python{series}"), Path("/usr/local")),
            check=f"python{series} -V",
            setup=uv.export_uv_commands(series),
            # This machine's own indexes may hold credentials.
            step_variables={"UV_INDEX": " ".join(environment.indexes)},
        )


def rebuild(environment: Environment) -> str:
    """Return the command that compiles the project again, with no network."""
    variables = resolve.version_variables(environment)
    assignments = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
    options = "--offline --no-cache --no-build-isolation --no-deps --no-sources --reinstall"
    return " ".join([*assignments, f"{UV} pip install -q {options} -e ."])


def _packages_layer(executor: StepExecutor, environment: Environment, python: Runtime) -> Path:
    pins = [pin for pin in environment.packages if not resolve.is_local(pin)]
    commands = [
        uv.make_venv(python),
        f"{UV} pip install -q --no-deps --compile-bytecode -r pins.txt",
        # pytest rewrites its plug-ins on first use; this keeps the result for every later run.
        "mkdir empty; cd empty; python -m pytest -q >/dev/null 2>&1 || true",
    ]
    step = BuildStep(
        "installing the project's packages",
        "\n".join(commands),
        resolve.ADVICE,
        files={"pins.txt": uv.lines_file(pins)},
        variables=resolve.build_variables(environment.replace(version=None)),
        mounts=executor.mounts(python, uv.uv_tool(python)),
        keep=[VENV],
    )
    return executor.layer("packages", executor.key(python.version, str(python.program), pins), step)


def _project_layer(
    executor: StepExecutor,
    environment: Environment,
    python: Runtime,
    base: Checkout,
    packages: Path,
) -> Path:
    folders = [pin.removeprefix("-e ") for pin in environment.packages if resolve.is_local(pin)]
    date = max(environment.as_of or "", _EDITABLES_FROM)
    commands: list[str] = []
    inputs: list[object] = []
    for folder in [*folders, environment.path]:
        project = PythonProject(base.tree, "" if folder == "." else folder)
        commands.append(f"cd {shlex.quote(posixpath.join(WORKSPACE, project.folder))}")
        inputs.append(folder)
        if project.is_package:
            install = f"{UV} pip install -q --no-deps --no-sources -e ."
            commands.append(resolve.TOUCH_BUILD_FILES)
            commands.append(f"{install} --exclude-newer {date} 2>/dev/null || {install}")
            inputs.append(project.static_inputs() or base.commit)
        else:
            path_file = f"{HOME}/{VENV}/lib/python{python.series}/site-packages/project.pth"
            commands.append(f'printf "%s\\n" "$PWD" "$PWD/src" >>{path_file}')
    step = BuildStep(
        "installing the project",
        "\n".join(commands),
        resolve.ADVICE,
        layers=[base.layer, packages],
        variables=resolve.build_variables(environment),
        mounts=executor.mounts(python, uv.uv_tool(python)),
        drop=[".cache"],
    )
    key = executor.key(packages.name, environment.version, inputs)
    return executor.layer("projects", key, step)
