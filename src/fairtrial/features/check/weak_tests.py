"""Look for a wrong version of the reference fix that still resolves its task."""

import difflib
import itertools
import random
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fairtrial.files.trees import File, text_of
from fairtrial.grading.grader import Grader
from fairtrial.languages.mutations import mutations
from fairtrial.languages.registry import language_of_file

MOST_HUNKS = 4
MOST_MUTATIONS = 3


class _Hunk(NamedTuple):
    size: int
    place: str
    path: str
    undone: File


def untested_part(grader: Grader, fixed_sources: Mapping[str, File]) -> str | None:
    """Return a part of the reference fix without which the task is still resolved."""
    files = grader.test_runner.files
    hunks = [
        hunk
        for path, file in fixed_sources.items()
        for hunk in _hunks(path, files.base.get(path), file)
    ]
    fixed_code = {path: _code(path, fixed_sources[path]) for path in {hunk.path for hunk in hunks}}
    hunks.sort(key=lambda hunk: -hunk.size)
    # Hunks of comments alone are left out. Each test of that parses a file, so we stop early.
    of_code = (hunk for hunk in hunks if _code(hunk.path, hunk.undone) != fixed_code[hunk.path])
    chosen = list(itertools.islice(of_code, MOST_HUNKS))
    if len(chosen) < 2:
        return None
    for hunk in chosen:
        if grader.goes_unnoticed({**files.fix, hunk.path: hunk.undone}):
            return hunk.place
    return None


def unnoticed_mutation(grader: Grader, fixed_sources: Mapping[str, File]) -> str | None:
    """Return a fault in one of the fix's own lines with which the task is still resolved."""
    files = grader.test_runner.files
    choices = []
    for path, file in fixed_sources.items():
        original = files.base.get(path)
        old_lines = {line.strip() for line in original.data.split(b"\n")} if original else set()
        lines = file.data.split(b"\n")
        new = [m for m in mutations(path, file.data) if lines[m.line - 1].strip() not in old_lines]
        choices += [(path, mutation) for mutation in new]
    chosen = random.Random(grader.task.id).sample(choices, min(len(choices), MOST_MUTATIONS))
    for path, mutation in chosen:
        file = fixed_sources[path]
        if grader.goes_unnoticed(
            {**files.fix, path: File(mutation.applied_to(file.data), file.mode)}
        ):
            return f"`{mutation.new}` in place of `{mutation.old}` in {path}, line {mutation.line}"
    return None


def _code(path: str, file: File) -> str:
    return language_of_file(path).syntax.code(path, text_of(file.data))


def _hunks(path: str, original: File | None, fixed: File) -> Iterator[_Hunk]:
    """Yield each hunk of the fix to a file, with the file as it would be without that hunk."""
    if b"\0" in fixed.data:
        return
    old = original.data.splitlines(True) if original else []
    new = fixed.data.splitlines(True)
    for group in difflib.SequenceMatcher(None, old, new, autojunk=False).get_grouped_opcodes(2):
        _, old_start, _, new_start, _ = group[0]
        _, _, old_end, _, new_end = group[-1]
        undone = b"".join([*new[:new_start], *old[old_start:old_end], *new[new_end:]])
        size = max(old_end - old_start, new_end - new_start)
        place = f"{path}, lines {new_start + 1} to {new_end}"
        yield _Hunk(size, place, path, File(undone, fixed.mode))
