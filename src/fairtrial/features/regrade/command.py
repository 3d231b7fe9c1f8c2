"""The `regrade` command."""

from typing import Annotated

import typer

from fairtrial.commandline import options


def regrade(
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="What was wrong; every report shows it.")
    ],
    run: options.RunName = None,
    whole_suite: Annotated[
        bool, typer.Option("--whole-suite", help="Run all tests for every pass, however slow.")
    ] = False,
    jobs: options.Jobs = None,
    as_json: options.AsJson = False,
) -> None:
    """Grade stored patches again, after correcting a task. No agent runs.

    \b
    Examples:
      fairtrial regrade --whole-suite --reason "before deciding"
      fairtrial regrade --reason "test_total demanded exact wording"
    """
    from fairtrial.features.regrade.regrade import regrade, regrade_blocks
    from fairtrial.features.results.load import find_run

    project = options.current_project()
    with options.terminal_progress() as progress:
        stored_run = find_run(project, run)
        result = regrade(project, stored_run, reason, jobs, progress, whole_suite=whole_suite)
    options.show_result(result, regrade_blocks(result, stored_run), as_json)
