"""Read YAML into records, with errors that name the line, and write it back.

Scalars stay text until a record gives them a type, so `3.10` and `no` mean what the field means.
"""

import io
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from fairtrial.errors import FairtrialError, InvalidValue, did_you_mean
from fairtrial.files.text import canonical_key, read_text_file, strip_code_fence
from fairtrial.units import MIB

MAX_BYTES = 4 * MIB
MAX_DEPTH = 20
MAX_VALUES = 200_000
KeyPath = tuple[str, ...]
Model = TypeVar("Model", bound=BaseModel)

_EXPECTED = {
    "bool": "true or false",
    "date": "a date such as 2026-03-31",
    "datetime": "a date such as 2026-03-31",
    "dict": "a block of `key: value` lines",
    "finite": "a number",
    "float": "a number such as 2.5",
    "int": "a whole number such as 5",
    "model": "a block of `key: value` lines",
    "string": "one line of text",
    "tuple": "a list such as [a, b]",
}


@dataclass
class YamlDocument:
    """A YAML file's data, and the line on which each of its keys is written."""

    path: Path
    data: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def error(self, key_path: KeyPath, cause: str, fix: str | None = None) -> FairtrialError:
        """Return an error at the line of a key, or of the nearest key above it."""
        keys = tuple(canonical_key(key) for key in key_path)
        if keys[1:2] == ("0",) and keys[:2] not in self.lines:
            keys = keys[:1] + keys[2:]  # One block, where a list of them is allowed too.
        while keys and keys not in self.lines:
            keys = keys[:-1]
        return FairtrialError(cause, fix, self.path, self.lines.get(keys))

    def parse(self, model: type[Model]) -> Model:
        """Validate the data as a record, raising the first problem with its line and a fix."""
        try:
            return model.model_validate({} if self.data is None else self.data)
        except ValidationError as invalid:
            raise self._explain(invalid.errors()[0]) from None

    def _explain(self, problem: ErrorDetails) -> FairtrialError:
        key_path = tuple(str(key) for key in problem["loc"] if key != "[key]")
        name = ".".join(key_path)
        if "env" in key_path:
            # In `TOKEN:value`, where a space is missing, the value may be a secret.
            name = re.sub(r"(?<=[:=])[^.].*", "…", name)
        prefix = f"{name}: " if name else ""
        kind = problem["type"]
        context = problem.get("ctx", {})
        if kind == "key":
            cause = problem["msg"] + (f" under {name}" if name else "")
            return self.error((*key_path, str(context["key"])), cause, context["fix"])
        if kind == "value_error":
            error = context["error"]
            if isinstance(error, InvalidValue):
                return self.error(key_path, prefix + error.cause, error.fix)
            return self.error(key_path, prefix + str(error))
        if kind == "missing":
            return self.error(key_path, f"{name} is missing", f"Add `{key_path[-1]}:`.")
        value = problem["input"]
        if kind == "model_type" and not key_path:
            content = "a list" if isinstance(value, list) else "plain text"
            fix = "Write `key: value` lines, with no dash before them."
            return self.error(key_path, f"the file holds {content} instead of settings", fix)
        quoted = f"'{value[:60]}'" if isinstance(value, str) else "this value"
        if kind == "literal_error":
            fix = did_you_mean(str(value), re.findall(r"'([^']*)'", context["expected"]))
            return self.error(key_path, f"{prefix}{quoted} is not allowed", fix)
        expected = _EXPECTED.get(kind.split("_")[0]) if "pattern" not in kind else None
        fix = f"Write {expected}." if expected else problem["msg"].replace("Input", "It") + "."
        return self.error(key_path, f"{prefix}{quoted} is not valid", fix)


def load_document(path: Path) -> YamlDocument:
    """Read a YAML file."""
    return parse_document(read_text_file(path, MAX_BYTES), path)


