"""The `demo`, `doctor`, `init` and `schema` commands."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from fairtrial.commandline import options


def demo(
    keep: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Make the repository inside DIR, and keep it."),
    ] = None,
    sandbox: options.SandboxOption = None,
    as_json: options.AsJson = False,
) -> None:
    """See the whole flow on a small generated repository.

    \b
    Examples:
      fairtrial demo
      fairtrial demo --keep playground

    Mining, sandboxes and grading are real. The agents are simulated, so no key is needed.
    """
    from fairtrial.features.setup.demo import run_demo

    stream = sys.stderr if as_json else sys.stdout
    with options.terminal_progress() as progress:
        comparison, blocks = run_demo(keep, sandbox, progress, stream)
    if not as_json:
        print()
    options.show_result(comparison, blocks, as_json)


def doctor(as_json: options.AsJson = False) -> None:
    """Say what this machine can isolate and enforce, and what to fix.

    \b
    Example:
      fairtrial doctor
    """
    from fairtrial.features.setup.doctor import diagnose, diagnosis_blocks

    project = options.current_project()
    diagnosis = diagnose(project)
    if as_json:
        options.show_json(diagnosis)
    else:
        options.show(diagnosis_blocks(diagnosis, project))
    raise typer.Exit(0 if diagnosis.is_ready else options.EXIT_FINDING)


def init(as_json: options.AsJson = False) -> None:
    """Write fairtrial.yaml from what is detected.

    \b
    Example:
      fairtrial init

    It installs the project and runs a few of its tests, to find a set-up that works.
    """
    from fairtrial.features.setup.init import init_blocks, write_first_config

    project = options.current_project()
    with options.terminal_progress() as progress:
        result = write_first_config(project, progress)
    options.show_result(result, init_blocks(result), as_json)


def schema() -> None:
    """Print the JSON Schema of fairtrial.yaml, for your editor.

    \b
    Example:
      fairtrial schema > .fairtrial/schema.json
    """
    from fairtrial.features.setup.schema import config_schema

    print(json.dumps(config_schema(), indent=1))
