"""Copy functions out of this package with all that they use, so that exports grade as we do."""

import ast
import functools
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path

# Expat has refused expanding entities by itself since 2.4.
_STAND_INS = {
    "defusedxml": "DefusedXmlException = ValueError\n",
    "defusedxml.ElementTree": "from xml.etree.ElementTree import iterparse\n",
}


def extract(wanted: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Sources by path, for (module, name) pairs. They need only the standard library."""
    kept: dict[str, set[str]] = defaultdict(set)
    pending = list(wanted)
    while pending:
        module, name = pending.pop()
        if module in _STAND_INS:
            kept[module] = set()
        elif name not in kept[module] and (node := _definitions(module).get(name)):
            kept[module].add(name)
            if not isinstance(node, ast.Import | ast.ImportFrom):
                pending += [(module, used) for used in _names_in(node)]
                continue
            origin = getattr(node, "module", None) or node.names[0].name
            if origin.startswith(("fairtrial.", "defusedxml")):
                pending.append((origin, node.names[0].name))
            elif origin.partition(".")[0] not in sys.stdlib_module_names:
                raise ImportError(f"{module} needs {origin}, which an export does not have")
    files = {}
    for module, names in kept.items():
        is_package = any(other.startswith(f"{module}.") for other in kept)
        path = module.replace(".", "/") + ("/__init__.py" if is_package else ".py")
        files[path] = _source(module, names)
    return files


def _source(module: str, names: set[str]) -> str:
    if module in _STAND_INS:
        return _STAND_INS[module]
    nodes = dict.fromkeys(node for name, node in _definitions(module).items() if name in names)
    return "\n\n".join(["from __future__ import annotations", *map(ast.unparse, nodes)]) + "\n"


@functools.cache
def _definitions(module: str) -> dict[str, ast.stmt]:
    spec, found = find_spec(module), dict[str, ast.stmt]()
    assert spec and spec.origin
    for node in ast.parse(Path(spec.origin).read_bytes()).body:
        match node:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                found[name] = node
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                found |= dict.fromkeys(_names_in(target), node)
            case ast.Import(names=aliases):
                found |= {a.asname or a.name: ast.Import([a]) for a in aliases}
            case ast.ImportFrom(module=origin, names=aliases):
                found |= {a.asname or a.name: ast.ImportFrom(origin, [a], 0) for a in aliases}
    return found


def _names_in(node: ast.AST) -> Iterator[str]:
    """Annotations are left out, since they are never evaluated."""
    if isinstance(node, ast.Name):
        yield node.id
    unused = getattr(node, "annotation", None), getattr(node, "returns", None)
    for child in ast.iter_child_nodes(node):
        if child not in unused:
            yield from _names_in(child)
