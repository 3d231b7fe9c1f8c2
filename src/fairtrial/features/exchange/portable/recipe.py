"""Write a task's environment as a Dockerfile, made of the very steps that build it here."""

import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairtrial.environments.runtimes import Runtime, RuntimeProbe
from fairtrial.environments.steps import BuildStep, HostTool
from fairtrial.errors import FairtrialError
from fairtrial.files.sandbox_paths import HOME, PROJECT, WORKSPACE
from fairtrial.files.trees import Changes, File, prefix_paths
from fairtrial.grading.core.container.workspace import GIT, RECORD
from fairtrial.languages.environment import install_environment, offline_variables
from fairtrial.languages.installer import Checkout, ExportImage
from fairtrial.languages.registry import languages
from fairtrial.records.base import digest
from fairtrial.records.task import Environment
from fairtrial.sandbox.base import BASE_VARIABLES, Mount

ARCHIVE = "project.tar.gz"
"""The base commit and its history, which the caller puts beside the Dockerfile."""

PYTHON = "/usr/bin/python3"
"""The system's Python, which grades. The project's may be too old, and belongs to the agent."""


_DOCKERFILE = """\
FROM {image} AS base
USER root
RUN {check}
RUN (git --version && {python} -V) || (apt-get update && apt-get install -y git python3)
RUN {python} -c 'import sys; assert sys.version_info >= (3, 10)'
RUN (id dev || useradd -d {home} -s /bin/bash dev) && git config --system safe.directory '*'

# A stage of its own, so that no layer of the image keeps the lock files that the steps use.
FROM base AS build
COPY . /recipe
RUN sh -e /recipe/build.sh

FROM base
COPY --from=build --chown=dev:dev {home} {home}
COPY --from=build /out /
{variables}
WORKDIR {folder}
"""

# `put FROM PATH` makes a path in the home folder what it is in another copy of that folder.
_BUILD = f"""\
export HOME={HOME}
put() {{
    rm -rf "$HOME/$2"
    if [ -e "$1/$2" ] || [ -L "$1/$2" ]; then
        mkdir -p "$(dirname "$HOME/$2")"
        mv "$1/$2" "$HOME/$2"
    fi
}}
mkdir -p $HOME /out/var/lib /out/etc/profile.d
tar -xzf /recipe/{ARCHIVE} -C $HOME
cp /recipe/profile.sh /out/etc/profile.d/project.sh
ln -s {WORKSPACE} /out/testbed
git init -q --bare --template= {RECORD}
cp -r /recipe/info {RECORD}/
cd /
"""
_FINISH = f"""
# What the build made is no part of an agent's patch.
cd {WORKSPACE}
made=$({GIT} ls-files -z --others --directory | tr '\\0' '\\n' | sed 's|^|/|')
mkdir -p .git/info
printf '%s\\n' "$made" >>.git/info/exclude
{GIT} add -A
{GIT} tag built $({GIT} write-tree)
{GIT} ls-files -z --others >{RECORD}/ignored
mv {RECORD} /out{RECORD}
"""


@dataclass(frozen=True)
class Recipe:
    """The files of a Docker build context, and the variables that tests run with."""

    files: dict[str, File]
    variables: dict[str, str]


