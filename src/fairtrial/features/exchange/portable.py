"""A task that any container can run: a Dockerfile of the steps that build it here, and a grader."""

import dataclasses
import io
import json
import posixpath
import re
import shlex
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

from fairtrial.environments.builder import BuildStep, HostTool
from fairtrial.environments.conda import NotProvided, Program
from fairtrial.environments.runtimes import Runtime, RuntimeProbe
from fairtrial.errors import FairtrialError
from fairtrial.files.sandbox_paths import HOME, PROJECT, WORKSPACE
from fairtrial.files.trees import Changes, File, prefix_paths, write_file
from fairtrial.grading.core.container import plan as plans
from fairtrial.grading.core.container.workspace import GIT, RECORD
from fairtrial.grading.grader import Grader
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.languages.base import TestSelection
from fairtrial.languages.environment import install_environment, offline_variables
from fairtrial.languages.installer import ExportImage
from fairtrial.languages.registry import ignored_output, languages
from fairtrial.records.base import digest
from fairtrial.records.secrets import task_without_secrets
from fairtrial.records.task import Environment, Task
from fairtrial.records.variables import read_values
from fairtrial.running.context import TrialContext
from fairtrial.sandbox.base import BASE_VARIABLES, Mount

# The modules that a grader is made of. They import nothing else but the standard library.
GRADER_MODULES = (
    "files/json_access.py",
    "files/sandbox_paths.py",
    "files/trees.py",
    "grading/core/**/*.py",
    "languages/*/core.py",
)
_STAGING_MODULES = (
    "files/sandbox_paths.py",
    "files/trees.py",
    "grading/core/ignored_work.py",
    "grading/core/container/hidden_work.py",
    "grading/core/container/workspace.py",
)
_START = """\
import os, sys

sys.path.insert(0, folder := os.path.dirname(os.path.abspath(__file__)))
from fairtrial.grading.core.container.{module} import main

main(folder, *sys.argv[1:])
"""
_ARCHIVE = "project.tar.gz"  # The base commit and its history.
# The system's Python grades. The project's may be too old, and belongs to the agent.
_PYTHON = "/usr/bin/python3"
GRADER_PYTHON = f"{_PYTHON} -I -S -B -X utf8"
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
tar -xzf /recipe/{_ARCHIVE} -C $HOME
cp /recipe/profile.sh /out/etc/profile.d/project.sh
ln -s {WORKSPACE} /out/testbed
git init -q --bare --template= {RECORD}
cp -r /recipe/info /recipe/stage {RECORD}/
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
class PortableTask:
    """A task for another tool. `image` is a Docker build context.

    To grade, root runs the shell commands in `stage`, which record the agent's work, and then
    `GRADER_PYTHON` on a folder of the plan's `grader_files`.
    """

    task: Task
    plan: plans.GradingPlan
    image: Mapping[str, File]
    stage: str
    # The variables that lost a secret, with what stands in for each.
    left_out: Mapping[str, str]


def write_files(folder: Path, files: Mapping[str, File]) -> None:
    """Write new files beneath a folder."""
    for path, file in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        write_file(folder / path, file)


def make_portable(context: TrialContext, grader: Grader, image: str | None) -> PortableTask:
    """Return a task's image and grading plan, after proving the task on this machine."""
    if grader.reference_check.problem:
        raise FairtrialError(grader.reference_check.problem)
    runner = grader.test_runner
    task, secret_names = task_without_secrets(grader.task)
    shareable = dataclasses.replace(runner, environment=task.facts.environment)
    files, variables = _recipe(shareable, image)
    # The image has stand-ins for these, which its user can override.
    left_out = {name: variables.pop(name) for name in secret_names if name in variables}
    plan = _plan(grader, shareable, variables)
    files[_ARCHIVE] = _project_archive(runner.base.layer, context.history(grader.task))
    files |= {f"stage/{path}": file for path, file in staging_files().items()}
    # A file that the fix adds counts even where .gitignore covers it.
    added = [path for path, file in runner.fix.items() if file and not runner.base.tree.get(path)]
    stage = [f"cd {WORKSPACE}", f"{GIT} add -A --ignore-errors || [ $? = 1 ]"]
    stage += [f"{GIT} add -f ./{path} 2>/dev/null || true" for path in map(shlex.quote, added)]
    stage.append(f"{GRADER_PYTHON} {RECORD}/stage")
    return PortableTask(grader.task, plan, files, "\n".join(stage), left_out)


def grader_files(plan: plans.GradingPlan) -> dict[str, File]:
    """Return the files of a grader that Python can run as a folder."""
    plan_file = File(json.dumps(plans.encode(plan), indent=1).encode())
    return _program("main", GRADER_MODULES) | {plans.FILE_NAME: plan_file}


