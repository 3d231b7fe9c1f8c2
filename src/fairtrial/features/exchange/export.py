"""Write results or the suite in another tool's format, whole or not at all."""

import contextlib
import dataclasses
import os
import shlex
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.exchange import export_warnings
from fairtrial.features.exchange.export_bundle import export_bundle
from fairtrial.features.exchange.export_suite import SUITE_FORMATS, export_suite
from fairtrial.features.exchange.writers.harbor_job import write_harbor_job
from fairtrial.features.exchange.writers.inspect_log import write_inspect_logs
from fairtrial.features.exchange.writers.rows import write_csv, write_jsonl, write_predictions
from fairtrial.features.exchange.writers.runs import ExportedRun, suite_name
from fairtrial.features.results.load import load_source, only_run
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.source import Source
from fairtrial.files.ownership import remove_tree
from fairtrial.output.format import format_list
from fairtrial.output.json import json_keys
from fairtrial.output.progress import Progress
from fairtrial.output.warnings import CodedWarning, HasWarnings
from fairtrial.project import Project
from fairtrial.records.manifest import run_number
from fairtrial.selection.choose import matching_ids
from fairtrial.store.bundle import sha256_of
from fairtrial.store.runs import Run

_SUFFIXES = {
    "csv": ".csv",
    "jsonl": ".jsonl",
    "inspect": ".eval",
    "predictions": ".jsonl",
    "bundle": ".zip",
}
_FILE_SUFFIXES = {*_SUFFIXES.values(), ".json", ".tsv", ".xls", ".xlsx", ".parquet", ".gz", ".tar"}
_TABLE_WRITERS = {"csv": write_csv, "jsonl": write_jsonl}
# Each with the pattern of its default path.
_RUN_WRITERS = {
    "harbor-job": (write_harbor_job, "jobs/{}"),
    "inspect": (write_inspect_logs, "{}-inspect"),
    "predictions": (write_predictions, "{}-predictions"),
}


@json_keys("format path tasks trials next warnings warning_codes sha256", warnings="warning_texts")
@dataclass(frozen=True)
class ExportResult(HasWarnings):
    """What an export wrote. `next` is the command that opens it. Only a bundle has a `sha256`."""

    format: str
    path: Path
    tasks: int
    trials: int | None
    next: str
    warnings: Sequence[CodedWarning]
    sha256: str | None = None


def export(
    project: Project,
    kind: str,
    names: Sequence[str] = (),
    output: Path | None = None,
    globs: Sequence[str] = (),
    progress: Progress | None = None,
) -> ExportResult:
    """Export the named sources, or the suite, with only the tasks that match any `globs`."""
    wrong_suffixes = _FILE_SUFFIXES - {_SUFFIXES.get(kind)}
    if output and (str(output) == "-" or output.suffix.lower() in wrong_suffixes):
        expected = f"a file that ends in {_SUFFIXES[kind]}" if kind in _SUFFIXES else "a folder"
        raise FairtrialError(f"{kind} cannot be written as {output}", f"Name {expected}.")
    if kind in SUITE_FORMATS:
        if names:
            cause = f"{kind} is made from the suite, not from '{names[0]}'"
            raise FairtrialError(cause, "Choose tasks with `--tasks`, and a path with `--output`.")
        return _export_tasks(project, kind, output or Path(kind), globs, progress)
    if kind in _TABLE_WRITERS:
        return _export_table(project, kind, _select(load_source(project, names), globs), output)
    run = only_run(project, names)
    if not run:
        load_source(project, names)  # This raises a better error if a name is wrong.
        cause = f"{kind} is made from one run of fairtrial, with its patches and tasks"
        raise FairtrialError(cause, "Name a run by its number or folder, or export csv or jsonl.")
    if kind == "bundle" and globs:
        raise FairtrialError("a bundle holds a whole run", "Remove `--tasks`.")
    source = _select(read_run(run), globs)
    if kind == "bundle":
        return _export_bundle(project, run, source, output)
    return _export_run(project, kind, ExportedRun.from_source(run, source), source, output)


def _select(source: Source, globs: Sequence[str]) -> Source:
    """Return a source with only the tasks that match any `globs`. It must hold a trial."""
    if globs:
        entries = source.manifest.suite.tasks if source.manifest else {}
        commits = {name: entries[name].commit if name in entries else None for name in source.tasks}
        matched = matching_ids(commits, globs)
        tasks = {name: info for name, info in source.tasks.items() if name in matched}
        trials = [trial for trial in source.trials if trial.task in matched]
        source = dataclasses.replace(source, tasks=tasks, trials=trials, weights={})
    if not source.trials:
        raise FairtrialError(f"no such trial of {source.name} has ended", "Run `fairtrial run`.")
    return source


