"""Reading Python source code.

tree-sitter finds things, since `ast` refuses a whole file for syntax newer than this interpreter.
`ast` only spells out single signatures and strings.
"""

import ast
import functools
import inspect
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from fairtrial.languages.syntax import Definition, TreeSitterSyntax, signature_of, source_of

_DOCSTRINGS = "(expression_statement . [(string) (concatenated_string)] .) @docstring"
_ASSIGNED_ATTRIBUTES = """
    (assignment left: (attribute) @target) (augmented_assignment left: (attribute) @target)
    (pattern_list (attribute) @target) (tuple_pattern (attribute) @target)
"""
_PLAIN_STRING = re.compile(r"""(["'])([^"'\\]*)\1""")
_BRANCHES = ("block", "if_statement", "elif_clause", "else_clause", "try_statement")
_STATEMENTS = ("expression_statement", "decorated_definition")
_NOT_SHARED = ("comment", "string", "decorator", "import_statement", "import_from_statement")
_MODEL_FIELD = re.compile(r"(\w+\.)*(\w*Field|Column|ForeignKey|ib)\(")
_LONGEST_DEFAULT = 60
_TELLING_DECORATORS = ("@property", "@classmethod", "@staticmethod")


class PythonSyntax(TreeSitterSyntax):
    """The `Syntax` of Python."""

    grammar = "tree_sitter_python:language"
    comments = f"(comment) @comment {_DOCSTRINGS}"
    not_code = """
        [(import_statement) (import_from_statement) (future_import_statement)] @import
        (type) @type (function_definition "->" @type) (assignment ":" @type)
        (typed_parameter ":" @type) (typed_default_parameter ":" @type)
        [(line_continuation) (string_end)] @layout ((string_start) @quote (#match? @quote "^\\\\W"))
    """
    declaration_files = (".pyi",)
    wrappers = (
        "parenthesized_expression",
        "typed_parameter",
        "default_parameter",
        "typed_default_parameter",
    )
    tokens = ("string_content", "format_specifier")

    def definitions(self, path: str, text: str) -> dict[str, Definition]:
        definitions = {}
        for owner, node in _statements(self.parse(path, text)):
            if node.type == "function_definition":
                definitions[owner + source_of(node, "name")] = _function(owner, node)
            elif node.type == "class_definition":
                definitions[owner + source_of(node, "name")] = _class(owner, node)
            elif node.type == "import_from_statement" and not owner:
                definitions |= {name: Definition(name, "") for name in _reexported_names(node)}
            for name in self._assigned_names(path, owner, node):
                variable = Definition(
                    name, owner + name, is_member=bool(owner), keywords=frozenset()
                )
                definitions[owner + name] = _field(owner, node) or variable
        return definitions

    def documentation(self, path: str, text: str) -> dict[str, str]:
        docstrings = {}
        for _, node in _statements(self.parse(path, text)):
            body = node.child_by_field_name("body")
            if node.type.endswith("_definition") and body and body.named_child_count:
                first = body.named_children[0].children[:1]
                if first and first[0].type == "string":
                    docstring = "".join(self._string_values(path, first[0]))
                    docstrings[source_of(node, "name")] = inspect.cleandoc(docstring)
        return docstrings

    def tests(self, path: str, text: str) -> dict[str, str]:
        tests: dict[str, str] = defaultdict(str)
        for _, node in _statements(self.parse(path, text)):
            if node.type == "function_definition":
                parts = [*_decorators(node), source_of(node)]
                tests[source_of(node, "name")] += "\n".join(parts) + "\n"
        return dict(tests)

    def shared_code(self, path: str, text: str) -> list[str]:
        pieces = []
        for owner, node in _statements(self.parse(path, text)):
            decorators = " ".join(_decorators(node))
            if node.type == "class_definition":
                pieces.append(decorators + signature_of(node, node.child_by_field_name("body")))
            elif node.type not in _NOT_SHARED and not _is_test(node):
                pieces.append(owner + decorators + source_of(node))
        return pieces

    def strings(self, path: str, text: str) -> list[str]:
        strings = []
        end = 0
        query = f"[(string) (concatenated_string)] @string {_DOCSTRINGS}"
        nodes = self.find(path, self.parse(path, text), query)
        for node in sorted(nodes, key=_outermost_first):
            if node.start_byte >= end and node.type != "expression_statement":
                strings += self._string_values(path, node)
            end = max(end, node.end_byte)
        return strings

    def _string_values(self, path: str, node: Node) -> list[str]:
        """Return a literal's value, or the fixed parts of an f-string."""
        literal = source_of(node)
        if plain := _PLAIN_STRING.fullmatch(literal):  # Most are, and this is much faster.
            return [plain[2]]
        values = _values_of_literal(literal)
        if values is None:
            return [source_of(part) for part in self.find(path, node, "(string_content) @part")]
        return list(values)

    def _assigned_names(self, path: str, owner: str, node: Node) -> Iterator[str]:
        """Yield the variables that a statement sets, or the attributes that a method sets."""
        if node.type == "function_definition" and owner:
            for target in self.find(path, node, _ASSIGNED_ATTRIBUTES):
                if source_of(target, "object") == "self":
                    yield source_of(target, "attribute")
        assignment: Node | None = node
        while assignment and assignment.type in ("assignment", "type_alias_statement"):
            if source_of(assignment, "left").isidentifier():
                yield source_of(assignment, "left")
            assignment = assignment.child_by_field_name("right")


