"""Write results or the suite in another tool's format, whole or not at all."""

import contextlib
import dataclasses
import os
import shlex
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast, get_args

from fairtrial.errors import FairtrialError
from fairtrial.features.exchange.export_bundle import export_bundle
from fairtrial.features.exchange.export_suite import Kind, export_suite
from fairtrial.features.exchange.export_warnings import (
    about_costs,
    about_rates,
    about_table,
    misread,
)
from fairtrial.features.exchange.writers.harbor_job import write_harbor_job
from fairtrial.features.exchange.writers.inspect_log import write_inspect_logs
from fairtrial.features.exchange.writers.predictions import write_predictions
from fairtrial.features.exchange.writers.runs import Ended, about_patches, suite_name
from fairtrial.features.exchange.writers.tables import write_csv, write_jsonl
from fairtrial.features.results.load import load_source, only_run
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.source import Source
from fairtrial.files.ownership import remove_tree
from fairtrial.output.format import format_list
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.manifest import run_number
from fairtrial.selection.choose import matching_ids
from fairtrial.store.bundle import sha256_of
from fairtrial.store.runs import Run

_TABLES = {"csv": write_csv, "jsonl": write_jsonl}
_ENDS = {
    "csv": ".csv",
    "jsonl": ".jsonl",
    "inspect": ".eval",
    "predictions": ".jsonl",
    "bundle": ".zip",
}
_ENDINGS = {*_ENDS.values(), ".json", ".tsv", ".xls", ".xlsx", ".parquet", ".gz", ".tar"}
_PEERS = {
    "harbor-job": (write_harbor_job, "jobs/{}"),
    "inspect": (write_inspect_logs, "{}-inspect"),
    "predictions": (write_predictions, "{}-predictions"),
}


@dataclass(frozen=True)
class ExportResult:
    """`next` is the command that opens it. Only a bundle has a `sha256`."""

    format: str
    path: Path
    tasks: int
    trials: int | None
    next: str
    warnings: Sequence[str]
    sha256: str | None = None


def export(
    project: Project,
    kind: str,
    names: Sequence[str] = (),
    output: Path | None = None,
    globs: Sequence[str] = (),
    progress: Progress | None = None,
) -> ExportResult:
    if output and (str(output) == "-" or output.suffix.lower() in _ENDINGS - {_ENDS.get(kind)}):
        what = f"a file that ends in {_ENDS[kind]}" if kind in _ENDS else "a folder"
        raise FairtrialError(f"{kind} cannot be written as {output}", f"Name {what}.")
    if kind in get_args(Kind):
        if names:
            raise FairtrialError(
                f"{kind} is made from the suite, not from '{names[0]}'",
                "Choose tasks with `--tasks`, and the place with `--output`.",
            )
        return _suite(project, cast(Kind, kind), output, globs, progress)
    if kind in _TABLES:
        return _table(project, kind, _chosen(load_source(project, names), globs), output)
    if not (run := only_run(project, names)):
        load_source(project, names)  # A name that is wrong has a better message than this one.
        raise FairtrialError(
            f"{kind} is made from one run of fairtrial, with its patches and tasks",
            "Name a run by its number or its folder, or export csv or jsonl.",
        )
    if kind != "bundle":
        return _for_peer(project, kind, run, _chosen(read_run(run), globs), output)
    if globs:
        raise FairtrialError("a bundle holds a whole run", "Remove `--tasks`.")
    source = _chosen(read_run(run), ())
    path = output or Path(f"{_stem(source)}.zip")
    with _drafted(project.folder / path) as draft:
        warnings = export_bundle(project, run, draft)
    then = f"fairtrial replay {_quoted((project.folder / path).resolve())}"
    return _done(kind, path, source, then, warnings, sha256_of(project.folder / path))


def _done(
    kind: str, path: Path, source: Source, then: str, more: list[str], sha256: str | None = None
) -> ExportResult:
    tasks, warnings = {trial.task for trial in source.trials}, [*source.warnings, *more]
    return ExportResult(kind, path, len(tasks), len(source.trials), then, warnings, sha256)


def _stem(source: Source) -> str:
    if not (manifest := source.manifest):
        return "trials"
    return f"{suite_name(manifest)}-run-{run_number(manifest.id)}"


def _quoted(path: Path) -> str:
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))


