"""Write a verified bundle into a folder, as a project in which its run can be made again."""

import re
import shlex
import shutil
import stat
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairtrial.config.settings import CONFIG_NAME
from fairtrial.errors import FairtrialError
from fairtrial.files.json_access import Json
from fairtrial.files.redaction import REDACTED
from fairtrial.files.trees import PLAIN
from fairtrial.files.yaml import dump
from fairtrial.gateway.upstream import API_DEFAULTS
from fairtrial.git import GitError
from fairtrial.languages.registry import languages
from fairtrial.output.format import format_list
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.project import STATE_FOLDER
from fairtrial.records.arm import NO_INSTRUCTIONS
from fairtrial.records.base import digest
from fairtrial.records.manifest import REMOVED, ArmEntry, Manifest
from fairtrial.records.task import Task
from fairtrial.records.variables import FromEnv
from fairtrial.selection.patches import require_patches
from fairtrial.store.bundle import (
    ARM_FILES,
    Bundle,
    modes_by_hash,
    restore_histories,
)
from fairtrial.store.suite import Suite
from fairtrial.units import format_duration

_HEADING = "# Written by `fairtrial replay` from the run's manifest. Read it before `run`.\n"
_HASH_FILE = f"{STATE_FOLDER}/bundle.sha256"
GET_AGAIN = "Get the bundle again."


def unpack_once(bundle: Bundle, sha256: str, folder: Path) -> None:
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
        unpack(bundle, Path(draft))
        Path(draft, _HASH_FILE).write_text(sha256)
        # The hash moves last, so that it marks a complete folder.
        for path in sorted(Path(draft).iterdir(), key=lambda path: path.name == STATE_FOLDER):
            path.rename(folder / path.name)


def _may_stay(path: Path, bundle: Bundle) -> bool:
    """Return whether it is the bundle, or an empty file such as `> result.json` makes first."""
    if not path.is_file() or path.name == CONFIG_NAME:
        return False
    return not path.stat().st_size or path.samefile(bundle.path)


def unpack(bundle: Bundle, folder: Path) -> None:
    """Write a bundle's repository, run, suite, arms' files and config into a folder."""
    for run in bundle.run.with_confirmations():
        require_patches(run.manifest, "replayed")
    tasks = bundle.run.tasks()
    histories = bundle.index.histories
    try:
        restore_histories(histories, bundle.root, folder)
    except GitError as error:
        raise FairtrialError(error.cause, GET_AGAIN, bundle.path) from None
    shutil.copytree(bundle.run.root, folder / STATE_FOLDER / "runs" / bundle.run.manifest.id)
    (folder / STATE_FOLDER / ".gitignore").write_text("*\n")
    commits = {commit for h in histories if not h.submodule for commit in h.commits}
    for task in tasks:
        if task.facts.base not in commits:
            cause = f"it lacks the commit that task {task.id} starts from"
            raise FairtrialError(cause, GET_AGAIN, bundle.path)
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


def missing_for_rerun(bundle: Bundle) -> Iterator[CodedWarning]:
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
