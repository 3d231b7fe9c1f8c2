from __future__ import annotations

from typing import Annotated

import typer

from fairtrial.cli.common import AsJson, Sources, here, show, show_json


def compare(
    baseline: Annotated[str, typer.Option(metavar="ARM", help="What you use today.")],
    candidate: Annotated[str, typer.Option(metavar="ARM", help="What you might change to.")],
    sources: Sources = None,
    as_json: AsJson = False,
) -> None:
    """Say whether one arm is better than another.

    \b
    Example:
      fairtrial compare --baseline current --candidate candidate
    """
    from fairtrial.analysis.comparison import compare
    from fairtrial.analysis.table import Table
    from fairtrial.report import scores
    from fairtrial.workflows.sources import load_source

    found = compare(Table(load_source(here(), sources or [])), baseline, candidate)
    return show_json(found) if as_json else show(scores.comparison(found))
