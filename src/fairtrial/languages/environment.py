"""Resolve and build an environment in any language, with the user's own settings on top."""

import dataclasses
import posixpath
import re
from collections.abc import Mapping
from pathlib import Path

from fairtrial.config.settings import TestSettings
from fairtrial.environments.builder import Builder, BuildStep, StepExecutor, StepFailed
from fairtrial.environments.connections import from_env_files, with_accounts, with_accounts_of
from fairtrial.environments.env_files import read_env_files
from fairtrial.environments.servers import SERVERS, install_server, usual_variables, with_command
from fairtrial.errors import BuildError
from fairtrial.files.sandbox_paths import PROJECT, WORKSPACE
from fairtrial.files.text import with_home_expanded
from fairtrial.files.trees import ChangedTree, Changes, File, is_inside, prefix_paths
from fairtrial.languages.installer import (
    MAX_SKIPPED_PACKAGES,
    BuiltEnvironment,
    Checkout,
    EnvironmentRequest,
)
from fairtrial.languages.registry import language_of, languages
from fairtrial.records.base import digest
from fairtrial.records.service import Service
from fairtrial.records.task import Environment
from fairtrial.records.variables import read_values, redactor_for
from fairtrial.sandbox.base import SYSTEM_PATH, Mount
from fairtrial.sandbox.container.tool import Image
from fairtrial.sandbox.disk import OverlayDisk


def offline_variables() -> set[str]:
    """Return the variables that keep any language's package manager off the network."""
    installers = [language.installer for language in languages().values()]
    return {name for installer in installers for name in installer.offline_variables}


def resolve_environment(
    builder: Builder, template: Environment, request: EnvironmentRequest
) -> Environment:
    """Pin a change's environment.

    The template holds the config's choice of runner, and what was learned from the repository.
    """
    pinned = language_of(template).installer.resolve(builder, request)
    settings = request.settings
    services = _all_services(template.services, settings.services)
    written = {name: value for name, value in settings.env.items() if isinstance(value, str)}
    services = {name: with_accounts(service, written) for name, service in services.items()}
    learned_variables: dict[str, str] = {}
    variables = dict(pinned.variables)
    for name, service in settings.services.items():
        variables |= service.env
        if service.server and "env" not in service.model_fields_set:
            learned_variables |= usual_variables(services[name])
    in_files = read_env_files(request.reference, template.env_files)
    guessed = pinned.learned_variables | learned_variables
    guessed = {name: value for name, value in guessed.items() if name not in in_files}
    servers = [install_server(builder, service) for service in services.values() if service.server]
    downloads = [server.download.pin for server in servers if server.download]
    return pinned.replace(
        runner=template.runner or pinned.runner,
        command=template.command or pinned.command,
        reports=template.reports or pinned.reports,
        test_patterns=template.test_patterns or pinned.test_patterns,
        files=template.files or pinned.files,
        programs=tuple(dict.fromkeys([*pinned.programs, *downloads])),
        setup=settings.setup,
        build=settings.build or pinned.build,
        prepare=tuple(dict.fromkeys([*settings.prepare, *template.prepare])),
        variables=variables | settings.env,
        learned_variables=guessed | template.learned_variables,
        env_files=template.env_files,
        mounts=settings.mounts,
        services=services,
    )


def _all_services(
    learned: Mapping[str, Service], configured: Mapping[str, Service]
) -> dict[str, Service]:
    """Return the user's services and the learned ones. Of two for one server, the user's stays."""
    services = dict(configured)
    for name, service in learned.items():
        same = [key for key, own in configured.items() if service.server in _servers_of(key, own)]
        if not same:
            services.setdefault(name, service)
        elif (own := configured[same[0]]).server:
            services[same[0]] = with_accounts_of(own, service).replace(
                version=own.version or service.version, port=own.port or service.port
            )
    return services


def _servers_of(name: str, service: Service) -> list[str]:
    """Return the servers that a service of the user's seems to start."""
    if service.server:
        return [service.server]
    text = f"{name} {service.command}"
    return [key for key, server in SERVERS.items() if re.search(server.words, text, re.I)]


def build_what_installs(
    builder: Builder, environment: Environment, request: EnvironmentRequest
) -> tuple[Environment, BuiltEnvironment]:
    """Build an environment, doing without packages that fail to install. Return what was built."""
    installer = language_of(environment).installer
    failures = 0
    while True:
        try:
            return environment, build_environment(
                builder, environment, request.base, request.changes
            )
        except StepFailed as failure:
            failures += 1
            smaller = installer.after_failure(environment, request, failure.log)
            if smaller is None or failures > MAX_SKIPPED_PACKAGES:
                raise
            environment = smaller


