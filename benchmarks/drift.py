"""How often the alarm of `history` fires in a steady year, and how soon it sees a change.

    python benchmarks/drift.py [--years 400]

There is one run a week, of 50 tasks. A change comes after 26 weeks, and is watched for 26 more.
A task's pass rate follows a beta distribution with a mean of 60%, and a trial's cost is log-normal.
"""

from __future__ import annotations

import argparse

import numpy as np

from fairtrial.stats import drift

TASKS, WEEKS, CHANGE_AT = 50, 52, 26
# How much of the variance of an outcome belongs to its task, and the spread of a trial's log cost.
WORLDS = {"alike tasks": (0.2, 0.7), "unlike tasks": (0.7, 0.4)}


def alarms(
    rng: np.random.Generator, world: str, trials: int, fall: float = 0, rise: float = 0
) -> list[int | None]:
    """Return the weeks in which the alarms for the rate and for the cost fire, in one year."""
    share, spread = WORLDS[world]
    size = 1 / share - 1
    rates = rng.beta(0.6 * size, 0.4 * size, (1, TASKS, 1))
    is_late = np.arange(WEEKS)[:, None, None] >= CHANGE_AT
    passes = rng.random((WEEKS, TASKS, trials)) < rates * (1 - is_late * fall / rates.mean())
    costs = rng.lognormal(0, 1, (1, TASKS, 1)) * rng.lognormal(0, spread, passes.shape)
    costs *= 1 + is_late * rise

    def series(values: np.ndarray) -> drift.Series:
        return [{str(task): each for task, each in enumerate(week)} for week in values.tolist()]

    return [drift.first_fall_in_rate(series(passes)), drift.first_rise_in_cost(series(costs))]


def delay(weeks: list[int | None]) -> str:
    runs = [np.inf if week is None else week - CHANGE_AT + 1 for week in weeks]
    runs = [count for count in runs if count > 0]
    median, most = np.quantile(runs, [0.5, 0.9], method="higher")
    return f"a median of {median:g} runs, 90% within {most:g}, {np.isinf(runs).mean():.0%} unseen"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=400)
    years, rng = parser.parse_args().years, np.random.default_rng(1)
    for world in WORLDS:
        for trials in (1, 3):
            steady = [alarms(rng, world, trials) != [None, None] for _ in range(years)]
            print(f"{world}, {trials} a task: false alarms in {np.mean(steady):.1%} of years")
            changed = [alarms(rng, world, trials, 0.1, 0.3) for _ in range(years // 2)]
            print(f"  a fall of 10 points: {delay([rate for rate, _ in changed])}")
            print(f"  a rise of 30% in cost: {delay([cost for _, cost in changed])}", flush=True)


if __name__ == "__main__":
    main()
