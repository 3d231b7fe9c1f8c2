"""The `compare` command."""

from typing import Annotated

import typer

from fairtrial.commandline import options


def compare(
    sources: options.Sources = None,
    baseline: options.Baseline = None,
    candidate: options.Candidate = None,
    margin: Annotated[
        str | None, typer.Option(metavar="5%", help="Also say whether they are within this gap.")
    ] = None,
    suite_only: Annotated[
        bool,
        typer.Option(
            "--suite-only", help="Give a verdict on these tasks only, not on future ones."
        ),
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Say whether one arm is better than another.

    \b
    Examples:
      fairtrial compare --baseline current --candidate candidate
      fairtrial compare results.csv --baseline a --candidate b --margin 5%
    """
    import shlex

    from fairtrial.features.compare.choose_pair import choose_pair
    from fairtrial.features.gate.related_runs import load_with_related_runs
    from fairtrial.features.results.comparison import compare
    from fairtrial.features.results.comparison_view import comparison_blocks
    from fairtrial.features.results.table import ResultsTable
    from fairtrial.output.blocks import next_step
    from fairtrial.units import parse_gap

    margin_share = options.parse_option("--margin", parse_gap, margin)
    project = options.current_project()
    sources = sources or []
    baseline, candidate = choose_pair(project, sources, baseline, candidate)
    table = ResultsTable(load_with_related_runs(project, sources, (baseline, candidate)))
    comparison = compare(table, baseline, candidate, margin=margin_share, suite_only=suite_only)
    if as_json:
        return options.show_json(comparison)
    next_command = ["fairtrial", "report", *sources, "--html", "report.html"]
    if len(table.arms) > 2:
        next_command += ["--baseline", baseline, "--candidate", candidate]
    return options.show([*comparison_blocks(comparison), next_step(shlex.join(next_command))])
