"""The `leaderboard` command."""

from pathlib import Path
from typing import Annotated

import typer

from fairtrial.commandline.options import AsJson, current_project, show, show_json


def leaderboard(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="CSV, YAML, JSON or a Markdown table.")
    ],
    as_json: AsJson = False,
) -> None:
    """Say what a table of published scores can support.

    \b
    Examples:
      fairtrial leaderboard scores.csv
      fairtrial leaderboard polyglot_leaderboard.yml --json
      pbpaste | fairtrial leaderboard /dev/stdin

    Each row needs a model and a score. To be compared it needs a harness, and
    for an interval either tasks or a margin.
    """
    from fairtrial.features.leaderboard.analysis import audit_file
    from fairtrial.features.leaderboard.view import audit_blocks

    audit = audit_file(current_project(), file)
    return show_json(audit) if as_json else show(audit_blocks(audit))
