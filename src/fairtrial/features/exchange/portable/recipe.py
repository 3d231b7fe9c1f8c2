"""A task's environment as a Dockerfile, made of the very steps that build it here."""

import posixpath
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from fairtrial.environments.builder import Builder, BuildStep
from fairtrial.errors import FairtrialError
from fairtrial.files.trees import Changes, File, prefix_paths
from fairtrial.languages.environment import OFFLINE, build_environment
from fairtrial.languages.installer import Checkout
from fairtrial.languages.python.uv import UV
from fairtrial.records.task import Environment
from fairtrial.sandbox.base import BASE_VARIABLES, HOME, PROJECT, WORKSPACE

ARCHIVE = "project.tar.gz"
"""The base commit and its history, which the caller puts beside the Dockerfile."""

PYTHON = "/usr/bin/python3"
"""The system's own, which grades. The project's may be too old, and belongs to the agent."""

RECORD = "/var/lib/workspace"
GIT = f"git --literal-pathspecs --git-dir={RECORD} --work-tree={WORKSPACE}"
"""Knows the workspace as it was built, by the name `built`, whatever becomes of its .git."""

# For each toolchain: its image, where that has the runtime, and a test of the runtime's version.
_RUNTIMES = {
    "python": ("python:{0}-bookworm", ["{0}.0 /usr/local python{0}"], "python{0} -V"),
    "node": ("node:{0}-bookworm", ["{0}", "/usr/local/bin/node"], "node -v | grep '^v{0}[.]'"),
    "go": ("golang:{0}-bookworm", ["go{0}", "/usr/local/go"], "go version | grep 'go{0}[. ]'"),
    "command": ("buildpack-deps:bookworm", [], "true"),
}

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
    """`files` are a build context. `variables` are those that tests run with."""

    files: dict[str, File]
    variables: dict[str, str]


class _Recorder(Builder):
    """Takes down steps, and runs none."""

    in_image = True

    def __init__(self, builder: Builder, answer: list[str]) -> None:
        super().__init__(builder.sandbox, builder.cache)
        self.answer = answer
        self.steps: list[tuple[BuildStep, Sequence[str], Sequence[str]]] = []

    def ask_image(self, script: str) -> list[str]:
        return self.answer

    def layer(
        self,
        kind: str,
        key: str,
        step: BuildStep,
        keep: Sequence[str] = ("",),
        drop: Sequence[str] = (),
    ) -> Path:
        # That kind is uv, which a recipe installs for itself.
        if kind != "harnesses":
            self.steps.append((step, keep, drop))
        return Path(key)


def require_portable(environment: Environment) -> None:
    if environment.services:
        raise FairtrialError(f"its tests need a service ({', '.join(environment.services)})")
    if environment.mounts:
        raise FairtrialError(f"its tests need a folder of this machine ({environment.mounts[0]})")
    if environment.toolchain not in _RUNTIMES:
        raise FairtrialError(f"no image is known for the toolchain '{environment.toolchain}'")
    if any("\n" in text for text in (environment.path, *environment.variables.values())):
        raise FairtrialError("a variable's value spans lines, which a Dockerfile cannot hold")


def write_recipe(
    builder: Builder,
    environment: Environment,
    base: Checkout,
    changes: Changes,
    image: str | None,
    litter: Sequence[str],
) -> Recipe:
    """`changes` are the reference's. New files that match `litter` are nobody's work."""
    (default, answer, check), runtime = _RUNTIMES[environment.toolchain], environment.runtime
    recorder = _Recorder(builder, [line.format(runtime) for line in answer])
    built = build_environment(recorder, environment.replace(files={}), base, changes)
    given = {path: File(text.encode()) for path, text in environment.files.items()}
    files: dict[str, File] = {}
    script = [_BUILD, *_lay("given", prefix_paths(PROJECT, given), files), f"{GIT} add -A -f"]
    if environment.toolchain == "python":
        tools = posixpath.dirname(UV)
        script += [
            f"python{runtime} -m pip install -q --no-cache-dir --target /uv uv=={version('uv')}",
            f"mkdir -p {tools} /out{tools}; cp /uv/bin/uv {UV}; cp {UV} /out{UV}",
        ]
    for number, (step, keep, drop) in enumerate(recorder.steps, 1):
        # This machine's own indexes may hold credentials.
        stated = {name: value for name, value in step.variables.items() if name != "UV_INDEX"}
        stated |= {"UV_INDEX": " ".join(environment.indexes)} if environment.indexes else {}
        text = f"{_exports(BASE_VARIABLES | stated)}cd {shlex.quote(step.folder)}\n{step.script}\n"
        files[f"step-{number}.sh"] = File(text.encode())
        script += [f"\n# {step.what}", "cp -a $HOME /before"]
        script += [*_lay(f"step-{number}", step.files, files), f"sh -e /recipe/step-{number}.sh"]
        script += [f"put /before {shlex.quote(path)}" for path in drop]
        if "" not in keep:
            script += ["mv $HOME /after; mv /before $HOME"]
            script += [f"put /after {shlex.quote(path)}" for path in keep]
        script += ["rm -rf /before /after"]
    script += [_FINISH]
    variables = BASE_VARIABLES | dict(built.variables)
    # The other tool installs its agent in this image, as any user and over the network.
    public = {n: v for n, v in variables.items() if n not in (*OFFLINE, "HOME", "USER", "LOGNAME")}
    public |= {"GOPATH": f"{HOME}/go"} if environment.toolchain == "go" else {}
    texts = {
        "Dockerfile": _DOCKERFILE.format(
            image=image or default.format(runtime),
            check=check.format(runtime),
            python=PYTHON,
            home=HOME,
            variables="\n".join(f"ENV {name}={_quoted(value)}" for name, value in public.items()),
            folder=_quoted(posixpath.join(WORKSPACE, environment.path).rstrip("/")),
        ),
        "build.sh": "\n".join(script),
        "profile.sh": _exports(public),
        "info/attributes": "* -text -filter -ident -working-tree-encoding\n",
        "info/exclude": "".join(f"{pattern}\n" for pattern in litter),
    }
    encoded = {name: File(text.encode(errors="surrogateescape")) for name, text in texts.items()}
    return Recipe(files | encoded, variables)


def _lay(folder: str, changes: Changes, context: dict[str, File]) -> list[str]:
    """Add files to the context, and give the commands that lay them in the home folder."""
    context |= {f"{folder}/{path}": file for path, file in changes.items() if file}
    return [f"put /recipe/{folder} {shlex.quote(path)}" for path in changes]


def _exports(variables: Mapping[str, str]) -> str:
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())


def _quoted(text: str) -> str:
    return '"' + re.sub(r'[\\"$]', r"\\\g<0>", text) + '"'
