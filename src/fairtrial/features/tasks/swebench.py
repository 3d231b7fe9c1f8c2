"""Read SWE-bench instances, add them to the suite, and flag those whose targets differ here."""

import dataclasses
import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.mine.candidates import require_history
from fairtrial.features.mine.view import task_json
from fairtrial.features.tasks.add import AddedTasks, RejectedDraft, validate_and_add
from fairtrial.features.tasks.drafts import Draft, DraftFacts
from fairtrial.files import text as text_files
from fairtrial.files.json_access import Json, get_dict, get_dicts, get_str, parse_json
from fairtrial.files.trees import printable
from fairtrial.git import Repository, git
from fairtrial.grading.core.test_ids import SEPARATOR, group_of, name_of, short_name_of
from fairtrial.output.blocks import Block
from fairtrial.output.format import format_list, plural
from fairtrial.output.progress import Progress
from fairtrial.output.warnings import CodedWarning, WarningCode, warning_blocks
from fairtrial.project import Project
from fairtrial.records.base import digest, parse_time
from fairtrial.records.task import UNLIKE_PUBLISHED, Flag, Passage, Task, is_name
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
_NO_BASE = "this clone lacks the base commit\nFix: Run `git fetch --all --tags`."
_ID_TAKEN = "the suite has another task with this id; delete its folder to replace it"
_DJANGO_TEST = re.compile(r"(?P<method>\w+) \((?P<test_class>[\w.]+?)(\.(?P=method))?\)")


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

    def draft(self) -> Draft:
        facts = DraftFacts(base=self.base, targets=self.fail_to_pass)
        return Draft(self.id, facts, self.prompt, self.tests, self.fix or None)


def read_instances(path: Path) -> list[Instance]:
    """Return the distinct instances in a file, or in a folder's instances.jsonl."""
    path = path / "instances.jsonl" if path.is_dir() else path
    is_parquet = path.suffix.lower() == ".parquet"
    data = b"" if is_parquet else text_files.read_bytes(path, MAX_BYTES)
    if is_parquet or data.startswith(text_files.PARQUET):
        raise FairtrialError("is a Parquet file, which fairtrial does not read", _PARQUET_FIX, path)
    if text_files.is_packed(data):
        raise FairtrialError("is a compressed archive", "Unpack it first.", path)
    instances: dict[str, Instance] = {}
    text = text_files.strip_code_fence(text_files.decode(data, path))
    for line, value in _json_values(text, path):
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
    row = {text_files.canonical_key(key): item for key, item in get_dict(value).items()}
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
        date=parse_time(get_str(row, "created_at")),
    )


def _patch_bytes(text: str) -> bytes:
    """Return a patch that ends in a newline, since git refuses one that does not."""
    return (text.removesuffix("\n") + "\n").encode(errors="replace") if text.strip() else b""


def add_instances(
    project: Project, file: Path, path: Path | None, sandbox: str | None, progress: Progress
) -> AddedTasks:
    """Add the instances whose base commit is in this clone, whatever the clone is called."""
    instances = read_instances(file)
    require_history(project.repository)
    added = AddedTasks()
    new = _select_new(project, instances, file, added)
    drafts = [instance.draft() for instance in new.values()]
    outcomes = validate_and_add(
        project, drafts, path, sandbox, progress, lambda task: _annotate(task, new[task.id])
    )
    for draft, outcome in sorted(outcomes, key=lambda pair: pair[0].id or ""):
        is_bad_patch = isinstance(outcome, RejectedDraft) and outcome.kind == "bad_patch"
        if isinstance(outcome, Task):
            added.tasks.append(outcome)
        elif is_bad_patch and b"\r\n@@" in draft.tests:
            added.problems[draft.id or ""] = "its patches have CRLF line ends, and do not apply"
        else:
            added.problems[draft.id or ""] = str(outcome)
    return added


def _select_new(
    project: Project, instances: Sequence[Instance], file: Path, added: AddedTasks
) -> dict[str, Instance]:
    """Return the instances to validate, by id, and record in `added` why the rest are not."""
    repository = project.repository
    existing = {task.id: task.facts for task in project.suite.tasks()}
    has_base = _ids_with_base(repository, instances)
    local_repos = {instance.repo.lower() for instance in instances if instance.id in has_base}

    def is_local(instance: Instance) -> bool:
        repo = instance.repo.lower()
        has_our_name = repo.rpartition("/")[2] == repository.name.lower()
        return not repo or repo in local_repos or has_our_name

    if not any(map(is_local, instances)):
        repos = format_list(dict.fromkeys(instance.repo for instance in instances), 12)
        count = plural(len(instances), "instance")
        cause = f"holds {count} of {repos}, and none of {repository.name}"
        raise FairtrialError(cause, "Run this inside a clone of one of those.", file)
    new = {}
    for instance in instances:
        facts = existing.get(instance.id)
        if not is_local(instance):
            added.problems[instance.id] = "from another repository"
        elif instance.id not in has_base:
            added.problems[instance.id] = _NO_BASE
        elif not instance.prompt or not instance.tests:
            added.problems[instance.id] = "its problem_statement or its test_patch is empty"
        elif facts is None:
            new[instance.id] = instance
        elif facts.base.startswith(instance.base) and facts.mined.instance in ("", instance.hash):
            added.existing_ids.append(instance.id)
        else:
            added.problems[instance.id] = _ID_TAKEN
    return new


