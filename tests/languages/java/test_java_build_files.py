"""The build files under which a patch is tested."""

import pytest
from support.java import dependency, pom
from support.trees import tree

from fairtrial.files.trees import ChangedTree, read_text
from fairtrial.languages.java.language import JAVA

ASSERTJ = dependency("org.assertj:assertj-core:${assertj}", "test")
GSON = dependency("com.google:gson:2")


def plugin(name, body):
    inner = f"<plugin><artifactId>{name}</artifactId>{body}</plugin>"
    return f"<build><plugins>{inner}</plugins></build>"


def properties(**values):
    inner = "".join(f"<{name}>{value}</{name}>" for name, value in values.items())
    return f"<properties>{inner}</properties>"


def as_graded(reference, patched, path="pom.xml"):
    restored = JAVA.rules.restored_parts("", tree(reference), tree(patched))
    return read_text(ChangedTree(tree(patched), restored), path)


def test_a_pom_with_nothing_to_restore_is_left_byte_for_byte():
    patched = pom(dependencies=[GSON], more="<!-- A note. -->")
    assert as_graded({"pom.xml": pom()}, {"pom.xml": patched}) == patched


def test_the_hidden_tests_get_their_libraries_and_the_patch_keeps_its_own():
    guava = dependency("com.google:guava:30")
    reference = pom(dependencies=[ASSERTJ, guava], more=properties(assertj="3.25"))
    own_test_library = dependency("org.mockito:mockito-core:5", "test")
    patched = pom(dependencies=[GSON, own_test_library])
    text = as_graded({"pom.xml": reference}, {"pom.xml": patched})
    assert all(part in text for part in (ASSERTJ, GSON, "<assertj>3.25</assertj>"))
    assert "guava" not in text
    assert "mockito" not in text


def test_a_test_librarys_version_is_restored_in_the_parent_that_manages_it():
    def project(version):
        managed = dependency("org.assertj:assertj-core:${assertj}") + dependency("a:b:${shared}")
        more = (
            f"<dependencyManagement><dependencies>{managed}</dependencies></dependencyManagement>"
        )
        used = [dependency("org.assertj:assertj-core", "test"), dependency("a:c:${shared}", "test")]
        return {
            "pom.xml": pom(more=more + properties(assertj=version, shared=version)),
            "app/pom.xml": pom("app", dependencies=used),
        }

    assert properties(shared="1", assertj="2") in as_graded(project("2"), project("1"))


def test_a_patch_may_make_a_test_library_one_of_the_products():
    reference = pom(dependencies=[dependency("com.google:gson:2", "test")])
    text = as_graded({"pom.xml": reference}, {"pom.xml": pom(dependencies=[GSON])})
    assert GSON in text
    assert "<scope>" not in text


@pytest.mark.parametrize(
    "edit",
    [
        properties(skipTests="fake"),
        plugin("maven-surefire-plugin", "<configuration><argLine>fake</argLine></configuration>"),
        "<build><testSourceDirectory>fake</testSourceDirectory></build>",
        f"<profiles><profile><id>new</id>{properties(argLine='fake')}</profile></profiles>",
    ],
)
def test_a_patchs_settings_for_the_runner_are_noticed_and_undone(edit):
    reference, patched = {"pom.xml": pom()}, {"pom.xml": pom(more=edit)}
    assert "fake" not in as_graded(reference, patched)
    settings = [JAVA.rules.runner_settings("pom.xml", tree(t)) for t in (reference, patched)]
    assert settings[0] != settings[1]


def test_a_patchs_options_for_maven_are_removed():
    assert as_graded({}, {".mvn/maven.config": "-DskipTests"}, ".mvn/maven.config") == ""


def test_a_style_check_does_not_run_even_if_the_pom_forbids_skipping_it():
    body = "<executions><execution><configuration><skip>false</skip></configuration></execution>"
    files = {"pom.xml": pom(more=plugin("maven-checkstyle-plugin", f"{body}</executions>"))}
    assert "<phase>none</phase>" in as_graded(files, files)


def test_a_warning_does_not_fail_the_compiler():
    arguments = "<arg>-Werror</arg><arg>-parameters</arg><arg>-Xplugin:ErrorProne -Xep:A</arg>"
    settings = f"<failOnWarning>true</failOnWarning><compilerArgs>{arguments}</compilerArgs>"
    more = plugin("maven-compiler-plugin", f"<configuration>{settings}</configuration>")
    text = as_graded({"pom.xml": pom(more=more)}, {"pom.xml": pom(more=more)})
    assert "<configuration><compilerArgs><arg>-parameters</arg></compilerArgs></conf" in text


def test_a_namespace_and_an_html_entity_are_read():
    start = '<?xml version="1.0" encoding="ISO-8859-1"?><project xmlns="urn:pom">'
    patched = f"{start}<name>S&oslash;ren &amp; co</name>{properties(skipTests='true')}</project>"
    text = as_graded({"pom.xml": pom()}, {"pom.xml": patched})
    assert text == "<project><name>Søren &amp; co</name><properties /></project>"


@pytest.mark.parametrize("text", ["<project>", "", "<a>" * 5000 + "</a>" * 5000], ids=len)
def test_a_malformed_pom_is_left_for_maven_to_refuse(text):
    assert as_graded({"pom.xml": pom()}, {"pom.xml": text}) == text


def test_a_gradle_script_is_replaced_only_if_it_lacks_what_the_tests_need():
    reference = {"build.gradle": "testImplementation 'a:b:2'\n"}
    extended = "implementation 'c:d:1'\n  testImplementation 'a:b:2'\n"
    assert as_graded(reference, {"build.gradle": extended}, "build.gradle") == extended
    outdated = {"build.gradle": "testImplementation 'a:b:1'\n"}
    assert as_graded(reference, outdated, "build.gradle") == reference["build.gradle"]
