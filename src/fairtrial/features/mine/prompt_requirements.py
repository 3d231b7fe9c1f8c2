"""What hidden tests take from the fix: new names, and exact wording."""

import ast
import difflib
import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fairtrial.features.mine.definitions import definitions, parse_python
from fairtrial.files.trees import ChangedTree, Changes, Tree, read_text
from fairtrial.languages.base import Language
from fairtrial.records.task import PromptRequirements
from fairtrial.selection.fairness import NAMES_HEADING, squeezed, states

_LITERAL = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"((?:[^"\\\n]|\\.)*)"|'((?:[^'\\\n]|\\.)*)'|`([^`]*)`""", re.S
)
_PLACEHOLDER = re.compile(r"\$?\{[^}]*\}|%[\d.#+-]*[a-zA-Z]|\\[nt]")
MAX_TEXT = 500_000


@dataclass(frozen=True)
class RequiredName:
    """`signature` is empty for a name that cannot be stated without telling how the fix works."""

    path: str
    words: tuple[str, ...]
    signature: str


class RequirementFinder:
    def __init__(self, toolchain: Language, base: Tree, changes: Changes) -> None:
        reference = ChangedTree(base, changes)

        def texts(*roles: str) -> dict[str, tuple[str, str]]:
            paths = [path for path in changes if toolchain.role(path, reference) in roles]
            return {
                p: (read_text(base, p)[:MAX_TEXT], read_text(reference, p)[:MAX_TEXT])
                for p in paths
            }

        self.sources, self.tests = texts("source"), texts("test", "support", "hook")
        self.names = list(self._names())
        self.needs = PromptRequirements(
            names=tuple(dict.fromkeys(w for name in self.names for w in name.words)),
            wording=(*self._wording(), *self._marks()),
        )

    def interface(self, prompt: str) -> str:
        """The signatures that the prompt does not give."""
        lines = [
            f"- `{name.signature}` in `{name.path}`"
            for name in self.names
            if name.signature and not _is_given(prompt, name)
        ]
        return "\n".join([NAMES_HEADING, "", *dict.fromkeys(lines)]) if lines else ""

    def _names(self) -> Iterator[RequiredName]:
        added = "\n".join(
            _code(path, _added(*texts), texts[1]) for path, texts in self.tests.items()
        )
        used = set(re.findall(r"\w+", added))
        own = {
            d.name
            for path, (_, new) in self.tests.items()
            for d in definitions(path, new).values()
            if "(" in d.signature
        }
        known = {
            d.name
            for path, (old, _) in self.sources.items()
            for d in definitions(path, old).values()
        }
        for path, (old, new) in self.sources.items():
            before = definitions(path, old)
            for qualified, found in definitions(path, new).items():
                if found.name in own or not found.signature:
                    continue
                if qualified in before:
                    given = sorted(
                        w
                        for w in found.words - before[qualified].words
                        if re.search(rf"\b{w}\s*=(?!=)", added)
                    )
                    commas = found.signature.count(","), before[qualified].signature.count(",")
                    is_changed = not path.endswith(".py") and commas[0] != commas[1]
                    if given or (is_changed and found.name in used):
                        yield RequiredName(path, tuple(given), found.signature)
                elif found.name in used and (
                    found.name not in known or not old or "." in qualified
                ):
                    is_member = "." in qualified and not qualified.endswith("__init__")
                    if not is_member or re.search(rf"[.\"']{found.name}\b", added):
                        is_state = (
                            is_member and found.name.startswith("_") and "(" not in found.signature
                        )
                        yield RequiredName(path, (found.name,), "" if is_state else found.signature)

    def _wording(self) -> Iterator[str]:
        """Runs of words that the fix's strings and the tests' share, and that are new to both."""
        old = squeezed(" ".join(old for old, _ in [*self.sources.values(), *self.tests.values()]))
        expected = " ¦ ".join(
            squeezed(re.sub(r"\\[a-z]", " ", text))
            for path, (before, after) in self.tests.items()
            for text in (
                set(_literals(path, after)) - set(_literals(path, before))
                if re.search(r"\.(py|go|[cm]?[jt]sx?|java|rs)$", path)
                else [_added(before, after)]
            )
        )
        found: list[str] = []
        for path, (_, new) in self.sources.items():
            for part in (
                part for text in _literals(path, new) for part in _PLACEHOLDER.split(text)
            ):
                words = squeezed(part).split()[:60] if " " in part or part.startswith("--") else []
                spans = (
                    (start, start + size)
                    for size in range(len(words), 0, -1)
                    for start in range(len(words) - size + 1)
                )
                runs = (" ".join(words[start:end]) for start, end in spans)
                telling = (
                    run
                    for run in runs
                    if (len(run) >= 10 and " " in run) or re.fullmatch(r"--\w[\w-]+", run)
                )
                if (
                    squeezed(part) not in old
                    and (run := next((r for r in telling if f" {r} " in f" {expected} "), None))
                    and run not in old
                ):
                    found.append(run)
        return iter(dict.fromkeys(found))

    def _marks(self) -> list[str]:
        """Separators and masks, such as a tab or ***, that the fix brings and new tests expect."""

        def marks(texts: Iterable[tuple[str, str]]) -> set[str]:
            parts = (
                part
                for path, text in texts
                for literal in _literals(path, text)
                for part in _PLACEHOLDER.split(literal)
            )
            return {
                found
                for part in parts
                if (found := part.strip(" \n")) and not re.search(r"[^\W_]", found)
            }

        new = marks((p, after) for p, (_, after) in self.sources.items()) - marks(
            (p, before) for p, (before, _) in self.sources.items()
        )
        expected = [
            text
            for p, (before, after) in self.tests.items()
            for text in set(_literals(p, after)) - set(_literals(p, before))
        ]
        return sorted(
            m
            for m in new
            if (len(m) > 1 or m == "\t")
            and m.strip("-.,'\"()[]")
            and any(m in text for text in expected)
        )


