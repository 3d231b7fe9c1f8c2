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
from fairtrial.features.exchange.export_bundle import export_bundle
from fairtrial.features.exchange.export_suite import SUITE_FORMATS, export_suite
from fairtrial.features.exchange.writers import harbor, swebench
from fairtrial.features.exchange.writers.inspect_log import write_inspect_logs
from fairtrial.features.exchange.writers.runs import ExportedRun, suite_name
from fairtrial.features.exchange.writers.table import table_warnings, write_csv, write_jsonl
from fairtrial.features.results.load import load_source, only_run
from fairtrial.features.results.own_runs import read_run
from fairtrial.features.results.source import Source
from fairtrial.features.results.warnings import regression_check_warnings
from fairtrial.files.ownership import remove_tree
from fairtrial.output.blocks import Block, Paragraph, Verbatim
from fairtrial.output.format import format_list, plural
from fairtrial.output.json import json_keys
from fairtrial.output.progress import Progress
from fairtrial.output.warnings import CodedWarning, HasWarnings, warning_blocks
from fairtrial.project import Project
from fairtrial.records.manifest import run_number
from fairtrial.selection.choose import matching_ids
from fairtrial.selection.patches import require_patches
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
_RUN_WRITERS = {
    "harbor-job": harbor.write_job,
    "inspect": write_inspect_logs,
    "predictions": swebench.write_predictions,
}
_NEXT_LABELS = {
    "bundle": "Next, in an empty folder",
    "predictions": "Next, after `fairtrial export swebench-instances`",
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
    run = None if kind in _TABLE_WRITERS else _require_run(project, kind, names)
    if run and kind == "predictions" and not globs:
        require_patches(run.manifest, "exported as predictions")
    if kind == "bundle" and globs:
        raise FairtrialError("a bundle holds a whole run", "Remove `--tasks`.")
    source = _select(read_run(run) if run else load_source(project, names), globs)
    path = output or Path(_default_path(kind, source))
    sha256 = None
    with _draft(project.folder / path) as draft:
        if not run:
            _TABLE_WRITERS[kind](source, draft)
            warnings = list(table_warnings(source, draft))
            command = f"fairtrial report {_quoted(path)}"
        elif kind == "bundle":
            warnings = export_bundle(project, run, draft)
            command = f"fairtrial replay {_quoted((project.folder / path).resolve())}"
            sha256 = sha256_of(draft)
        else:
            warnings, command = _write_run(kind, ExportedRun(run, source), draft, path)
    tasks = len({trial.task for trial in source.trials})
    warnings = [*source.warnings, *regression_check_warnings(source), *warnings]
    return ExportResult(kind, path, tasks, len(source.trials), command, warnings, sha256)


def export_blocks(result: ExportResult) -> Iterator[Block]:
    """Yield what was written, and the command that opens it."""
    trials = "" if result.trials is None else f"{plural(result.trials, 'trial')} of "
    yield Paragraph(f"Wrote {trials}{plural(result.tasks, 'task')} to {result.path}", "strong")
    if result.sha256:
        yield Verbatim(f"SHA-256 {result.sha256}")
    yield from warning_blocks(result.warnings)
    yield Verbatim(f"{_NEXT_LABELS.get(result.format, 'Next')}: {result.next}")


def _require_run(project: Project, kind: str, names: Sequence[str]) -> Run:
    if run := only_run(project, names):
        return run
    load_source(project, names)  # This raises a better error if a name is wrong.
    cause = f"{kind} is made from one run of fairtrial, with its patches and tasks"
    raise FairtrialError(cause, "Name a run by its number or folder, or export csv or jsonl.")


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


def _write_run(
    kind: str, run: ExportedRun, draft: Path, path: Path
) -> tuple[list[CodedWarning], str]:
    """Write a folder, or its only file if `path` has that suffix. Return warnings and a command."""
    folder = draft.with_name(f"{draft.name}.all")
    folder.mkdir()
    warnings = _RUN_WRITERS[kind](run, folder)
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
        return warnings, f"harbor view {_quoted(path.parent)} --jobs"
    if kind == "inspect":
        return warnings, f"inspect view --log-dir {_quoted(first_file.parent)}"
    return warnings, _swebench_command(Path("swebench-instances"), first_file)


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


def _default_path(kind: str, source: Source) -> str:
    manifest = source.manifest
    name = f"{suite_name(manifest)}-run-{run_number(manifest.id)}" if manifest else "trials"
    if kind in _RUN_WRITERS:
        return f"jobs/{name}" if kind == "harbor-job" else f"{name}-{kind}"
    return name + _SUFFIXES[kind]


def _quoted(path: Path | str) -> str:
    """Return a path as a shell argument that cannot be taken for an option."""
    return shlex.quote(f"./{path}" if str(path).startswith("-") else str(path))


def _swebench_command(instances: Path, predictions: Path | str) -> str:
    return (
        "python -m swebench.harness.run_evaluation --dataset_name "
        f"{_quoted(instances / 'instances.jsonl')} --predictions_path {_quoted(predictions)} "
        f"--run_id {_quoted(Path(predictions).stem)}"
    )
