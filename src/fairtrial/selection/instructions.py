"""Find the places where today's instructions files describe the fix of an old task."""

import re
from collections.abc import Callable, Iterator, Sequence

from fairtrial.files.diffs import file_diffs
from fairtrial.files.trees import text_of
from fairtrial.output.format import format_list
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.records.manifest import INSTRUCTIONS_HAVE_FIX, Manifest
from fairtrial.records.task import Task
from fairtrial.selection.fairness import PROSE_FILE, mentions_name, quoted_fix

_DEFINITION = re.compile(r"\b(?:def|function|func|fn|class|interface|struct|const)\s+(\w{6,})")
# A name such as `parse` is also an ordinary word.
_JOINED_WORDS = re.compile(r"[a-z0-9](_[a-z]|[A-Z])")
_SHORTEST_SENTENCE = 40


def signs_of_fix(
    task: Task, texts: Sequence[tuple[str, str]], is_in_base: Callable[[str], bool]
) -> Iterator[str]:
    """Yield what some files, as paths and texts, give away of a task's fix.

    `is_in_base` says whether the task's base commit holds a text.
    """
    patch = text_of(task.fix)
    code, prose = _added_lines(patch)
    names = [name for line in code for name in _DEFINITION.findall(line)]
    names += re.findall(r"\b[Tt]est_?\w{8,}(?![\w.])", " ".join(task.facts.targets))
    names = [n for n in names if _JOINED_WORDS.search(n) and not mentions_name(task.prompt, n)]
    sentences = [s for s in prose if len(s) >= _SHORTEST_SENTENCE and s not in task.prompt]
    for path, text in texts:
        findings = {
            "quotes the fix's line": quoted_fix(text, patch),
            "names what the change adds,": [name for name in names if mentions_name(text, name)],
            "holds a line that the change wrote,": [line for line in sentences if line in text],
        }
        for what, found in findings.items():
            yield from (f"{path} {what} `{each[:80]}`" for each in found if not is_in_base(each))


def _added_lines(patch: str) -> tuple[list[str], list[str]]:
    """Return the lines that a patch adds to code, and those that it adds to prose."""
    code: list[str] = []
    prose: list[str] = []
    for file in file_diffs(patch):
        lines = prose if PROSE_FILE.search(file.path) else code
        lines.extend(line.strip() for line in file.added)
    return code, prose


def described_fix_warnings(manifest: Manifest) -> Iterator[CodedWarning]:
    """Warn of a run's tasks whose fix an arm's instructions describe."""
    suite = manifest.suite
    if names := [name for name, task in suite.tasks.items() if INSTRUCTIONS_HAVE_FIX in task.flags]:
        text = f"An arm's instructions seem to describe the fix of {format_list(names)}"
        if evidence := suite.left_out.get(names[0]):
            text += f" ({evidence}). No arm runs such a task, unless you pass `--include-flagged`."
        else:
            text += ", which may favour that arm."
        yield CodedWarning(WarningCode.INSTRUCTIONS_HAVE_FIX, text)
