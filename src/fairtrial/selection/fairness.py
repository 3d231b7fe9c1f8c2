"""Could a good engineer solve a task from its prompt? Worked out afresh, so that edits count."""

import json
import re
from collections import Counter
from collections.abc import Sequence

from fairtrial.files.trees import text_of
from fairtrial.output.format import plural
from fairtrial.records.task import Flag, Task

NAMES_HEADING = "Use these names, which other code relies on:"
FEWEST_WORDS = 8

_NOT_CODE = re.compile(
    r"(async def|def|class|func|type|import|from|export|function|#|//|/?\*|@|\.\.|:\w+)\W"
)
_PROSE_FILE = re.compile(r"\.(md|rst|txt|adoc)$|(^|/)(docs?/|CHANGE|NEWS)")


def squeezed(text: str) -> str:
    return " ".join(re.findall(r"[\w-]+", text.lower()))


def states(prompt: str, name: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", prompt))


def has_wording(prompt: str, wording: str) -> bool:
    """Words match loosely, and marks such as *** exactly."""
    words = squeezed(wording).strip("_- ")
    if len(words) > 2:
        return words in squeezed(prompt)
    return wording in prompt or repr(wording)[1:-1] in prompt


def is_thin(prompt: str) -> bool:
    """Numbers, links and a line that repeats another say nothing."""
    text = re.sub(
        r"https?://\S+|(?i:fix(es)?|close[sd]?)?:? *#\d+", " ", prompt.partition(NAMES_HEADING)[0]
    )
    return len(set(re.findall(r"[^\W\d][\w.]*\w|[\u3040-\u9fff]", text.lower()))) < FEWEST_WORDS


def fairness_flags(task: Task) -> list[Flag]:
    prompt, needs = task.prompt, task.facts.needs
    found = {
        "thin_prompt": [f"fewer than {FEWEST_WORDS} different words"] if is_thin(prompt) else [],
        "prompt_has_fix": _quoted(prompt, text_of(task.fix)),
        "unstated_name": [name for name in needs.names if not states(prompt, name)],
        "unstated_wording": [
            json.dumps(w, ensure_ascii=False) for w in needs.wording if not has_wording(prompt, w)
        ],
    }
    return [Flag(name=name, evidence=", ".join(seen)[:300]) for name, seen in found.items() if seen]


def all_flags(task: Task) -> list[Flag]:
    return [*fairness_flags(task), *task.facts.flags]


def is_unfair(task: Task) -> bool:
    return not task.facts.accepted and bool(fairness_flags(task))


def left_out(unfair: Sequence[Task]) -> str:
    counts = Counter(flag.name for task in unfair for flag in fairness_flags(task))
    reasons = ", ".join(f"{count} {name}" for name, count in counts.most_common())
    return f"Runs leave out {plural(len(unfair), 'flagged task')} ({reasons})."


def _quoted(prompt: str, patch: str) -> list[str]:
    """The fix's new lines of code that the prompt holds, if they are three or half of them all."""
    lines: dict[str, list[str]] = {"+": [], "-": []}
    is_code = False
    for line in patch.splitlines():
        if line.startswith(("+++ ", "--- ")):
            is_code = not _PROSE_FILE.search(line.strip())
        elif is_code and line[:1] in lines and len(code := " ".join(line[1:].split())) >= 12:
            is_statement = re.search(r"=|\w\(|^return ", code) and "`" not in code
            if is_statement and not _NOT_CODE.match(code):
                lines[line[0]].append(code.rstrip(";"))
    added = list(dict.fromkeys(line for line in lines["+"] if line not in lines["-"]))
    said = "".join(prompt.partition(NAMES_HEADING)[0].split())
    quoted = [line for line in added if "".join(line.split()) in said]
    return quoted if len(quoted) >= min(3, len(added) / 2) else []
