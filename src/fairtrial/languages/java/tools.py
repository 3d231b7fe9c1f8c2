"""Find the installed JDKs, Mavens and Gradles, and choose or download those for a commit."""

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path

from fairtrial.environments.builder import StepExecutor
from fairtrial.environments.provide import RuntimeKind, pinned_version
from fairtrial.environments.runtimes import (
    Runtime,
    RuntimeProbe,
    find_programs,
    newest_runtime,
    version_numbers,
)
from fairtrial.languages.installer import EnvironmentRequest
from fairtrial.languages.java import versions

# It prints the folder in which a program is installed. A version manager's shim has no `lib`.
_PRINT_HOME = (
    'program=$(readlink -f "$(command -v "$0")") && home=${program%/bin/*} && '
    '[ -d "$home/lib" ] && echo "$home" && '
)
_MANAGED_FOLDERS = (
    "~/.sdkman/candidates/{}/*/bin",
    "~/.local/share/mise/installs/{}/*/bin",
    "~/.asdf/installs/{}/*/bin",
)
_JDK_FOLDERS = ("/usr/lib/jvm/*/bin", "/opt/java/*/bin", "~/.jdks/*/bin")
# The newest JDK that can still compile for an old release of Java.
_LAST_JDK_FOR_LEVEL = {5: 8, 6: 11, 7: 19}
# The first Gradle that runs on a JDK.
_FIRST_GRADLE_FOR_JDK = {11: (5, 0), 17: (7, 3), 21: (8, 5), 25: (9, 1)}
_CURRENT_MAVEN = "3.9"


def _installed(
    executor: StepExecutor, *, name: str, folders: Sequence[str], ask: str, answer: str
) -> list[Runtime]:
    """Return the installs of a program. The command `ask` prints a version that `answer` finds."""

    def parse(lines: Sequence[str]) -> Runtime | None:
        found = re.search(answer, "\n".join(lines[1:]))
        if not found:
            return None
        home = Path(lines[0])
        return Runtime(versions.without_old_prefix(found[1]), home / "bin" / name, home)

    programs = [name] if executor.in_image else map(os.path.realpath, find_programs(name, folders))
    probes = [
        RuntimeProbe([Path("/bin/sh")], ["sh"], ("-c", _PRINT_HOME + ask, program), parse)
        for program in dict.fromkeys(programs)
    ]
    return [runtime for probe in probes for runtime in executor.runtimes(probe)]


def _managed(name: str) -> list[str]:
    return [pattern.format(name) for pattern in _MANAGED_FOLDERS]


JDK = RuntimeKind(
    "JDK",
    "java",
    "openjdk",
    "bin/javac",
    functools.partial(
        _installed,
        name="javac",
        folders=[*_JDK_FOLDERS, *_managed("java")],
        ask='[ -d "$home/include" ] && "$program" -version 2>&1',
        answer=r"javac ([\d._]+)",
    ),
)
MAVEN = RuntimeKind(
    "Maven",
    None,
    "maven",
    "bin/mvn",
    functools.partial(
        _installed,
        name="mvn",
        folders=_managed("maven"),
        ask='"$program" --batch-mode --version',
        answer=r"Apache Maven ([\d.]+)",
    ),
)
GRADLE = RuntimeKind(
    "Gradle",
    None,
    "gradle",
    "bin/gradle",
    functools.partial(
        _installed,
        name="gradle",
        folders=_managed("gradle"),
        ask='ls "$home/lib"',  # Starting Gradle would write into the user's home folder.
        answer=r"gradle-launcher-(\d+(?:\.\d+)+)",
    ),
)
BUILD_TOOLS = {"maven": MAVEN, "gradle": GRADLE}


def home_of(runtime: Runtime) -> Path:
    """Return the folder that a JDK or a build tool calls its home, as jobs see it."""
    if not runtime.download:
        return runtime.prefix
    # A download's `bin` holds links into the real folder, whose place differs between builds.
    folder = runtime.download.folder.resolve()
    program = (folder / runtime.program.relative_to(runtime.prefix)).resolve()
    if program.is_relative_to(folder):
        program = runtime.prefix / program.relative_to(folder)
    return program.parent.parent


