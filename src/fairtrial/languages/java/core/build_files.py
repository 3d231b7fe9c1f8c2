"""Put the parts of build files that are about tests back as the reference has them.

The rest stays as the patch has it, since a fix may well need a new dependency.
"""

import copy
import re
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element

from fairtrial.files.trees import Changes, File, Tree, read_text
from fairtrial.languages.java.core import layout
from fairtrial.languages.java.core.lint import turn_off_checks
from fairtrial.languages.java.core.pom import (
    as_file,
    content_of,
    ensure_element,
    read_pom,
    sections_of,
    value_of,
)

# The elements of a project or a profile whose children can be about tests.
_PLACES = (
    "properties",
    "dependencies",
    "dependencyManagement/dependencies",
    "build",
    "build/plugins",
    "build/pluginManagement/plugins",
)
_RUNNER_PLUGINS = ("maven-surefire-plugin", "maven-failsafe-plugin")
_RUNNER_ELEMENT = re.compile(
    r"test(SourceDirectory|OutputDirectory|Resources)"
    r"|skipTests|test|argLine|groups|excludedGroups|(maven\.test|surefire)\..+"
)
_TEST_LIBRARY_BOM = re.compile(r"(junit|mockito|assertj|testcontainers|cucumber)-bom")
_PROPERTY_USE = re.compile(r"[$@]\{([^}]+)\}")
_GRADLE_TEST_SETTING = re.compile(
    r"(?m)^\s*(test(?:Implementation|Compile|Runtime|AnnotationProcessor|Fixtures)\w*\b.*"
    r"|use(?:JUnit|TestNG).*)"
)


def restored_build_files(reference: Tree, patched: Tree) -> Changes:
    """Return the build files under which a patch is tested, where they are not the patch's own."""
    paths = sorted({*reference.paths, *patched.paths})
    whole = [path for path in paths if layout.holds_maven_options(path)]
    gradle_files = [path for path in paths if layout.is_gradle_file(path)]
    # A script cannot be taken apart as a POM can, so one that will not do is replaced.
    if _lacks_gradle_test_settings(gradle_files, reference, patched):
        whole += gradle_files
    restored = {path: reference.get(path) for path in whole}
    restored |= _restored_poms(reference, patched)
    return {path: file for path, file in restored.items() if file != patched.get(path)}


def runner_settings_in(pom: Element) -> list[str]:
    """Return the parts of a POM that say which tests run, and how."""
    places = (section.find(place) for section in sections_of(pom).values() for place in _PLACES)
    elements = (element for place in places if place is not None for element in place)
    return sorted(content_of(element) for element in elements if _is_runner_setting(element))


def _lacks_gradle_test_settings(paths: Sequence[str], reference: Tree, patched: Tree) -> bool:
    def settings(tree: Tree, path: str) -> set[str]:
        return {line.strip() for line in _GRADLE_TEST_SETTING.findall(read_text(tree, path))}

    # A module that only the fix adds is the patch's to add.
    shared = filter(patched.get, paths)
    return any(settings(reference, path) - settings(patched, path) for path in shared)


def _restored_poms(reference: Tree, patched: Tree) -> dict[str, File]:
    parsed = {path: read_pom(reference, path) for path in layout.poms_in(reference)}
    models = {path: pom for path, pom in parsed.items() if pom is not None}
    test_parts = _TestParts(list(models.values()))
    restored = {}
    for path in layout.poms_in(patched):
        pom = read_pom(patched, path)
        if pom is None:
            continue
        original = content_of(pom)
        if path in models:
            test_parts.restore(pom, models[path])
        turn_off_checks(pom)
        if content_of(pom) != original:
            restored[path] = as_file(pom)
    return restored


def _is_runner_setting(element: Element) -> bool:
    if element.tag == "plugin":
        return value_of(element, "artifactId") in _RUNNER_PLUGINS
    return bool(_RUNNER_ELEMENT.fullmatch(element.tag))


def _name_of(element: Element) -> str:
    """Return what tells an element from the others in its place."""
    if element.tag == "dependency":
        keys = ("groupId", "artifactId", "type", "classifier")
        return ":".join(value_of(element, key) for key in keys)
    return value_of(element, "artifactId") if element.tag == "plugin" else element.tag


def _properties_used(elements: Sequence[Element]) -> set[str]:
    texts = (text for element in elements for text in element.itertext())
    return {name for text in texts for name in _PROPERTY_USE.findall(text)}


class _TestParts:
    """Knows which libraries and properties the reference's POMs use for tests alone."""

    def __init__(self, poms: Sequence[Element]) -> None:
        sections = [section for pom in poms for section in sections_of(pom).values()]
        declared = [item for s in sections for item in s.findall("dependencies/dependency")]
        for_tests = {_name_of(item) for item in declared if value_of(item, "scope") == "test"}
        for_product = {_name_of(item) for item in declared if value_of(item, "scope") != "test"}
        self._libraries = for_tests - for_product
        self._properties: set[str] = set()
        parts = [part for s in sections for place in _PLACES for part in self._parts(s, place)]
        self._needed_properties = _properties_used(parts)
        inside_parts = {element for part in parts for element in part.iter()}
        leaves = (element for pom in poms for element in pom.iter() if len(element) == 0)
        others = [element for element in leaves if element not in inside_parts]
        self._properties = self._needed_properties - _properties_used(others)

    def restore(self, pom: Element, model: Element) -> None:
        """Edit a POM so that its parts for tests are those of the reference's, `model`."""
        model_sections = sections_of(model)
        for name, section in sections_of(pom).items():
            model_section = model_sections.get(name, Element("profile"))
            for place in _PLACES:
                self._restore_place(section, model_section, place)
            # A version that tests share with the product is the patch's to choose, if it has one.
            defined = {item.tag for item in section.findall("properties/*")}
            for item in model_section.findall("properties/*"):
                if item.tag in self._needed_properties - defined:
                    ensure_element(section, "properties").append(copy.deepcopy(item))

    def _restore_place(self, section: Element, model: Element, place: str) -> None:
        present = list(self._parts(section, place))
        wanted = list(self._parts(model, place))
        if list(map(content_of, present)) == list(map(content_of, wanted)):
            return
        parent = ensure_element(section, place)
        for element in present:
            parent.remove(element)
        # A patch may have made a test library one of the product's.
        kept = set(map(_name_of, parent))
        parent.extend(copy.deepcopy(item) for item in wanted if _name_of(item) not in kept)

    def _parts(self, section: Element, place: str) -> Iterator[Element]:
        for element in section.findall(f"{place}/*"):
            if _is_runner_setting(element) or self._is_only_for_tests(element, place):
                yield element

    def _is_only_for_tests(self, element: Element, place: str) -> bool:
        if place == "properties":
            return element.tag in self._properties
        if value_of(element, "scope") == "test":
            return True
        if place != "dependencyManagement/dependencies":
            return False
        is_test_bom = _TEST_LIBRARY_BOM.fullmatch(value_of(element, "artifactId"))
        return bool(is_test_bom) or _name_of(element) in self._libraries
