"""The `demo`, `doctor`, `init` and `schema` commands."""

from pathlib import Path
from typing import Annotated

import typer

from fairtrial.commandline.options import (
    EXIT_FINDING,
    AsJson,
    SandboxOption,
    current_project,
    show,
    show_json,
    terminal_progress,
)


def demo(
    keep: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Make the repository inside DIR, and keep it."),
    ] = None,
    sandbox: SandboxOption = None,
    as_json: AsJson = False,
) -> None:
    """See the whole flow on a small generated repository.

    \b
    Examples:
      fairtrial demo
      fairtrial demo --keep playground

    Mining, sandboxes and grading are real. The agents are simulated, so no key is needed.
    """
    from fairtrial.features.setup import demo, demo_view

    with demo.open_demo_project(keep) as project, terminal_progress() as progress:
        show(demo_view.INTRODUCTION, to_stderr=as_json)
        mining_result = demo.mine_demo(project, sandbox, progress)
        show(demo_view.mining_blocks(mining_result), to_stderr=as_json)
        comparison, page = demo.run_demo(project, sandbox, progress, is_kept=bool(keep))
    if as_json:
        show_json(comparison)
    else:
        print()
        show(demo_view.result_blocks(comparison, page, project.root if keep else None))


def doctor(as_json: AsJson = False) -> None:
    """Say what this machine can isolate and enforce, and what to fix.

    \b
    Example:
      fairtrial doctor
    """
    from fairtrial.features.setup.doctor import diagnose
    from fairtrial.features.setup.view import diagnosis_blocks

    project = current_project()
    diagnosis = diagnose(project)
    if as_json:
        show_json(diagnosis)
    else:
        show(diagnosis_blocks(diagnosis, project))
    raise typer.Exit(0 if diagnosis.is_ready else EXIT_FINDING)


def init(as_json: AsJson = False) -> None:
    """Write fairtrial.yaml from what is detected.

    \b
    Example:
      fairtrial init
    """
    from fairtrial.features.setup.init import write_first_config
    from fairtrial.features.setup.view import init_blocks

    result = write_first_config(current_project())
    if as_json:
        show_json(result)
    else:
        show(init_blocks(result))


def schema() -> None:
    """Print the JSON Schema of fairtrial.yaml, for your editor.

    \b
    Example:
      fairtrial schema > .fairtrial/schema.json
    """
    import json

    from fairtrial.features.setup.schema import config_schema

    print(json.dumps(config_schema(), indent=1))