def build_environment(
    builder: Builder, environment: Environment, base: Checkout, changes: Changes
) -> BuiltEnvironment:
    """Build an environment in the sandbox, with the task's extra files."""
    files_layer = _files_layer(builder, environment.files) if environment.files else None
    return install_environment(builder, environment, base, changes, files_layer)


def install_environment(
    executor: StepExecutor,
    environment: Environment,
    base: Checkout,
    changes: Changes,
    files_layer: Path | None = None,
) -> BuiltEnvironment:
    """Carry out the installer's steps, then `tests.setup`.

    Of the reference's changes only the manifests are used, and no layer keeps them.
    """
    language = language_of(environment.replace(runner=""))
    reference = ChangedTree(base.tree, changes)
    manifests = {
        path: file for path, file in changes.items() if language.role(path, reference) == "manifest"
    }
    built = language.installer.build(executor, environment, base, manifests)
    _, services = from_env_files(environment, reference)
    built = _with_services(executor, built, environment.replace(services=services))
    variables = environment.learned_variables | dict(built.variables)
    for name, value in read_values(environment.variables).items():
        variables[name] = value.replace("$PATH", variables.get("PATH", SYSTEM_PATH))
    mounts = [*built.mounts, *map(_user_mount, environment.mounts)]
    built = dataclasses.replace(built, variables=variables, mounts=mounts)
    if files_layer:
        built = _with_layer(built, files_layer)
    if not environment.setup:
        return built
    unset = offline_variables() - environment.variables.keys()
    manifest_files = prefix_paths(PROJECT, manifests)
    step = BuildStep(
        "the command under `tests.setup`",
        "\n".join(environment.setup),
        "Correct `tests: {setup: COMMAND}` in fairtrial.yaml. A program outside /usr needs "
        "`tests: {mounts: [FOLDER]}`.",
        layers=[base.layer, *built.layers],
        files=manifest_files,
        variables={name: value for name, value in variables.items() if name not in unset},
        mounts=mounts,
        folder=posixpath.join(WORKSPACE, environment.path),
        drop=list(manifest_files),
        redactor=redactor_for(environment.variables),
    )
    inputs = (built.key, base.commit, environment.replace(canary=True), sorted(manifests.items()))
    return _with_layer(built, executor.layer("projects", executor.key(*inputs), step))


def _with_services(
    executor: StepExecutor, built: BuiltEnvironment, environment: Environment
) -> BuiltEnvironment:
    """Install the services' servers. Their clients, such as psql, go at the end of the path."""
    services = dict(environment.services)
    mounts = list(built.mounts)
    variables = dict(built.variables)
    for name, service in environment.services.items():
        if service.server:
            server = install_server(executor, service, environment.programs)
            services[name] = with_command(name, service, server.programs)
            variables["PATH"] = f"{variables.get('PATH', SYSTEM_PATH)}:{server.programs}"
            mounts += [server.download.mount] if server.download else []
    return dataclasses.replace(built, services=services, mounts=mounts, variables=variables)


def _with_layer(built: BuiltEnvironment, layer: Path) -> BuiltEnvironment:
    key = digest(built.key, layer.name)
    return dataclasses.replace(built, key=key, layers=[*built.layers, layer])


def _user_mount(name: str) -> Mount:
    path = with_home_expanded(name)
    if not path.is_absolute() or not path.exists():
        advice = "Under `tests.mounts`, give the full path of a folder that exists."
        raise BuildError(f"{name} cannot be mounted", advice)
    return Mount.in_place(path)


def _files_layer(builder: Builder, texts: dict[str, str]) -> Path:
    for path in texts:
        if not is_inside(path):
            cause = f"'{path}' is not a path in the workspace"
            raise BuildError(cause, "Correct the task's `files`.")
    files = prefix_paths(PROJECT, {path: File(text.encode()) for path, text in texts.items()})
    return builder.cache.entry(
        "projects", digest(texts), lambda layer: OverlayDisk(layer, []).write_files(files)
    )


def default_image(root: Path, settings: TestSettings) -> Image:
    """Return an image with every runtime that the project at `root` and the agents need.

    Each language adds its lines in the registry's order, so the first supplies the FROM line.
    """
    lines: list[str] = []
    for language in languages().values():
        key = language.installer.version_key
        version = getattr(settings, key, None) if key else None
        lines += language.installer.default_image_lines(root, version)
    return Image(recipe="\n".join(lines) + "\n")
