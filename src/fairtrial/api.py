"""The Python API. Scores and verdicts are the documents that `--json` prints."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeVar

from pydantic import ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError, validate_call

from fairtrial.errors import FairtrialError
from fairtrial.features.gate.related_runs import load_with_related_runs, related_runs
from fairtrial.features.mine import mine as mining
from fairtrial.features.results import comparison, scorecard
from fairtrial.features.results.load import only_run
from fairtrial.features.results.table import ResultsTable
from fairtrial.features.run import run as running
from fairtrial.files.text import with_home_expanded
from fairtrial.output.json import to_document
from fairtrial.project import Project

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


class Results:
    """Trials to score or compare. `load` and `run` make them."""

    def __init__(self, _project: Project, _names: Sequence[str]) -> None:
        self._run = only_run(_project, _names)
        self._table = ResultsTable(load_with_related_runs(_project, _names))

    @property
    def arms(self) -> list[str]:
        return list(self._table.arms)

    def __repr__(self) -> str:
        return f"<Results of {self._table.source.name}>"


def _validate_arguments(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Check a function's arguments against its types, and raise FairtrialError for a wrong one."""
    validated = validate_call(config=ConfigDict(arbitrary_types_allowed=True))(function)

    @functools.wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        try:
            return validated(*args, **kwargs)
        except ValidationError as invalid:
            if invalid.title != function.__name__:
                raise
            error = invalid.errors()[0]
            cause = f"{function.__name__}(): argument {error['loc'][0]} is {error['input']!r:.60}"
            raise FairtrialError(cause, f"{error['msg']}.") from None

    return call


@_validate_arguments
def mine(
    repository: str | Path = ".",
    *,
    last: PositiveInt | None = None,
    since: date | None = None,
    jobs: PositiveInt | None = None,
) -> list[str]:
    """Turn recent commits into validated tasks, and return the ids of those commits' tasks."""
    result = mining.mine(_open_project(repository), last=last, since=since, jobs=jobs)
    mining.require_tasks(result)
    return [task.id for task in result.tasks]


@_validate_arguments
def run(
    repository: str | Path = ".",
    *,
    arms: str | Sequence[str] = (),
    tasks: str | Sequence[str] = (),
    trials: PositiveInt | None = None,
    budget_usd: PositiveFloat | None = None,
    jobs: PositiveInt | None = None,
    new: bool = False,
) -> Results:
    """Run arms on the suite, or resume the unfinished run. It spends money without asking."""
    arms = [arms] if isinstance(arms, str) else arms
    tasks = [tasks] if isinstance(tasks, str) else tasks
    options = running.RunOptions(
        arms=arms, trials=trials, tasks=tasks, jobs=jobs, new=new, cap_usd=budget_usd
    )
    project = _open_project(repository)
    outcome = running.run(project, options)
    if outcome.failure:
        raise outcome.failure
    return Results(project, [str(outcome.run.root)])


@_validate_arguments
def load(*sources: str | Path | int, repository: str | Path = ".") -> Results:
    """Load runs by number, or files, folders or `NAME=PATH`. The default is the latest run."""
    return Results(_open_project(repository), [str(source) for source in sources])


@_validate_arguments
def score(results: Results) -> dict[str, Any]:
    """Return each arm's scores and ranks, as `fairtrial report --json` gives them."""
    return to_document(scorecard.score(results._table))


@_validate_arguments
def compare(
    results: Results,
    *,
    baseline: str,
    candidate: str,
    margin: Annotated[float, Field(gt=0, lt=1)] | None = None,
) -> dict[str, Any]:
    """Return the paired verdict, as `fairtrial compare --json` does. `margin` is a fraction."""
    table = results._table
    if results._run:
        # Other runs' verdicts are given for the pair that is asked about.
        other_runs = related_runs(results._run, (baseline, candidate))
        table = ResultsTable(dataclasses.replace(table.source, earlier_runs=other_runs))
    return to_document(comparison.compare(table, baseline, candidate, margin=margin))


def _open_project(repository: str | Path) -> Project:
    folder = with_home_expanded(repository).absolute()
    if not folder.is_dir():
        raise FairtrialError("there is no such folder", "Name a repository.", folder)
    return Project(folder)