@contextlib.contextmanager
def _drafted(path: Path) -> Iterator[Path]:
    """A place at which to make a file or a folder, which then takes the name `path`."""

    def require_free() -> None:
        if os.path.lexists(path):
            raise FairtrialError("already exists", "Name a new place with `--output`.", path)

    require_free()
    scratch = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        scratch.mkdir(parents=True)
    except OSError as error:
        cause = f"cannot be written ({error.strerror})"
        raise FairtrialError(cause, "Name another place with `--output`.", path) from None
    try:
        yield scratch / path.name
        require_free()
        (scratch / path.name).rename(path)
    finally:
        remove_tree(scratch)


def _chosen(source: Source, globs: Sequence[str]) -> Source:
    if globs:
        entries = source.manifest.suite.tasks if source.manifest else {}
        commits = {name: entries[name].commit if name in entries else None for name in source.tasks}
        kept = matching_ids(commits, globs)
        tasks = {name: info for name, info in source.tasks.items() if name in kept}
        trials = [trial for trial in source.trials if trial.task in kept]
        source = dataclasses.replace(source, tasks=tasks, trials=trials, weights={})
    if not source.trials:
        raise FairtrialError(f"no such trial of {source.name} has ended", "Run `fairtrial run`.")
    return source


def _evaluation(instances: Path, predictions: Path) -> str:
    return (
        "python -m swebench.harness.run_evaluation --dataset_name "
        f"{_quoted(instances / 'instances.jsonl')} --predictions_path {_quoted(predictions)} "
        f"--run_id {_quoted(Path(predictions.stem))}"
    )


def _suite(
    project: Project,
    kind: Kind,
    output: Path | None,
    globs: Sequence[str],
    progress: Progress | None,
) -> ExportResult:
    path = output or Path(kind)
    with _drafted(project.folder / path) as draft:
        draft.mkdir()
        written, warnings = export_suite(project, kind, draft, globs, progress)
        if not written:
            raise FairtrialError(" ".join(["no task could be exported.", *warnings]))
    then = f"harbor run --path {_quoted(path)} --agent oracle"
    if kind == "swebench-instances":
        then = f"sh {_quoted(path / 'build-images.sh')} && {_evaluation(path, Path('gold'))}"
    return ExportResult(kind, path, written, None, then, warnings)


def _table(project: Project, kind: str, source: Source, output: Path | None) -> ExportResult:
    path = output or Path(f"{_stem(source)}.{kind}")
    with _drafted(project.folder / path) as draft:
        _TABLES[kind](source, draft)
        warnings = [*about_costs(source), *about_table(source), *misread(source, draft)]
    return _done(kind, path, source, f"fairtrial report {_quoted(path)}", warnings)


def _for_peer(
    project: Project, kind: str, run: Run, source: Source, output: Path | None
) -> ExportResult:
    (write, default), arms = _PEERS[kind], defaultdict(list)
    tasks = {name: run.task(name) for name in source.tasks}
    for history in run.histories():
        if history.counted and history.key.task in tasks:
            arms[history.key.arm].append(Ended(run, history.counted, tasks[history.key.task]))
    manifest, every = run.manifest, [trial for trials in arms.values() for trial in trials]
    if not (source.unfinished or manifest.totals.ended):
        # A run stays open while faults may be retried, though every trial already counts.
        last = max(trial.finished for trial in every)
        manifest = manifest.replace(totals=manifest.totals.replace(ended=last))
    path = first = output or Path(default.format(_stem(source)))
    with _drafted(project.folder / path) as draft:
        (folder := draft.with_name(f"{draft.name}.all")).mkdir()
        write(manifest, arms, folder)
        made = sorted(folder.iterdir())
        if kind != "harbor-job" and path.suffix == made[0].suffix:
            if made[1:]:
                cause = f"this run needs {len(made)} files: {format_list(p.name for p in made)}"
                raise FairtrialError(cause, "Name a folder with `--output`.")
            made[0].rename(draft)
        else:
            folder.rename(draft)
            first = path / made[0].name
    then = {
        "harbor-job": f"harbor view {_quoted(path.parent)} --jobs",
        "inspect": f"inspect view --log-dir {_quoted(first.parent)}",
        "predictions": _evaluation(Path("swebench-instances"), first),
    }[kind]
    warnings = [] if kind == "predictions" else [*about_costs(source), *about_rates(source, kind)]
    if kind != "harbor-job":
        warnings += about_patches(every)
    return _done(kind, path, source, then, warnings)