def _export_tasks(
    project: Project, kind: str, path: Path, globs: Sequence[str], progress: Progress | None
) -> ExportResult:
    with _draft(project.folder / path) as draft:
        draft.mkdir()
        count, warnings = export_suite(project, kind, draft, globs, progress)
        if not count:
            reasons = [warning.text for warning in warnings]
            raise FairtrialError(" ".join(["no task could be exported.", *reasons]))
    if kind == "harbor-tasks":
        command = f"harbor run --path {_quoted(path)} --agent oracle"
    else:
        command = f"sh {_quoted(path / 'build-images.sh')} && {_swebench_command(path, 'gold')}"
    return ExportResult(kind, path, count, None, command, warnings)


def _export_table(project: Project, kind: str, source: Source, output: Path | None) -> ExportResult:
    path = output or Path(f"{_default_name(source)}.{kind}")
    with _draft(project.folder / path) as draft:
        _TABLE_WRITERS[kind](source, draft)
        warnings = list(export_warnings.table_warnings(source, draft))
    return _result(kind, path, source, f"fairtrial report {_quoted(path)}", warnings)


def _export_bundle(project: Project, run: Run, source: Source, output: Path | None) -> ExportResult:
    path = output or Path(f"{_default_name(source)}.zip")
    with _draft(project.folder / path) as draft:
        warnings = export_bundle(project, run, draft)
    archive = (project.folder / path).resolve()
    result = _result("bundle", path, source, f"fairtrial replay {_quoted(archive)}", warnings)
    return dataclasses.replace(result, sha256=sha256_of(archive))


def _export_run(
    project: Project, kind: str, run: ExportedRun, source: Source, output: Path | None
) -> ExportResult:
    """Write a folder of files, or the only file if `output` has that file's suffix."""
    write, default_path = _RUN_WRITERS[kind]
    path = output or Path(default_path.format(_default_name(source)))
    with _draft(project.folder / path) as draft:
        folder = draft.with_name(f"{draft.name}.all")
        folder.mkdir()
        write(run, folder)
        files = sorted(folder.iterdir())
        if kind == "harbor-job" or path.suffix != files[0].suffix:
            folder.rename(draft)
            first_file = path / files[0].name
        elif len(files) == 1:
            files[0].rename(draft)
            first_file = path
        else:
            cause = f"this run needs {len(files)} files: {format_list(f.name for f in files)}"
            raise FairtrialError(cause, "Name a folder with `--output`.")
    if kind == "harbor-job":
        command = f"harbor view {_quoted(path.parent)} --jobs"
        warnings = list(export_warnings.viewer_warnings(source, "Harbor"))
    elif kind == "inspect":
        command = f"inspect view --log-dir {_quoted(first_file.parent)}"
        warnings = list(export_warnings.viewer_warnings(source, "Inspect"))
        warnings += export_warnings.patch_warnings(run)
    else:
        command = _swebench_command(Path("swebench-instances"), first_file)
        warnings = list(export_warnings.patch_warnings(run))
    return _result(kind, path, source, command, warnings)


def _result(
    kind: str, path: Path, source: Source, command: str, warnings: list[CodedWarning]
) -> ExportResult:
    tasks = len({trial.task for trial in source.trials})
    warnings = [*source.warnings, *warnings]
    return ExportResult(kind, path, tasks, len(source.trials), command, warnings)


@contextlib.contextmanager
def _draft(path: Path) -> Iterator[Path]:
    """Yield a hidden path for a new file or folder, which moves to `path` if nothing is raised."""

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


def _default_name(source: Source) -> str:
    manifest = source.manifest
    return f"{suite_name(manifest)}-run-{run_number(manifest.id)}" if manifest else "trials"


def _quoted(path: Path | str) -> str:
    """Return a path as a shell argument that cannot be taken for an option."""
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))


def _swebench_command(instances: Path, predictions: Path | str) -> str:
    return (
        "python -m swebench.harness.run_evaluation --dataset_name "
        f"{_quoted(instances / 'instances.jsonl')} --predictions_path {_quoted(predictions)} "
        f"--run_id {_quoted(Path(predictions).stem)}"
    )
