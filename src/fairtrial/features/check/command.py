"""The `check` command."""

import typer

from fairtrial.commandline.options import (
    EXIT_FINDING,
    AsJson,
    Jobs,
    SandboxOption,
    TaskGlobs,
    current_project,
    show,
    show_json,
    terminal_progress,
)


def check(
    tasks: TaskGlobs = None,
    jobs: Jobs = None,
    sandbox: SandboxOption = None,
    as_json: AsJson = False,
) -> None:
    """Prove that good work passes each task and cheats do not. It is free.

    \b
    Examples:
      fairtrial check
      fairtrial check --tasks 'billing-*' --json
    """
    from fairtrial.features.check.check import check
    from fairtrial.features.check.view import check_view

    with terminal_progress() as progress:
        checked = check(
            current_project(), tasks or (), jobs=jobs, sandbox=sandbox, progress=progress
        )
    passed = all(task.passed for task in checked)
    if as_json:
        show_json({"passed": passed, "tasks": checked})
    else:
        show(check_view(checked))
    raise typer.Exit(0 if passed else EXIT_FINDING)
