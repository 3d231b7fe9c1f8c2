"""Pin a Python project's packages, from uv.lock or else by resolving them as of its date."""

import functools
import posixpath
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from uv import find_uv_bin

from fairtrial.environments.builder import Builder, BuildStep
from fairtrial.environments.runtimes import Runtime
from fairtrial.files.sandbox_paths import HOME, PROJECT, WORKSPACE
from fairtrial.files.trees import Changes, in_folder, prefix_paths, read_text
from fairtrial.languages import installer
from fairtrial.languages.installer import EnvironmentRequest
from fairtrial.languages.python import requirements, uv
from fairtrial.languages.python.build_settings import (
    ADVICE,
    REQUIRED_UV,
    TOUCH_BUILD_FILES,
    build_variables,
    without_required_uv,
)
from fairtrial.languages.python.project import PythonProject
from fairtrial.languages.python.requirements import Requirements
from fairtrial.languages.python.uv import UV
from fairtrial.records.base import digest
from fairtrial.records.task import Environment

_LOCAL_PATH = re.compile(r"(?:-e )?(?:[\w.-]+ @ )?(?:file://)?(\.\.?(?:/\S*)?|/\S+)(?:\s|$)")
_UNUSABLE_LOCK = b"#unusable"


def is_local(pin: str) -> bool:
    """Return whether a pin names a folder of the repository."""
    return pin.startswith("-e ")


def _parse_pins(text: str, folder: str) -> list[str]:
    """Return uv's output as pins. A folder of the repository is an editable path from its root."""
    pins = []
    for line in map(str.strip, text.splitlines()):
        local = _LOCAL_PATH.match(line)
        if local and not local[1].endswith((".whl", ".gz", ".zip")):
            without_extras = re.sub(r"\[.*\]$", "", local[1])
            path = re.sub(f"^/.*?/{PROJECT}(/|$)", "./", posixpath.join(folder, without_extras))
            pins.append(f"-e {posixpath.normpath(path)}")
        elif line and not line.startswith("#"):
            pins.append(line)
    return pins


def uv_lock_pins(
    builder: Builder, project: PythonProject, python: Runtime, all_extras: bool
) -> list[str] | None:
    """Return the pins that tests need from uv.lock, or None if there is no usable one."""
    tree = project.tree
    folder = installer.nearest_folder(tree, project.folder, "uv.lock")
    if folder is None:
        return None
    lock = read_text(tree, in_folder(folder, "uv.lock"))
    paths = {in_folder(folder, "pyproject.toml"), in_folder(project.folder, "pyproject.toml")}
    manifests = {posixpath.relpath(path, folder or "."): read_text(tree, path) for path in paths}
    groups = set(project.table("dependency-groups"))
    if "dev-dependencies" in project.table("tool", "uv"):
        groups.add("dev")
    extras = project.table("project", "optional-dependencies")
    chosen = requirements.groups_for_tests({*groups, *extras}, all_extras)
    options = [f"--group={name}" for name in chosen if name in groups]
    options += [f"--extra={name}" for name in chosen if name in extras]
    if project.folder != folder:
        options.append(f"--package={project.name}")
    elif project.table("tool", "uv", "workspace"):
        options.append("--all-packages")
    export = functools.partial(_export_lock, {"uv.lock": lock, **manifests}, python, options)
    key = digest(lock, manifests, options, python.series)
    exported = builder.cache.get_or_compute("resolutions", key, export)
    return None if exported == _UNUSABLE_LOCK else _parse_pins(exported.decode(), folder)


def _export_lock(files: dict[str, str], python: Runtime, options: Sequence[str]) -> bytes:
    """Run `uv export` outside the sandbox: with --frozen it runs no code and needs no network."""
    with tempfile.TemporaryDirectory() as folder:
        for path, text in files.items():
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_text(REQUIRED_UV.sub("", text), encoding="utf-8")
        export = "export -q --frozen --offline --no-cache --no-config --no-hashes --no-header"
        export += " --no-annotate --no-default-groups --no-python-downloads -o pins.txt"
        here = python.download.folder / "bin/python3" if python.download else python.program
        program = str(here if here.exists() else sys.executable)
        command = [find_uv_bin(), *export.split(), "--python", program, *options]
        if subprocess.run(command, cwd=folder, env={}, capture_output=True).returncode:
            return _UNUSABLE_LOCK
        return Path(folder, "pins.txt").read_bytes() + b"\n"


def compile_pins(
    builder: Builder,
    request: EnvironmentRequest,
    environment: Environment,
    python: Runtime,
    needed: Requirements,
) -> list[str]:
    """Resolve requirements in the reference's tree. Only the list of versions leaves this step."""
    project = PythonProject(request.reference, request.path)
    skipped = environment.skipped_packages
    changes = {**request.changes, **without_required_uv(request.reference)}
    files: Changes = prefix_paths(PROJECT, changes) | {
        "wanted.in": uv.lines_file(needed.lines),
        "locked.txt": uv.lines_file(needed.constraints),
        # A marker that is never true takes a package out, whichever other package asks for it.
        "skipped.txt": uv.lines_file(f"{name}; os_name == 'none'" for name in skipped),
    }
    command = (
        f"{UV} pip compile -q --no-header --no-annotate -p {shlex.quote(str(python.program))} "
        f"-o {HOME}/pins.txt - <{HOME}/wanted.in -c {HOME}/locked.txt"
    )
    if skipped:
        command += f" --override {HOME}/skipped.txt"
    # A private index may not know upload dates, so the date is the first thing given up.
    script = f"{TOUCH_BUILD_FILES}\n{command} --exclude-newer {environment.as_of} || {command}"
    step = BuildStep(
        "resolving the project's packages",
        script,
        ADVICE,
        layers=[request.base.layer],
        files=files,
        variables=build_variables(environment),
        mounts=builder.mounts(python, uv.uv_tool(python)),
        folder=posixpath.join(WORKSPACE, request.path),
    )
    reads_other_files = re.search(r"requirements|dynamic", project.build_text)
    inputs = [
        read_text(project.tree, path)
        for path in project.tree.paths
        if path.endswith("pyproject.toml") or (reads_other_files and "requirements" in path)
    ]
    key = builder.key(
        python.series,
        script,
        project.build_text,
        inputs,
        vars(needed),
        environment.indexes,
        *skipped,
    )
    return _parse_pins(builder.output(key, step, "pins.txt"), request.path)
