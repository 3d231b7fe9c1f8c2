"""The `gate` command."""

from pathlib import Path
from typing import Annotated

import typer

from fairtrial.commandline import options
from fairtrial.errors import FairtrialError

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
    budget: options.Budget = None,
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

    # An error must not leave an earlier decision looking like this one's.
    named_outputs = [path for path in (markdown, junit) if path]
    _refuse_to_overwrite(named_outputs, sources or [], criteria_file)
    options.remove_output_files(named_outputs)
    project = options.current_project()
    state_folder = project.root / STATE_FOLDER
    options.remove_output_files([state_folder / _MEMO_FILE, state_folder / _JUNIT_FILE])
    with options.terminal_progress() as progress:
        decision, source = gate(
            project,
            sources or (),
            criteria_file=criteria_file,
            baseline=baseline,
            candidate=candidate,
            cap_usd=budget,
            progress=progress,
            confirm=options.run_confirmation(yes) if confirm else None,
        )
    memo = markdown or project.make_state_folder() / _MEMO_FILE
    junit = junit or project.make_state_folder() / _JUNIT_FILE
    try:
        options.write_output_file(memo, render(view.memo(decision, source)))
        options.write_output_file(junit, view.junit(decision))
    except BaseException:
        options.remove_output_files([memo, junit])
        raise
    if as_json:
        options.show_json({**json_fields(decision), "memo": memo, "junit": junit})
    else:
        paths = Paragraph(f"Memo: {memo}\nJUnit XML: {junit}", "quiet")
        advice = next_step(_NEXT_STEPS[decision.outcome])
        options.show([*view.decision_blocks(decision), paths, advice])
    raise typer.Exit(_EXIT_CODES[decision.outcome])


def _refuse_to_overwrite(outputs: list[Path], sources: list[str], criteria: Path | None) -> None:
    """Refuse an output file that is also an input, which would be removed before it is read."""
    inputs = [Path(name) for source in sources for name in (source, source.partition("=")[2])]
    if criteria:
        inputs.append(criteria)
    for output in filter(Path.is_file, outputs):
        if any(path.is_file() and path.samefile(output) for path in inputs):
            raise FairtrialError("is both an input and an output", "Write to another file.", output)
