"""Verify a bundle, unpack it as a project, and grade its patches again."""

import dataclasses
import functools
import re
import shlex
import shutil
import stat
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairtrial.config.settings import CONFIG_NAME
from fairtrial.errors import FairtrialError
from fairtrial.files.json_access import Json
from fairtrial.files.redaction import REDACTED
from fairtrial.files.trees import PLAIN
from fairtrial.files.yaml import dump
from fairtrial.gateway.upstream import API_DEFAULTS
from fairtrial.git import GitError, apply_patch
from fairtrial.grading.grader import GRADER_VERSION
from fairtrial.languages.registry import languages
from fairtrial.output.blocks import Block, Paragraph, TableBlock, Verbatim, next_step
from fairtrial.output.format import format_list, plural
from fairtrial.output.json import json_keys
from fairtrial.output.progress import Progress
from fairtrial.output.warnings import CodedWarning, HasWarnings, WarningCode, warning_blocks
from fairtrial.project import STATE_FOLDER, Project
from fairtrial.records.arm import NO_INSTRUCTIONS
from fairtrial.records.attempt import Attempt, Grade, Grading
from fairtrial.records.base import digest
from fairtrial.records.manifest import REMOVED, ArmEntry, Manifest
from fairtrial.records.task import Task
from fairtrial.records.variables import FromEnv
from fairtrial.running.context import TrialContext
from fairtrial.running.local_context import open_context
from fairtrial.running.proof import prove_tasks
from fairtrial.running.spec import TrialSettings
from fairtrial.sandbox.parallel import for_each
from fairtrial.selection.fairness import is_unfair
from fairtrial.selection.patches import require_patches
from fairtrial.store.bundle import (
    ARM_FILES,
    Bundle,
    modes_by_hash,
    open_bundle,
    restore_histories,
    sha256_of,
    with_confirmations,
)
from fairtrial.store.runs import Run
from fairtrial.store.suite import Suite
from fairtrial.units import format_duration

_HEADING = "# Written by `fairtrial replay` from the run's manifest. Read it before `run`.\n"
_HASH_FILE = f"{STATE_FOLDER}/bundle.sha256"
_GET_AGAIN = "Get the bundle again."
_MAX_ROWS = 20
_MAX_CAUSES = 5


@json_keys("run arm task trial stored fresh detail")
@dataclass(frozen=True)
class RegradedTrial:
    """A trial's stored grade, and the fresh one that it got on this machine."""

    run: str
    arm: str
    task: str
    trial: int
    stored: Grade | None
    fresh: Grade
    detail: str


@json_keys(
    "run sha256 files tasks agreed differences ungraded warnings warning_codes run_again",
    warnings="warning_texts",
)
@dataclass(frozen=True)
class ReplayResult(HasWarnings):
    """A verified bundle, and how its fresh grades compare with the stored ones.

    `agreed` is None if it was only verified. The `ungraded` could not be graded on this machine.
    """

    run: str
    sha256: str
    files: int
    tasks: int
    agreed: int | None = None
    differences: Sequence[RegradedTrial] = ()
    ungraded: Sequence[RegradedTrial] = ()
    warnings: Sequence[CodedWarning] = ()
    run_again: str | None = None


def verify(path: Path) -> ReplayResult:
    """Check a bundle's hashes and commits. Nothing is left behind, and none of its code is run."""
    with open_bundle(path) as bundle, tempfile.TemporaryDirectory(prefix="fairtrial-") as scratch:
        _unpack(bundle, Path(scratch))
        return _summary(bundle)


