"""Turn a verified bundle into a project: a repository, a suite, the run and a config."""

import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from fairtrial.config.settings import CONFIG_NAME
from fairtrial.files.json_access import Json
from fairtrial.files.yaml import dump
from fairtrial.gateway.upstream import USUAL
from fairtrial.output.format import format_list
from fairtrial.project import STATE
from fairtrial.records.base import digest
from fairtrial.records.manifest import ArmEntry, Manifest
from fairtrial.records.task import Task
from fairtrial.store.bundle import ARM_FILES, Bundle
from fairtrial.store.bundle.commits import restore_histories
from fairtrial.store.bundle.run import HIDDEN, file_hashes
from fairtrial.store.suite import Suite

_HEADING = "# Written by `fairtrial replay` from the run's manifest. Read it before `run`.\n"


def unpack(bundle: Bundle, tasks: Sequence[Task], folder: Path) -> None:
    manifest, state = bundle.run.manifest, folder / STATE
    restore_histories(bundle.index.histories, bundle.root, folder)
    shutil.copytree(bundle.run.root, state / "runs" / manifest.id)
    (state / ".gitignore").write_text("*\n")
    for task in tasks:
        Suite(state / "suite").add(task)
    for path in bundle.root.glob(f"{ARM_FILES}/*"):
        (folder / ARM_FILES).mkdir(exist_ok=True)
        copy = Path(shutil.copyfile(path, folder / ARM_FILES / path.name))
        copy.chmod(file_hashes(path.read_bytes()).get(path.name, 0o644) & 0o777)
    (folder / CONFIG_NAME).write_text(_HEADING + dump(_config(manifest, tasks)), "utf-8")


def _config(manifest: Manifest, tasks: Sequence[Task]) -> Json:
    """No provider and no sandbox: a bundle must not choose where keys go, or the isolation."""
    contract, grader = manifest.contract, manifest.last_grader
    tests: Json = {
        # These choose the default image, where trials run in containers.
        found.toolchain: found.runtime
        for found in (task.facts.environment for task in tasks)
        if found.toolchain in ("python", "node", "go")
        and re.fullmatch(r"\d+\.\d+(\.\d+)?", found.runtime or "")
    }
    tests["envelope"] = grader.grading_envelope.model_dump(mode="json")
    if grader.regression_scope is not None:
        tests["regression_scope"] = list(grader.regression_scope)
    config = {
        "arms": {name: _arm(entry) for name, entry in manifest.arms.items()},
        "trials": contract.trials,
        "seed": contract.seed,
        "tests": tests,
        "weights": manifest.suite.weights or None,
        "gate": contract.bar and contract.bar.model_dump(mode="json", exclude_defaults=True),
        "stop_early": contract.stop_early or None,
    }
    return {key: value for key, value in config.items() if value is not None}


def _arm(entry: ArmEntry) -> Json:
    arm = entry.settings
    own = arm.replace(
        version=entry.harness_version,
        files={target: _file(entry, target) for target in arm.files},
        env={name: value for name, value in arm.env.items() if value != HIDDEN},
    )
    return own.model_dump(mode="json", exclude_defaults=True)


def _file(entry: ArmEntry, target: str) -> str:
    name = entry.contents.get(target, "")
    return f"{ARM_FILES}/{name if name.isalnum() else digest(target)[:12]}"


def still_needed(bundle: Bundle) -> Iterator[str]:
    """What each arm takes from this machine when it is run again."""
    for name, entry in bundle.run.manifest.arms.items():
        arm = entry.settings
        needs = [
            *(f"{path} to mount" for path in arm.mounts),
            *(f"a value for {variable}" for variable, v in arm.env.items() if v == HIDDEN),
            *(f"its {t}" for t in arm.files if not (bundle.root / _file(entry, t)).is_file()),
        ]
        if arm.provider and arm.provider not in USUAL:
            needs.append(f"a provider called {arm.provider}")
        if arm.login:
            needs.append(f"a login in {arm.login.file or arm.login.token_env}")
        if needs:
            yield f"To run again, arm {name} needs {format_list(needs)}. See {CONFIG_NAME}."