def staging_files() -> dict[str, File]:
    """Return the files of the program that stages hidden work. The agent can read them."""
    return _program("hidden_work", _STAGING_MODULES)


def _program(main_module: str, modules: Sequence[str]) -> dict[str, File]:
    """Return a folder that Python can run, with copies of some of our modules."""
    package = Path(str(resources.files("fairtrial")))
    start = _START.format(module=main_module)
    files = {"__main__.py": File(start.encode()), "fairtrial/__init__.py": File(b"")}
    for pattern in modules:
        for path in sorted(package.glob(pattern)):
            files[f"fairtrial/{path.relative_to(package)}"] = File(path.read_bytes())
    return files


def _plan(
    grader: Grader, runner: TaskTestRunner, variables: Mapping[str, str]
) -> plans.GradingPlan:
    facts = grader.task.facts
    check = grader.reference_check
    # The other tool cannot run the base, so what the fix turns green is settled here.
    names = (*check.targets, *grader.unfixed_by({}).unfixed)
    targets = grader.selection_of(names)
    others: list[str] = []
    others_complete = True
    regression_run = None
    if grader.has_regression_scope:
        scope = grader.regression_scope
        suite = scope.reference_suite()
        others, others_complete = scope.passing_on_both(suite)
        if others:
            regression_run = _planned_run(runner, scope.selection(suite), variables, suite.seconds)
    return plans.GradingPlan(
        rules=runner.language.rules,
        folder=runner.environment.path,
        hidden=runner.hidden,
        fix=runner.fix,
        targets=names,
        targets_run=_planned_run(runner, targets, variables, max(check.seconds, facts.seconds)),
        others=others,
        regression_run=regression_run,
        others_complete=others_complete,
    )


def _planned_run(
    runner: TaskTestRunner, selection: TestSelection, variables: Mapping[str, str], seconds: float
) -> plans.PlannedRun:
    reference = runner.reference
    tests = runner.language.runner.command(runner.environment, reference, reference, selection)
    # The other machine may be slower than this one, and has nothing cached.
    timeout = 120 + 20 * seconds + (600 if tests.rebuild or runner.environment.build else 0)
    return plans.PlannedRun(
        command=runner.after_builds(tests),
        variables={**variables, **tests.variables},
        files=tests.files,
        timeout=round(min(timeout, runner.envelope.timeout)),
        reader=tests.reader,
        canaries=tests.canaries,
    )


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

    def provide(self, package: str, version: str = "") -> Program:
        raise NotProvided(f"the image has no {package}", "Name an image that has it.")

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
    if environment.env_files:
        raise FairtrialError(f"its tests read variables from {environment.env_files[0]}")
    _export_image(environment)
    variables = environment.learned_variables | read_values(environment.variables)
    if any("\n" in text for text in (environment.path, *variables.values())):
        raise FairtrialError("a variable's value spans lines, which a Dockerfile cannot hold")


def _recipe(runner: TaskTestRunner, image: str | None) -> tuple[dict[str, File], dict[str, str]]:
    """Return a build context on the user's image or else the language's, and tests' variables."""
    environment = runner.environment
    export_image = _export_image(environment)
    writer = _ScriptWriter(export_image)
    task_files = {path: File(text.encode()) for path, text in environment.files.items()}
    writer.add_files("given", prefix_paths(PROJECT, task_files))
    writer.lines += [f"{GIT} add -A -f", *export_image.setup]
    built = install_environment(writer, environment, runner.base, {**runner.fix, **runner.hidden})
    variables = BASE_VARIABLES | dict(built.variables)
    # The other tool installs its agent in this image, as any user and over the network.
    unset = {*offline_variables(), "HOME", "USER", "LOGNAME"}
    public = {name: value for name, value in variables.items() if name not in unset}
    public |= export_image.variables
    texts = {
        "Dockerfile": _DOCKERFILE.format(
            image=image or export_image.name,
            check=export_image.check,
            python=_PYTHON,
            home=HOME,
            variables="\n".join(f"ENV {name}={_quoted(value)}" for name, value in public.items()),
            folder=_quoted(posixpath.join(WORKSPACE, environment.path).rstrip("/")),
        ),
        "build.sh": "\n".join([*writer.lines, _FINISH]),
        "profile.sh": _exports(public),
        "info/attributes": "* -text -filter -ident -working-tree-encoding\n",
        "info/exclude": "".join(f"{pattern}\n" for pattern in ignored_output()),
    }
    files = {name: File(text.encode(errors="surrogateescape")) for name, text in texts.items()}
    return writer.files | files, variables


def _project_archive(*layers: Path) -> File:
    def owned_by_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        entry.uid = entry.gid = 0
        entry.uname = entry.gname = ""
        return entry

    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w:gz", compresslevel=1) as archive:
        for layer in layers:
            archive.add(layer / PROJECT, PROJECT, filter=owned_by_root)
    return File(stream.getvalue())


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
