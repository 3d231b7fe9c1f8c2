"""The names that a fix defines and its hidden tests use, as signatures with no bodies."""

import ast
import functools
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

_DEFINITIONS = (
    r"func (?:\([^)]*\) )?(\w+)[(\[]",
    (
        r"(?:export |pub(?:\(crate\))? |default |declare |abstract |async |public |final "
        r")*(?:function\*?|class|interface|type|enum|struct|trait|fn|def) +(\w+)"
    ),
    r"(?:export |pub )?(?:const|let|var|static) +(\w+)\b",
    r"(?:module\.)?exports\.(\w+) *=",
    (
        r"(?:\t| {2,4})(?:(?:public|private|protected|static|async|get|set|final) "
        r")*(?:[\w<>\[\]]+ )?(\w+)\([^;]*\)[^;=()]*\{$"
    ),
    r"[a-z][\w ]*[ *](\w+)\([^;]*\)\s*\{?$",
)
_KEYWORDS = {"if", "for", "while", "switch", "catch", "function", "return", "constructor"}


class Definition(NamedTuple):
    """`words` holds the name, and those of the parameters that can be given by name."""

    name: str
    signature: str
    words: frozenset[str]


@functools.lru_cache(maxsize=16)
def parse_python(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


@functools.lru_cache(maxsize=64)
def definitions(path: str, text: str) -> dict[str, Definition]:
    """By qualified name."""
    if path.endswith((".py", ".pyi")):
        module = parse_python(text)
        return dict(_in_python(module.body, "")) if module else {}
    found, lines, group = {}, text.splitlines(), None
    for number, line in enumerate(lines):
        if opened := re.match(r"(?:const|var) \($|type (\w+) (?:struct|interface) \{", line):
            group = f"{opened[1]}." if opened[1] else ""
        elif line[:1] in (")", "}"):
            group = None
        member = (
            re.match(r"\t([A-Za-z]\w*)\b", line)
            if group is not None and path.endswith(".go")
            else None
        )
        matches = (re.match(pattern, line[:400]) for pattern in _DEFINITIONS)
        if member:
            signature = f"{group}{_head(line.partition('//')[0], line)}"
            found[f"{group}{member[1]}"] = Definition(member[1], signature, frozenset([member[1]]))
        elif name := next((m[1] for m in matches if m and m[1] not in _KEYWORDS), None):
            receiver = re.match(r"func \(\w* ?\*?(\w+)", line)
            signature = (
                _head(" ".join(lines[number : number + 12]), line)
                .replace("( ", "(")
                .replace(", )", ")")
            )
            found[f"{receiver[1]}.{name}" if receiver else name] = Definition(
                name, signature, frozenset([name])
            )
    return found


def _head(text: str, line: str) -> str:
    """Up to where the body or the value begins."""
    depth = 0
    is_function = bool(re.search(r"= *(async )?(function\b|\()", line))
    for place, letter in enumerate(text):
        is_value = letter == "=" and (text[place + 1 : place + 2] == ">" or not is_function)
        if depth == 0 and (letter in "{;`" or is_value or (place >= len(line) and "(" not in line)):
            return " ".join(text[:place].split())
        depth += (letter in "([") - (letter in ")]")
    return " ".join(text[: len(line)].split())


def _in_python(body: list[ast.stmt], owner: str) -> Iterator[tuple[str, Definition]]:
    def entry(name: str, signature: str, *more: str) -> tuple[str, Definition]:
        called = owner.rstrip(".").rpartition(".")[2] if name == "__init__" else name
        return owner + name, Definition(called, signature, frozenset([called, *more]))

    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            result = f" -> {ast.unparse(node.returns)}" if node.returns else ""
            start = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
            marks = [
                f"@{d.id} "
                for d in node.decorator_list
                if isinstance(d, ast.Name) and d.id in ("property", "classmethod", "staticmethod")
            ]
            named = [argument.arg for argument in (*node.args.args, *node.args.kwonlyargs)]
            yield entry(
                node.name,
                f"{''.join(marks)}{start} {owner}{node.name}({ast.unparse(node.args)}){result}",
                *named,
            )
            for inner in ast.walk(node) if owner else ():
                if (
                    isinstance(inner, ast.Attribute)
                    and isinstance(inner.ctx, ast.Store)
                    and getattr(inner.value, "id", None) == "self"
                ):
                    yield entry(inner.attr, f"{owner}{inner.attr}")
        elif isinstance(node, ast.ClassDef):
            bases = ", ".join(map(ast.unparse, node.bases))
            yield entry(node.name, f"class {owner}{node.name}" + (f"({bases})" if bases else ""))
            yield from _in_python(node.body, f"{owner}{node.name}.")
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            yield from (entry(t.id, owner + t.id) for t in targets if isinstance(t, ast.Name))
        elif isinstance(node, ast.ImportFrom) and node.level and not owner:
            yield from (entry(a.asname or a.name, "") for a in node.names)
        elif isinstance(node, ast.If | ast.Try):
            yield from _in_python([*node.body, *node.orelse], owner)
