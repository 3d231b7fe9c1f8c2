"""The `tasks add` command."""

from pathlib import Path
from typing import Annotated

import typer

from fairtrial.commandline.options import (
    AsJson,
    SandboxOption,
    current_project,
    show,
    show_json,
    terminal_progress,
)
from fairtrial.errors import FairtrialError


def add(
    commit: Annotated[str | None, typer.Argument(metavar="[COMMIT | OLD..NEW | DRAFT]")] = None,
    base: Annotated[
        str | None, typer.Option(metavar="COMMIT", help="Where the agent starts.")
    ] = None,
    prompt: Annotated[
        str | None, typer.Option(metavar="TEXT|FILE", help="What the agent is asked.")
    ] = None,
    tests: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="A hidden test file, or a patch.")
    ] = None,
    check: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A script that exits 0 on good work.")
    ] = None,
    fix: Annotated[Path | None, typer.Option(metavar="PATCH", help="A reference fix.")] = None,
    target: Annotated[
        list[str] | None, typer.Option(metavar="TEST", help="With no fix: a test that must pass.")
    ] = None,
    category: Annotated[str | None, typer.Option(metavar="NAME", help="Such as bugfix.")] = None,
    id: Annotated[
        str | None, typer.Option("--id", metavar="NAME", help="What to call the task.")
    ] = None,
    sources: Annotated[
        list[Path] | None,
        typer.Option("--from", metavar="FILE", help="Incidents, or saved transcripts."),
    ] = None,
    swebench: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="SWE-bench instances: .json or .jsonl."),
    ] = None,
    example: Annotated[
        str | None, typer.Option(metavar="NAME", help="output-format or planted-instruction.")
    ] = None,
    path: Annotated[
        Path | None, typer.Option(metavar="DIR", help="One project of a monorepo.")
    ] = None,
    sandbox: SandboxOption = None,
    as_json: AsJson = False,
) -> None:
    """Make a task of your own, validated as a mined one is.

    \b
    Examples:
      fairtrial tasks add v1.2..v1.3 --prompt ticket.md
      fairtrial tasks add --base HEAD --prompt ticket.md --check check.sh
      fairtrial tasks add --from incidents.csv
      fairtrial tasks add --swebench instances.jsonl
    """
    from fairtrial.features.tasks import view
    from fairtrial.features.tasks.add import add_draft, add_incidents
    from fairtrial.features.tasks.drafts import DraftOptions, draft_from_options, drafts_folder
    from fairtrial.features.tasks.swebench_import import add_instances

    project = current_project()
    if swebench:
        if any((commit, base, prompt, tests, check, fix, target, category, id, sources, example)):
            advice = "With `--swebench`, give only `--path`, `--sandbox` or `--json`."
            raise FairtrialError("an instance holds all the parts of its task", advice)
        with terminal_progress() as progress:
            imported = add_instances(project, swebench, path, sandbox, progress)
        if as_json:
            show_json(view.imported_json(imported))
        else:
            show(view.imported_blocks(imported))
        return
    if sources:
        with terminal_progress() as progress:
            added = add_incidents(project, sources, path, sandbox, progress)
    else:
        options = DraftOptions(id, base, prompt, tests or [], check, fix, target or [], category)
        draft = draft_from_options(project, commit, example, options)
        added = add_draft(project, draft, path, sandbox)
    if as_json:
        show_json(view.added_json(added))
    else:
        show(view.added_blocks(added, drafts_folder(project)))