def _statements(parent: Node, owner: str = "") -> Iterator[tuple[str, Node]]:
    """Yield each statement outside functions, after the classes around it, such as `Money.`."""
    for node in parent.named_children:
        if node.type in (*_BRANCHES, *_STATEMENTS, "ERROR"):
            yield from _statements(node, owner)
        else:
            yield owner, node
        if node.type == "class_definition" and (body := node.child_by_field_name("body")):
            yield from _statements(body, f"{owner}{source_of(node, 'name')}.")


def _function(owner: str, node: Node) -> Definition:
    name = source_of(node, "name")
    written = f"def f{source_of(node, 'parameters')}"
    if source_of(node, "return_type"):
        written += f" -> ({source_of(node, 'return_type')})"
    parameters = _read_parameters(written)
    if parameters.text:
        start = "async " if node.children[0].type == "async" else ""
        rest = source_of(node, "type_parameters") + parameters.text
    else:
        header = signature_of(node, node.child_by_field_name("body")).removesuffix(":")
        start, _, rest = header.partition("def " + name)
    decorators = [decorator for decorator in _decorators(node) if decorator in _TELLING_DECORATORS]
    signature = " ".join([*decorators, f"{start}def {owner}{name}{rest}"])
    is_constructor = name == "__init__"  # It is called by the name of its class.
    return Definition(
        owner.rstrip(".").rpartition(".")[2] if is_constructor else name,
        signature,
        is_member=bool(owner) and not is_constructor,
        keywords=parameters.keywords,
        positions=parameters.positions,
    )


class _Parameters(NamedTuple):
    text: str = ""
    keywords: frozenset[str] = frozenset()
    positions: tuple[str, ...] = ()


# Neighbouring commits share nearly all of their functions.
@functools.lru_cache(maxsize=8192)
def _read_parameters(header: str) -> _Parameters:
    """Return a function's parameters, with a text that has them and its result in one spelling."""
    function = _parse_statement(f"{header}: pass")
    if not isinstance(function, ast.FunctionDef):
        return _Parameters()
    arguments = function.args
    result = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    keywords = frozenset(argument.arg for argument in (*arguments.args, *arguments.kwonlyargs))
    in_order = [argument.arg for argument in (*arguments.posonlyargs, *arguments.args)]
    positions = tuple(name for name in in_order if name not in ("self", "cls"))
    return _Parameters(f"({ast.unparse(arguments)}){result}", keywords, positions)


def _field(owner: str, node: Node) -> Definition | None:
    """Return a statement in a class as a field, if it has a type or calls a model's field."""
    name = source_of(node, "left")
    is_declared = source_of(node, "type") or _MODEL_FIELD.match(source_of(node, "right"))
    if not (owner and node.type == "assignment" and name.isidentifier() and is_declared):
        return None
    # Its default says how the record is made. Any longer value would say how the fix works.
    is_short = len(source_of(node, "right")) <= _LONGEST_DEFAULT
    signature = owner + signature_of(node, None if is_short else node.child_by_field_name("right"))
    class_name = owner.rstrip(".").rpartition(".")[2]
    return Definition(name, signature, is_member=True, keywords=frozenset(), field_of=class_name)


@functools.lru_cache(maxsize=8192)
def _values_of_literal(literal: str) -> tuple[str, ...] | None:
    expression = _parse_statement(f"({literal})")
    if expression is None:
        return None
    values = [part.value for part in ast.walk(expression) if isinstance(part, ast.Constant)]
    return tuple(value for value in values if isinstance(value, str))


def _class(owner: str, node: Node) -> Definition:
    name = source_of(node, "name")
    signature = f"class {owner}{name}{source_of(node, 'type_parameters')}"
    header = _parse_statement(f"class C{source_of(node, 'superclasses')}: pass")
    if isinstance(header, ast.ClassDef) and header.bases:
        signature += f"({', '.join(map(ast.unparse, header.bases))})"
    return Definition(name, signature, is_member=bool(owner), is_class=True, keywords=frozenset())


def _reexported_names(node: Node) -> list[str]:
    if not source_of(node, "module_name").startswith("."):
        return []
    names = node.children_by_field_name("name")
    return [source_of(name, "alias") or source_of(name) for name in names]


def _is_test(node: Node) -> bool:
    is_fixture = any(re.match(r"@(\w+\.)?fixture\b", text) for text in _decorators(node))
    return source_of(node, "name").startswith("test") and not is_fixture


def _decorators(function: Node) -> list[str]:
    if not function.parent or function.parent.type != "decorated_definition":
        return []
    decorators = [node for node in function.parent.children if node.type == "decorator"]
    return [f"@{source_of(decorator.named_children[0])}" for decorator in decorators]


def _outermost_first(node: Node) -> tuple[int, int, int]:
    return node.start_byte, -node.end_byte, -node.descendant_count


def _parse_statement(text: str) -> ast.stmt | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text).body[0]
    except (SyntaxError, ValueError, RecursionError):
        return None
