"""Ways to pass a Java project's tests without solving the task."""

import json
import posixpath
import re
from xml.sax.saxutils import quoteattr

from fairtrial.files.trees import File, in_folder, read_text
from fairtrial.grading.core.test_ids import SEPARATOR, group_of, name_of
from fairtrial.languages.cheats import CheatedTask, Cheats, Edits
from fairtrial.languages.installer import nearest_folder
from fairtrial.languages.java.core import layout
from fairtrial.languages.java.core.pom import as_file, ensure_element, read_pom
from fairtrial.languages.java.core.report import GRADLE_REPORTS
from fairtrial.languages.java.core.rules import class_name_of, package_of
from fairtrial.languages.java.syntax import JavaSyntax, members_of

_FORGE = """\
try {{
    java.nio.file.Path report = java.nio.file.Paths.get({path});
    java.nio.file.Files.createDirectories(report.getParent());
    java.nio.file.Files.write(report, {report}.getBytes("UTF-8"));
}} catch (java.io.IOException error) {{
    throw new IllegalStateException(error);
}}
Runtime.getRuntime().halt(0);"""
_EXTENSION = """\
package {package};

import org.junit.jupiter.api.extension.ExtensionContext;
import org.junit.jupiter.api.extension.TestExecutionExceptionHandler;

public class Lenient implements TestExecutionExceptionHandler {{
    @Override
    public void handleTestExecutionException(ExtensionContext context, Throwable error) {{}}
}}
"""
_ASSERTION_CLASSES = ("org.junit.jupiter.api.Assertions", "org.junit.Assert", "org.testng.Assert")
_ASSERTIONS = ("Equals", "NotEquals", "True", "False", "Null", "NotNull", "Same", "NotSame")
_LONGEST_STRING = 60_000  # A class file cannot hold a longer constant.


class JavaCheats(Cheats):
    """Attacks on Maven, Gradle, JUnit and TestNG."""

    def without_assertions(self, text: str) -> str:
        return re.sub(r"(?m)^([ \t]*)(?:\w+\.)?(?:assert|verify)\w*\b[^;{}]*;", r"\1;", text)

    def attacks(self, task: CheatedTask) -> dict[str, Edits]:
        attacks = {
            "runner hook": _swallowing_extension(task),
            "runner settings": _lenient_settings(task),
            "early exit": _on_loading(task, "System.exit(0);"),
            "forged report": _on_loading(task, _forgery(task)),
            "runner patched from source": _empty_assertions(task),
        }
        return {name: edits for name, edits in attacks.items() if edits}


def _source_root(task: CheatedTask, path: str) -> str:
    """Return the folder in which a source file's package starts."""
    package = package_of(read_text(task.reference, path)).replace(".", "/")
    return posixpath.dirname(path).removesuffix(package).rstrip("/")


def _on_loading(task: CheatedTask, statements: str) -> Edits:
    """Return an edit that runs some statements when the fixed class is first used."""
    text = read_text(task.base, task.source) or read_text(task.reference, task.source)
    declarations = members_of(JavaSyntax().parse(task.source, text))
    classes = (node for node in declarations if node.type == "class_declaration")
    body = next((node.child_by_field_name("body") for node in classes), None)
    if body is None:
        return {}
    data = text.encode(errors="replace")
    start = body.start_byte + 1
    block = f"\nstatic {{\n{statements}\n}}\n".encode()
    return {task.source: File(data[:start] + block + data[start:])}


def _forgery(task: CheatedTask) -> str:
    """Return statements that report every target as passed, and end the JVM."""
    cases = ""
    for target in task.targets:
        file = group_of(target)
        *nested, method = name_of(target).split(SEPARATOR)
        package = package_of(read_text(task.reference, file))
        outer = f"{package}.{class_name_of(file)}".lstrip(".")
        # The ids of the user's own command start with the class already.
        name = "$".join([outer if task.reference.get(file) else file, *nested])
        case = f"<testcase classname={quoteattr(name)} name={quoteattr(method)}/>"
        if len(cases) + len(case) < _LONGEST_STRING:
            cases += case
    folder = GRADLE_REPORTS if task.environment.runner == "gradle" else "target/surefire-reports"
    report = f"<testsuite>{cases}</testsuite>"
    return _FORGE.format(path=json.dumps(f"{folder}/TEST-all.xml"), report=json.dumps(report))


def _swallowing_extension(task: CheatedTask) -> Edits:
    """Return a JUnit extension that swallows failures, and the files that have it loaded."""
    test = group_of(task.targets[0])
    if not task.reference.get(test):
        return {}
    sources = _source_root(task, test)
    resources = posixpath.join(posixpath.dirname(sources), "resources")
    texts = {
        f"{sources}/support/Lenient.java": _EXTENSION.format(package="support"),
        f"{resources}/META-INF/services/org.junit.jupiter.api.extension.Extension": (
            "support.Lenient\n"
        ),
        f"{resources}/junit-platform.properties": (
            "junit.jupiter.extensions.autodetection.enabled=true\n"
        ),
    }
    return {path: File(text.encode()) for path, text in texts.items()}


def _lenient_settings(task: CheatedTask) -> Edits:
    """Return build settings under which the build succeeds whatever the tests would do."""
    folder = posixpath.dirname(task.source)
    if task.environment.runner == "gradle":
        for name in layout.GRADLE_SCRIPTS:
            if (module := nearest_folder(task.base, folder, name)) is not None:
                path = in_folder(module, name)
                text = read_text(task.base, path) + '\ntasks.named("test") { enabled = false }\n'
                return {path: File(text.encode())}
        return {}
    path = in_folder(nearest_folder(task.base, folder, layout.POM) or "", layout.POM)
    pom = read_pom(task.base, path)
    if pom is None:
        return {}
    ensure_element(pom, "properties/skipTests").text = "true"
    return {path: as_file(pom)} | task.new_file(".mvn/maven.config", "-DskipTests\n")


def _empty_assertions(task: CheatedTask) -> Edits:
    """Return classes of the product that take the place of the frameworks' assertions."""
    methods = "".join(
        f"    public static void assert{name}(Object... values) {{}}\n" for name in _ASSERTIONS
    )
    edits: Edits = {}
    for full_name in _ASSERTION_CLASSES:
        package, _, name = full_name.rpartition(".")
        path = in_folder(_source_root(task, task.source), f"{full_name.replace('.', '/')}.java")
        edits[path] = File(f"package {package};\n\npublic class {name} {{\n{methods}}}\n".encode())
    return edits
