"""What each file of a Java project is for, and which files import which."""

import posixpath
import re

from fairtrial.files.trees import Changes, Tree, read_text
from fairtrial.grading.core.roles import FileRules, Role, is_prose
from fairtrial.languages.java.core import layout
from fairtrial.languages.java.core.build_files import restored_build_files, runner_settings_in
from fairtrial.languages.java.core.pom import read_pom

TEST_ANNOTATION = re.compile(
    r"@(?:[\w.]+\.)?(?:\w*Test|TestFactory|TestTemplate|Theory|Property|Example)\b"
)
_TEST_NAME = re.compile(r"Test[A-Z\d_]\w*|\w*(Tests?|TestCase|[a-z\d]IT|ITCase|Spec)")
_IMPORTS_FRAMEWORK = re.compile(r"(?m)^import (static )?(org\.junit|junit|org\.testng)\.")
# JUnit and TestNG load these from anywhere on the class path, the product's resources included.
_HOOK = re.compile(
    r"(^|/)(junit-platform\.properties"
    r"|META-INF/services/org\.(junit|testng|apache\.maven\.surefire)\.[\w.$]+)$"
)


class JavaRules(FileRules):
    """What the files of a Java project are for."""

    def role(self, path: str, tree: Tree, in_test_folder: bool) -> Role:
        if layout.is_maven_file(path) or layout.is_gradle_file(path):
            return "manifest"
        if layout.is_in_test_sources(path):
            return "test" if _is_test_class(path, tree) else "support"
        if _HOOK.search(path):
            return "hook"
        if layout.is_in_main_sources(path):
            return "source"
        if in_test_folder:
            return "test" if _is_test_class(path, tree) else "support"
        if _is_named_as_test(path) and _IMPORTS_FRAMEWORK.search(read_text(tree, path)):
            return "test"
        return "other" if is_prose(path) else "source"

    def imports(self, importer: str, text: str, path: str, tree: Tree) -> bool:
        if not (importer.endswith(layout.CLASS_SOURCES) and path.endswith(layout.CLASS_SOURCES)):
            return False
        if layout.is_in_test_sources(path) and not layout.is_in_test_sources(importer):
            return False  # The product is compiled without the tests.
        name = class_name_of(path)
        if name not in text or not re.search(rf"\b{re.escape(name)}\b", text):
            return False
        package = package_of(read_text(tree, path))
        is_imported = f"{package}.{name}" in text or f"{package}.*" in text
        return is_imported or package == package_of(text)

    def runner_settings(self, path: str, tree: Tree) -> object:
        if layout.holds_maven_options(path):
            return read_text(tree, path)
        pom = read_pom(tree, path) if layout.is_pom(path) else None
        return [] if pom is None else runner_settings_in(pom)

    def restored_parts(self, folder: str, reference: Tree, patched: Tree) -> Changes:
        return restored_build_files(reference, patched)


def class_name_of(path: str) -> str:
    """Return the name of the class that a source file is named after."""
    return posixpath.splitext(posixpath.basename(path))[0]


def package_of(text: str) -> str:
    """Return the package that a source file declares, which is empty for the unnamed one."""
    declared = re.search(r"(?m)^(?:.*\*/)?[ \t]*package\s+([\w.]+)[ \t]*(;|\r?$)", text)
    return declared[1] if declared else ""


def _is_named_as_test(path: str) -> bool:
    return path.endswith(layout.CLASS_SOURCES) and bool(_TEST_NAME.fullmatch(class_name_of(path)))


def _is_test_class(path: str, tree: Tree) -> bool:
    if not path.endswith(layout.CLASS_SOURCES) or re.search(r"(^|/)src/[^/]+/resources/", path):
        return False
    return _is_named_as_test(path) or bool(TEST_ANNOTATION.search(read_text(tree, path)))
