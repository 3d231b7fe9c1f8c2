"""SWE-bench instances, from JSON or JSON Lines."""

import contextlib
import dataclasses
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.tasks.drafts import Draft, DraftFacts
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_str, parse_json
from fairtrial.files.text import PARQUET, canonical_key, decode, is_packed, read_bytes, unfenced
from fairtrial.files.trees import printable
from fairtrial.output.format import format_list
from fairtrial.records.base import digest
from fairtrial.records.task import Flag, Passage, Task, is_name
from fairtrial.store.suite import MAX_PROMPT
from fairtrial.units import MIB, format_size

MAX_BYTES = 256 * MIB
_REQUIRED = ("instance_id", "base_commit", "problem_statement", "patch", "test_patch")
_WHAT = "Name a .json or .jsonl file of SWE-bench instances."
_CONVERT = (
    "Convert it: python -c \"import pandas; pandas.read_parquet('FILE').to_json("
    "'instances.jsonl', orient='records', lines=True, date_format='iso')\""
)
_LAST_WORD = re.compile(r"[\w\\]{0,12}\s*\Z")
_NEXT = re.compile(r"[^\s,]")


@dataclass(frozen=True)
class Instance:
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
    path = path / "instances.jsonl" if path.is_dir() else path
    data = PARQUET if path.suffix.lower() == ".parquet" else read_bytes(path, MAX_BYTES)
    if data.startswith(PARQUET):
        raise FairtrialError("is a Parquet file, which fairtrial does not read", _CONVERT, path)
    if is_packed(data):
        raise FairtrialError("is a compressed archive", "Unpack it first.", path)
    found: dict[str, Instance] = {}
    for line, row in _rows(unfenced(decode(data, path)), path):
        try:
            instance = _instance(row)
        except ValueError as error:
            raise FairtrialError(str(error), _WHAT, path, line) from None
        if found.setdefault(instance.id, instance) != instance:
            cause = f"two different instances are called {instance.id}"
            raise FairtrialError(cause, "Keep one of them.", path, line)
    if not found:
        raise FairtrialError("is empty", _WHAT, path)
    return list(found.values())


def _rows(text: str, path: Path) -> Iterator[tuple[int, object]]:
    """The items of a list, or values one after another, each with its line."""
    decoder, counted, line = json.JSONDecoder(), 0, 1
    is_open, at = (True, start.end()) if (start := re.match(r"\s*\[", text)) else (False, 0)
    while found := _NEXT.search(text, at):
        line, counted = line + text.count("\n", counted, found.start()), found.start()
        if is_open and found[0] == "]":
            is_open, at = False, found.end()
            continue
        try:
            row, at = decoder.raw_decode(text, counted)
        except json.JSONDecodeError as error:
            if error.msg.startswith("Unterminated") or _LAST_WORD.match(text, error.pos):
                raise _cut_short(path, error.lineno) from None
            raise FairtrialError(
                f"is not JSON ({error.msg}) at {text[error.pos :][:30]!r}",
                _WHAT,
                path,
                error.lineno,
            ) from None
        except (RecursionError, ValueError):
            raise FairtrialError("is too deep or large to read", _WHAT, path, line) from None
        # As a Hugging Face viewer gives them, or keyed by their ids.
        inner = [
            get_dict(each, "row") or each
            for each in get_dicts(get_dict(row).get("rows") or [*get_dict(row).values()])
        ]
        is_wrapper = (
            "instance_id" not in get_dict(row)
            and inner
            and all("base_commit" in each for each in inner)
        )
        yield from ((line, each) for each in (inner if is_wrapper else [row]))
    if is_open:
        raise _cut_short(path, line)


def _cut_short(path: Path, line: int) -> FairtrialError:
    return FairtrialError("is cut short", "Download or copy it again.", path, line)


def _instance(given: object) -> Instance:
    row = {canonical_key(k): v for k, v in given.items()} if isinstance(given, dict) else {}
    if "model_patch" in row and "base_commit" not in row:
        raise ValueError("this is a prediction, not an instance")
    lacking = [key for key in _REQUIRED if not isinstance(row.get(key), str)]
    if "fail_to_pass" not in row:
        lacking.append("FAIL_TO_PASS")
    if lacking:
        raise ValueError(f"this is no instance: it lacks {format_list(lacking)}")
    name, base = row["instance_id"].strip(), row["base_commit"].strip().lower()
    if not is_name(name):
        raise ValueError(f"'{printable(name[:120])}' cannot be a task's id")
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
        fix=_patch(row["patch"]),
        tests=_patch(row["test_patch"]),
        fail_to_pass=tuple(dict.fromkeys(map(printable, tests))),
        date=_date(row),
    )


def _patch(text: str) -> bytes:
    """git refuses a patch whose last line has lost its end."""
    return (text.removesuffix("\n") + "\n").encode(errors="replace") if text.strip() else b""


def _date(row: Json) -> datetime | None:
    with contextlib.suppress(ValueError, OverflowError):
        date = datetime.fromisoformat(get_str(row, "created_at").strip())
        return date.astimezone(UTC) if date.tzinfo else date.replace(tzinfo=UTC)
    return None


def draft_from_instance(instance: Instance) -> Draft:
    facts = DraftFacts(base=instance.base, targets=instance.fail_to_pass)
    return Draft(instance.id, facts, instance.prompt, instance.tests, instance.fix or None)


def is_same_test(published: str, ours: str) -> bool:
    """Published names come from console output, so they take each runner's form."""
    file, _, name = ours.partition("::")
    if django := re.fullmatch(r"(\w+) \(([\w.]+?)(\.\1)?\)", published):
        dotted = f".{file.removesuffix('.py').replace('/', '.')}.{name.replace('::', '.')}"
        return dotted.endswith(f".{django[2]}.{django[1]}")
    # SWE-bench's parser for pytest ends a name at its first space.
    cut = ours.partition(" ")[0] if "[" in published else ours
    return published in (ours, cut, name, name.rpartition("::")[2], name.replace(" > ", " "))


def as_published(task: Task, instance: Instance) -> Task:
    """With the instance's date, and a flag for each way in which the targets differ."""
    facts, published = task.facts, instance.fail_to_pass
    exact = {*facts.targets} & {*published}
    unseen = [
        p
        for p in published
        if p not in exact and not any(is_same_test(p, t) for t in facts.targets)
    ]
    added = [
        t
        for t in facts.targets
        if t not in exact and not any(is_same_test(p, t) for p in published)
    ]
    flags = []
    if unseen:
        evidence = (
            f"{len(unseen)} of its {len(published)} FAIL_TO_PASS tests did not go from failing to "
            f"passing here as targets must, and are not required: {format_list(unseen)}"
        )
        flags.append(Flag(name="targets_unseen", evidence=evidence))
    if added:
        evidence = (
            f"{len(added)} of its {len(facts.targets)} targets are not in FAIL_TO_PASS, "
            f"and are required here: {format_list(added)}"
        )
        flags.append(Flag(name="targets_added", evidence=evidence))
    facts = facts.replace(
        date=instance.date or facts.date,
        flags=(*facts.flags, *flags),
        passages=(Passage(source="issue", reference=instance.id),),
        mined=facts.mined.replace(prompt=digest(task.prompt)[:12], instance=instance.hash),
    )
    return dataclasses.replace(task, facts=facts)
