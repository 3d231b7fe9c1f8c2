from pathlib import Path
from typing import Annotated

import typer

from fairtrial.commandline.options import (
    FINDING,
    INCONCLUSIVE,
    AsJson,
    Baseline,
    Candidate,
    Sources,
    Yes,
    confirm_run,
    current_project,
    save,
    show,
    show_json,
    terminal_progress,
)

_NEXT = {
    "pass": "follow the memo's staged roll-out",
    "fail": "`fairtrial trials` shows where the candidate failed",
    "inconclusive": "`fairtrial plan` says how many tasks a verdict needs",
}


def gate(
    sources: Sources = None,
    bar: Annotated[
        Path | None, typer.Option(metavar="FILE", help="[default: `gate:` in fairtrial.yaml]")
    ] = None,
    baseline: Baseline = None,
    candidate: Candidate = None,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write the memo.")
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
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Decide a swap: exit 0 to pass, 1 to fail, 3 if inconclusive.

    \b
    Examples:
      fairtrial gate
      fairtrial gate --markdown decision.md --junit gate.xml
      fairtrial gate results.csv --bar bar.yaml
    """
    from fairtrial.features.gate import view
    from fairtrial.features.gate.gate import gate
    from fairtrial.output.blocks import Paragraph, next_step
    from fairtrial.output.markdown import render
    from fairtrial.project import STATE

    project = current_project()
    for name in ("decision.md", "gate.xml"):
        # An error must not leave an earlier decision looking like this one's.
        (project.root / STATE / name).unlink(missing_ok=True)
    with terminal_progress() as shown:
        ask = (lambda intent: confirm_run(intent, yes)) if confirm else None
        gated = gate(
            project,
            sources or (),
            bar_file=bar,
            baseline=baseline,
            candidate=candidate,
            progress=shown,
            confirm=ask,
        )
    decision = gated.decision
    memo = markdown or project.make_state() / "decision.md"
    report = junit or project.make_state() / "gate.xml"
    save(memo, render(view.memo(decision, gated.table.source)))
    save(report, view.junit(decision))
    if as_json:
        show_json({**vars(decision), "memo": memo, "junit": report})
    else:
        written = Paragraph(f"Memo: {memo}\nJUnit XML: {report}", "quiet")
        show([*view.gate(decision), written, next_step(_NEXT[decision.outcome])])
    raise typer.Exit({"pass": 0, "fail": FINDING, "inconclusive": INCONCLUSIVE}[decision.outcome])
