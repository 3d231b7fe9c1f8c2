"""Where Maven and Gradle projects keep their sources, tests and build files."""

import posixpath
import re

from fairtrial.files.trees import Tree

POM = "pom.xml"
GRADLE_SETTINGS = ("settings.gradle", "settings.gradle.kts")
GRADLE_SCRIPTS = ("build.gradle", "build.gradle.kts")
# A Java project may have tests in any language that compiles to classes.
CLASS_SOURCES = (".java", ".kt", ".groovy", ".scala")

_SOURCE_SET = re.compile(
    r"(?:^|/)src/(?:(?P<main>main)|it|tests?(?:[A-Z\d_-][\w-]*)?|[\w-]+(?:Test|[_-]test)s?)/"
)
_MAVEN_OPTIONS = re.compile(r"(^|/)\.mvn/(maven\.config|jvm\.config|extensions\.xml)$")
_MAVEN_FILE = re.compile(r"(^|/)(pom\.xml|\.mvn/.+|mvnw(\.cmd)?)$")
_GRADLE_FILE = re.compile(
    r"(\.gradle(\.kts)?|\.versions\.toml|\.lockfile)$"
    r"|(^|/)(gradle\.properties|gradlew(\.bat)?|gradle/wrapper/.+|versions\.(props|lock))$"
)
_GRADLE_BUILD_CODE = re.compile(r"(^|/)(buildSrc|build-logic)/")


def is_in_main_sources(path: str) -> bool:
    """Return whether a file is beneath `src/main`."""
    match = _SOURCE_SET.search(path)
    return bool(match and match["main"])


def is_in_test_sources(path: str) -> bool:
    """Return whether a file is beneath `src/test`, or a folder such as `src/integrationTest`."""
    match = _SOURCE_SET.search(path)
    return bool(match and not match["main"])


def is_maven_file(path: str) -> bool:
    """Return whether a file is part of a Maven build, and not of a sample among the sources."""
    return bool(_MAVEN_FILE.search(path)) and not _SOURCE_SET.search(path)


def is_gradle_file(path: str) -> bool:
    """Return whether a file is part of a Gradle build, and not of a sample among the sources."""
    if _GRADLE_BUILD_CODE.search(path):
        return True
    return bool(_GRADLE_FILE.search(path)) and not _SOURCE_SET.search(path)


def is_pom(path: str) -> bool:
    """Return whether a file describes a Maven module."""
    return posixpath.basename(path) == POM and is_maven_file(path)


def holds_maven_options(path: str) -> bool:
    """Return whether a file adds options or extensions to every run of Maven."""
    return bool(_MAVEN_OPTIONS.search(path)) and is_maven_file(path)


def poms_in(tree: Tree) -> list[str]:
    """Return the path of every module's POM."""
    return [path for path in tree.paths if is_pom(path)]
