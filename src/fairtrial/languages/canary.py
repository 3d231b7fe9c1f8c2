"""Canaries: tests that must fail, planted among the targets and made to look like them."""

import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from fairtrial.files.trees import File, Tree
from fairtrial.grading.core.test_ids import group_of

Canaries = dict[str, list[str]]
"""The targets that each canary vouches for, by the canary's name or id."""

CanaryWriter = Callable[[str, str, list[str], random.Random], tuple[str, Canaries]]
"""Takes a test file's path, text and targets. Returns its text with canaries, and those by name."""

_WORDS = ("empty", "default", "nested", "twice", "order", "unicode", "value", "with", "multiple")
_NOT_LETTERS_OR_DIGITS = bytes(byte for byte in range(128) if not chr(byte).isalnum())


def plant_canaries(
    tree: Tree, targets: Iterable[str] | None, seed: str | None, write: CanaryWriter
) -> tuple[dict[str, File], Canaries]:
    """Return the targets' files with canaries added, and those by id. No seed means no canaries."""
    if not seed:
        return {}, {}
    targets_by_file = defaultdict(list)
    for target in sorted(targets or ()):
        targets_by_file[group_of(target)].append(target)
    rng = random.Random(seed)
    files = {}
    canaries: Canaries = {}
    for path, its_targets in targets_by_file.items():
        if original := tree.get(path):
            # Bytes that are not UTF-8 must come back as they were.
            text = original.data.decode(errors="surrogateescape")
            text, names = write(path, text, its_targets, rng)
            files[path] = File(text.encode(errors="surrogateescape"), original.mode)
            canaries |= {f"{path}::{name}": vouched_for for name, vouched_for in names.items()}
    return files, canaries


def invent_name(real_names: Iterable[str], file_text: str, rng: random.Random) -> list[str]:
    """Return the words of a test name that resembles the real ones, and is not yet in the file."""
    split = [re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name) for name in sorted(real_names)]
    examples = [words for words in split if words] or [["test"]]
    pool = sorted({word.lower() for words in examples for word in words[1:]} | set(_WORDS))
    taken = file_text.encode(errors="replace").lower().translate(None, _NOT_LETTERS_OR_DIGITS)
    words = rng.choice(examples)[: rng.randint(2, 3)]
    while True:
        words = [*words, rng.choice(pool)]
        if "".join(words).lower().encode() not in taken:
            return words


def unequal_numbers(rng: random.Random) -> tuple[int, int]:
    """Return two different small numbers, for an assertion that must fail."""
    first, second = rng.sample(range(1, 40), 2)
    return first, second
