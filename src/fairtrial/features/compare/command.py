from typing import Annotated

import typer

from fairtrial.commandline.options import (
    AsJson,
    Baseline,
    Candidate,
    Sources,
    current_project,
    parse_option,
    show,
    show_json,
)


def compare(
    sources: Sources = None,
    baseline: Baseline = None,
    candidate: Candidate = None,
    margin: Annotated[
        str | None, typer.Option(metavar="5%", help="Also say whether they are within this gap.")
    ] = None,
    suite_only: Annotated[
        bool, typer.Option("--suite-only", help="Judge exactly these tasks, not tasks like them.")
    ] = False,
    as_json: AsJson = False,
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
    from fairtrial.features.gate.view import comparison
    from fairtrial.features.results.comparison import compare
    from fairtrial.features.results.table import ResultsTable
    from fairtrial.output.blocks import next_step
    from fairtrial.records.gate_criteria import parse_gap

    within = parse_option("--margin", parse_gap, margin)
    if not (baseline and candidate):
        baseline, candidate = choose_pair(current_project(), sources or [], baseline, candidate)
    table = ResultsTable(
        load_with_related_runs(current_project(), sources or [], (baseline, candidate))
    )
    found = compare(table, baseline, candidate, margin=within, suite_only=suite_only)
    if as_json:
        return show_json(found)
    then = ["fairtrial", "report", *(sources or ()), "--html", "report.html"]
    then += ["--baseline", baseline, "--candidate", candidate] if len(table.arms) > 2 else []
    return show([*comparison(found), next_step(shlex.join(then))])
