"""What helps to choose between agents whose pass rates are close, on real results.

    python benchmarks/close_calls.py bet RESULTS.csv      # five trials of every task
    python benchmarks/close_calls.py cost RESULTS.csv     # a cost for every trial
    python benchmarks/close_calls.py solve RESULTS.csv    # the same, with one trial of each task

`bet` exits 1 if taking the leader loses a point, or more than was printed, or passes its worst
loss 2.5% of the time. `cost` exits 1 below 70% findings, or above 5% intervals that miss.
`solve` exits 1 if the interval for cost per solve misses more than 10% of the time for some arm.
"""

from __future__ import annotations

import argparse
import itertools
import sys
from pathlib import Path

import numpy as np
from real_results import TRIALS, complete_arms, read_results

from fairtrial.features.results.ratios import paired_ratios
from fairtrial.stats.bet import loss_of_taking_leader
from fairtrial.stats.core import Weighting
from fairtrial.stats.difference import paired_difference
from fairtrial.stats.estimates import per_solve

TASKS = 30


def bet(path: Path, draws: int = 20, trials: int = 3) -> bool:
    draw, design, results = np.random.default_rng(2026), Weighting(TASKS), []
    for a, b in itertools.permutations(complete_arms(path) / TRIALS, 2):
        truth = float(np.mean(b - a))
        for _ in range(draws if abs(truth) <= 0.15 else 0):
            tasks = draw.integers(len(a), size=TASKS)
            gaps = (draw.binomial(trials, b[tasks]) - draw.binomial(trials, a[tasks])) / trials
            gap = paired_difference(gaps, design)
            if gap.verdict == "inconclusive":
                printed = loss_of_taking_leader(gaps, design, gap)
                lost = max(0, -truth if gap.value > 0 else truth)
                results.append((max(0, truth), lost, printed.expected, lost > printed.worst))
    keeping, taking, expected, exceeded = 100 * np.mean(results, axis=0)
    print(
        f"{len(results):,} inconclusive runs: keeping the baseline loses {keeping:.2f} points, "
        f"taking the leader {taking:.2f}; printed {expected:.2f}; worst passed in {exceeded:.2f}%"
    )
    return bool(taking < 1 and taking <= expected and exceeded < 2.5)


def cost(path: Path, draws: int = 40) -> bool:
    table, draw, results, pairs = read_results(path), np.random.default_rng(2026), [], 0
    for names in itertools.combinations(table.arms, 2):
        old, new = (table.arms[name].counts for name in names)
        shared = np.intersect1d(old.tasks, new.tasks)
        whole = paired_ratios(table, names, shared)["cost"]
        if whole is None or round(abs(old.shares.mean() - new.shares.mean()), 9) > 0.1:
            continue
        truth = whole.typical.value
        pairs += 1
        for _ in range(draws):
            tasks = np.sort(draw.choice(shared, TASKS, replace=False))
            found = paired_ratios(table, names, tasks)["cost"].typical
            low, high = found.low, np.inf if found.high is None else found.high
            results.append((low > 1 if truth > 1 else high < 1, not low <= truth <= high))
    findings, misses = np.mean(results, axis=0)
    print(f"{pairs} pairs: a finding in {findings:.1%}; the interval missed in {misses:.1%}")
    return bool(findings >= 0.7 and misses <= 0.05)


def solve(path: Path, draws: int = 1000) -> bool:
    table, draw, misses = read_results(path), np.random.default_rng(2026), []
    for arm in table.arms.values():
        trials = [(row.cost_usd, row.resolved) for row in arm.rows if row.cost_usd is not None]
        costs, passes = np.array(trials, dtype=float).T
        truth = costs.sum() / passes.sum()
        samples = draw.integers(len(costs), size=(draws, TASKS))
        found = [per_solve(costs[tasks], passes[tasks], 1) for tasks in samples]
        sides = [(truth < (each.low or 0), truth > (each.high or np.inf)) for each in found]
        misses.append(np.mean(sides, axis=0))
    coverage = 1 - np.sum(misses, axis=1)
    print(
        f"{len(misses)} arms: coverage {coverage.mean():.1%}, and {coverage.min():.1%} at worst; "
        f"the truth was above the interval in up to {np.max(misses, axis=0)[1]:.1%}"
    )
    return bool(coverage.min() >= 0.9)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["bet", "cost", "solve"])
    parser.add_argument("results", type=Path)
    options = parser.parse_args()
    sys.exit(not {"bet": bet, "cost": cost, "solve": solve}[options.measure](options.results))


if __name__ == "__main__":
    main()