def parse_document(text: str, path: Path) -> YamlDocument:
    """Parse YAML text. The path is only for error messages."""
    document = YamlDocument(path)
    # A no-break space in the layout comes from a copied page, and cannot be seen.
    indent_and_key = re.compile(r"(?m)^[ \xa0]*([\w-]+:\xa0)?")
    text = indent_and_key.sub(lambda match: match[0].replace("\xa0", " "), strip_code_fence(text))
    # The parser is slow to give up on a value that opens bracket after bracket.
    if re.search(r"(?m)^[ -]*(?:[\w\"' -]{1,100}: +)?[\[{](?:\s*[\[{]){200}", text):
        raise _too_deep(path)
    try:
        root = YAML(typ="safe", pure=True).compose(text)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        fix = "Check the indentation, brackets and quotes on this line and the one above."
        if "'\\t'" in str(error.problem):
            fix = "Indent with spaces: YAML does not allow tabs."
        cause = f"not valid YAML: {error.problem}"
        if "undefined alias" in cause:
            # The value is not echoed, as it may be a password.
            cause, fix = "a value that starts with * is read as an alias", "Put it in quotes."
        raise FairtrialError(cause, fix, path, mark.line + 1 if mark else None) from None
    except YAMLError as error:
        cause = f"not valid YAML: {str(error).splitlines()[0]}"
        raise FairtrialError(cause, "Save it as plain UTF-8 text.", path) from None
    except (ValueError, OverflowError, AssertionError):
        # The parser has no error of its own for these two mistakes.
        fix = "Check any \\U escape in double quotes, and any %YAML line."
        raise FairtrialError("not valid YAML", fix, path) from None
    except RecursionError:
        raise _too_deep(path) from None
    if root is not None:
        document.data = _NodeConverter(document).value(root, ())
    return document


def _too_deep(path: Path) -> FairtrialError:
    cause = f"nests deeper than {MAX_DEPTH} levels or holds more than {MAX_VALUES:,} values"
    return FairtrialError(cause, "Check that it is the right file.", path)


class _NodeConverter:
    """Turns the parser's nodes into lists, dictionaries and strings, noting their lines."""

    def __init__(self, document: YamlDocument) -> None:
        self.document = document
        self.count = 0

    def value(self, node: Node, key_path: KeyPath, depth: int = 0) -> Any:
        self.count += 1
        if depth > MAX_DEPTH or self.count > MAX_VALUES:
            raise _too_deep(self.document.path)
        self.document.lines.setdefault(key_path, node.start_mark.line + 1)
        if isinstance(node, MappingNode):
            return self.mapping(node, key_path, depth + 1)
        if isinstance(node, SequenceNode):
            items = enumerate(node.value)
            return [self.value(item, (*key_path, str(index)), depth + 1) for index, item in items]
        if getattr(node, "style", None):
            return node.value
        return None if str(node.tag).endswith(":null") else node.value.strip()

    def mapping(self, node: MappingNode, key_path: KeyPath, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = key_node.value
            line = key_node.start_mark.line + 1
            if not isinstance(key, str):
                raise FairtrialError("a key must be text", "Quote it.", self.document.path, line)
            if key == "<<":
                inherited = self.value(value_node, key_path, depth)
                for block in reversed(inherited if isinstance(inherited, list) else [inherited]):
                    merged.update(block if isinstance(block, dict) else {"<<": block})
                continue
            key = key.strip()
            if key in own:
                cause = f"'{key}' is given twice"
                raise FairtrialError(cause, "Keep one of them.", self.document.path, line)
            child_path = (*key_path, canonical_key(key))
            self.document.lines[child_path] = line
            own[key] = self.value(value_node, child_path, depth)
        return merged | own


def load(path: Path, model: type[Model]) -> Model:
    """Read a YAML file as a record."""
    return load_document(path).parse(model)


def dump(data: object) -> str:
    """Return data as block-style YAML, with its keys in their own order."""
    writer = YAML(typ="safe", pure=True)
    writer.default_flow_style = False
    writer.width = 1 << 20
    writer.representer.sort_base_mapping_type_on_output = False
    stream = io.StringIO()
    writer.dump(data, stream)
    return stream.getvalue()