def replay(
    project: Project,
    path: Path,
    sandbox: str | None = None,
    jobs: int | None = None,
    allow_mounts: bool = False,
    progress: Progress | None = None,
) -> ReplayResult:
    """Unpack and regrade a bundle, in a folder that is empty or has replayed this bundle before."""
    progress = progress or Progress()
    trials: list[RegradedTrial] = []
    with open_bundle(path) as bundle:
        summary = _summary(bundle)
        _refuse_own_variables(bundle.run)
        if not allow_mounts:
            _refuse_mounts(bundle.run)
        _unpack_once(bundle, summary.sha256, project.folder)
        # The verified copy is graded, whatever has since been done in the folder.
        with project.lock("run"), open_context(project, sandbox, progress) as context:
            for run in with_confirmations(bundle.run):
                trials += _regrade(context, run, jobs, progress)
        warnings = list(_missing_for_rerun(bundle))
        version = bundle.run.manifest.last_grader.grader
        command = _rerun_command(bundle.run)
    if version != GRADER_VERSION:
        text = f"The run had grader {version}, and this fairtrial has {GRADER_VERSION}."
        warnings.append(CodedWarning(WarningCode.GRADER_DIFFERS, text))
    changed = [trial for trial in trials if trial.fresh != trial.stored]
    return dataclasses.replace(
        summary,
        agreed=len(trials) - len(changed),
        differences=[trial for trial in changed if trial.fresh != "grader_error"],
        ungraded=[trial for trial in changed if trial.fresh == "grader_error"],
        warnings=warnings,
        run_again=command,
    )


def replay_blocks(result: ReplayResult, bundle: Path) -> Iterator[Block]:
    """Yield a bundle's hash, and how its grades here compare with the stored ones."""
    contents = f"{plural(result.files, 'file')} and {plural(result.tasks, 'task')}"
    yield Paragraph(f"Run {result.run}: {contents} match their hashes.")
    yield Verbatim(f"SHA-256 {result.sha256}")
    if result.agreed is None:
        command = shlex.join(["fairtrial", "replay", str(bundle.resolve())])
        yield Verbatim(f"Next, in an empty folder: {command}")
        return
    unconfirmed = [*result.differences, *result.ungraded]
    total = result.agreed + len(unconfirmed)
    summary = f"The grades agree for {result.agreed:,} of {plural(total, 'trial')}"
    if result.differences:
        summary += f"; {len(result.differences):,} came out differently"
    if result.ungraded:
        summary += f"; {len(result.ungraded):,} could not be checked here"
    yield Paragraph(f"{summary}.", "strong")
    rows = [[t.arm, t.task, str(t.trial), t.stored or "", t.fresh] for t in unconfirmed]
    if rows:
        yield TableBlock(["arm", "task", "trial", "stored", "here"], rows[:_MAX_ROWS], "llrll")
    if len(rows) > _MAX_ROWS:
        yield Paragraph("`--json` lists them all.", "quiet")
    causes = {trial.task: f"{trial.task}: {trial.detail}" for trial in result.ungraded}
    for cause in list(causes.values())[:_MAX_CAUSES]:
        yield Paragraph(cause, "warning")
    yield from warning_blocks(result.warnings)
    yield next_step(f"`fairtrial report`, or `{result.run_again}` to run the agents again")


def _summary(bundle: Bundle) -> ReplayResult:
    manifest = bundle.run.manifest
    sha256 = sha256_of(bundle.path)
    return ReplayResult(manifest.id, sha256, len(bundle.index.files), len(manifest.task_names))


def _refuse_mounts(run: Run) -> None:
    """Refuse tasks that mount folders: builds have the network, and could send their files away."""
    tasks = [task for stored in with_confirmations(run) for task in stored.tasks()]
    if mounts := sorted({path for task in tasks for path in task.facts.environment.mounts}):
        folders = format_list(mounts, len(mounts))
        cause = f"this bundle's tasks ask to read {folders} on this machine"
        raise FairtrialError(cause, "If you trust it with that, pass `--allow-mounts`.")


def _refuse_own_variables(run: Run) -> None:
    """Refuse tasks that read this user's variables, which no bundle that we write does."""
    for task in (task for stored in with_confirmations(run) for task in stored.tasks()):
        for value in task.facts.environment.variables.values():
            if isinstance(value, FromEnv):
                cause = f"task {task.id} of this bundle asks to read your {value.from_env}"
                raise FairtrialError(cause, _GET_AGAIN)


def _rerun_command(run: Run) -> str:
    tasks = run.tasks()
    held_out = " --held-out" if any(task.facts.held_out for task in tasks) else ""
    flagged = " --include-flagged" if any(map(is_unfair, tasks)) else ""
    return f"fairtrial run --new{held_out}{flagged}"


