"""Read SWE-bench instances from JSON or JSON Lines."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.files.json_access import get_dict, get_dicts, get_str, parse_json
from fairtrial.files.text import (
    PARQUET,
    canonical_key,
    decode,
    is_packed,
    read_bytes,
    strip_code_fence,
)
from fairtrial.files.trees import printable
from fairtrial.output.format import format_list
from fairtrial.records.base import digest
from fairtrial.records.task import is_name
from fairtrial.store.suite import MAX_PROMPT
from fairtrial.units import MIB, format_size

MAX_BYTES = 256 * MIB
_REQUIRED_KEYS = ("instance_id", "base_commit", "problem_statement", "patch", "test_patch")
_FIX = "Name a .json or .jsonl file of SWE-bench instances."
_PARQUET_FIX = (
    "Convert it: python -c \"import pandas; pandas.read_parquet('FILE').to_json("
    "'instances.jsonl', orient='records', lines=True, date_format='iso')\""
)
# The end of a file that stops inside a word, an escape or a string.
_UNFINISHED_TOKEN = re.compile(r'[\w\\]{0,12}\s*\Z|"(?:[^"\\]|\\.)*+\\?\Z')
_NEXT_VALUE = re.compile(r"[^\s,]")


@dataclass(frozen=True)
class Instance:
    """One published SWE-bench task."""

    id: str
    repo: str
    base: str
    prompt: str
    fix: bytes
    tests: bytes
    fail_to_pass: tuple[str, ...]
    date: datetime | None

    @property
    def hash(self) -> str:
        return digest(self.prompt, self.fix, self.tests, sorted(self.fail_to_pass))[:12]


def read_instances(path: Path) -> list[Instance]:
    """Return the distinct instances in a file, or in a folder's instances.jsonl."""
    path = path / "instances.jsonl" if path.is_dir() else path
    data = PARQUET if path.suffix.lower() == ".parquet" else read_bytes(path, MAX_BYTES)
    if data.startswith(PARQUET):
        raise FairtrialError("is a Parquet file, which fairtrial does not read", _PARQUET_FIX, path)
    if is_packed(data):
        raise FairtrialError("is a compressed archive", "Unpack it first.", path)
    instances: dict[str, Instance] = {}
    for line, value in _json_values(strip_code_fence(decode(data, path)), path):
        for row in _unwrap(value):
            try:
                instance = _parse_instance(row)
            except ValueError as error:
                raise FairtrialError(str(error), _FIX, path, line) from None
            if instances.setdefault(instance.id, instance) != instance:
                cause = f"two different instances are called {instance.id}"
                raise FairtrialError(cause, "Keep one of them.", path, line)
    if not instances:
        raise FairtrialError("is empty", _FIX, path)
    return list(instances.values())


def _json_values(text: str, path: Path) -> Iterator[tuple[int, object]]:
    """Yield the items of a JSON list, or values that follow one another, with line numbers."""
    decoder = json.JSONDecoder()
    opening_bracket = re.match(r"\s*\[", text)
    is_in_list = bool(opening_bracket)
    position = opening_bracket.end() if opening_bracket else 0
    line = 1
    counted_up_to = 0
    while token := _NEXT_VALUE.search(text, position):
        line += text.count("\n", counted_up_to, token.start())
        counted_up_to = token.start()
        if is_in_list and token[0] == "]":
            is_in_list = False
            position = token.end()
            continue
        try:
            value, position = decoder.raw_decode(text, token.start())
        except json.JSONDecodeError as error:
            if _UNFINISHED_TOKEN.match(text, error.pos):
                raise _cut_short(path, error.lineno) from None
            cause = f"is not JSON ({error.msg}) at {text[error.pos :][:30]!r}"
            raise FairtrialError(cause, _FIX, path, error.lineno) from None
        except (RecursionError, ValueError):
            raise FairtrialError("is too deep or large to read", _FIX, path, line) from None
        yield line, value
    if is_in_list:
        raise _cut_short(path, line)


def _cut_short(path: Path, line: int) -> FairtrialError:
    return FairtrialError("is cut short", "Download or copy it again.", path, line)


def _unwrap(value: object) -> Sequence[object]:
    """Return the rows of a Hugging Face viewer page or of an object keyed by id, or the value."""
    wrapper = get_dict(value)
    items = get_dicts(wrapper.get("rows") or list(wrapper.values()))
    rows = [get_dict(item, "row") or item for item in items]
    if rows and "instance_id" not in wrapper and all("base_commit" in row for row in rows):
        return rows
    return [value]


def _parse_instance(value: object) -> Instance:
    row = {canonical_key(key): item for key, item in get_dict(value).items()}
    if "model_patch" in row and "base_commit" not in row:
        raise ValueError("this is a prediction, not an instance")
    missing_keys = [key for key in _REQUIRED_KEYS if not isinstance(row.get(key), str)]
    if "fail_to_pass" not in row:
        missing_keys.append("FAIL_TO_PASS")
    if missing_keys:
        raise ValueError(f"this is not an instance: it lacks {format_list(missing_keys)}")
    name = row["instance_id"].strip()
    if not is_name(name):
        raise ValueError(f"'{printable(name[:120])}' cannot be a task's id")
    base = row["base_commit"].strip().lower()
    if not re.fullmatch(r"[0-9a-f]{7,64}", base):
        raise ValueError(f"the base_commit of {name} is not a commit's hash")
    tests = row["fail_to_pass"]
    tests = parse_json(tests) if isinstance(tests, str) else tests
    if not isinstance(tests, list) or not all(isinstance(test, str) for test in tests):
        raise ValueError(f"the FAIL_TO_PASS of {name} is not a JSON list of tests")
    prompt = re.sub(r"\r\n?", "\n", printable(row["problem_statement"]))
    prompt = prompt.replace("\0", "\\0").strip()
    if len(prompt.encode()) >= MAX_PROMPT:
        raise ValueError(f"the problem_statement of {name} is over {format_size(MAX_PROMPT)}")
    return Instance(
        id=name,
        repo=printable(get_str(row, "repo").strip()),
        base=base,
        prompt=prompt,
        fix=_patch_bytes(row["patch"]),
        tests=_patch_bytes(row["test_patch"]),
        fail_to_pass=tuple(dict.fromkeys(map(printable, tests))),
        date=_parse_date(get_str(row, "created_at")),
    )


def _patch_bytes(text: str) -> bytes:
    """Return a patch that ends in a newline, since git refuses one that does not."""
    return (text.removesuffix("\n") + "\n").encode(errors="replace") if text.strip() else b""


def _parse_date(text: str) -> datetime | None:
    with contextlib.suppress(ValueError, OverflowError):
        date = datetime.fromisoformat(text.strip())
        return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)
    return None
