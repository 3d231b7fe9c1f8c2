"""Install a JDK, a build tool and a Java project's libraries, and nothing of its own code."""

import re
from pathlib import Path

from fairtrial.config.settings import TestSettings
from fairtrial.environments.builder import Builder, BuildStep, StepExecutor
from fairtrial.environments.provide import pins_of
from fairtrial.environments.runtimes import version_numbers
from fairtrial.errors import BuildError
from fairtrial.files.trees import ChangedTree, Changes, Tree
from fairtrial.languages import installer
from fairtrial.languages.generic.language import GENERIC
from fairtrial.languages.installer import BuiltEnvironment, Checkout, EnvironmentRequest
from fairtrial.languages.java import gradle_install, maven_install, tools, versions
from fairtrial.languages.java.core import layout
from fairtrial.languages.java.downloads import Project
from fairtrial.languages.java.modules import Reactor, build_tool_of, gradle_root
from fairtrial.records.task import Environment
from fairtrial.sandbox.base import SYSTEM_PATH

_ADVICE = (
    "Name a mirror or a login in ~/.m2/settings.xml or ~/.gradle/gradle.properties, or another JDK "
    'in fairtrial.yaml: `tests: {java: "17"}`.'
)
_NO_BUILD_ADVICE = (
    "Name the project's folder with `--path`, or a command that writes JUnit XML in "
    "fairtrial.yaml: `tests: {command: COMMAND}`."
)
_OFFLINE = {"maven": maven_install.OFFLINE, "gradle": gradle_install.OFFLINE}


class JavaInstaller(installer.Installer):
    """Chooses a JDK and a build tool, and downloads a project's libraries and plug-ins.

    An environment's `origin` is the build tool with its version, such as `maven 3.9.9`.
    """

    version_key = "java"
    offline_variables = tuple(_OFFLINE.values())

    def resolve(self, builder: Builder, request: EnvironmentRequest) -> Environment:
        settings = request.settings
        if _brings_own_environment(settings):
            return GENERIC.installer.resolve(builder, request)
        tool = _tool_in_settings(settings) or build_tool_of(request.reference, request.path)
        if tool is None:
            raise BuildError("it has no pom.xml or Gradle script", _NO_BUILD_ADVICE)
        root = _root_of(request.reference, request.path, tool)
        build_tool = tools.choose_build_tool(builder, request, tool, root)
        jdk, unavailable = tools.choose_jdk(builder, request, tool, root, build_tool)
        return Environment(
            toolchain="java",
            runner=tool,
            path=request.path,
            runtime=versions.without_old_prefix(settings.java or str(jdk.numbers[0])),
            declared_runtime=str(unavailable) if unavailable else None,
            programs=pins_of(jdk, build_tool),
            origin=f"{tool} {build_tool.version}",
        )

    def build(
        self, executor: StepExecutor, environment: Environment, base: Checkout, manifests: Changes
    ) -> BuiltEnvironment:
        tool, _, version = environment.origin.partition(" ")
        reference = ChangedTree(base.tree, manifests)
        if tool not in tools.BUILD_TOOLS:  # A task that was written by hand.
            tool, version = build_tool_of(reference, environment.path) or "maven", ""
        jdk = tools.JDK.require(executor, environment.runtime or "", environment.programs)
        build_tool = tools.require_build_tool(executor, tool, version, environment.programs)
        java_home = tools.home_of(jdk)
        tool_home = tools.home_of(build_tool)
        root = _root_of(reference, environment.path, tool)
        project = Project(base.tree, manifests, root, environment.path, tool_home)
        if tool == "maven":
            download = maven_install.maven_download(project)
            is_build_file = layout.is_maven_file
        else:
            download = gradle_install.gradle_download(project)
            is_build_file = layout.is_gradle_file
        variables = {"JAVA_HOME": str(java_home), "PATH": _path_with(java_home, tool_home)}
        step = BuildStep(
            "downloading the project's libraries and plug-ins",
            download.script,
            _ADVICE,
            layers=[base.layer],
            files=download.files,
            variables=variables,
            mounts=[*executor.mounts(jdk), *executor.mounts(build_tool)],
            keep=download.keep,
        )
        build_files = [
            (path, base.tree.get(path)) for path in filter(is_build_file, base.tree.paths)
        ]
        inputs = (step.script, sorted(step.files.items()), build_files, variables)
        key = executor.key(jdk.version, build_tool.version, *inputs)
        layer = executor.layer("packages", key, step)
        return BuiltEnvironment(key, [layer], step.mounts, variables | {_OFFLINE[tool]: "true"})

    def after_failure(
        self, environment: Environment, request: EnvironmentRequest, log: str
    ) -> Environment | None:
        """Return the environment with a newer JDK, if a plug-in has asked for one."""
        needed = versions.java_needed_in(log)
        used = version_numbers(environment.runtime or "")
        if request.settings.java or not needed or (needed,) <= used:
            return None
        pins = [pin for pin in environment.programs if not pin.startswith(f"{tools.JDK.package}=")]
        return environment.replace(runtime=str(needed), programs=tuple(pins))


def _brings_own_environment(settings: TestSettings) -> bool:
    """Return whether the user's own command is set up by other means than ours."""
    if not settings.command or settings.java or settings.runner in tools.BUILD_TOOLS:
        return False
    return bool(settings.setup or settings.mounts) or not _tool_in_settings(settings)


def _tool_in_settings(settings: TestSettings) -> str | None:
    """Return the build tool that `tests.runner` or `tests.command` names."""
    named = re.search(r"\b(maven|mvn|gradle)w?\b", f"{settings.runner} {settings.command}")
    if not named:
        return None
    return "gradle" if named[1] == "gradle" else "maven"


def _root_of(tree: Tree, folder: str, tool: str) -> str:
    return Reactor.around(tree, folder).root if tool == "maven" else gradle_root(tree, folder)


def _path_with(*homes: Path) -> str:
    return ":".join([*(str(home / "bin") for home in homes), SYSTEM_PATH])
