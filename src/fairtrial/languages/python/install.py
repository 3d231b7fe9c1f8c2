"""Two layers: the pinned packages, shared by many commits, and the project built from the base."""

import posixpath
import shlex
from pathlib import Path

from fairtrial.environments.builder import Builder, BuildStep
from fairtrial.files.trees import Changes
from fairtrial.languages.installer import BuiltEnvironment, Checkout, EnvironmentRequest
from fairtrial.languages.python.interpreters import Interpreter, interpreter
from fairtrial.languages.python.project import PythonProject
from fairtrial.languages.python.resolve import (
    ADVICE,
    REFRESH,
    build_variables,
    is_local,
    resolve,
    version_variables,
)
from fairtrial.languages.python.uv import UV, VENV, VENV_VARIABLES, lines_file, make_venv, uv_mounts
from fairtrial.records.task import Environment
from fairtrial.sandbox.base import HOME, WORKSPACE

# Build back ends from before this date cannot all make an editable install.
_EDITABLES_FROM = "2023-10-01"
# Agents type `uv run pytest`, which must use this environment as it is.
_OFFLINE = {"UV_OFFLINE": "1", "UV_NO_SYNC": "1", "UV_PROJECT_ENVIRONMENT": f"{HOME}/{VENV}"}


def build(builder: Builder, environment: Environment, base: Checkout) -> BuiltEnvironment:
    python = interpreter(builder, environment.runtime or "3")
    packages = _packages(builder, environment, python)
    project = _project(builder, environment, python, base, packages)
    return BuiltEnvironment(
        key=project.name,
        layers=[packages, project],
        mounts=uv_mounts(builder, python),
        variables=VENV_VARIABLES | _OFFLINE,
    )


def rebuild(environment: Environment) -> str:
    stated = [
        f"{name}={shlex.quote(value)}" for name, value in version_variables(environment).items()
    ]
    return " ".join(
        [
            *stated,
            UV,
            (
                "pip install -q --offline --no-cache --no-build-isolation --no-deps --no-sources "
                "--reinstall -e ."
            ),
        ]
    )


def _packages(builder: Builder, environment: Environment, python: Interpreter) -> Path:
    pins = [pin for pin in environment.packages if not is_local(pin)]
    script = [
        make_venv(python),
        f"{UV} pip install -q --no-deps --compile-bytecode -r pins.txt",
        # pytest rewrites its plug-ins on first use; this keeps the result for every later run.
        "mkdir empty; cd empty; python -m pytest -q >/dev/null 2>&1 || true",
    ]
    step = BuildStep(
        "installing the project's packages",
        "\n".join(script),
        ADVICE,
        files={"pins.txt": lines_file(pins)},
        variables=build_variables(environment.replace(version=None)),
        mounts=uv_mounts(builder, python),
    )
    key = builder.key(python.version, str(python.program), pins)
    return builder.layer("packages", key, step, keep=[VENV])


def _project(
    builder: Builder, environment: Environment, python: Interpreter, base: Checkout, packages: Path
) -> Path:
    folders = [pin.removeprefix("-e ") for pin in environment.packages if is_local(pin)]
    date = max(environment.as_of or "", _EDITABLES_FROM)
    script: list[str] = []
    inputs: list[object] = []
    for folder in [*folders, environment.path]:
        project = PythonProject(base.tree, "" if folder == "." else folder)
        script.append(f"cd {shlex.quote(posixpath.join(WORKSPACE, project.folder))}")
        if project.is_package:
            install = f"{UV} pip install -q --no-deps --no-sources -e ."
            script += [REFRESH, f"{install} --exclude-newer {date} 2>/dev/null || {install}"]
            inputs += [folder, project.static_inputs() or base.commit]
        else:
            paths = f"{HOME}/{VENV}/lib/python{python.series}/site-packages/project.pth"
            script.append(f'printf "%s\\n" "$PWD" "$PWD/src" >>{paths}')
            inputs.append(folder)
    step = BuildStep(
        "installing the project",
        "\n".join(script),
        ADVICE,
        layers=[base.layer, packages],
        variables=build_variables(environment),
        mounts=uv_mounts(builder, python),
    )
    key = builder.key(packages.name, environment.version, inputs)
    return builder.layer("projects", key, step, drop=[".cache"])


class PythonInstaller:
    """Pins and installs a Python project's packages."""

    def resolve(self, builder: Builder, request: EnvironmentRequest) -> Environment:
        return resolve(builder, request)

    def build(
        self, builder: Builder, environment: Environment, base: Checkout, manifests: Changes
    ) -> BuiltEnvironment:
        return build(builder, environment, base)
