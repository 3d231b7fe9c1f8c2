"""Reading Go source code."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from fairtrial.languages.syntax import Definition, TreeSitterSyntax, signature_of, source_of

_KEYWORDS = {"const_spec": "const", "var_spec": "var", "type_spec": "type", "type_alias": "type"}
_GROUPS = ("const_declaration", "var_declaration", "var_spec_list", "type_declaration", "ERROR")
_FUNCTIONS = ("function_declaration", "method_declaration")
_TEST_FUNCTION = re.compile(r"func (?!TestMain\b)(Test|Example|Fuzz|Benchmark)")
_STRINGS = "[(interpreted_string_literal) (raw_string_literal) (rune_literal)] @string"


class GoSyntax(TreeSitterSyntax):
    """The `Syntax` of Go. Its types count as code, since nothing compiles without them."""

    grammar = "tree_sitter_go:language"
    not_code = "(import_declaration) @import"

    def definitions(self, path: str, text: str) -> dict[str, Definition]:
        definitions = {}
        for node in _declarations(self.parse(path, text)):
            owner = ""
            if receiver := node.child_by_field_name("receiver"):
                types = self.find(path, receiver, "(type_identifier) @type")
                owner = f"{source_of(types[0])}." if types else ""
            keyword = f"{_KEYWORDS[node.type]} " if node.type in _KEYWORDS else ""
            signature = keyword + _signature(node)
            for name in _names(node):
                definitions[owner + name] = Definition(name, signature, is_member=bool(owner))
                definitions.update(_members(name, node))
        return definitions

    def tests(self, path: str, text: str) -> dict[str, str]:
        nodes = _declarations(self.parse(path, text))
        functions = [node for node in nodes if node.type == "function_declaration"]
        return {source_of(node, "name"): source_of(node) for node in functions}

    def shared_code(self, path: str, text: str) -> list[str]:
        pieces = map(source_of, _declarations(self.parse(path, text)))
        return [piece for piece in pieces if not _TEST_FUNCTION.match(piece)]

    def strings(self, path: str, text: str) -> list[str]:
        return [source_of(node)[1:-1] for node in self.find(path, self.parse(path, text), _STRINGS)]

    def dependencies(self, path: str, text: str) -> list[str]:
        return re.findall(r"(?m)^\s*(?:require )?(\S+) v\d\S+$", text)


def _declarations(parent: Node) -> Iterator[Node]:
    for node in parent.named_children:
        if node.type in _GROUPS:
            yield from _declarations(node)
        elif node.type in (*_KEYWORDS, *_FUNCTIONS):
            yield node


def _members(owner: str, node: Node) -> Iterator[tuple[str, Definition]]:
    """Yield the fields of a struct, or the methods of an interface."""
    body = node.child_by_field_name("type") if node.type == "type_spec" else None
    if body and body.type == "struct_type":
        body = body.named_children[-1]
    if not body or body.type not in ("field_declaration_list", "interface_type"):
        return
    for member in body.named_children:
        for name in _names(member):
            signature = f"{owner}.{_signature(member)}"
            yield f"{owner}.{name}", Definition(name, signature, is_member=True)


def _names(node: Node) -> list[str]:
    names = [source_of(name) for name in node.children_by_field_name("name") if name.is_named]
    if node.type == "field_declaration" and not names:  # An embedded type names its own field.
        return [source_of(node, "type").partition("[")[0].rpartition(".")[2]]
    return [name for name in names if name != "_"]


def _signature(node: Node) -> str:
    kind = node.child_by_field_name("type")
    has_members = kind is not None and kind.type in ("struct_type", "interface_type")
    if kind and has_members and (node.type == "type_spec" or "\n" in source_of(kind)):
        return signature_of(node, kind.children[1])  # Up to the opening brace.
    field = node.child_by_field_name
    return signature_of(node, field("body") or field("value") or field("tag"))