def _ids_with_base(repository: Repository, instances: Sequence[Instance]) -> set[str]:
    bases = "".join(f"{instance.base}\n" for instance in instances).encode()
    command = ("cat-file", "--batch-check=%(objecttype)")
    # A partial clone would ask its remote for every other repository's commit.
    kinds = git(repository.root, *command, stdin=bases, variables={"GIT_NO_LAZY_FETCH": "1"})
    pairs = zip(instances, kinds.splitlines(), strict=True)
    return {instance.id for instance, kind in pairs if kind == b"commit"}


def is_same_test(published: str, test_id: str) -> bool:
    """Return whether a published name, in its runner's console form, means one of our tests."""
    name = name_of(test_id)
    if django := _DJANGO_TEST.fullmatch(published):
        module = group_of(test_id).removesuffix(".py").replace("/", ".")
        dotted = f".{module}.{name.replace(SEPARATOR, '.')}"
        return dotted.endswith(f".{django['test_class']}.{django['method']}")
    # SWE-bench's parser for pytest ends a name at its first space.
    truncated = test_id.partition(" ")[0] if "[" in published else test_id
    return published in (test_id, truncated, name, short_name_of(name), name.replace(" > ", " "))


def _annotate(task: Task, instance: Instance) -> Task:
    """Return the task with the instance's date, its origin, and flags where the targets differ."""
    facts = task.facts.replace(
        date=instance.date or task.facts.date,
        flags=(*task.facts.flags, *_target_flags(task.facts.targets, instance.fail_to_pass)),
        passages=(Passage(source="issue", reference=instance.id),),
        mined=task.facts.mined.replace(instance=instance.hash),
    )
    return dataclasses.replace(task, facts=facts).with_prompt(task.prompt)


def _target_flags(targets: Sequence[str], published: Sequence[str]) -> Iterator[Flag]:
    # Exact matches are set aside first, because the loose comparison tries every pair.
    exact = set(targets) & set(published)
    unseen = [name for name in published if name not in exact]
    unseen = [name for name in unseen if not any(is_same_test(name, test) for test in targets)]
    extra = [test for test in targets if test not in exact]
    extra = [test for test in extra if not any(is_same_test(name, test) for name in published)]
    if unseen:
        evidence = (
            f"{len(unseen)} of its {len(published)} FAIL_TO_PASS tests did not go from failing to "
            f"passing here as targets must, and are not required: {format_list(unseen)}"
        )
        yield Flag(name="targets_unseen", evidence=evidence)
    if extra:
        evidence = (
            f"{len(extra)} of its {len(targets)} targets are not in FAIL_TO_PASS, "
            f"and are required here: {format_list(extra)}"
        )
        yield Flag(name="targets_added", evidence=evidence)


def imported_json(added: AddedTasks) -> Json:
    """Return the document of `tasks add --swebench --json`."""
    groups = _ids_by_problem(added).items()
    left_out = [{"id": id, "reason": problem} for problem, ids in groups for id in ids]
    tasks = list(map(task_json, added.tasks))
    return {"tasks": tasks, "drafts": [], "known": added.existing_ids, "left_out": left_out}


def imported_blocks(added: AddedTasks) -> list[Block]:
    """Return the imported instances, how they differ here, and why others were left out."""
    warnings = [
        CodedWarning(WarningCode.TARGETS_DIFFER, f"{task.id}: {flag.evidence}")
        for task in added.tasks
        for flag in task.facts.flags
        if flag.name in UNLIKE_PUBLISHED
    ]
    for problem, ids in _ids_by_problem(added).items():
        text = f"Left out {plural(len(ids), 'instance')} ({format_list(ids, 12)}): {problem}"
        warnings.append(CodedWarning(WarningCode.TASKS_LEFT_OUT, text))
    return [*added.summary(), *warning_blocks(warnings), added.suggest_reading()]


def _ids_by_problem(added: AddedTasks) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for id, problem in added.problems.items():
        groups[problem].append(id)
    return groups