def _regrade(
    context: TrialContext, run: Run, jobs: int | None, progress: Progress
) -> list[RegradedTrial]:
    """Grade each distinct patch of a run once, with the run's last grading settings."""
    manifest = run.manifest
    tasks = {task.id: task for task in run.tasks()}
    last = manifest.last_grader
    settings = TrialSettings(
        manifest.contract.seed,
        last.grading_envelope,
        last.regression_scope,
        regression_time=last.regression_time,
    )
    problems = prove_tasks(context, list(tasks.values()), settings, jobs, progress)
    # An empty patch that claims a pass is a finding, like any other grade that was not earned.
    patch_of = functools.partial(run.patch, allow_emptied=True)
    by_patch: dict[tuple[str, str], list[Attempt]] = defaultdict(list)
    for attempt in (history.counted for history in run.histories()):
        if attempt and attempt.grading:
            by_patch[attempt.task, digest(patch_of(attempt))].append(attempt)
    trials: list[RegradedTrial] = []

    def grade(attempts: list[Attempt]) -> Grading:
        task = tasks[attempts[0].task]
        if problem := problems.get(task.id):
            return Grading(grade="grader_error", detail=problem.cause)
        grader = context.grader(task, settings)
        try:
            changes = apply_patch(grader.test_runner.base.tree, patch_of(attempts[0]))
        except GitError as error:
            return Grading(grade="grader_error", detail=f"its patch does not apply: {error.cause}")
        return grader.grade(changes, use_cache=False)

    def record(attempts: list[Attempt], fresh: Grading) -> None:
        for old in attempts:
            trial = RegradedTrial(manifest.id, *old.key, old.grade, fresh.grade, fresh.detail)
            trials.append(trial)
        progress.step()

    progress.stage("Grading distinct patches", len(by_patch))
    for_each(context.sandbox, jobs, by_patch.values(), grade, record)
    return sorted(trials, key=lambda trial: (trial.arm, trial.task, trial.trial))


def _unpack_once(bundle: Bundle, sha256: str, folder: Path) -> None:
    """Unpack a bundle into an empty folder, unless that folder holds it already."""
    hash_file = folder / _HASH_FILE
    if hash_file.is_file() and hash_file.read_text() == sha256:
        return
    if others := sorted(path.name for path in folder.iterdir() if not _may_stay(path, bundle)):
        archive = shlex.quote(str(bundle.path.resolve()))
        names = format_list(others, 3)
        cause = f"a bundle is replayed in an empty folder, and this one holds {names}"
        raise FairtrialError(cause, f"mkdir replay && cd replay && fairtrial replay {archive}")
    with tempfile.TemporaryDirectory(suffix=".part", prefix=".", dir=folder) as draft:
        _unpack(bundle, Path(draft))
        Path(draft, _HASH_FILE).write_text(sha256)
        # The hash moves last, so that it marks a complete folder.
        for path in sorted(Path(draft).iterdir(), key=lambda path: path.name == STATE_FOLDER):
            path.rename(folder / path.name)


def _may_stay(path: Path, bundle: Bundle) -> bool:
    """Return whether it is the bundle, or an empty file such as `> result.json` makes first."""
    if not path.is_file() or path.name == CONFIG_NAME:
        return False
    return not path.stat().st_size or path.samefile(bundle.path)


def _unpack(bundle: Bundle, folder: Path) -> None:
    """Write a bundle's repository, run, suite, arms' files and config into a folder."""
    for run in with_confirmations(bundle.run):
        require_patches(run.manifest, "replayed")
    tasks = bundle.run.tasks()
    histories = bundle.index.histories
    try:
        restore_histories(histories, bundle.root, folder)
    except GitError as error:
        raise FairtrialError(error.cause, _GET_AGAIN, bundle.path) from None
    shutil.copytree(bundle.run.root, folder / STATE_FOLDER / "runs" / bundle.run.manifest.id)
    (folder / STATE_FOLDER / ".gitignore").write_text("*\n")
    commits = {commit for h in histories if not h.submodule for commit in h.commits}
    for task in tasks:
        if task.facts.base not in commits:
            cause = f"it lacks the commit that task {task.id} starts from"
            raise FairtrialError(cause, _GET_AGAIN, bundle.path)
        Suite(folder / STATE_FOLDER / "suite").add(task)
    for path in bundle.root.glob(f"{ARM_FILES}/*"):
        (folder / ARM_FILES).mkdir(exist_ok=True)
        copy = shutil.copyfile(path, folder / ARM_FILES / path.name)
        copy.chmod(stat.S_IMODE(modes_by_hash(path.read_bytes()).get(path.name, PLAIN)))
    (folder / CONFIG_NAME).write_text(_HEADING + dump(_config(bundle.run.manifest, tasks)), "utf-8")


