"""Choose a Python for a change, and pin the packages that its base and its reference need."""

import contextlib
import dataclasses
import re
from collections.abc import Sequence
from datetime import timedelta

from fairtrial.environments.builder import Builder, StepFailed
from fairtrial.environments.provide import pins_of
from fairtrial.environments.runtimes import Runtime, version_numbers
from fairtrial.errors import BuildError
from fairtrial.languages.installer import MAX_SKIPPED_PACKAGES, EnvironmentRequest
from fairtrial.languages.python import interpreters, requirements, skipping
from fairtrial.languages.python.core import PythonRules
from fairtrial.languages.python.pins import compile_pins, is_local, uv_lock_pins
from fairtrial.languages.python.project import PythonProject, without_credentials
from fairtrial.languages.python.requirements import Requirements, requirement_name
from fairtrial.records.task import Environment

_INDEX_OPTION = re.compile(r"(-i|--(extra-)?index-url)\b")


def resolve_python(builder: Builder, request: EnvironmentRequest) -> Environment:
    """Return a change's environment. A package that cannot be found or built is left out."""
    settings = request.settings
    project = PythonProject(request.reference, request.path)
    if settings.python:
        python = interpreters.require_python(builder, settings.python)
    else:
        day = request.date.date()
        python = interpreters.choose_python(builder, project, day, request.tested_versions)
    skipped = list(dict.fromkeys([*settings.skip_packages, *request.skipped_before]))
    failures = 0
    while True:
        try:
            environment = _pin(builder, request, python, skipped)
            return _with_packages_of_base(builder, request, python, environment)
        except StepFailed as failure:
            failures += 1
            if failures > MAX_SKIPPED_PACKAGES:
                raise
            newer = skipping.needed_python(failure.log)
            name = skipping.failed_package(failure.log)
            can_skip_project = project.name not in ("", *skipped)
            if newer and version_numbers(newer) > python.numbers and not settings.python:
                python = interpreters.require_python(builder, newer)
            elif can_skip_project and skipping.own_build_lacks_a_module(failure.log):
                skipped.append(project.name)
            elif name and name not in (*skipped, project.name, *settings.packages):
                skipped.append(name)
            else:
                raise


def _pin(
    builder: Builder, request: EnvironmentRequest, python: Runtime, skipped: Sequence[str]
) -> Environment:
    project = PythonProject(request.reference, request.path)
    settings = request.settings
    locked = uv_lock_pins(builder, project, python, request.all_extras)
    if locked is None:
        needed = requirements.requirements_of(project, request.all_extras, skipped)
    else:
        needed = Requirements([pin for pin in locked if not is_local(pin)], lock="uv.lock")
    names = {requirement_name(line) for line in needed.lines} | {project.name}
    added = _added_packages(project, settings.packages, has_pytest="pytest" in names)
    if request.all_extras:
        of_ci = requirements.installed_by_ci(project.tree, request.install_commands)
        added += skipping.without(of_ci, [*names, *skipped])
    index_lines = list(filter(_INDEX_OPTION.match, needed.lines))
    index_urls = [without_credentials(re.sub(r"^\S+?[= ]+", "", line)) for line in index_lines]
    lines = [line for line in needed.lines if line not in index_lines]
    lines = skipping.without_urls_of(lines, settings.packages)
    needed.lines = skipping.without(lines, skipped) + added

    base_project = PythonProject(request.base.tree, request.path)
    needs_version = base_project.version_comes_from_tags or project.version_comes_from_tags
    uses_pytest = "pytest" in names or "pytest" in project.build_text
    # Packages from before an interpreter existed seldom work on it.
    as_of = max(request.date.date(), interpreters.supported_from(python)) + timedelta(days=1)
    environment = Environment(
        toolchain="python",
        runner=settings.runner or ("pytest" if uses_pytest else "unittest"),
        path=request.path,
        runtime=python.series,
        programs=pins_of(python),
        skipped_packages=tuple(skipped),
        origin=needed.lock or "date",
        as_of=as_of.isoformat(),
        version=request.version() if needs_version else None,
    ).replace(indexes=(*project.indexes, *index_urls))
    pins = skipping.without(locked or [], skipped)
    if locked is None or added:
        local_pins = [pin for pin in pins if is_local(pin)]
        pins = compile_pins(builder, request, environment, python, needed) + local_pins
    own_pin = f"-e {request.path or '.'}"
    return environment.replace(packages=tuple(pin for pin in pins if pin != own_pin))


def _with_packages_of_base(
    builder: Builder, request: EnvironmentRequest, python: Runtime, environment: Environment
) -> Environment:
    """Add the packages that the fix removes, since the agent starts with code that uses them."""
    roles = {PythonRules().role(path, request.reference, False) for path in request.changes}
    if "manifest" not in roles:
        return environment
    with contextlib.suppress(BuildError):  # Repairing the install may be what the fix is for.
        of_base = dataclasses.replace(request, changes={})
        pins = _pin(builder, of_base, python, environment.skipped_packages).packages
        present = set(map(requirement_name, environment.packages))
        removed = [pin for pin in pins if requirement_name(pin) not in {*present, ""}]
        return environment.replace(packages=(*environment.packages, *removed))
    return environment


def _added_packages(
    project: PythonProject, configured: Sequence[str], has_pytest: bool
) -> list[str]:
    """Return the packages to install beyond those that the project lists."""
    added = [*configured] if has_pytest else [*configured, "pytest"]
    if project.is_compiled:
        # Grading rebuilds with no network, so the build's own tools must be installed.
        added += project.build_requirements
        # Before 70.1, setuptools fetched this by itself when it was asked for a wheel.
        if "setuptools" in map(requirement_name, added):
            added.append("wheel")
    return added
