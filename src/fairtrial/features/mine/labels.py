"""A task's category and the flags about its environment: first guesses that a person can edit."""

import re
from collections.abc import Sequence

from fairtrial.files.trees import Tree, read_text
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.records.task import Flag

_CATEGORY_WORDS = re.compile(
    r"\b(?:(?P<bugfix>fix(?:e[sd])?|bug|regression|crash|correct(?:ly)?|error|broken|wrong|avoid"
    r"|prevent)|(?P<feature>feat|adds?|added|support|implement|introduce|allow|new)"
    r"|(?P<refactor>refactor|clean ?up|rename|simplify|rework|deprecate|remove|move))\b",
    re.I,
)
_CATEGORY_OF_LABEL = {
    **dict.fromkeys(("fix", "bug", "bugfix", "defect", "regression"), "bugfix"),
    **dict.fromkeys(("feat", "feature", "enhancement", "story"), "feature"),
    **dict.fromkeys(("perf", "performance"), "performance"),
    "refactor": "refactor",
    "security": "security",
}


def guess_category(title: str, prompt: str, labels: Sequence[str] = ()) -> str:
    """Guess a category from a ticket's labels, a title such as "feat: …", or a telling word."""
    label_words = re.findall(r"\w+", " ".join(labels).lower())
    title_prefix = re.findall(r"^(\w+)[(!:]", title.lower())
    for word in (*label_words, *title_prefix):
        if word in _CATEGORY_OF_LABEL:
            return _CATEGORY_OF_LABEL[word]
    match = _CATEGORY_WORDS.search(f"{title}\n{prompt}")
    return match.lastgroup if match and match.lastgroup else "other"


def environment_flags(test_runner: TaskTestRunner, has_canary: bool) -> tuple[Flag, ...]:
    """Return a flag for each thing that a person should know about a task's environment."""
    environment = test_runner.environment
    flags = []
    if packages := _added_dependencies(test_runner):
        flags.append(Flag(name="adds_dependency", evidence=", ".join(packages)))
    if environment.declared_runtime:
        evidence = (
            f"it asks for {environment.toolchain} {environment.declared_runtime}, "
            f"which is not installed; {environment.runtime} is used"
        )
        flags.append(Flag(name="other_runtime", evidence=evidence))
    if not has_canary:
        evidence = (
            "a planted test that must fail did not run, so a forged test report would not be "
            "noticed"
        )
        flags.append(Flag(name="no_canary", evidence=evidence))
    return tuple(flags)


def _added_dependencies(test_runner: TaskTestRunner) -> list[str]:
    """Return the installed packages that only the fix names. They are a hint to the agent."""
    language = test_runner.language
    reference = test_runner.reference
    manifests = [path for path in test_runner.fix if language.role(path, reference) == "manifest"]

    def manifest_words(tree: Tree) -> set[str]:
        text = " ".join(read_text(tree, path) for path in manifests)
        return set(re.findall(r"[@\w][\w./-]*", text.lower().replace("_", "-")))

    pins = test_runner.environment.packages
    installed = {re.split(r"[^@\w./-]|(?<=.)@", pin.lower())[0] for pin in pins}
    syntax = language.syntax
    for path in manifests:
        installed.update(map(str.lower, syntax.dependencies(path, read_text(reference, path))))
    return sorted(installed & (manifest_words(reference) - manifest_words(test_runner.base.tree)))
