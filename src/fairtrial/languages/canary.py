"""Names and contents for tests that must fail, drawn so that they look like their neighbours."""

import random
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from fairtrial.files.trees import File, Tree
from fairtrial.grading.core.report import TestReport
from fairtrial.languages.base import TestSelection

Writer = Callable[[str, str, list[str], random.Random], tuple[str, dict[str, list[str]]]]
"""Given a file's path, text and targets: its new text, and the targets behind each new test."""

_WORDS = ("empty", "default", "nested", "twice", "order", "unicode", "value", "with", "multiple")


def blend_in(names: Iterable[str], taken: str, draw: random.Random) -> list[str]:
    """The words of a new test name, made from those of real ones and found nowhere in `taken`."""
    split = [re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name) for name in sorted(names)]
    real = [words for words in split if words] or [["test"]]
    pool = sorted({word.lower() for words in real for word in words[1:]} | set(_WORDS))
    words, squeezed = draw.choice(real)[: draw.randint(2, 3)], re.sub(r"[\W_]", "", taken).lower()
    while True:
        words = [*words, draw.choice(pool)]
        if "".join(words).lower() not in squeezed:
            return words


def unequal_numbers(draw: random.Random) -> tuple[int, int]:
    first, second = draw.sample(range(1, 40), 2)
    return first, second


def plant(
    reference: Tree, selection: TestSelection, write: Writer
) -> tuple[dict[str, File], dict[str, list[str]]]:
    """Test files with failing tests added, and the targets that each of those vouches for."""
    draw, by_file = random.Random(selection.canary), defaultdict(list)
    for target in sorted(selection.only or ()) if selection.canary else ():
        by_file[target.partition("::")[0]].append(target)
    files, canaries = {}, dict[str, list[str]]()
    for path, targets in by_file.items():
        if original := reference.get(path):
            # Bytes that are not UTF-8 must come back as they were.
            text, names = write(path, original.data.decode(errors="surrogateescape"), targets, draw)
            files[path] = File(text.encode(errors="surrogateescape"), original.mode)
            canaries |= {f"{path}::{name}": guarded for name, guarded in names.items()}
    return files, canaries


def find_by_title(report: TestReport, canaries: Collection[str]) -> TestReport:
    """Runners decorate a test's name in many ways, so a canary is known by its unique title."""
    # Longest first, since one title may begin another.
    for canary in sorted(canaries, key=len, reverse=True):
        title = canary.rpartition("::")[2]
        for test in [test for test in report.statuses if title in test and test not in canaries]:
            report.add(canary, report.statuses.pop(test))
    return report
