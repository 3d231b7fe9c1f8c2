"""The `report` command."""

from pathlib import Path
from typing import Annotated

import typer

from fairtrial.commandline import options
from fairtrial.commandline.options import AsJson, Baseline, Candidate, Sources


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
    from fairtrial.errors import FairtrialError
    from fairtrial.features.gate.related_runs import load_with_related_runs
    from fairtrial.features.report.overview import next_command, overview
    from fairtrial.features.results import view
    from fairtrial.features.results.ablation import ablation, ablation_blocks
    from fairtrial.features.results.scorecard import score
    from fairtrial.features.results.table import ResultsTable
    from fairtrial.output.blocks import next_step
    from fairtrial.output.json import json_fields
    from fairtrial.output.markdown import render

    names = sources or []
    pair = [arm for arm in (baseline, candidate) if arm]
    if len(pair) == 1:
        raise FairtrialError("a verdict needs two arms", "Give `--baseline` and `--candidate`.")
    if html:
        from fairtrial.features.report.html import page

        content = overview(options.current_project(), names, pair)
        options.write_output_file(html, page.render(content, redact))
        table, card = content.table, content.card
    elif pair or redact:
        option = "--baseline" if pair else "--redact"
        raise FairtrialError(f"`{option}` is for the page", "Add `--html FILE`.")
    else:
        table = ResultsTable(load_with_related_runs(options.current_project(), names))
        card = score(table)
    sections = ablation(table)
    blocks = [*ablation_blocks(sections), *view.scorecard_blocks(card)]
    if markdown:
        options.write_output_file(markdown, render(blocks))
    if as_json:
        return options.show_json({**json_fields(card), "ablation": sections})
    step = f"open {html} in a browser" if html else next_command(card, names)
    return options.show([*blocks, next_step(step)])
