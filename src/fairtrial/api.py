"""The Python API. Scores and verdicts are the documents that `--json` prints."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeVar

from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError, validate_call

from fairtrial.errors import FairtrialError
from fairtrial.features.gate.related_runs import related_runs
from fairtrial.features.mine import mine as mining
from fairtrial.features.results import comparison, scorecard
from fairtrial.features.results.load import load_source, only_run
from fairtrial.features.results.table import ResultsTable
from fairtrial.output.json import to_document
from fairtrial.project import Project
from fairtrial.running import execute as running

Place = str | Path
Given = ParamSpec("Given")
Result = TypeVar("Result")


class Results:
    """Trials to score or compare. `load` and `run` make them."""

    def __init__(self, _project: Project, _names: Sequence[str]) -> None:
        self._run = only_run(_project, _names)
        self._table = ResultsTable(load_source(_project, _names))

    @property
    def arms(self) -> list[str]:
        return list(self._table.arms)

    def __repr__(self) -> str:
        return f"<Results of {self._table.source.name}>"


def _checked(function: Callable[Given, Result]) -> Callable[Given, Result]:
    """A wrong argument is bad input like any other."""
    validated = validate_call(config=ConfigDict(arbitrary_types_allowed=True))(function)

    @functools.wraps(function)
    def call(*args: Given.args, **kwargs: Given.kwargs) -> Result:
        try:
            return validated(*args, **kwargs)
        except ValidationError as invalid:
            if invalid.title != function.__name__:
                raise
            error = invalid.errors()[0]
            cause = f"{function.__name__}(): argument {error['loc'][0]} is {error['input']!r:.60}"
            raise FairtrialError(cause, f"{error['msg']}.") from None

    return call


@_checked
def mine(
    repository: Place = ".",
    *,
    last: PositiveInt | None = None,
    since: date | None = None,
    jobs: PositiveInt | None = None,
) -> list[str]:
    """Turn recent commits into validated tasks, and return the ids of those commits' tasks."""
    harvest = mining.mine(_project(repository), last=last, since=since, jobs=jobs)
    mining.require_tasks(harvest)
    return [task.id for task in harvest.tasks]


@_checked
def run(
    repository: Place = ".",
    *,
    arms: str | Sequence[str] = (),
    tasks: str | Sequence[str] = (),
    trials: PositiveInt | None = None,
    budget_usd: PositiveFloat | None = None,
    jobs: PositiveInt | None = None,
    new: bool = False,
) -> Results:
    """Run arms on the suite, or resume the unfinished run. It spends money without asking."""
    arms, tasks = ([names] if isinstance(names, str) else names for names in (arms, tasks))
    options = running.RunOptions(
        arms=arms, trials=trials, tasks=tasks, jobs=jobs, new=new, cap_usd=budget_usd
    )
    outcome = running.run(project := _project(repository), options)
    if outcome.failure:
        raise outcome.failure
    return Results(project, [str(outcome.run.root)])


@_checked
def load(*sources: Place | int, repository: Place = ".") -> Results:
    """Runs by their numbers, files, folders or `NAME=PATH`; the latest run by default."""
    return Results(_project(repository), [str(source) for source in sources])


@_checked
def score(results: Results) -> dict[str, Any]:
    """Each arm's scores and ranks, as `fairtrial report --json` gives them."""
    return to_document(scorecard.score(results._table))


@_checked
def compare(
    results: Results,
    *,
    baseline: str,
    candidate: str,
    margin: Annotated[float, Field(gt=0, lt=1)] | None = None,
) -> dict[str, Any]:
    """The paired verdict, as `fairtrial compare --json` gives it. `margin` is a fraction."""
    table = results._table
    if results._run:
        # Other runs' verdicts are given for the pair that is asked about.
        others = related_runs(results._run, (baseline, candidate))
        table = ResultsTable(dataclasses.replace(table.source, earlier_runs=others))
    return to_document(comparison.compare(table, baseline, candidate, margin=margin))


def _project(repository: Place) -> Project:
    if not (folder := Path(repository).expanduser().absolute()).is_dir():
        raise FairtrialError("there is no such folder", "Name a repository.", folder)
    return Project(folder)
