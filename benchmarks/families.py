"""False verdicts between equal agents, on suites with families of related tasks.

    python benchmarks/families.py [--runs 2000]

It measures the same suites with the families ignored too. Exits 1 if, with the families counted,
any cell is above 5% false verdicts.
"""

from __future__ import annotations

import argparse
import itertools
import sys
from functools import partial

import numpy as np
from intervals import survey
from stopping import false_claims
from worlds import DISTINCT, SKEWED, World

from fairtrial.stats.core import Weighting
from fairtrial.stats.difference import paired_difference


def false_verdicts(world: World, runs: int, draw: np.random.Generator, ignore: bool) -> float:
    design = Weighting(world.tasks) if ignore else world.design
    a, b = (draw.binomial(world.trials, p) / world.trials for p in world.chances(runs, draw))
    return sum(paired_difference(gaps, design).verdict != "inconclusive" for gaps in b - a) / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=2000)
    runs = parser.parse_args().runs
    sizes = [(30, "plain"), (100, "plain"), (100, "mild")]
    shapes = [(2,), (4,), (8, 1, 1, 1, 1, 2, 1, 1)]
    cells = itertools.product(sizes, shapes, (0.4, 1.0), (DISTINCT, SKEWED))
    worlds = [
        World(tasks, 3, kind, weights=weights, families=shape, kinship=kinship)
        for (tasks, weights), shape, kinship, kind in cells
    ]
    survey("with families ignored", partial(false_verdicts, ignore=True), worlds, runs)
    counted = survey("with families as units", partial(false_verdicts, ignore=False), worlds, runs)
    stopped = survey("and with early stopping", false_claims, worlds, runs)
    sys.exit(max(counted, stopped) > 0.05)


if __name__ == "__main__":
    main()
