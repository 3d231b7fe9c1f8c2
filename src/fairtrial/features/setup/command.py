from pathlib import Path
from typing import Annotated

import typer

from fairtrial.commandline.options import (
    FINDING,
    AsJson,
    SandboxOption,
    current_project,
    save,
    show,
    show_json,
    terminal_progress,
)

_YOUR_TURN = """\
  cd your-repository
  fairtrial init
  fairtrial mine
  fairtrial run
  fairtrial compare --baseline current --candidate candidate"""


def demo(
    keep: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Make the repository inside DIR, and keep it."),
    ] = None,
    sandbox: SandboxOption = None,
    as_json: AsJson = False,
) -> None:
    """See the whole flow on a small generated repository.

    \b
    Examples:
      fairtrial demo
      fairtrial demo --keep playground

    Mining, sandboxes and grading are real. The agents are simulated, so no key is needed.
    """
    import tempfile

    from fairtrial.features.gate.view import comparison
    from fairtrial.features.mine.mine import mine, require_tasks
    from fairtrial.features.mine.view import mining_summary
    from fairtrial.features.report.html.page import render
    from fairtrial.features.report.overview import overview
    from fairtrial.features.setup.demo import BASELINE, CANDIDATE, make_demo
    from fairtrial.output.blocks import Heading, Verbatim
    from fairtrial.running.execute import RunOptions, run

    with tempfile.TemporaryDirectory() as scratch, terminal_progress() as shown:
        project = make_demo(keep.absolute() if keep else Path(scratch))
        show([Heading("1. Mine tasks from a small generated repository")], aside=as_json)
        mined = mine(project, sandbox=sandbox, progress=shown)
        require_tasks(mined)
        show(
            [*mining_summary(mined), Heading("2. Run two simulated agents on them")], aside=as_json
        )
        run(project, RunOptions(sandbox=sandbox), shown)
        found = overview(project, (), (BASELINE, CANDIDATE))
        page = (project.root if keep else project.cache.folder("logs")) / "report.html"
        save(page, render(found))
    assert found.comparison
    if as_json:
        return show_json(found.comparison)
    print()
    places = [f"The whole report: {page.as_uri()}"]
    places += [f"The repository is kept in {project.root}"] if keep else []
    return show(
        [
            Heading("3. Compare them"),
            *comparison(found.comparison),
            Verbatim("\n".join(places)),
            Heading("Next, on your own repository"),
            Verbatim(_YOUR_TURN),
        ]
    )


def doctor(as_json: AsJson = False) -> None:
    """Say what this machine can isolate and enforce, and what to fix.

    \b
    Example:
      fairtrial doctor
    """
    from fairtrial.features.setup.doctor import examine
    from fairtrial.output.blocks import TableBlock, Verbatim, next_step

    findings = examine(project := current_project())
    is_ready = all(finding.state != "missing" for finding in findings)
    if as_json:
        show_json({"ready": is_ready, "findings": findings})
    else:
        fixes = {
            f.fix: ", ".join(g.name for g in findings if g.fix == f.fix) for f in findings if f.fix
        }
        grid = TableBlock(
            ["what", "state", "here"], [[f.name, f.state, f.detail] for f in findings]
        )
        advice = [Verbatim(f"{names}: {fix}") for fix, names in fixes.items()]
        then = "fairtrial demo"
        if (project.root / ".git").exists():
            then = "fairtrial mine" if project.config.document.path.exists() else "fairtrial init"
        show([grid, *advice, next_step(then if is_ready else "mend what is missing")])
    raise typer.Exit(0 if is_ready else FINDING)


def init(as_json: AsJson = False) -> None:
    """Write fairtrial.yaml from what is detected.

    \b
    Example:
      fairtrial init
    """
    from fairtrial.features.setup.init import init
    from fairtrial.output.blocks import Paragraph, next_step, warnings

    done = init(current_project())
    if as_json:
        return show_json(done)
    cautions = [f"{name} is not set; `fairtrial run` will need it." for name in done.missing_keys]
    if not done.toolchain:
        cautions.append("No tests were detected, and tasks are made from tests.")
    found = f" for this {done.toolchain} project" if done.toolchain else ""
    return show(
        [
            Paragraph(f"Wrote {done.path}{found}. Edit its arms to name the agents to compare."),
            *warnings(cautions),
            next_step("fairtrial mine"),
        ]
    )


def schema() -> None:
    """Print the JSON Schema of fairtrial.yaml, for your editor.

    \b
    Example:
      fairtrial schema > .fairtrial/schema.json
    """
    import json

    from fairtrial.features.setup.schema import config_schema

    print(json.dumps(config_schema(), indent=1))
