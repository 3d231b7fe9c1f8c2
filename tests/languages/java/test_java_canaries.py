"""The failing tests that are planted among a Java task's targets."""

import random

import pytest
from support.trees import tree

from fairtrial.languages.base import TestSelection
from fairtrial.languages.java.canaries import java_canaries
from fairtrial.languages.java.language import JAVA
from fairtrial.records.task import Environment

PATH = "src/test/java/CartTest.java"
JUPITER = "import org.junit.jupiter.api.Test;\n"


def planted(text, *names):
    targets = [f"{PATH}::{name}" for name in names]
    new_text, canaries = java_canaries(PATH, text, targets, random.Random(1))
    assert not JAVA.syntax.parse(PATH, new_text).has_error
    methods = JAVA.syntax.tests(PATH, new_text)
    return {name: " ".join(methods[name.split("::")[-1]].split()) for name in canaries}


@pytest.mark.parametrize(
    "header, start",
    [
        (JUPITER, "@Test public void sums"),
        ("import org.junit.*;\n", "@Test public void sums"),
        ("import org.testng.annotations.Test;\n", "@Test public void sums"),
        ("import org.junit.jupiter.params.ParameterizedTest;\n", "@org.junit.jupiter.api.Test "),
    ],
)
def test_a_canary_is_marked_for_the_files_framework(header, start):
    (canary,) = planted(header + "class CartTest { void sumsUp() {} }", "sumsUp[1]").values()
    assert canary.startswith(start)


def test_a_canary_of_junit_3_is_known_by_its_name():
    text = "public class CartTest extends TestCase { public void testSum() {} }"
    (canary,) = planted(text, "testSum").values()
    assert canary.startswith("public void test")


@pytest.mark.parametrize(
    "header, statement, expected",
    [
        ("", "assertTrue(ok);", "{ assertTrue("),
        ("", "Assertions.assertEquals(1, a);", "{ Assertions.assertEquals("),
        ("import static org.assertj.core.api.Assertions.*;", "assertThat(a);", ").isEqualTo("),
        ("import static org.hamcrest.Matchers.is;", "assertThat(a, is(1));", ".equalTo("),
        ("", "page.assertTrue(ok); // assertEquals(1, 2);", "throw new AssertionError("),
    ],
)
def test_a_canary_asserts_as_its_target_does(header, statement, expected):
    text = f'{JUPITER}{header}class CartTest {{ @Tag("a") @Test void sums() {{ {statement}\n}} }}'
    (canary,) = planted(text, "sums").values()
    assert expected in canary
    assert canary.startswith('@Tag("a") @Test')


def test_each_class_with_targets_gets_a_canary():
    text = JUPITER + "/* é \udce9 */ class CartTest { class In {} } class Extra {} // }"
    names = planted(text, "sums", "In::sums", "Extra::sums")
    assert sorted(name.rpartition("::")[0] for name in names) == ["", "Extra", "In"]


def test_a_file_of_no_known_framework_gets_no_canary():
    assert planted("class CartTest {}", "sums") == {}


def test_inherited_tests_run_and_get_a_canary_in_the_subclass():
    base = "src/test/java/Contract.java"
    files = tree(
        {
            "pom.xml": "<project/>",
            base: JUPITER + "abstract class Contract { @Test void sums() {} }",
            PATH: "class CartTest extends Contract {}",
        }
    )
    selection = TestSelection([base], [f"{PATH}::sums"], canary="seed")
    environment = Environment(toolchain="java", runner="maven")
    command = JAVA.runner.command(environment, files, files, selection)
    assert b"@org.junit.jupiter.api.Test" in command.files[f"project/{PATH}"].data
    assert PATH in command.reader.expected