def _is_given(prompt: str, name: RequiredName) -> bool:
    """A new function's name alone does not say how to call it."""
    is_function = (
        len(name.words) == 1
        and re.search(rf"{name.words[0]}\((?!\)|self\))", name.signature)
        and not name.signature.startswith("class")
    )
    if is_function:
        return bool(re.search(rf"\b{name.words[0]}\([^)]", prompt))
    return bool(name.words) and all(states(prompt, word) for word in name.words)


def _added(old: str, new: str) -> str:
    diff = difflib.unified_diff(old.splitlines(), new.splitlines(), n=0, lineterm="")
    return "\n".join(line[1:] for line in list(diff)[2:] if line.startswith("+"))


def _code(path: str, added: str, whole: str) -> str:
    """Without comments and prose, in which a name is only mentioned."""
    for prose in _strings(whole)[0] if path.endswith(".py") else ():
        for line in filter(None, map(str.strip, prose.splitlines())):
            added = added.replace(line, "") if " " in line else added
    return re.sub(r"(?m)(^|\s)(#|//) .*", "", added)


@functools.lru_cache(maxsize=64)
def _strings(text: str) -> tuple[list[str], list[str]]:
    """A module's docstrings, and its other strings. One change's new file is the next one's old."""
    module, prose, strings = parse_python(text), [], []
    for node in ast.walk(module) if module else ():
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            strings.append(node.value)
        elif isinstance(node, ast.Expr) and isinstance(
            said := getattr(node.value, "value", None), str
        ):
            prose.append(said)
    left_out = set(prose)
    return prose, [value for value in strings if value not in left_out]


def _literals(path: str, text: str) -> list[str]:
    if path.endswith(".py"):
        return _strings(text)[1]
    return [found for groups in _LITERAL.findall(text) for found in groups if found]
