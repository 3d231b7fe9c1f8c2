"""How often `stop_early: swap` swaps equal agents, and what it saves on real results.

    python benchmarks/swap.py [--runs 500]
    python benchmarks/swap.py --replay RESULTS.csv

A replay draws arms and tasks from those with five trials of every task, and shuffles the trials.
Exits 1 above 2.8% false swaps (4.6% in a skewed world), or if a replay misses a figure in DESIGNS.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import sys
from pathlib import Path

import numpy as np
from intervals import survey
from real_results import complete_arms, shuffled_rounds
from stopping import plain
from worlds import DISTINCT, SKEWED, TWIN, World

from fairtrial.stats import swap
from fairtrial.stats.core import Floats
from fairtrial.stats.difference import paired_difference

# Arms, tasks and trials, with the least share of trials saved and the least agreement.
DESIGNS = [
    (2, 88, 5, 0.75, 0.993),
    (2, 50, 3, 0.62, 0.993),
    (2, 30, 3, 0.53, 0.993),
    *((arms, 88, 5, 0.73, 0.96) for arms in (3, 5, 8)),
]
DRAWS_OF_SEVERAL_ARMS = 1500


def final_choice(baseline: Floats, candidates: dict[str, Floats], alpha: float) -> str | None:
    """The candidate that replaces the baseline after the last round, if one does."""
    rounds, tasks = baseline.shape
    gaps = {
        name: paired_difference((passes[-1] - baseline[-1]) / rounds, plain(tasks), alpha)
        for name, passes in candidates.items()
    }
    best = swap.winner(gaps)
    return best if gaps[best].verdict == "better" else None


def play(baseline: Floats, candidates: dict[str, Floats]) -> tuple[str | None, float]:
    """From passes so far, by round and task: the candidate chosen, and the share saved."""
    rounds, tasks = baseline.shape
    levels, planned = swap.levels(len(candidates)), baseline.size * (len(candidates) + 1)
    saved = 0
    for blocks in swap.look_points(tasks, rounds):
        trials, seen = max(blocks // tasks, 1), min(blocks, tasks)
        advice = swap.swap_advice(
            baseline[trials - 1, :seen],
            {name: passes[trials - 1, :seen] for name, passes in candidates.items()},
            swap.Stage(trials, rounds, tasks),
            plain(seen),
            levels,
        )
        unrun = baseline.size - blocks
        if advice.outcome != "continue":
            is_chosen = advice.outcome == "clear" and advice.difference.verdict == "better"
            saved += unrun * (len(candidates) + 1)
            return advice.leader if is_chosen else None, saved / planned
        saved += unrun * (len(candidates) - len(advice.remaining))
        candidates = {name: candidates[name] for name in advice.remaining}
    return final_choice(baseline, candidates, levels.final), saved / planned


def false_swaps(arms: int, world: World, runs: int, draw: np.random.Generator) -> float:
    errors, shape = 0, (world.trials, world.tasks)
    for chances in zip(*world.chances(runs, draw, arms - 1), strict=True):
        baseline, *others = (np.cumsum(draw.random(shape) < p, 0, float) for p in chances)
        errors += play(baseline, {str(n): each for n, each in enumerate(others)})[0] is not None
    return errors / runs


def simulate(runs: int) -> bool:
    passed = True
    for (kinds, limit), arms in itertools.product(
        [((TWIN, DISTINCT), 0.028), ((SKEWED,), 0.046)], (2, 8)
    ):
        cells = itertools.product((30, 100), (2, 5, 10), kinds, (0.3, 0.7))
        worlds = [World(tasks, trials, kind, icc=icc) for tasks, trials, kind, icc in cells]
        title = f"false swaps, {arms} arms, {' or '.join(kinds)}"
        passed &= survey(title, functools.partial(false_swaps, arms), worlds, runs) <= limit
    return passed


def replay(path: Path, shuffles: int = 5) -> bool:
    real, draw, passed = complete_arms(path), np.random.default_rng(2026), True
    for arms, tasks, trials, least_saved, least_agreed in DESIGNS:
        groups = [*itertools.permutations(real, 2)] * shuffles
        if arms > 2:
            groups = [draw.permutation(real)[:arms] for _ in range(DRAWS_OF_SEVERAL_ARMS)]
        results = []
        for group in groups:
            order = draw.permutation(real.shape[1])[:tasks]
            baseline, *others = (shuffled_rounds(each[order], draw)[:trials] for each in group)
            candidates = {str(number): each for number, each in enumerate(others)}
            chosen, share = play(baseline, candidates)
            finished = final_choice(baseline, candidates, swap.levels(arms - 1).final)
            results.append((share, chosen == finished))
        saved, agreed = np.mean(results, axis=0)
        print(f"{arms} arms, {tasks} by {trials}: {saved:.1%} saved, {agreed:.2%} agreement")
        passed &= bool(saved >= least_saved and agreed >= least_agreed)
    return passed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--replay", type=Path, metavar="RESULTS")
    options = parser.parse_args()
    sys.exit(not (replay(options.replay) if options.replay else simulate(options.runs)))


if __name__ == "__main__":
    main()
