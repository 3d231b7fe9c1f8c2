"""What the files of a Java project are for."""

import pytest
from support.trees import tree

from fairtrial.grading.core.evidence import Roles
from fairtrial.languages.java.language import JAVA


@pytest.mark.parametrize(
    "path, text, role",
    [
        ("src/main/java/shop/Cart.java", "", "source"),
        ("src/main/java/shop/test/SpeedTest.java", "import org.junit.Test;", "source"),
        ("src/main/resources/help/README.md", "", "source"),
        ("src/test/java/shop/CartTest.java", "", "test"),
        ("core/src/test/java11/shop/CartIT.java", "", "test"),
        ("src/integrationTest/kotlin/shop/CartSpec.kt", "", "test"),
        ("src/test/java/shop/WhenPaying.java", "@ParameterizedTest void pays() {}", "test"),
        ("src/test/java/shop/Carts.java", "class Carts {}", "support"),
        ("src/testFixtures/java/shop/Carts.java", "", "support"),
        ("src/test/resources/cases/BrokenTest.java", "", "support"),
        ("src/test/resources/sample/pom.xml", "", "support"),
        ("src/it/sample/src/main/java/A.java", "", "support"),
        ("src/shop/CartTest.java", "import org.junit.Test;", "test"),
        ("src/shop/SpeedTest.java", "", "source"),
        ("src/main/resources/junit-platform.properties", "", "hook"),
        ("src/main/resources/META-INF/services/org.testng.ITestNGListener", "", "hook"),
        ("tests/pom.xml", "", "manifest"),
        (".mvn/maven.config", "", "manifest"),
        ("gradle/libs.versions.toml", "", "manifest"),
        ("buildSrc/src/main/kotlin/Versions.kt", "", "manifest"),
        ("CHANGES.md", "", "other"),
    ],
)
def test_a_files_role(path, text, role):
    assert Roles(JAVA.rules, tree({path: text})).of(path) == role


@pytest.mark.parametrize(
    "importer, text, expected",
    [
        ("src/test/java/a/T.java", "package a;\nclass T { Cart cart; }", True),
        ("src/test/java/b/T.java", "package b;\nimport a.Cart;", True),
        ("src/test/java/b/T.java", "package b;\nimport a.*;\nclass T { Cart cart; }", True),
        ("src/test/java/b/T.java", "package b;\nimport c.Cart;", False),
        ("src/test/java/a/T.java", "package a;\nclass T { Carton box; }", False),
        ("src/main/java/a/Shop.java", "package a;\nclass Shop { Cart cart; }", False),
    ],
)
def test_who_imports_a_helper_of_the_tests(importer, text, expected):
    helper = "src/test/java/a/Cart.java"
    files = tree({helper: "/* Licence. */\npackage a;", importer: text})
    assert JAVA.rules.imports(importer, text, helper, files) is expected
