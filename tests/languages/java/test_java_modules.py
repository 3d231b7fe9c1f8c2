"""A Maven build's modules, and when one's compiled classes can be used again."""

import pytest
from support.java import dependency, pom
from support.trees import tree

from fairtrial.languages.detection import detect_language, find_projects
from fairtrial.languages.java.compiled_classes import module_keys
from fairtrial.languages.java.modules import Reactor

PROFILE = "<profiles><profile><modules><module>extra</module></modules></profile></profiles>"
PROJECT = {
    "pom.xml": pom("all", modules=["util", "app/pom.xml", "web"], more=PROFILE),
    "util/pom.xml": pom("util", parent="all"),
    "util/src/main/java/Util.java": "",
    "app/pom.xml": pom("app", parent="all", dependencies=[dependency("example:util")]),
    "web/pom.xml": pom("web", parent="all", dependencies=[dependency("example:app")]),
    "extra/pom.xml": pom("extra", parent="all"),
    "sample/pom.xml": pom("sample"),
}


@pytest.mark.parametrize(
    "folder, root, options",
    [
        ("", "", []),
        ("app", "", ["--projects", "app", "--also-make"]),
        ("app/src/main", "", ["--projects", "app", "--also-make"]),
        ("extra", "", []),
        ("sample", "sample", []),
    ],
)
def test_a_module_is_built_from_the_root_that_lists_it(folder, root, options):
    reactor = Reactor.around(tree(PROJECT), folder)
    assert (reactor.root, reactor.selecting(reactor.modules_in(folder))) == (root, options)


def recompiled(before, edits):
    trees = (tree(before), tree(before | edits))
    old, new = (module_keys(files, Reactor.around(files, "")) for files in trees)
    return sorted(module for module in new if new[module] != old[module])


@pytest.mark.parametrize(
    "edits, modules",
    [
        ({"util/src/main/java/Util.java": "edited"}, ["app", "util", "web"]),
        ({"util/src/main/java/Util.java": None}, ["app", "util", "web"]),
        ({"web/src/main/resources/new.txt": ""}, ["web"]),
        ({"util/src/test/java/UtilTest.java": ""}, []),
        ({"lombok.config": ""}, ["", "app", "extra", "util", "web"]),
    ],
)
def test_a_module_is_compiled_afresh_if_it_or_one_that_it_needs_changes(edits, modules):
    assert recompiled(PROJECT, edits) == modules


def test_a_module_that_reads_outside_its_folder_depends_on_every_other():
    borrowing = pom("extra", more="<build><sourceDirectory>../web/src</sourceDirectory></build>")
    project = PROJECT | {"extra/pom.xml": borrowing}
    assert recompiled(project, {"web/src/New.java": ""}) == ["extra", "web"]


def test_the_modules_of_a_build_are_one_project():
    tests = {f"{folder}/src/test/java/ATest.java": "" for folder in ("util", "app", "tool")}
    places = find_projects(tree(PROJECT | tests | {"tool/build.gradle": ""}))
    assert places == [("java", ""), ("java", "tool")]


def test_java_that_another_tool_builds_is_left_to_the_users_command():
    assert detect_language(tree({"build.xml": "", "src/test/java/ATest.java": ""}), "") is None
