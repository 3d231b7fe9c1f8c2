"""Read which versions of Java, Maven and Gradle a project asks for."""

import re
from datetime import datetime

from fairtrial.environments.runtimes import declared_version
from fairtrial.files.trees import Tree, in_folder, is_under, read_text
from fairtrial.languages.java.core import layout

LONG_TERM_RELEASES = (8, 11, 17, 21, 25)
WRAPPER_SETTINGS = {
    "maven": ".mvn/wrapper/maven-wrapper.properties",
    "gradle": "gradle/wrapper/gradle-wrapper.properties",
}
_CLASS_FORMAT_OFFSET = 44  # Java 8 writes version 52 of the format.
_NUMBER = r"(?:1[._])?(\d\d?)(?!\d)"
_VERSION_FILES = {
    ".java-version": rf"^\s*(?:[a-z][\w-]*?-)?{_NUMBER}",
    ".sdkmanrc": rf"(?m)^java\s*=\s*{_NUMBER}",
    ".tool-versions": rf"(?m)^java\s+(?:[a-z][\w-]*?-)?{_NUMBER}",
    "mise.toml": rf"(?m)^java\s*=\s*\"(?:[a-z][\w-]*?-)?{_NUMBER}",
}
_POM_LEVEL = re.compile(
    r"<(?:maven\.compiler\.)?(?:release|source|target|testRelease|testSource)>\s*([^<\s]+)"
    r"|<(?:java|jdk)\.version>\s*([^<\s]+)"
    r"|<requireJavaVersion>(?:\s*<message>[^<]*</message>)?\s*<version>\s*\[?([^<,\s\]]+)"
)
_GRADLE_TOOLCHAIN = re.compile(r"(?:JavaLanguageVersion\.of|jvmToolchain)\(\s*[\"']?(\d+)")
_GRADLE_LEVEL = re.compile(
    r"(?:(?:source|target)Compatibility|\brelease)(?:\.set)?[\s=(\"']+"
    rf"(?:JavaVersion\.VERSION_)?{_NUMBER}"
)


def without_old_prefix(version: str) -> str:
    """Return a version of Java as it is written today: 1.8.0_412 is 8.0.412."""
    return re.sub(r"^1\.(?=\d)", "", version).replace("_", ".")


def pinned_java(tree: Tree, folder: str) -> int | None:
    """Return the release of Java that a version manager's file names."""
    version = declared_version(tree, folder, _VERSION_FILES)
    return int(version) if version else None


def language_levels(tree: Tree, root: str, tool: str) -> list[int]:
    """Return the releases of Java that a build compiles for, or demands."""
    if tool == "gradle":
        text = _gradle_text(tree, root)
        return sorted(map(int, _GRADLE_LEVEL.findall(text) + _GRADLE_TOOLCHAIN.findall(text)))
    text = pom_text(tree, root)
    # A profile is often for a newer JDK, and is used only when the build runs on one.
    text = re.sub(r"(?s)<profiles>.*?</profiles>", "", text)
    values = (_expanded("".join(groups), text) for groups in _POM_LEVEL.findall(text))
    numbers = (re.fullmatch(rf"{_NUMBER}[\d.]*", value) for value in values)
    return sorted(int(number[1]) for number in numbers if number)


def gradle_toolchain(tree: Tree, root: str) -> int | None:
    """Return the newest release of Java that a Gradle build names as a toolchain."""
    return max(map(int, _GRADLE_TOOLCHAIN.findall(_gradle_text(tree, root))), default=None)


def newest_java_on(date: datetime) -> int:
    """Return the newest release of Java on a date. One has come each March and September."""
    months_since_java_9 = (date.year - 2017) * 12 + date.month - 9
    return max(8, 9 + months_since_java_9 // 6)


def java_needed_in(log: str) -> int | None:
    """Return the oldest long-term release that can run what a build's log says is too new."""
    formats = re.findall(r"(?:\(class file|major\.minor) version (\d+)", log)
    releases = [int(number) - _CLASS_FORMAT_OFFSET for number in formats]
    releases += map(int, re.findall(r"Required Java version (\d+)", log))
    if not releases:
        return None
    needed = max(releases)
    return next((release for release in LONG_TERM_RELEASES if release >= needed), needed)


def wrapper_url(tree: Tree, root: str, tool: str) -> str | None:
    """Return the address from which `mvnw` or `gradlew` would download its tool."""
    settings = read_text(tree, in_folder(root, WRAPPER_SETTINGS[tool]))
    match = re.search(r"(?m)^distributionUrl\s*=\s*(\S+)", settings)
    return match[1].replace("\\", "") if match else None


def tool_version(tree: Tree, root: str, tool: str) -> str | None:
    """Return the version of Maven or Gradle that a wrapper or a version manager names."""
    if match := re.search(r"-(\d+(?:\.\d+)+)[^/]*$", wrapper_url(tree, root, tool) or ""):
        return match[1]
    line = rf"(?m)^{tool}[\s=]+(\d+(?:\.\d+)+)"
    return declared_version(tree, root, {".sdkmanrc": line, ".tool-versions": line})


def oldest_maven(tree: Tree, root: str) -> str:
    """Return the oldest Maven that will do for a build which names no version to use."""
    text = pom_text(tree, root)
    demanded = re.search(r"<requireMavenVersion>\s*<version>\s*\[?([^<,\s\]]+)", text)
    if demanded and re.fullmatch(r"[\d.]+", version := _expanded(demanded[1], text)):
        return version
    # Before 3.9, the default plug-ins know neither JUnit 5 nor `maven.compiler.release`.
    has_parent = "<parent>" in read_text(tree, in_folder(root, layout.POM))
    names_plugins = "maven-surefire-plugin" in text and "maven-compiler-plugin" in text
    return "3.6.3" if has_parent or names_plugins else "3.9"


def pom_text(tree: Tree, root: str) -> str:
    """Return the text of all the POMs in a folder, without comments."""
    texts = (read_text(tree, path) for path in layout.poms_in(tree) if is_under(path, root))
    return re.sub(r"(?s)<!--.*?-->", "", "\n".join(texts))


def _gradle_text(tree: Tree, root: str) -> str:
    paths = (path for path in tree.paths if is_under(path, root) and layout.is_gradle_file(path))
    texts = (read_text(tree, path) for path in paths if path.endswith((".gradle", ".kts", ".kt")))
    return re.sub(r"(?m)^\s*//.*", "", "\n".join(texts))


def _expanded(value: str, poms: str) -> str:
    """Return a value, or that of the property which it refers to."""
    if reference := re.fullmatch(r"\$\{(.+)\}", value):
        defined = re.search(rf"<{re.escape(reference[1])}>\s*\[?([^<,\s]*)", poms)
        return defined[1] if defined else ""
    return value
