"""What holds for every toolchain: the user's own settings go on top."""

import dataclasses
import posixpath
from pathlib import Path

from fairtrial.environments.builder import Builder, BuildStep
from fairtrial.errors import BuildError
from fairtrial.files.trees import ChangedTree, Changes, File, is_inside, prefix_paths
from fairtrial.languages.installer import BuiltEnvironment, Checkout, EnvironmentRequest
from fairtrial.languages.registry import language_of
from fairtrial.records.base import digest
from fairtrial.records.task import Environment
from fairtrial.sandbox.base import PROJECT, SYSTEM_PATH, WORKSPACE, Mount
from fairtrial.sandbox.disk import OverlayDisk

# Set for agents and tests, which have no network. The set-up command has one.
OFFLINE = ("UV_OFFLINE", "npm_config_offline", "GOPROXY", "GOSUMDB")


def resolve_environment(
    builder: Builder, outline: Environment, request: EnvironmentRequest
) -> Environment:
    """`outline` holds what the config says of the runner."""
    found, settings = language_of(outline).installer.resolve(builder, request), request.settings
    served = {
        name: value for service in settings.services.values() for name, value in service.env.items()
    }
    return found.replace(
        **outline.model_dump(
            include={"command", "reports", "test_patterns", "files"}, exclude_defaults=True
        ),
        runner=outline.runner or found.runner,
        setup=settings.setup,
        build=settings.build or found.build,
        variables=found.variables | served | settings.env,
        mounts=settings.mounts,
        services=settings.services,
    )


def build_environment(
    builder: Builder, environment: Environment, base: Checkout, changes: Changes
) -> BuiltEnvironment:
    """`changes` are the reference's. Only its manifests are used, and no layer keeps them."""
    toolchain, reference = (
        language_of(environment.replace(runner="")),
        ChangedTree(base.tree, changes),
    )
    manifests = {
        path: file
        for path, file in changes.items()
        if toolchain.role(path, reference) == "manifest"
    }
    built = toolchain.installer.build(builder, environment, base, manifests)
    variables = dict(built.variables)
    for name, value in environment.variables.items():
        variables[name] = value.replace("$PATH", variables.get("PATH", SYSTEM_PATH))
    built = dataclasses.replace(
        built, variables=variables, mounts=[*built.mounts, *map(_mount, environment.mounts)]
    )
    if environment.files:
        built = _with_layer(built, _given(builder, environment.files))
    if not environment.setup:
        return built
    laid = prefix_paths(PROJECT, manifests)
    step = BuildStep(
        "the command under `tests.setup`",
        "\n".join(environment.setup),
        (
            "Correct `tests: {setup: COMMAND}` in fairtrial.yaml. A program outside /usr needs "
            "`tests: {mounts: [FOLDER]}`."
        ),
        layers=[base.layer, *built.layers],
        files=laid,
        variables={
            n: v for n, v in variables.items() if n not in OFFLINE or n in environment.variables
        },
        mounts=built.mounts,
        folder=posixpath.join(WORKSPACE, environment.path),
    )
    key = builder.key(
        built.key, base.commit, environment.replace(canary=True), sorted(manifests.items())
    )
    return _with_layer(built, builder.layer("projects", key, step, drop=list(laid)))


def _with_layer(built: BuiltEnvironment, layer: Path) -> BuiltEnvironment:
    return dataclasses.replace(
        built, key=digest(built.key, layer.name), layers=[*built.layers, layer]
    )


def _mount(name: str) -> Mount:
    if not (path := Path(name).expanduser()).is_absolute() or not path.exists():
        raise BuildError(
            f"{name} cannot be mounted",
            "Under `tests.mounts`, give the full path of a folder that exists.",
        )
    return Mount.in_place(path)


def _given(builder: Builder, files: dict[str, str]) -> Path:
    if outside := [path for path in files if not is_inside(path)]:
        raise BuildError(
            f"'{outside[0]}' is not a path in the workspace", "Correct the task's `files`."
        )
    laid = prefix_paths(PROJECT, {path: File(text.encode()) for path, text in files.items()})
    return builder.cache.entry(
        "projects", digest(files), lambda layer: OverlayDisk(layer, []).lay(laid)
    )
