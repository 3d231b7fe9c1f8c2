"""What holds for every toolchain: the user's variables and set-up commands go on top."""

from __future__ import annotations

import dataclasses
import posixpath

from fairtrial.records.task import Environment
from fairtrial.sandbox.base import WORKSPACE
from fairtrial.toolchains.base import Built, Checkout, Request
from fairtrial.toolchains.builder import Builder, Step
from fairtrial.toolchains.registry import toolchain_named


def resolve_environment(builder: Builder, toolchain: str, request: Request) -> Environment:
    found = toolchain_named(toolchain).resolve(builder, request)
    settings = request.settings
    return found.replace(setup=settings.setup, variables=found.variables | settings.env)


def build_environment(builder: Builder, environment: Environment, base: Checkout) -> Built:
    built = toolchain_named(environment.toolchain).build(builder, environment, base)
    variables = {**built.variables, **environment.variables}
    if not environment.setup:
        return dataclasses.replace(built, variables=variables)
    step = Step(
        "the command under `tests.setup`",
        "\n".join(environment.setup),
        "Correct `tests: {setup: COMMAND}` in fairtrial.yaml.",
        layers=[base.layer, *built.layers],
        variables={name: value for name, value in variables.items() if name != "UV_OFFLINE"},
        mounts=built.mounts,
        folder=posixpath.join(WORKSPACE, environment.path),
    )
    key = builder.key(built.key, base.commit, environment)
    layer = builder.layer("projects", key, step)
    return dataclasses.replace(built, key=key, layers=[*built.layers, layer], variables=variables)
