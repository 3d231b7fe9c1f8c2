"""The stopping rule's error rates on simulated runs, and its savings on real ones.

    python benchmarks/stopping.py [--runs 500]
    python benchmarks/stopping.py --replay RESULTS.csv

A replay takes every pair of the arms that have five trials of every task, and shuffles the trials.
Exits 1 above 5.5% false verdicts; or, in a replay, below 55% saved or 99% agreement.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import sys
from pathlib import Path

import numpy as np
from intervals import survey
from real_results import TRIALS, complete_arms, shuffled_rounds
from worlds import DISTINCT, SKEWED, TWIN, World

from fairtrial.stats.core import Floats, Weighting
from fairtrial.stats.difference import Difference, paired_difference
from fairtrial.stats.stopping import interim_advice, interim_points

plain = functools.cache(Weighting)


def play(
    a: Floats, b: Floats, design: Weighting, margin: float = 0.0, weighted: bool = False
) -> tuple[Difference, float]:
    """From passes so far, by round and task: the interval reported, and the share saved."""
    rounds, tasks = a.shape
    for blocks in interim_points(tasks, rounds, weighted):
        done = blocks // tasks
        if done:
            x, y, used = a[done - 1], b[done - 1], design
        elif design.clusters is None:
            x, y, used = a[0, :blocks], b[0, :blocks], plain(blocks)
        else:  # A run shuffles its tasks, so a part of a round holds parts of families.
            seen = np.random.default_rng(tasks).permutation(tasks)[:blocks]
            x, y = a[0, seen], b[0, seen]
            used = Weighting(blocks, families=design.clusters[seen])
        if (advice := interim_advice(x, y, done, rounds, used, margin)).outcome != "continue":
            return paired_difference(
                (y - x) / max(done, 1), used, advice.alpha
            ), 1 - blocks / a.size
    return paired_difference((b[-1] - a[-1]) / rounds, design), 0.0


def false_claims(world: World, runs: int, draw: np.random.Generator) -> float:
    """With a true loss, the margin sits exactly on it, and the false claim is "no worse"."""
    shape, design, errors = (world.trials, world.tasks), world.design, 0
    for chances in zip(*world.chances(runs, draw), strict=True):
        a, b = (np.cumsum(draw.random(shape) < p, axis=0, dtype=float) for p in chances)
        found, _ = play(a, b, design, -world.gap, world.weights != "plain")
        errors += found.low > world.gap or (not world.gap and found.high < 0)
    return errors / runs


def simulate(runs: int) -> bool:
    sizes = [(n, "plain") for n in (3, 10, 30, 100, 500)] + [
        (n, w) for n in (10, 30, 200) for w in ("mild", "heavy")
    ]
    cells = list(itertools.product(sizes, (2, 3, 5, 7, 10), (TWIN, DISTINCT, SKEWED), (0.3, 0.7)))
    nulls = [World(n, k, kind, icc=icc, weights=w) for (n, w), k, kind, icc in cells]
    losses = [
        World(n, k, kind, gap=-0.1, weights=w) for (n, w), k, kind, icc in cells if icc == 0.7
    ]
    false = survey("false verdicts", false_claims, nulls, runs)
    return (
        max(false, survey("false passes at a 10-point margin", false_claims, losses, runs)) <= 0.055
    )


def replay(path: Path, shuffles: int = 5) -> bool:
    arms, draw = complete_arms(path), np.random.default_rng(2026)
    tasks, saved, agreed = arms.shape[1], [], []
    for both, _ in itertools.product(itertools.combinations(arms, 2), range(shuffles)):
        order = draw.permutation(tasks)
        a, b = (shuffled_rounds(passes[order], draw) for passes in both)
        found, share = play(a, b, plain(tasks))
        saved.append(share)
        agreed.append(found.verdict == paired_difference((b[-1] - a[-1]) / TRIALS).verdict)
    print(
        f"{len(arms)} arms, {tasks} tasks: {np.mean(saved):.1%} of trials saved, "
        f"{np.mean(agreed):.2%} agreement"
    )
    return bool(np.mean(saved) >= 0.55 and np.mean(agreed) >= 0.99)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--replay", type=Path, metavar="RESULTS")
    options = parser.parse_args()
    sys.exit(not (replay(options.replay) if options.replay else simulate(options.runs)))


if __name__ == "__main__":
    main()
