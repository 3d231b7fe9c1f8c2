"""Reading JavaScript and TypeScript source code."""

import re
from collections import defaultdict
from collections.abc import Iterator

from tree_sitter import Node

from fairtrial.files.json_access import get_dict, parse_json
from fairtrial.languages.syntax import Definition, TreeSitterSyntax, signature_of, source_of

_DEFINITIONS = """
    [(function_declaration) (generator_function_declaration) (function_signature)
     (class_declaration) (abstract_class_declaration) (method_definition)
     (interface_declaration) (type_alias_declaration) (enum_declaration)] @definition
    (program (_ (variable_declarator name: (identifier)) @variable))
    (export_statement (_ (variable_declarator name: (identifier)) @variable))
    (ambient_declaration (_ (variable_declarator name: (identifier)) @variable))
    (program (expression_statement (assignment_expression left: (member_expression)) @export))
"""
_NAMED_FUNCTIONS = ("function_declaration", "generator_function_declaration", "method_definition")
_FUNCTION_VALUES = ("arrow_function", "function_expression", "generator_function")
_PREFIXES = ("export_statement", "ambient_declaration")
_TEST_OR_IMPORT = re.compile(r"(it|test)[.(]|import\b|(const|let|var) [^=]+= require\([^()]*\);?$")
_GROUP = re.compile(r"(describe|context|suite)\(")
_TITLED_CALLS = "(call_expression arguments: (arguments . [(string) (template_string)])) @call"


class NodeSyntax(TreeSitterSyntax):
    """The `Syntax` of JavaScript and TypeScript.

    The TSX grammar reads JavaScript too, with its JSX and most of Flow's annotations.
    """

    grammar = "tree_sitter_typescript:language_tsx"
    not_code = """
        (import_statement (import_clause)) @import
        [(type_annotation) (type_parameters) (type_arguments)] @type
        [(interface_declaration) (type_alias_declaration)] @type
        (export_statement [(interface_declaration) (type_alias_declaration)]) @type
    """
    declaration_files = (".d.ts", ".d.cts", ".d.mts")

    def grammar_for(self, path: str) -> str:
        if path.endswith((".ts", ".cts", ".mts")):  # Here `<T>x` is a cast, and not JSX.
            return "tree_sitter_typescript:language_typescript"
        return self.grammar

    def definitions(self, path: str, text: str) -> dict[str, Definition]:
        definitions = {}
        for node in self.find(path, self.parse(path, text), _DEFINITIONS):
            name = _name(node)
            if _is_local(node) or name == "constructor" or not re.fullmatch(r"[\w$]+", name):
                continue
            owner = _owner(node)
            signature = _signature(node)
            if owner:
                signature = re.sub(rf"(?={re.escape(name)}\s*[(<?])", owner, signature, count=1)
            definitions[owner + name] = Definition(name, signature, is_member=bool(owner))
        return definitions

    def tests(self, path: str, text: str) -> dict[str, str]:
        tests: dict[str, str] = defaultdict(str)
        for call in self.find(path, self.parse(path, text), _TITLED_CALLS):
            arguments = call.child_by_field_name("arguments")
            if arguments and re.match(r"(it|test)(\.|$)", source_of(call, "function")):
                title = source_of(arguments.named_children[0])[1:-1]
                tests[title] += source_of(call) + "\n"
        return dict(tests)

    def shared_code(self, path: str, text: str) -> list[str]:
        return list(_outside_tests(self.parse(path, text)))

    def strings(self, path: str, text: str) -> list[str]:
        nodes = self.find(path, self.parse(path, text), "[(string) (template_string)] @string")
        return [source_of(node)[1:-1] for node in nodes]

    def dependencies(self, path: str, text: str) -> list[str]:
        return list(get_dict(parse_json(text), "dependencies"))


def _outside_tests(block: Node) -> Iterator[str]:
    """Yield the statements of a file and of its groups of tests, apart from tests and imports."""
    for node in block.named_children:
        statement = source_of(node)
        if node.type == "comment" or _TEST_OR_IMPORT.match(statement):
            continue
        call = node.named_children[0] if _GROUP.match(statement) else None
        arguments = call.child_by_field_name("arguments") if call else None
        callbacks = arguments.named_children[-1:] if arguments else []
        if callbacks and (body := callbacks[0].child_by_field_name("body")):
            yield from _outside_tests(body)
        else:
            yield statement


def _is_local(node: Node) -> bool:
    outer = node.parent
    while outer and outer.type not in _NAMED_FUNCTIONS:
        outer = outer.parent
    return outer is not None


def _name(node: Node) -> str:
    """Return the name that a node defines. An assignment defines one only on `exports`."""
    target = node.child_by_field_name("left")
    if source_of(target, "object") in ("exports", "module.exports"):
        return source_of(target, "property")
    return source_of(node, "name")


def _owner(node: Node) -> str:
    """Return a method's class, such as `Money.`, or else an empty string."""
    is_method = node.parent is not None and node.parent.type == "class_body"
    name = source_of(node.parent.parent, "name") if node.parent and is_method else ""
    return f"{name}." if name else ""


def _signature(node: Node) -> str:
    field = node.child_by_field_name
    body = field("body") or field("value") or field("right")
    if body and body.type in _FUNCTION_VALUES and body.child_by_field_name("parameters"):
        body = body.child_by_field_name("body")
    signature = signature_of(node, body)
    if node.parent and node.type == "variable_declarator":
        node = node.parent
        signature = f"{source_of(node.children[0])} {signature}"
    while node.parent and node.parent.type in _PREFIXES:
        signature = f"{signature_of(node.parent, node)} {signature}"
        node = node.parent
    return signature
