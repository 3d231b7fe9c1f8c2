"""First guesses about a task, which a person can edit."""

from __future__ import annotations

import re

from fairtrial.records.files import ChangedTree, Changes, Tree, read_text
from fairtrial.records.task import Environment, Flag

_CATEGORIES = {
    "bugfix": (
        r"\b(fix(e[sd])?|bug|regression|crash|correct(ly)?|error|broken|wrong|avoid" r"|prevent)\b"
    ),
    "feature": r"\b(feat|adds?|added|support|implement|introduce|allow|new)\b",
    "refactor": r"\b(refactor|clean ?up|rename|simplify|rework|deprecate|remove|move)\b",
}


def guess_category(title: str, prompt: str) -> str:
    for text in (title, prompt):
        found = [
            (m.start(), name) for name, p in _CATEGORIES.items() if (m := re.search(p, text, re.I))
        ]
        if found:
            return min(found)[1]
    return "other"


def added_packages(environment: Environment, base: Tree, manifests: Changes) -> list[Flag]:
    """An agent that finds a new package installed has been given a hint."""

    def words(tree: Tree) -> set[str]:
        text = " ".join(read_text(tree, path) for path in manifests)
        return set(re.findall(r"[@\w][\w./-]*", text.lower().replace("_", "-")))

    pinned = {re.split(r"[^@\w./-]|(?<=.)@", pin.lower())[0] for pin in environment.packages}
    added = sorted(pinned & (words(ChangedTree(base, manifests)) - words(base)))
    return [Flag(name="adds_dependency", evidence=", ".join(added))] if added else []
