from pathlib import Path
from typing import Annotated

import typer

from fairtrial.commandline.options import (
    AsJson,
    Baseline,
    Candidate,
    Sources,
    current_project,
    save,
    show,
    show_json,
)


def report(
    sources: Sources = None,
    html: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write one page that works offline.")
    ] = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write it as Markdown.")
    ] = None,
    baseline: Baseline = None,
    candidate: Candidate = None,
    redact: Annotated[
        bool, typer.Option("--redact", help="Leave code and prompts out of the page.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show each arm's scores and ranks, with their uncertainty.

    \b
    Examples:
      fairtrial report
      fairtrial report 3 --html report.html
      fairtrial report --html report.html --baseline a --candidate b
      fairtrial report --html outside.html --redact
      fairtrial report results.csv jobs/ --json
    """
    import shlex

    from fairtrial.errors import FairtrialError
    from fairtrial.features.report.overview import ranked_arms
    from fairtrial.features.results import scorecard_view
    from fairtrial.features.results.load import load_source
    from fairtrial.features.results.scorecard import score
    from fairtrial.features.results.table import ResultsTable
    from fairtrial.output.blocks import next_step
    from fairtrial.output.markdown import render

    if bool(baseline) != bool(candidate):
        raise FairtrialError("a verdict needs two arms", "Give `--baseline` and `--candidate`.")
    if html:
        from fairtrial.features.report.html import page
        from fairtrial.features.report.overview import overview

        found = overview(
            current_project(),
            sources or [],
            [baseline, candidate] if baseline and candidate else (),
        )
        save(html, page.render(found, redact))
        card = found.card
    elif baseline or redact:
        option = "--baseline" if baseline else "--redact"
        raise FairtrialError(f"`{option}` is for the page", "Add `--html FILE`.")
    else:
        card = score(ResultsTable(load_source(current_project(), sources or [])))
    blocks = scorecard_view.scorecard(card)
    if markdown:
        save(markdown, render(blocks))
    if as_json:
        return show_json(card)
    command, options, best = "trials", [], ranked_arms(card)
    if sources and not best:
        command = "audit"
    elif best[1:]:
        command, options = "compare", ["--baseline", best[1], "--candidate", best[0]]
    then = ["fairtrial", command, *(sources or ()), *options]
    return show([*blocks, next_step(f"open {html} in a browser" if html else shlex.join(then))])