class _ScriptWriter:
    """The `StepExecutor` that writes steps into an image's build script, and runs none."""

    in_image = True

    def __init__(self, image: ExportImage) -> None:
        self.lines = [_BUILD]
        self.files: dict[str, File] = {}
        self._image = image
        self._step_count = 0

    def runtimes(self, probe: RuntimeProbe) -> list[Runtime]:
        return [self._image.runtime] if self._image.runtime else []

    def mounts(self, runtime: Runtime, *tools: HostTool) -> list[Mount]:
        # The image has the runtime, and its set-up installs the tools.
        return []

    def key(self, *inputs: object) -> str:
        return digest(*inputs)

    def layer(self, cache_section: str, key: str, step: BuildStep) -> Path:
        # Each step changes the home folder in place, so a layer is only a name here.
        self._step_count += 1
        name = f"step-{self._step_count}"
        replacements = self._image.step_variables
        variables = {key: text for key, text in step.variables.items() if key not in replacements}
        variables |= {key: text for key, text in replacements.items() if text}
        exports = _exports(BASE_VARIABLES | variables)
        script = f"{exports}cd {shlex.quote(step.folder)}\n{step.script}\n"
        self.files[f"{name}.sh"] = File(script.encode())
        self.lines += [f"\n# {step.description}", "cp -a $HOME /before"]
        self.add_files(name, step.files)
        self.lines.append(f"sh -e /recipe/{name}.sh")
        self.lines += [f"put /before {shlex.quote(path)}" for path in step.drop]
        if "" not in step.keep:
            self.lines.append("mv $HOME /after; mv /before $HOME")
            self.lines += [f"put /after {shlex.quote(path)}" for path in step.keep]
        self.lines.append("rm -rf /before /after")
        return Path(key)

    def add_files(self, folder: str, changes: Changes) -> None:
        """Add files to a folder of the context, with commands that put them in the home folder."""
        self.files |= {f"{folder}/{path}": file for path, file in changes.items() if file}
        self.lines += [f"put /recipe/{folder} {shlex.quote(path)}" for path in changes]


def require_portable(environment: Environment) -> None:
    """Raise a FairtrialError that says why, if an environment cannot be exported."""
    if environment.services:
        raise FairtrialError(f"its tests need a service ({', '.join(environment.services)})")
    if environment.mounts:
        raise FairtrialError(f"its tests need a folder of this machine ({environment.mounts[0]})")
    _export_image(environment)
    if any("\n" in text for text in (environment.path, *environment.variables.values())):
        raise FairtrialError("a variable's value spans lines, which a Dockerfile cannot hold")


def write_recipe(
    environment: Environment,
    base: Checkout,
    changes: Changes,
    image: str | None,
    ignored_patterns: Sequence[str],
) -> Recipe:
    """Return the recipe of an environment, on the user's image or else the language's own.

    The changes are the reference's. New files that match an ignored pattern are in no patch.
    """
    export_image = _export_image(environment)
    writer = _ScriptWriter(export_image)
    task_files = {path: File(text.encode()) for path, text in environment.files.items()}
    writer.add_files("given", prefix_paths(PROJECT, task_files))
    writer.lines += [f"{GIT} add -A -f", *export_image.setup]
    built = install_environment(writer, environment, base, changes)
    variables = BASE_VARIABLES | dict(built.variables)
    # The other tool installs its agent in this image, as any user and over the network.
    unset = {*offline_variables(), "HOME", "USER", "LOGNAME"}
    public = {name: value for name, value in variables.items() if name not in unset}
    public |= export_image.variables
    texts = {
        "Dockerfile": _DOCKERFILE.format(
            image=image or export_image.name,
            check=export_image.check,
            python=PYTHON,
            home=HOME,
            variables="\n".join(f"ENV {name}={_quoted(value)}" for name, value in public.items()),
            folder=_quoted(posixpath.join(WORKSPACE, environment.path).rstrip("/")),
        ),
        "build.sh": "\n".join([*writer.lines, _FINISH]),
        "profile.sh": _exports(public),
        "info/attributes": "* -text -filter -ident -working-tree-encoding\n",
        "info/exclude": "".join(f"{pattern}\n" for pattern in ignored_patterns),
    }
    files = {name: File(text.encode(errors="surrogateescape")) for name, text in texts.items()}
    return Recipe(writer.files | files, variables)


def _export_image(environment: Environment) -> ExportImage:
    language = languages().get(environment.toolchain)
    image = language.installer.export_image(environment) if language else None
    if image is None:
        raise FairtrialError(f"no image is known for the toolchain '{environment.toolchain}'")
    return image


def _exports(variables: Mapping[str, str]) -> str:
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())


def _quoted(text: str) -> str:
    """Return text as a quoted string of a Dockerfile."""
    return '"' + re.sub(r'[\\"$]', r"\\\g<0>", text) + '"'
