from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairtrial.commandline.options import (
    AsJson,
    SandboxOption,
    current_project,
    show,
    show_json,
    terminal_progress,
)

if TYPE_CHECKING:
    from fairtrial.features.tasks.add import AddedTasks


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
        Path | None, typer.Option(metavar="FILE", help="SWE-bench instances: .json or .jsonl.")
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
    import dataclasses
    import os

    from fairtrial.errors import FairtrialError
    from fairtrial.features.tasks import add as adding
    from fairtrial.features.tasks import view
    from fairtrial.features.tasks.drafts import Draft, DraftFacts
    from fairtrial.files.text import read_bytes, read_text_file
    from fairtrial.store.suite import MAX_PATCH, MAX_PROMPT

    project = current_project()
    if swebench:
        if any((commit, base, prompt, tests, check, fix, target, category, id, sources, example)):
            raise FairtrialError(
                "an instance holds all the parts of its task",
                "With `--swebench`, give only `--path`, `--sandbox` or `--json`.",
            )
        with terminal_progress() as shown:
            return _show_instances(
                adding.add_instances(project, swebench, path, sandbox, shown), as_json
            )
    if sources:
        with terminal_progress() as shown:
            added = adding.add_from(project, sources, path, sandbox, shown)
    else:
        if example:
            draft = adding.example(example)
        else:
            saved = adding.saved_draft(project, commit) if commit else None
            draft = saved or Draft(None, DraftFacts(commit=commit))
        if prompt and os.path.isfile(prompt):
            prompt = read_text_file(Path(prompt), MAX_PROMPT)
        elif prompt and " " not in prompt and prompt.endswith((".md", ".txt")):
            raise FairtrialError("there is no such file", "Check `--prompt`.", prompt)
        patches = [file for file in tests or () if file.suffix in (".patch", ".diff")]
        given = {
            "base": base,
            "category": category and category.lower(),
            "targets": tuple(target or ()),
        }
        draft = dataclasses.replace(
            draft,
            id=id or draft.id,
            facts=draft.facts.replace(**{key: value for key, value in given.items() if value}),
            prompt=(prompt or draft.prompt).strip(),
            tests=b"".join(read_bytes(file, MAX_PATCH) for file in patches) or draft.tests,
            test_files=[file for file in tests or () if file not in patches],
            fix=read_bytes(fix, MAX_PATCH) if fix else draft.fix,
            check=read_text_file(check, MAX_PROMPT).encode() if check else draft.check,
        )
        added = adding.AddedTasks([adding.add(project, draft, path, sandbox)])
    if as_json:
        drafts = [{"id": name, "needs": needs} for name, needs in added.drafts.items()]
        return show_json(
            {"tasks": [view.task_json(task) for task in added.tasks], "drafts": drafts}
        )
    return show(view.added(added.tasks, added.drafts, added.known, project.suite.root / "drafts"))


def _show_instances(added: AddedTasks, as_json: bool) -> None:
    from fairtrial.features.tasks import view

    if as_json:
        left_out = [{"id": id, "reason": why} for why, ids in added.left_out.items() for id in ids]
        tasks = [view.task_json(task) for task in added.tasks]
        return show_json({"tasks": tasks, "drafts": [], "known": added.known, "left_out": left_out})
    return show(view.imported(added.tasks, added.known, added.left_out))
