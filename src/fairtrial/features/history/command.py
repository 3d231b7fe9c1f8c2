"""The `history` command."""

from typing import Annotated

import typer

from fairtrial.commandline import options


def history(
    arm: Annotated[str, typer.Argument(metavar="ARM", help="The arm's name in the runs.")],
    since: Annotated[
        str | None,
        typer.Option(metavar="RUN", help="Begin at this run, as after a change that you accept."),
    ] = None,
    as_json: options.AsJson = False,
) -> None:
    """Show whether an arm has become worse or more costly.

    \b
    Examples:
      fairtrial history current
      fairtrial history current --since 12

    Exits with 1 if the alarm has fired.
    """
    from fairtrial.features.history.history import history
    from fairtrial.features.history.view import history_blocks

    found = history(options.current_project(), arm, since)
    options.show_result(found, history_blocks(found), as_json)
    if found.alarms:
        raise typer.Exit(options.EXIT_FINDING)
