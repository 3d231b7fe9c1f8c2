"""The `check` command."""

import typer

from fairtrial.commandline import options
from fairtrial.commandline.options import AsJson, Jobs, SandboxOption, show, show_json


def check(
    tasks: options.TaskGlobs = None,
    jobs: Jobs = None,
    sandbox: SandboxOption = None,
    as_json: AsJson = False,
) -> None:
    """Check that each task passes correct work and fails cheats.

    \b
    Examples:
      fairtrial check
      fairtrial check --tasks 'billing-*' --json

    No model is called, so it costs nothing.
    """
    from fairtrial.features.check.check import check
    from fairtrial.features.check.view import check_blocks

    with options.terminal_progress() as progress:
        project = options.current_project()
        checked = check(project, tasks or (), jobs=jobs, sandbox=sandbox, progress=progress)
    passed = all(task.passed for task in checked)
    if as_json:
        show_json({"passed": passed, "tasks": checked})
    else:
        show(check_blocks(checked))
    raise typer.Exit(0 if passed else options.EXIT_FINDING)
