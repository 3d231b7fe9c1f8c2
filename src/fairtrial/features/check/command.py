import typer

from fairtrial.commandline.options import (
    FINDING,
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
    from fairtrial.features.check import view
    from fairtrial.features.check.check import check
    from fairtrial.output.blocks import next_step

    with terminal_progress() as shown:
        checked = check(current_project(), tasks or (), jobs=jobs, sandbox=sandbox, progress=shown)
    passed = all(task.passed for task in checked)
    if as_json:
        show_json({"passed": passed, "tasks": checked})
    else:
        then = "fairtrial plan" if passed else "mend those tasks, or `fairtrial tasks retire ID`"
        show([*view.check(checked), next_step(then)])
    raise typer.Exit(0 if passed else FINDING)
