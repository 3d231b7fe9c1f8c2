"""The `regrade` command."""

from typing import Annotated

import typer

from fairtrial.commandline.options import (
    AsJson,
    Jobs,
    RunName,
    current_project,
    show,
    show_json,
    terminal_progress,
)


def regrade(
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="What was wrong; every report shows it.")
    ],
    run: RunName = None,
    jobs: Jobs = None,
    as_json: AsJson = False,
) -> None:
    """Grade stored patches again, after correcting a task. No agent runs.

    \b
    Example:
      fairtrial regrade --reason "test_total demanded exact wording"
    """
    from fairtrial.features.regrade.regrade import regrade
    from fairtrial.features.regrade.view import regrade_blocks
    from fairtrial.features.results.load import find_run

    project = current_project()
    with terminal_progress() as progress:
        result = regrade(project, find_run(project, run), reason, jobs, progress)
    if as_json:
        show_json(result)
    else:
        show(regrade_blocks(result))
