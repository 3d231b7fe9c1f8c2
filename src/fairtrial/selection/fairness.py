"""Flag the prompts that say too little, or give the fix away.

The flags are worked out afresh each time, so that an edit to a prompt counts at once.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from fairtrial.files.diffs import file_diffs
from fairtrial.files.trees import text_of
from fairtrial.output.format import plural
from fairtrial.records.task import REAPPLIES, UNSURE_JOIN, Flag, Task

NAMES_HEADING = "Use these names, which other code relies on:"
WORDING_HEADING = "Other code relies on exact text, as in these examples:"
TEST_WRITING_REQUEST = (
    "Add a test to this project's tests that reproduces the bug below. It must fail now, and pass "
    "once the bug is fixed. Do not fix the bug: someone else is doing that.\n\n"
)
FEWEST_WORDS = 8

_UNFAIR_STORED_FLAGS = (REAPPLIES, UNSURE_JOIN)
_SHORTEST_STATEMENT = 12
_LINK_OR_ISSUE_NUMBER = re.compile(r"https?://\S+|(?i:fix(es)?|close[sd]?)?:? *#\d+")
_SPACED_WORD = re.compile(r"[^\W\d][\w.]*\w|[\u3040-\u9fff]")
# Chinese and Japanese have no spaces. A word is about two Han characters, or one run of kana.
_UNSPACED_WORD = re.compile(r"[\u3400-\u9fff]{1,2}|[\u3040-\u309f]+|[\u30a0-\u30ff]+")
_DECLARATION_OR_COMMENT = re.compile(
    r"(async def|def|class|func|type|import|from|export|function|#|//|/?\*|@|\.\.|>>|:\w+)\W"
)
PROSE_FILE = re.compile(r"\.(md|rst|txt|adoc)$|(^|/)(docs?/|CHANGE|NEWS)")


def normalized_words(text: str) -> str:
    """Return a text's words in lower case, with single spaces and no punctuation."""
    return " ".join(re.findall(r"[\w-]+", text.lower()))


def mentions_name(prompt: str, name: str) -> bool:
    """Return whether a prompt holds a name as a whole word."""
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", prompt))


def has_wording(prompt: str, wording: str) -> bool:
    """Return whether a prompt holds a wording: words loosely, and marks such as *** exactly."""
    words = normalized_words(wording).strip("_- ")
    if len(words) > 2:
        return words in normalized_words(prompt)
    escaped = repr(wording)[1:-1]
    return wording in prompt or escaped in prompt


def split_prompt(prompt: str) -> tuple[str, str]:
    """Return what a prompt asks for, and the lists of names and exact text that follow."""
    prompt = prompt.removeprefix(TEST_WRITING_REQUEST)
    starts = [prompt.find(heading) for heading in (NAMES_HEADING, WORDING_HEADING)]
    start = min((each for each in starts if each >= 0), default=len(prompt))
    return prompt[:start], prompt[start:]


def is_thin(prompt: str) -> bool:
    """Return whether a prompt has too few different words. Numbers and links do not count."""
    text = _LINK_OR_ISSUE_NUMBER.sub(" ", prompt)
    return is_short(_UNSPACED_WORD.sub(r" \g<0> ", text))


def is_short(prompt: str) -> bool:
    """Return whether mining should add to a prompt: it has few words between spaces or marks.

    This decides the text of prompts, so a change to it would change the hashes of tasks.
    """
    description, _ = split_prompt(prompt)
    text = _LINK_OR_ISSUE_NUMBER.sub(" ", description).lower()
    return len(set(_SPACED_WORD.findall(text))) < FEWEST_WORDS


def fairness_flags(task: Task) -> list[Flag]:
    """Return a flag for each way in which a prompt says too little, or the fix is given away."""
    if task.has_image:  # A published task is run as its authors wrote it.
        return []
    prompt, required = task.prompt, task.facts.needs
    names = [name for name in required.names if not mentions_name(prompt, name)]
    wording = [quoted(text) for text in required.wording if not has_wording(prompt, text)]
    lines = [f"`{line}`" for line in quoted_fix(prompt, text_of(task.fix))]
    too_few_words = (
        f"it has fewer than {FEWEST_WORDS} different words. If they say all that the tests check, "
        f"run `fairtrial tasks accept {task.id}`; if not, add the rest to its prompt.md"
    )
    findings = {
        "thin_prompt": (is_thin(prompt), too_few_words),
        "prompt_has_fix": (lines, f"it quotes these lines of the fix: {', '.join(lines)}"),
        "prompt_before_tests": (
            "tests" in task.authors and not task.has_own_prompt,
            "a model wrote the tests, and no prompt has been written with them in view",
        ),
        "unstated_name": (names, f"the tests use these new names: {', '.join(names)}"),
        "unstated_wording": (wording, f"the tests expect this new text: {', '.join(wording)}"),
    }
    flags = [
        Flag(name=name, evidence=why[:300]) for name, (found, why) in findings.items() if found
    ]
    return flags + [flag for flag in task.facts.flags if flag.name in _UNFAIR_STORED_FLAGS]


def quoted(text: str) -> str:
    """Return a text in quotation marks, with its tabs and line ends spelled out."""
    return json.dumps(text, ensure_ascii=False)


def all_flags(task: Task) -> list[Flag]:
    """Return a task's fairness flags, followed by its stored ones."""
    return list(dict.fromkeys([*fairness_flags(task), *task.facts.flags]))


def is_unfair(task: Task) -> bool:
    """Return whether a task has fairness flags that no person has overruled."""
    return not task.facts.accepted and bool(fairness_flags(task))


def runs_by_default(task: Task) -> bool:
    """Return whether a run that names no tasks includes this one."""
    facts = task.facts
    return not (facts.retired or facts.held_out or is_unfair(task))


def describe_unfair_tasks(unfair: Sequence[Task]) -> str:
    """Return a sentence that says how many tasks runs leave out as unfair, and why."""
    counts = Counter(flag.name for task in unfair for flag in fairness_flags(task))
    reasons = ", ".join(f"{count} {name}" for name, count in counts.most_common())
    return f"Runs leave out {plural(len(unfair), 'flagged task')} ({reasons})."


def quoted_fix(prompt: str, patch: str) -> list[str]:
    """Return the fix's new statements that the prompt holds, if they are three or half of all."""
    files = [file for file in file_diffs(patch) if not PROSE_FILE.search(file.path)]
    removed = _statements(line for file in files for line in file.removed)
    new = _statements(line for file in files for line in file.added)
    added = [line for line in new if line not in removed]
    prompt_without_spaces = "".join(split_prompt(prompt)[0].split())
    found = [line for line in added if "".join(line.split()) in prompt_without_spaces]
    return found if len(found) >= min(3, len(added) / 2) else []


def _statements(lines: Iterable[str]) -> list[str]:
    codes = (" ".join(line.split()) for line in lines)
    return list(dict.fromkeys(code.rstrip(";") for code in codes if is_statement(code)))


def is_statement(code: str) -> bool:
    """Return whether a line of code does something, and is long enough to give a fix away."""
    if len(code) < _SHORTEST_STATEMENT or "`" in code or _DECLARATION_OR_COMMENT.match(code):
        return False
    return bool(re.search(r"=|\w\(|^return ", code))
