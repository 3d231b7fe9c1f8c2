"""The `gate` command."""

from pathlib import Path
from typing import Annotated

import typer

from fairtrial.commandline import options

_MEMO_FILE = "decision.md"
_JUNIT_FILE = "gate.xml"
_EXIT_CODES = {"pass": 0, "fail": options.EXIT_FINDING, "inconclusive": options.EXIT_INCONCLUSIVE}
_NEXT_STEPS = {
    "pass": "follow the memo's staged roll-out",
    "fail": "`fairtrial trials` shows where the candidate failed",
    "inconclusive": "`fairtrial plan` says how many tasks a verdict needs",
}


def gate(
    sources: options.Sources = None,
    criteria_file: Annotated[
        Path | None,
        typer.Option(
            "--bar", metavar="FILE", help="The criteria. [default: `gate:` in fairtrial.yaml]"
        ),
    ] = None,
    baseline: options.Baseline = None,
    candidate: options.Candidate = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write the decision memo.")
    ] = None,
    junit: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write JUnit XML.")
    ] = None,
    confirm: Annotated[
        bool,
        typer.Option(
            help="Run fresh trials of tasks that seem to have regressed. [default: confirm]"
        ),
    ] = True,
    yes: options.Yes = False,
    as_json: options.AsJson = False,
) -> None:
    """Decide whether the candidate may replace the baseline.

    \b
    Examples:
      fairtrial gate
      fairtrial gate --markdown decision.md --junit gate.xml
      fairtrial gate results.csv --bar criteria.yaml

    Exits with 0 if it may, 1 if it may not, and 3 if the results are inconclusive.
    """
    from fairtrial.features.gate import view
    from fairtrial.features.gate.gate import gate
    from fairtrial.output.blocks import Paragraph, next_step
    from fairtrial.output.json import json_fields
    from fairtrial.output.markdown import render
    from fairtrial.project import STATE_FOLDER

    project = options.current_project()
    for name in (_MEMO_FILE, _JUNIT_FILE):
        # An error must not leave an earlier decision looking like this one's.
        (project.root / STATE_FOLDER / name).unlink(missing_ok=True)
    with options.terminal_progress() as progress:
        decision, source = gate(
            project,
            sources or (),
            criteria_file=criteria_file,
            baseline=baseline,
            candidate=candidate,
            progress=progress,
            confirm=(lambda preview: options.confirm_run(preview, yes)) if confirm else None,
        )
    memo = markdown or project.make_state_folder() / _MEMO_FILE
    junit = junit or project.make_state_folder() / _JUNIT_FILE
    options.write_output_file(memo, render(view.memo(decision, source)))
    options.write_output_file(junit, view.junit(decision))
    if as_json:
        options.show_json({**json_fields(decision), "memo": memo, "junit": junit})
    else:
        paths = Paragraph(f"Memo: {memo}\nJUnit XML: {junit}", "quiet")
        advice = next_step(_NEXT_STEPS[decision.outcome])
        options.show([*view.decision_blocks(decision), paths, advice])
    raise typer.Exit(_EXIT_CODES[decision.outcome])
