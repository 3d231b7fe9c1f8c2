"""Rank intervals that hold together, from all pairs under Holm's correction."""

from __future__ import annotations

from collections.abc import Mapping

from fairtrial.stats.core import ALPHA
from fairtrial.stats.difference import Difference


def rank_intervals(
    count: int, pairs: Mapping[tuple[int, int], Difference], alpha: float = ALPHA
) -> list[tuple[int, int]]:
    """`pairs[a, b]` is b minus a. A pair with no entry cannot be told apart."""
    best, worst = [1] * count, [count] * count
    tested = sorted((d.p_value, pair) for pair, d in pairs.items() if d.p_value is not None)
    for place, (p_value, (a, b)) in enumerate(tested):
        if p_value > alpha / (count * (count - 1) // 2 - place):
            break
        loser, winner = (a, b) if pairs[a, b].value > 0 else (b, a)
        best[loser] += 1
        worst[winner] -= 1
    return list(zip(best, worst, strict=True))
