"""Names and contents for tests that must fail, drawn so that they look like their neighbours."""

from __future__ import annotations

import random
import re
from collections.abc import Iterable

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
