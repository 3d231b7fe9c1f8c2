"""How often the product's intervals cover the truth, and how often it gives a false verdict.

    python benchmarks/intervals.py [--runs 1000]

The worst of many noisy cells is worse than the truth, so the ten worst are measured again, on
fresh draws and with 20 times the runs. Exits 1 below 94% coverage or above 5.5% false verdicts.
"""

from __future__ import annotations

import argparse
import itertools
import sys
from collections.abc import Callable, Sequence

import numpy as np
from worlds import DISTINCT, SKEWED, TWIN, World

from fairtrial.stats.difference import paired_difference
from fairtrial.stats.estimates import rate

Measure = Callable[[World, int, np.random.Generator], float]


def rate_misses(world: World, runs: int, draw: np.random.Generator) -> float:
    passes, design = draw.binomial(world.trials, world.chances(runs, draw)[0]), world.design
    found = (rate(row, world.trials, design) for row in passes)
    return sum(not (e.low or 0) <= world.mean <= (e.high or 0) for e in found) / runs


def gap_misses(world: World, runs: int, draw: np.random.Generator) -> float:
    """With no true gap, a miss is a false verdict."""
    a, b = (draw.binomial(world.trials, chances) for chances in world.chances(runs, draw))
    design = world.design
    found = (paired_difference(row, design) for row in (b - a) / world.trials)
    return sum(not d.low <= world.gap <= d.high for d in found) / runs


def leads_by_two_points(world: World, runs: int, draw: np.random.Generator) -> float:
    """How often a rule with no interval would switch to the candidate."""
    a, b = (draw.binomial(world.trials, chances) for chances in world.chances(runs, draw))
    return float(np.mean((b - a).mean(axis=1) / world.trials > 0.02 - 1e-9))


def survey(title: str, measure: Measure, worlds: Sequence[World], runs: int) -> float:
    draw = np.random.default_rng(2026)
    errors = {world: measure(world, runs, draw) for world in worlds}
    again = {w: measure(w, 20 * runs, draw) for w in sorted(errors, key=errors.__getitem__)[-10:]}
    worst = max(again, key=again.__getitem__)
    print(
        (
            f"{title}: {len(worlds)} cells, mean {np.mean(list(errors.values())):.1%}, worst "
            f"{again[worst]:.2%}\n    at {worst}"
        ),
        flush=True,
    )
    return again[worst]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs = parser.parse_args().runs
    sizes = list(itertools.product((10, 20, 30, 50, 100, 200), (1, 3, 5), (0.1, 0.4, 0.7, 0.9)))
    rates = [
        World(n, k, TWIN, mean, icc) for n, k, icc in sizes for mean in (0.1, 0.3, 0.55, 0.8, 0.95)
    ]
    nulls = [
        World(n, k, kind, mean, icc)
        for n, k, icc in sizes
        for kind in (TWIN, DISTINCT, SKEWED)
        for mean in (0.2, 0.55, 0.8)
    ]
    gaps = [
        World(n, k, kind, 0.55, icc, gap)
        for n, k, icc in sizes
        for kind in (TWIN, DISTINCT)
        for gap in (0.1, 0.25)
    ]
    equals = [World(30, k, kind) for k in (1, 5) for kind in (TWIN, DISTINCT)]
    leads = [leads_by_two_points(world, 40_000, np.random.default_rng(2026)) for world in equals]
    print(f"an equal candidate leads by two points in {min(leads):.0%} to {max(leads):.0%}")
    missed = max(
        survey("rate not covered", rate_misses, rates, runs),
        survey("gap not covered", gap_misses, gaps, runs),
    )
    false = survey("false verdicts", gap_misses, nulls, runs)
    sys.exit(missed > 0.06 or false > 0.055)


if __name__ == "__main__":
    main()