def _config(manifest: Manifest, tasks: Sequence[Task]) -> Json:
    """Return the run's config, without providers or a sandbox, which a bundle must not choose."""
    design = manifest.contract
    grader = manifest.last_grader
    tests: Json = {}
    # A language's version chooses the default image, where trials run in containers.
    for environment in (task.facts.environment for task in tasks):
        is_version = re.fullmatch(r"\d+\.\d+(\.\d+)?", environment.runtime or "")
        language = languages().get(environment.toolchain)
        if is_version and language and language.installer.version_key:
            tests[language.installer.version_key] = environment.runtime
    tests["envelope"] = grader.grading_envelope.model_dump(mode="json")
    if grader.regression_scope is not None:
        tests["regression_scope"] = list(grader.regression_scope)
    if grader.regression_time is not None:
        tests["regression_time"] = format_duration(grader.regression_time)
    config = {
        "arms": {name: _arm_config(entry) for name, entry in manifest.arms.items()},
        "trials": design.trials,
        "seed": design.seed,
        "tests": tests,
        "weights": manifest.suite.weights or None,
        "gate": design.bar.model_dump(mode="json", exclude_defaults=True) if design.bar else None,
        "lint": None if manifest.suite.lint is None else list(manifest.suite.lint),
        "stop_early": design.stopping_rule or design.stop_early or None,
    }
    return {key: value for key, value in config.items() if value is not None}


def _arm_config(entry: ArmEntry) -> Json:
    arm = entry.settings.replace(
        version=entry.harness_version,
        # The bundle has no later commits, so the instructions come as files.
        instructions=entry.settings.instructions and NO_INSTRUCTIONS,
        omit_section=None,
        files={
            target: None if content == REMOVED else _arm_file(entry, target)
            for target, content in entry.brought_files.items()
        },
        env={
            name: value for name, value in entry.settings.env.items() if REDACTED not in str(value)
        },
    )
    return arm.model_dump(mode="json", exclude_defaults=True)


def _arm_file(entry: ArmEntry, target: str) -> str:
    """Return where an arm's file is kept. It is named by its hash, if that is safe as a name."""
    name = entry.contents.get(target, "")
    return f"{ARM_FILES}/{name if name.isalnum() else digest(target)[:12]}"


def _missing_for_rerun(bundle: Bundle) -> Iterator[CodedWarning]:
    """Yield a warning for each arm that needs something from this machine to run again."""
    for name, entry in bundle.run.manifest.arms.items():
        arm = entry.settings
        needs = [f"{path} to mount" for path in arm.mounts]
        variables = arm.all_variables
        needs += [
            f"a value for {key}" for key, value in variables.items() if REDACTED in str(value)
        ]
        needs += [
            f"your {each.from_env}" for each in variables.values() if isinstance(each, FromEnv)
        ]
        if REDACTED in " ".join([arm.command or "", *arm.args]):
            needs.append(f"a secret in place of {REDACTED}")
        for target, content in entry.brought_files.items():
            if content != REMOVED and not (bundle.root / _arm_file(entry, target)).is_file():
                needs.append(f"its {target}")
        if arm.provider and arm.provider not in API_DEFAULTS:
            needs.append(f"a provider called {arm.provider}")
        if arm.login:
            needs.append(f"a login in {arm.login.file or arm.login.token_env}")
        if needs:
            text = f"To run again, arm {name} needs {format_list(needs)}. See {CONFIG_NAME}."
            yield CodedWarning(WarningCode.NOT_EXPORTED, text)
