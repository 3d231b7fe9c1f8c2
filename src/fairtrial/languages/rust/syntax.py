"""Reading Rust source code."""

import re
from collections import defaultdict
from collections.abc import Iterator

from tree_sitter import Node

from fairtrial.files.json_access import get_dict
from fairtrial.languages.rust.core import packages
from fairtrial.languages.rust.core.items import MACRO_CALL, Item, parse_items, walk
from fairtrial.languages.syntax import Definition, TreeSitterSyntax, on_one_line, source_of

_FUNCTIONS = ("function_item", "function_signature_item")
_TYPES = ("struct_item", "enum_item", "union_item", "trait_item")
_OTHER_NAMED = ("const_item", "static_item", "type_item", "associated_type", "macro_definition")
_MEMBERS = ("field_declaration", "enum_variant")
_STRINGS = "[(string_literal) (raw_string_literal) (char_literal)] @string"
_QUOTES = re.compile(r"""(?s)[bc]?r?(#*)["'](.*)["']\1""")
_TEST_ATTRIBUTE = re.compile(r"#\[(\w+::)*\w*test\w*[(\]]")


class RustSyntax(TreeSitterSyntax):
    """The `Syntax` of Rust. Its types count as code, since nothing compiles without them."""

    grammar = "tree_sitter_rust:language"
    comments = "[(line_comment) (block_comment)] @comment"
    not_code = "(use_declaration) @import"
    tokens = ("string_literal", "raw_string_literal")

    def definitions(self, path: str, text: str) -> dict[str, Definition]:
        return dict(self._definitions_in(path, self.parse(path, text), ""))

    def tests(self, path: str, text: str) -> dict[str, str]:
        tests: dict[str, str] = defaultdict(str)
        for item in walk(parse_items(text)):
            if name := _test_name(item):
                attributes = [token for attribute in item.attributes for token in attribute]
                start = (attributes or item.tokens)[0].start
                tests[name] += " ".join(text[start : item.tokens[-1].end].split())
        return dict(tests)

    def strings(self, path: str, text: str) -> list[str]:
        literals = map(source_of, self.find(path, self.parse(path, text), _STRINGS))
        return [match[2] for literal in literals if (match := _QUOTES.fullmatch(literal))]

    def dependencies(self, path: str, text: str) -> list[str]:
        manifest = packages.parse_toml(text)
        tables = [*packages.platform_tables(manifest).values(), get_dict(manifest, "workspace")]
        return [
            name.replace("_", "-")
            for table in tables
            for kind in ("dependencies", "build-dependencies")
            for name, spec in get_dict(table, kind).items()
            if "path" not in get_dict(spec)
        ]

    def _definitions_in(
        self, path: str, parent: Node, prefix: str
    ) -> Iterator[tuple[str, Definition]]:
        """Yield what a file or a module defines, apart from its tests."""
        for node in parent.named_children:
            name = source_of(node, "name")
            body = node.child_by_field_name("body")
            attributes = _attributes(node)
            is_test = any(map(_TEST_ATTRIBUTE.match, attributes))
            if node.type == "ERROR":
                yield from self._definitions_in(path, node, prefix)
            elif node.type == "mod_item" and body:
                yield from self._definitions_in(path, body, f"{prefix}{name}::")
            elif node.type == "impl_item" and body:
                yield from self._implemented(path, node, body, prefix)
            elif node.type in _TYPES:
                derives = [text for text in attributes if text.startswith("#[derive")]
                signature = " ".join([*derives, self._signature(path, node)])
                yield prefix + name, Definition(name, signature, is_class=True, types=signature)
                yield from self._members(path, node, name, prefix)
            elif node.type in (*_FUNCTIONS, *_OTHER_NAMED) and name != "_" and not is_test:
                signature = self._signature(path, node)
                yield prefix + name, Definition(name, signature, types=_types_of(node))

    def _implemented(
        self, path: str, node: Node, body: Node, prefix: str
    ) -> Iterator[tuple[str, Definition]]:
        """Yield the methods of an `impl`. That of a trait is itself what tests can rely on."""
        kind = node.child_by_field_name("type") or node
        names = self.find(path, kind, "[(type_identifier) (primitive_type)] @name")
        owner = source_of(names[0] if names else kind)
        if trait := source_of(node, "trait"):
            yield f"{prefix}{owner} as {trait}", Definition(owner, self._signature(path, node))
        else:
            yield from self._members(path, node, owner, prefix)

    def _members(
        self, path: str, node: Node, owner: str, prefix: str
    ) -> Iterator[tuple[str, Definition]]:
        """Yield the fields, variants or methods in an item's braces."""
        body = node.child_by_field_name("body")
        header = self._signature(path, node)
        for member in body.named_children if body else ():
            if member.type in (*_MEMBERS, *_FUNCTIONS, *_OTHER_NAMED):
                name = source_of(member, "name")
                signature = f"{header} {{ {self._signature(path, member)} }}"
                types = _types_of(member)
                definition = Definition(name, signature, is_member=True, owner=owner, types=types)
                yield f"{prefix}{owner}::{name}", definition

    def _signature(self, path: str, node: Node) -> str:
        """Return an item's text up to its body or value. A variant or a tuple is given whole."""
        if node.type == "macro_definition":
            return f"macro_rules! {source_of(node, 'name')}"
        rest = node.child_by_field_name("body") or node.child_by_field_name("value")
        is_tuple = rest is not None and rest.type == "ordered_field_declaration_list"
        end = node.end_byte if not rest or is_tuple or node.type in _MEMBERS else rest.start_byte
        source = bytearray((node.text or b"")[: end - node.start_byte])
        for part in reversed(self.find(path, node, f"{self.comments} (attribute_item) @attribute")):
            del source[part.start_byte - node.start_byte : part.end_byte - node.start_byte]
        return on_one_line(source.decode(errors="replace")).rstrip(" =;,")


def _test_name(item: Item) -> str | None:
    """Return a function's name, or a macro's first argument, which mostly names what it writes."""
    if item.kind != MACRO_CALL:
        return item.name if item.kind == "fn" else None
    return next((token.inner[0].text for token in item.tokens if token.inner), None)


def _attributes(node: Node) -> list[str]:
    """Return the attributes before an item, each on one line."""
    attributes: list[str] = []
    before = node.prev_named_sibling
    while before and before.type in ("attribute_item", "line_comment", "block_comment"):
        if before.type == "attribute_item":
            attributes.insert(0, on_one_line(source_of(before)))
        before = before.prev_named_sibling
    return attributes


def _types_of(node: Node) -> str:
    """Return the types in an item's signature, without the names of its parameters."""
    parameters = node.child_by_field_name("parameters")
    parts = []
    for parameter in parameters.named_children if parameters else ():
        is_self = parameter.type == "self_parameter"
        parts.append(source_of(parameter) if is_self else source_of(parameter, "type"))
    parts += [source_of(node, "return_type"), source_of(node, "type")]
    if node.type == "enum_variant":
        parts.append(source_of(node, "body"))
    return "".join(" ".join(parts).split())
