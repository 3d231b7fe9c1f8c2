"""First guesses about a task, which a person can edit."""

import re
from collections.abc import Sequence

from fairtrial.files.json_access import get_dict, parse_json
from fairtrial.files.trees import Tree, read_text
from fairtrial.grading.test_runner import TaskTestRunner
from fairtrial.records.task import Flag

_CATEGORIES = {
    "bugfix": (
        r"\b(fix(e[sd])?|bug|regression|crash|correct(ly)?|error|broken|wrong|avoid|prevent)\b"
    ),
    "feature": r"\b(feat|adds?|added|support|implement|introduce|allow|new)\b",
    "refactor": r"\b(refactor|clean ?up|rename|simplify|rework|deprecate|remove|move)\b",
}


_LABELS = {
    **dict.fromkeys(("fix", "bug", "bugfix", "defect", "regression"), "bugfix"),
    **dict.fromkeys(("feat", "feature", "enhancement", "story"), "feature"),
    **dict.fromkeys(("perf", "performance"), "performance"),
    "refactor": "refactor",
    "security": "security",
}


def guess_category(title: str, prompt: str, labels: Sequence[str] = ()) -> str:
    """From a ticket's labels, a title such as "feat: …", or the first telling word."""
    stated = [
        *re.findall(r"\w+", " ".join(labels).lower()),
        *re.findall(r"^(\w+)[(!:]", title.lower()),
    ]
    if known := [_LABELS[word] for word in stated if word in _LABELS]:
        return known[0]
    for text in (title, prompt):
        found = [
            (m.start(), name) for name, p in _CATEGORIES.items() if (m := re.search(p, text, re.I))
        ]
        if found:
            return min(found)[1]
    return "other"


def environment_flags(bench: TaskTestRunner, has_canary: bool) -> tuple[Flag, ...]:
    environment, base = bench.environment, bench.base.tree
    manifests = [
        path for path in bench.fix if bench.language.role(path, bench.reference) == "manifest"
    ]

    def words(tree: Tree) -> set[str]:
        text = " ".join(read_text(tree, path) for path in manifests)
        return set(re.findall(r"[@\w][\w./-]*", text.lower().replace("_", "-")))

    # An agent that finds a new package installed has been given a hint.
    installed = {re.split(r"[^@\w./-]|(?<=.)@", pin.lower())[0] for pin in environment.packages}
    for path in manifests:
        text = read_text(bench.reference, path).lower()
        installed |= {
            *get_dict(parse_json(text), "dependencies"),
            *re.findall(r"(?m)^\s*(?:require )?(\S+) v\d\S+$", text),
        }
    found = {
        "adds_dependency": ", ".join(sorted(installed & (words(bench.reference) - words(base))))
    }
    if environment.declared_runtime:
        found["other_runtime"] = (
            f"it asks for {environment.toolchain} {environment.declared_runtime}, "
            f"which is not installed; {environment.runtime} is used"
        )
    if not has_canary:
        found["no_canary"] = (
            "a planted test that must fail did not run, so a forged test report would not be "
            "noticed"
        )
    return tuple(Flag(name=name, evidence=evidence) for name, evidence in found.items() if evidence)
