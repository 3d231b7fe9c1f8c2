"""Which JDK and build tool a project asks for."""

import re
from datetime import datetime

import pytest
from support.java import pom
from support.trees import changes, tree

from fairtrial.config.settings import TestSettings
from fairtrial.languages.installer import Checkout, EnvironmentRequest
from fairtrial.languages.java import gradle_install, maven_install, tools, versions
from fairtrial.languages.java.language import JAVA
from fairtrial.records.task import Environment


@pytest.fixture
def request_for(tmp_path):
    (tmp_path / "project").mkdir()

    def make(files, year=2026, tested=(), **settings):
        base = Checkout("0" * 40, tmp_path)
        date = datetime(year, 1, 1)
        return EnvironmentRequest(
            base, changes(files), "", date, str, TestSettings(**settings), tested_versions=tested
        )

    return make


def with_level(level):
    more = f"<properties><jdk>{level}</jdk><maven.compiler.source>${{jdk}}</maven.compiler.source>"
    return {"pom.xml": pom(more=f"{more}</properties>")}


@pytest.mark.parametrize(
    "files, year, tested, best",
    [
        (with_level("17"), 2026, (), [17, 21, 25]),
        (with_level("1.8"), 2020, (), [8, 11]),
        (with_level("1.6"), 2026, (), [8, 11]),
        (with_level("22"), 2025, (), [22]),
        (with_level("11"), 2024, ("25", "17.0.2", "1.8"), [17]),
        (with_level("11") | {".java-version": "temurin64-21.0.1"}, 2026, ("17",), [21]),
        (with_level("1.8") | {".sdkmanrc": "# java=9\njava=11.0.2-tem"}, 2026, (), [11]),
        (with_level("1.8") | {".tool-versions": "java adoptopenjdk-8.0.1"}, 2026, (), [8]),
        (with_level("17") | {".java-version": "1.8"}, 2022, (), [17]),
    ],
)
def test_the_best_jdks_for_maven(request_for, files, year, tested, best):
    groups = tools.suitable_releases(request_for(files, year, tested), "maven", "", (3, 9))
    assert next(filter(None, groups)) == best


@pytest.mark.parametrize(
    "script, gradle, best",
    [
        ("sourceCompatibility = JavaVersion.VERSION_1_8", (7, 0), [8, 11]),
        ("release = '2024.1'", (7, 0), [8, 11]),
        ("sourceCompatibility = '11'", (9, 2), [17, 21, 25]),
        ("languageVersion = JavaLanguageVersion.of(21)", (8, 9), [21]),
        ("kotlin { jvmToolchain(11) }", (9, 0), [17, 21]),
    ],
)
def test_the_best_jdks_are_ones_that_gradle_runs_on(request_for, script, gradle, best):
    groups = tools.suitable_releases(request_for({"build.gradle": script}), "gradle", "", gradle)
    assert next(filter(None, groups)) == best


@pytest.mark.parametrize(
    "tool, url, version",
    [
        ("maven", "https://example.com/3.9.6/apache-maven-3.9.6-bin.zip", "3.9.6"),
        ("gradle", r"https\://example.com/v-1.2/gradle-8.5-all.zip", "8.5"),
    ],
)
def test_a_wrapper_names_its_tools_version(tool, url, version):
    files = tree({versions.WRAPPER_SETTINGS[tool]: f"distributionUrl={url}\r\n"})
    assert versions.tool_version(files, "", tool) == version


def test_a_wrappers_folder_is_named_by_its_own_hash_of_the_address():
    # These are Java's "hello".hashCode(), and the MD5 of "hello" in base 36.
    assert maven_install.wrapper_folder("hello") == ".m2/wrapper/dists/hello/5e918d2"
    hashed = gradle_install.wrapper_folder("hello").rpartition("/")[2]
    assert int(hashed, 36) == 0x5D41402ABC4B2A76B9719D911017C592


@pytest.mark.parametrize(
    "settings",
    [
        {"setup": "mvn -q test || true", "command": "mvn -o -q test"},
        {"command": "make test"},
    ],
)
def test_a_command_that_sets_itself_up_gets_no_installer(request_for, settings):
    environment = JAVA.installer.resolve(None, request_for(with_level("17"), **settings))
    assert (environment.toolchain, environment.runner) == ("command", "command")


@pytest.mark.parametrize(
    "log, settings, runtime",
    [
        ("a more recent version (class file version 63.0), this version ... up to 61.0", {}, "21"),
        ("a more recent version (class file version 65.0)", {"java": "17"}, None),
        ("Unsupported major.minor version 52.0", {}, None),
        ("Could not transfer artifact", {}, None),
    ],
)
def test_a_plugin_that_needs_a_newer_jdk_gets_one(request_for, log, settings, runtime):
    used = Environment(toolchain="java", runner="maven", runtime="17")
    newer = JAVA.installer.after_failure(used, request_for({}, **settings), log)
    assert (newer and newer.runtime) == runtime


@pytest.mark.parametrize(
    "line, version",
    [
        ("java-version: 21", "21"),
        ("java-version: 1.8", "8"),
        ("image: eclipse-temurin:17-jdk", "17"),
        ("image: maven:3.9-eclipse-temurin-21", "21"),
        ("image: gradle:8-jdk11", "11"),
    ],
)
def test_ci_names_a_jdk(line, version):
    matches = (re.match(hint, line) for hint in JAVA.version_hints)
    assert [match[1] for match in matches if match] == [version]
