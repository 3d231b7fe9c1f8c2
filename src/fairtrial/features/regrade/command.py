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
    from fairtrial.features.results.load import find_run
    from fairtrial.output.blocks import Paragraph, TableBlock, next_step
    from fairtrial.output.format import format_list

    project = current_project()
    with terminal_progress() as shown:
        done = regrade(project, find_run(project, run), reason, jobs=jobs, progress=shown)
    if as_json:
        return show_json(done.model_dump(mode="json"))
    said = Paragraph(
        f"Tasks that differ from the run's: {format_list(done.tasks) or 'none'}. The old grades "
        "are kept."
    )
    return show(
        [
            TableBlock(["arm", "resolved"], [list(row) for row in done.changed.items()], "lr"),
            said,
            next_step("fairtrial report"),
        ]
    )
