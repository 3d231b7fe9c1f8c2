from __future__ import annotations

from fairtrial.cli.common import AsJson, Sources, here, show, show_json


def report(sources: Sources = None, as_json: AsJson = False) -> None:
    """Show each arm's scores, with their uncertainty.

    \b
    Examples:
      fairtrial report
      fairtrial report 3 --json
    """
    from fairtrial.analysis.scorecard import score
    from fairtrial.analysis.table import Table
    from fairtrial.report import scores
    from fairtrial.report.blocks import next_step
    from fairtrial.workflows.sources import load_source

    card = score(Table(load_source(here(), sources or [])))
    if as_json:
        return show_json(card)
    return show(
        [*scores.scorecard(card), next_step("fairtrial compare --baseline ARM --candidate ARM")]
    )
