"""YAML to records and back.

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

from fairtrial.errors import FairtrialError, did_you_mean
from fairtrial.files.text import canonical_key, read_text_file, unfenced
from fairtrial.units import MIB

MAX_BYTES, MAX_DEPTH, MAX_VALUES = 4 * MIB, 20, 200_000
Place = tuple[str, ...]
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
    path: Path
    data: Any = None
    lines: dict[Place, int] = field(default_factory=dict)

    def error(self, place: Place, cause: str, fix: str | None = None) -> FairtrialError:
        """An error at the line of `place`, or of the nearest key above it."""
        keys = tuple(canonical_key(key) for key in place)
        if keys[1:2] == ("0",) and keys[:2] not in self.lines:
            keys = keys[:1] + keys[2:]  # One block, where a list of them is allowed too.
        known = (keys[:end] for end in range(len(keys), -1, -1) if keys[:end] in self.lines)
        return FairtrialError(cause, fix, self.path, self.lines.get(next(known, ())))

    def parse(self, model: type[Model]) -> Model:
        try:
            return model.model_validate({} if self.data is None else self.data)
        except ValidationError as invalid:
            raise self._explain(invalid.errors()[0]) from None

    def _explain(self, problem: ErrorDetails) -> FairtrialError:
        place = tuple(str(key) for key in problem["loc"] if key != "[key]")
        where, context, value = ".".join(place), problem.get("ctx", {}), problem["input"]
        kind, prefix = problem["type"], f"{where}: " if where else ""
        if kind == "key":
            cause = problem["msg"] + (f" under {where}" if where else "")
            return self.error((*place, str(context["key"])), cause, context["fix"])
        if kind == "value_error":
            cause, _, fix = str(context["error"]).partition(". ")
            return self.error(place, prefix + cause, fix or None)
        if kind == "missing":
            return self.error(place, f"{where} is missing", f"Add `{place[-1]}:`.")
        shown = f"'{value[:60]}'" if isinstance(value, str) else "this value"
        if kind == "literal_error":
            fix = did_you_mean(str(value), re.findall(r"'([^']*)'", context["expected"]))
            return self.error(place, f"{prefix}{shown} is not allowed", fix)
        expected = _EXPECTED.get(kind.split("_")[0]) if "pattern" not in kind else None
        fix = f"Write {expected}." if expected else problem["msg"].replace("Input", "It") + "."
        return self.error(place, f"{prefix}{shown} is not valid", fix)


def load_document(path: Path) -> YamlDocument:
    return parse_document(read_text_file(path, MAX_BYTES), path)


def parse_document(text: str, path: Path) -> YamlDocument:
    document = YamlDocument(path)
    # A no-break space in the layout comes from a copied page, and cannot be seen.
    text = re.sub(
        r"(?m)^[ \xa0]*([\w-]+:\xa0)?", lambda found: found[0].replace("\xa0", " "), unfenced(text)
    )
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
        raise FairtrialError(cause, fix, path, mark.line + 1 if mark else None) from None
    except YAMLError as error:
        cause = f"not valid YAML: {str(error).splitlines()[0]}"
        raise FairtrialError(cause, "Save it as plain UTF-8 text.", path) from None
    except RecursionError:
        raise _too_deep(path) from None
    if root is not None:
        document.data = _Reader(document).value(root, ())
    return document


def _too_deep(path: Path) -> FairtrialError:
    cause = f"nests deeper than {MAX_DEPTH} levels or holds more than {MAX_VALUES:,} values"
    return FairtrialError(cause, "Check that it is the right file.", path)


class _Reader:
    def __init__(self, document: YamlDocument) -> None:
        self.document, self.count = document, 0

    def value(self, node: Node, place: Place, depth: int = 0) -> Any:
        self.count += 1
        if depth > MAX_DEPTH or self.count > MAX_VALUES:
            raise _too_deep(self.document.path)
        self.document.lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, MappingNode):
            return self.mapping(node, place, depth + 1)
        if isinstance(node, SequenceNode):
            items = enumerate(node.value)
            return [self.value(item, (*place, str(index)), depth + 1) for index, item in items]
        if getattr(node, "style", None):
            return node.value
        return None if str(node.tag).endswith(":null") else node.value.strip()

    def mapping(self, node: MappingNode, place: Place, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key, line = key_node.value, key_node.start_mark.line + 1
            if not isinstance(key, str):
                raise FairtrialError("a key must be text", "Quote it.", self.document.path, line)
            if key == "<<":
                found = self.value(value_node, place, depth)
                for block in reversed(found if isinstance(found, list) else [found]):
                    merged.update(block if isinstance(block, dict) else {"<<": block})
                continue
            key = key.strip()
            if key in own:
                cause = f"'{key}' is given twice"
                raise FairtrialError(cause, "Keep one of them.", self.document.path, line)
            here = (*place, canonical_key(key))
            self.document.lines[here] = line
            own[key] = self.value(value_node, here, depth)
        return merged | own


def load(path: Path, model: type[Model]) -> Model:
    return load_document(path).parse(model)


def dump(data: object) -> str:
    writer = YAML(typ="safe", pure=True)
    writer.default_flow_style, writer.width = False, 1 << 20
    writer.representer.sort_base_mapping_type_on_output = False
    stream = io.StringIO()
    writer.dump(data, stream)
    return stream.getvalue()
