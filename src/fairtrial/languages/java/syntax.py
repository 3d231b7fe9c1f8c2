"""Reading Java source code."""

import re
from collections import defaultdict
from collections.abc import Iterator

from tree_sitter import Node

from fairtrial.languages.java.core.rules import TEST_ANNOTATION
from fairtrial.languages.syntax import Definition, TreeSitterSyntax, header_of, source_of

_INTERFACES = ("interface_declaration", "annotation_type_declaration")
TYPES = ("class_declaration", "enum_declaration", "record_declaration", *_INTERFACES)
_METHODS = ("method_declaration", "annotation_type_element_declaration")
_FIELDS = ("field_declaration", "constant_declaration")
_GROUPS = ("enum_body_declarations", "ERROR")
_LEFT_OUT_OF_SIGNATURES = ("annotation", "marker_annotation", "line_comment", "block_comment")
_LOMBOK_GETTER = re.compile(r"@(lombok\.)?(Data|Value|Getter)\b(?!\(\")")
_LOMBOK_SETTER = re.compile(r"@(lombok\.)?(Data|Setter)\b")


class JavaSyntax(TreeSitterSyntax):
    """The `Syntax` of Java. Its types and annotations count as code."""

    grammar = "tree_sitter_java:language"
    comments = "[(line_comment) (block_comment)] @comment"
    not_code = "(import_declaration) @import"

    def definitions(self, path: str, text: str) -> dict[str, Definition]:
        types = (node for node in members_of(self.parse(path, text)) if node.type in TYPES)
        return {name: item for node in types for name, item in _type_definitions(node, [])}

    def tests(self, path: str, text: str) -> dict[str, str]:
        # Overloads, and namesakes in nested classes, share a name.
        tests: dict[str, str] = defaultdict(str)
        for method in self.find(path, self.parse(path, text), "(method_declaration) @method"):
            tests[source_of(method, "name")] += source_of(method)
        return dict(tests)

    def strings(self, path: str, text: str) -> list[str]:
        literals = map(source_of, self.find(path, self.parse(path, text), "(string_literal) @text"))
        return [item[3:-3] if item.startswith('"""') else item[1:-1] for item in literals]

    def dependencies(self, path: str, text: str) -> list[str]:
        in_pom = re.findall(r"(?s)<dependency>.*?<artifactId>\s*([\w.-]+)", text)
        in_gradle = re.findall(r"""["'][\w-]+(?:\.[\w-]+)*:([a-zA-Z][\w.-]*)[:"']""", text)
        return in_pom if path.endswith(".xml") else in_gradle


def members_of(body: Node | None) -> Iterator[Node]:
    """Yield what is declared directly in a file, or in the body of a type."""
    for node in body.named_children if body else ():
        if node.type in _GROUPS:
            yield from members_of(node)
        else:
            yield node


def modifiers_of(node: Node) -> list[str]:
    """Return a declaration's annotations, and its keywords such as `static`."""
    lists = (child for child in node.children if child.type == "modifiers")
    return [source_of(item) for modifiers in lists for item in modifiers.children]


def _type_definitions(node: Node, outer: list[str]) -> Iterator[tuple[str, Definition]]:
    """Yield a type and all in it that other files can use."""
    if "private" in modifiers_of(node):
        return
    name = source_of(node, "name")
    names = [*outer, name]
    owner = ".".join(names)
    is_record = node.type == "record_declaration"
    yield owner, Definition(name, _signature(node, outer), is_class=not is_record)
    # The file's name tells where a member goes, unless its type is a nested one.
    shown_owner = names if outer else []
    for member in members_of(node.child_by_field_name("body")):
        if member.type in TYPES:
            yield from _type_definitions(member, names)
        else:
            for key, definition in _member_definitions(member, node, shown_owner):
                yield f"{owner}.{key}", definition
    for component in members_of(node.child_by_field_name("parameters")):
        if accessor := source_of(component, "name"):
            signature = f"{source_of(component, 'type')} {owner}.{accessor}()"
            yield f"{owner}.{accessor}()", Definition(accessor, signature, is_member=True)


def _member_definitions(
    member: Node, parent: Node, owner: list[str]
) -> Iterator[tuple[str, Definition]]:
    modifiers = modifiers_of(member)
    if member.type in _FIELDS:
        yield from _field_definitions(member, parent, owner)
    name = source_of(member, "name")
    # An override is defined elsewhere, and a test is often named after the method that it tests.
    is_test = any(map(TEST_ANNOTATION.match, modifiers))
    if is_test or "private" in modifiers or "@Override" in modifiers:
        return
    if member.type == "enum_constant":
        yield name, Definition(name, f"{source_of(parent, 'name')}.{name}", is_member=True)
    elif member.type in (*_METHODS, "constructor_declaration"):
        parameters = members_of(member.child_by_field_name("parameters"))
        types = ", ".join(source_of(item, "type") or "..." for item in parameters)
        # A test can import a static method, or implement an interface's, with no dot before it.
        stands_alone = "static" in modifiers or parent.type in _INTERFACES
        is_method = member.type in _METHODS
        signature = _signature(member, owner if is_method else owner[:-1])
        is_member = is_method and not stands_alone
        yield f"{name}({types})", Definition(name, signature, is_member=is_member)


def _field_definitions(
    field: Node, parent: Node, owner: list[str]
) -> Iterator[tuple[str, Definition]]:
    """Yield the fields of one declaration, and the methods that Lombok writes for them."""
    modifiers = modifiers_of(field)
    annotations = " ".join([*modifiers, *modifiers_of(parent)])
    keywords = [word for word in modifiers if word.isalpha()]
    kind = source_of(field, "type")
    for declarator in field.children_by_field_name("declarator"):
        name = source_of(declarator, "name")
        if "private" not in keywords:
            signature = " ".join([*keywords, kind, ".".join([*owner, name])])
            yield name, Definition(name, signature, is_member="static" not in keywords)
        capitalised = name[:1].upper() + name[1:]
        if _LOMBOK_GETTER.search(annotations):
            getter = ("is" if kind == "boolean" else "get") + capitalised
            yield f"{getter}()", Definition(getter, f"public {kind} {getter}()", is_member=True)
        if _LOMBOK_SETTER.search(annotations):
            setter = f"set{capitalised}"
            signature = f"public void {setter}({kind} {name})"
            yield f"{setter}({kind})", Definition(setter, signature, is_member=True)


def _signature(node: Node, owner: list[str]) -> str:
    """Return a declaration up to its body, without annotations, with `owner` before its name."""
    name = node.child_by_field_name("name")

    def replace(part: Node) -> str | None:
        if part == name:
            return ".".join([*owner, source_of(name)])
        return "" if part.type in _LEFT_OUT_OF_SIGNATURES else None

    return header_of(node, node.child_by_field_name("body"), replace).rstrip(" ;")
