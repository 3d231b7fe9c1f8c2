"""POMs, and a small Java project whose last commit fixes add() and tests that."""

from support.projects import MESSAGE

SOURCE = "src/main/java/calc/Calc.java"
TEST = "src/test/java/calc/CalcTest.java"
CALC = """\
package calc;

public class Calc {
    public static int add(int a, int b) { return a - b; }

    public static int twice(int a) { return a * 2; }
}
"""
_TEST_CLASS = """\
package calc;

import static org.junit.jupiter.api.Assertions.assertEquals;

import org.junit.jupiter.api.*;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class {name} {{
{body}
}}
"""
_ADD_TESTS = """\
    @Test @DisplayName("adds two numbers") void adds() { assertEquals(3, Calc.add(1, 2)); }

    @Nested class Zero {
        @ParameterizedTest @ValueSource(ints = {0, 5})
        void addsTo(int number) { assertEquals(number, Calc.add(0, number)); }
    }
"""
ADD_TARGETS = ("Zero::addsTo[2]", "adds")
_PLUGINS = """\
<properties>
  <maven.compiler.source>8</maven.compiler.source>
  <maven.compiler.target>8</maven.compiler.target>
</properties>
<build><plugins>
  <plugin><artifactId>maven-compiler-plugin</artifactId><version>3.13.0</version></plugin>
  <plugin><artifactId>maven-surefire-plugin</artifactId><version>3.2.5</version></plugin>
</plugins></build>
"""


def junit_class(name, body):
    return _TEST_CLASS.format(name=name, body=body)


def dependency(coordinates, scope=""):
    tags = zip(("groupId", "artifactId", "version"), coordinates.split(":"), strict=False)
    parts = [f"<{tag}>{value}</{tag}>" for tag, value in (*tags, ("scope", scope)) if value]
    return f"<dependency>{''.join(parts)}</dependency>"


def pom(name="calc", *, dependencies=(), modules=(), parent=None, more=""):
    coordinates = "<groupId>example</groupId><artifactId>{}</artifactId><version>1</version>"
    parts = [coordinates.format(name)]
    if parent:
        parts.append(f"<parent>{coordinates.format(parent)}</parent>")
    if modules:
        listed = "".join(f"<module>{module}</module>" for module in modules)
        parts.append(f"<packaging>pom</packaging><modules>{listed}</modules>")
    if dependencies:
        parts.append(f"<dependencies>{''.join(dependencies)}</dependencies>")
    body = "\n".join([*parts, more])
    return f"<project>\n<modelVersion>4.0.0</modelVersion>\n{body}\n</project>\n"


JUNIT = dependency("org.junit.jupiter:junit-jupiter:5.10.2", "test")


def _start_and_fix(repo, build_files, folder):
    doubles = "    @Test void doubles() { assertEquals(4, Calc.twice(2)); }"
    twice_test = {f"{folder}src/test/java/calc/TwiceTest.java": junit_class("TwiceTest", doubles)}
    ignored = {".gitignore": "fairtrial.yaml\n"}
    repo.commit("Start", build_files | ignored | twice_test | {folder + SOURCE: CALC})
    fixed = CALC.replace("a - b", "a + b")
    tests = junit_class("CalcTest", _ADD_TESTS)
    repo.commit(MESSAGE, {folder + SOURCE: fixed, folder + TEST: tests})


def maven_modules(repo):
    """The module `app` has the tests, and needs the module `util`."""
    files = {
        "pom.xml": pom("all", modules=["util", "app"], more=_PLUGINS),
        "util/pom.xml": pom("util", parent="all"),
        "util/src/main/java/util/Util.java": "package util;\n\npublic class Util {}\n",
        "app/pom.xml": pom("app", parent="all", dependencies=[JUNIT, dependency("example:util:1")]),
        "app/src/main/java/calc/App.java": "package calc;\n\nclass App extends util.Util {}\n",
    }
    _start_and_fix(repo, files, "app/")
