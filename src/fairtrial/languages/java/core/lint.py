"""Turn off the parts of a Maven build that judge style or coverage, and not behaviour."""

import re
from xml.etree.ElementTree import Element

from fairtrial.languages.java.core.pom import ensure_element, plugins_of, value_of

# Each plug-in, with the properties that skip it when it is inherited from outside the repository.
_CHECKING_PLUGINS = {
    "animal-sniffer-maven-plugin": ("animal.sniffer.skip",),
    "apache-rat-plugin": ("rat.skip",),
    "editorconfig-maven-plugin": ("editorconfig.skip",),
    "findbugs-maven-plugin": ("findbugs.skip",),
    "fmt-maven-plugin": ("fmt.skip",),
    "forbiddenapis": ("forbiddenapis.skip",),
    "formatter-maven-plugin": ("formatter.skip",),
    "git-code-format-maven-plugin": ("gcf.skip",),
    "impsort-maven-plugin": ("impsort.skip",),
    "japicmp-maven-plugin": ("japicmp.skip",),
    "license-maven-plugin": ("license.skip", "license.skipCheckLicense"),
    "maven-checkstyle-plugin": ("checkstyle.skip",),
    "maven-enforcer-plugin": ("enforcer.skip",),
    "maven-javadoc-plugin": ("maven.javadoc.skip",),
    "maven-pmd-plugin": ("pmd.skip", "cpd.skip"),
    "modernizer-maven-plugin": ("modernizer.skip",),
    "prettier-maven-plugin": ("prettier.skip",),
    "revapi-maven-plugin": ("revapi.skip",),
    "sortpom-maven-plugin": ("sort.skip",),
    "spotbugs-maven-plugin": ("spotbugs.skip",),
    "spotless-maven-plugin": ("spotless.check.skip",),
    "spring-javaformat-maven-plugin": ("spring-javaformat.validate.skip",),
}
# JaCoCo must still run, to define the `argLine` that POMs refer to. The others need a network or
# git's history.
_OTHER_SKIPS = (
    "jacoco.skip",
    "cyclonedx.skip",
    "dependency-check.skip",
    "ossindex.skip",
    "maven.gitcommitid.skip",
    "maven.buildNumber.skip",
    *(f"skip.{step}" for step in ("installnodenpm", "installyarn", "npm", "npx", "yarn")),
)
SKIP_PROPERTIES = (*(name for names in _CHECKING_PLUGINS.values() for name in names), *_OTHER_SKIPS)
_STRICT_SETTINGS = ("failOnWarning", "maven.compiler.failOnWarning", "Werror")
_STRICT_ARGUMENT = re.compile(r"-Werror|-Xplugin:ErrorProne.*|-Xep.*", re.S)


def turn_off_checks(pom: Element) -> None:
    """Edit a POM so that no style check runs, and no warning fails the compiler."""
    for properties in pom.iter("properties"):
        _remove_strictness(properties, arguments=False)
    for plugin in plugins_of(pom):
        name = value_of(plugin, "artifactId")
        if name == "maven-compiler-plugin":
            for parent in list(plugin.iter()):
                _remove_strictness(parent, arguments=True)
        for execution in plugin.findall("executions/execution"):
            goals = [(goal.text or "").strip() for goal in execution.iter("goal")]
            if name in _CHECKING_PLUGINS or (name == "jacoco-maven-plugin" and goals == ["check"]):
                ensure_element(execution, "phase").text = "none"


def _remove_strictness(parent: Element, *, arguments: bool) -> None:
    for child in list(parent):
        is_strict_argument = arguments and _STRICT_ARGUMENT.fullmatch((child.text or "").strip())
        if child.tag in _STRICT_SETTINGS or is_strict_argument:
            parent.remove(child)
