"""The test classes of a project, by the files that define them."""

import re
from collections import defaultdict
from collections.abc import Iterable

from fairtrial.files.trees import Tree, read_text
from fairtrial.grading.core.roles import guess_role
from fairtrial.languages.java.core import layout
from fairtrial.languages.java.core.rules import JavaRules, class_name_of, package_of

_TOP_LEVEL_CLASS = re.compile(r"(?m)^(?:@\w+ )*(?:(?:public|final|abstract|open) )*class (\w+)")
_SUPERTYPES = re.compile(r"\bclass \w+[^{;]*?\b(?:extends|implements)\b([^{;]*)\{")


class TestClasses:
    """The sources of a project's tests and their helpers. `named` are taken for tests too."""

    __test__ = False

    def __init__(self, tree: Tree, named: Iterable[str] = ()) -> None:
        rules = JavaRules()
        sources = (path for path in tree.paths if path.endswith(layout.CLASS_SOURCES))
        outside_product = (path for path in sources if not layout.is_in_main_sources(path))
        roles = {path: guess_role(rules, path, tree) for path in outside_product}
        roles |= {path: "test" for path in named if path in roles}
        self.tests = [path for path, role in roles.items() if role == "test"]
        self._texts = {
            path: read_text(tree, path)
            for path, role in roles.items()
            if role in ("test", "support")
        }
        self._supertypes = {
            path: set(re.findall(r"\w+", " ".join(_SUPERTYPES.findall(text))))
            for path, text in self._texts.items()
        }

    def classes_in(self, path: str) -> list[str]:
        """Return the full names of a file's top-level classes."""
        text = self._texts.get(path)
        if text is None:
            return []
        package = package_of(text)
        names = sorted({class_name_of(path), *_TOP_LEVEL_CLASS.findall(text)})
        return [f"{package}.{name}" if package else name for name in names]

    def files_by_class(self) -> dict[str, list[str]]:
        """Return the files that define each top-level class."""
        files = defaultdict(list)
        for path in self._texts:
            for name in self.classes_in(path):
                files[name].append(path)
        return dict(files)

    def with_subclasses(self, paths: Iterable[str]) -> list[str]:
        """Return some files, and those through which the tests of an abstract one are run."""
        found = set(paths)
        pending = list(found)
        while pending:
            path = pending.pop()
            name = class_name_of(path)
            declaration = rf"\b(abstract (\w+ )*class|interface) {re.escape(name)}\b"
            if re.search(declaration, self._texts.get(path, "")):
                heirs = {heir for heir, names in self._supertypes.items() if name in names}
                pending += heirs - found
                found |= heirs
        return sorted(found)

    def inherited_text(self, path: str) -> str:
        """Return the text of the test classes that a file's classes extend, directly or not."""
        ancestors: list[str] = []
        pending = [path]
        while pending:
            names = self._supertypes.get(pending.pop(), set())
            parents = [p for p in self._texts if class_name_of(p) in names and p not in ancestors]
            ancestors += parents
            pending += parents
        return "\n".join(self._texts[ancestor] for ancestor in ancestors)