def choose_build_tool(
    executor: StepExecutor, request: EnvironmentRequest, tool: str, root: str
) -> Runtime:
    """Return the Maven or Gradle that a project names, or else the nearest that can be had."""
    kind = BUILD_TOOLS[tool]
    installed = kind.installed(executor)
    wanted: list[str] = []
    if declared := versions.tool_version(request.reference, root, tool):
        major, minor = version_numbers(declared)[:2]
        wanted = [declared, f"{major}.{minor}", _CURRENT_MAVEN if kind is MAVEN else f"{major}"]
    elif kind is MAVEN:
        oldest = version_numbers(versions.oldest_maven(request.reference, root))
        fitting = [maven for maven in installed if maven.numbers >= oldest]
        if fitting and not request.all_extras:
            return fitting[0]
        wanted = [_CURRENT_MAVEN]
    elif not installed:
        wanted = ["8"]  # Unlike later ones, it runs on any JDK from 8.
    for version in wanted:
        if runtime := kind.first_available(executor, [version]):
            return runtime
    return newest_runtime(installed) if installed else kind.require(executor, "")


def require_build_tool(
    executor: StepExecutor, tool: str, version: str, pins: Sequence[str]
) -> Runtime:
    """Return the Maven or Gradle that a task was mined with, or else one of its major version."""
    kind = BUILD_TOOLS[tool]
    was_installed = version and not pinned_version(pins, kind.package)
    if was_installed and (same := kind.first_available(executor, [version])):
        return same
    return kind.require(executor, version.partition(".")[0], pins)


def choose_jdk(
    executor: StepExecutor, request: EnvironmentRequest, tool: str, root: str, build_tool: Runtime
) -> tuple[Runtime, int | None]:
    """Return the JDK for a change, and the release that it needs if that could not be had."""
    if request.settings.java:
        return JDK.require(executor, versions.without_old_prefix(request.settings.java)), None
    groups = suitable_releases(request, tool, root, build_tool.numbers)
    best = next(group for group in groups if group)
    installed = sorted(JDK.installed(executor), key=lambda jdk: jdk.numbers)
    if request.installed_runtime and installed:
        chosen = next((jdk for jdk in installed if jdk.numbers[0] in best), None)
    else:
        chosen = _first_jdk(executor, groups)
    if chosen and request.all_extras:
        # The first may have been too new or too old for the project's libraries.
        others = [release for release in best if release != chosen.numbers[0]]
        chosen = _first_jdk(executor, [others]) or chosen
    if chosen:
        return chosen, None
    if not installed:
        return JDK.require(executor, str(best[0])), None
    newer = [jdk for jdk in installed if jdk.numbers[0] >= best[0]]
    return (newer[0] if newer else installed[-1]), best[0]


def _first_jdk(executor: StepExecutor, groups: Sequence[Sequence[int]]) -> Runtime | None:
    for group in groups:
        if jdk := JDK.first_available(executor, [str(release) for release in group]):
            return jdk
    return None


def suitable_releases(
    request: EnvironmentRequest, tool: str, root: str, tool_version: tuple[int, ...]
) -> list[list[int]]:
    """Return the releases of Java that suit a change, in groups from the best to the worst.

    Within a group, any that is installed will do.
    """
    tree = request.reference
    levels = versions.language_levels(tree, root, tool)
    oldest = max([8, *levels])
    # Tools that read or write classes, such as Lombok and Mockito, fail on a JDK from their future.
    limits = [versions.newest_java_on(request.date)]
    limits += [_LAST_JDK_FOR_LEVEL[level] for level in levels if level in _LAST_JDK_FOR_LEVEL]
    named = [versions.pinned_java(tree, request.path)]
    if tool == "gradle":
        oldest = max(oldest, 17 if tool_version >= (9,) else 8)
        limits += [jdk - 1 for jdk, first in _FIRST_GRADLE_FOR_JDK.items() if tool_version < first]
        named.insert(0, versions.gradle_toolchain(tree, root))
    newest = max(oldest, min(limits))
    in_ci = [version_numbers(versions.without_old_prefix(item)) for item in request.tested_versions]
    tested = [numbers[0] for numbers in in_ci if numbers and oldest <= numbers[0] <= newest]
    long_term = [release for release in versions.LONG_TERM_RELEASES if release >= oldest]
    in_range = [release for release in long_term if release <= newest]
    groups = [[release] for release in named if release and release >= oldest]
    return [*groups, tested, in_range or [oldest], long_term[:1]]
