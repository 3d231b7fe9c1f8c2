"""The `tasks` command and its subcommands."""

from datetime import date
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fairtrial.commandline import options
from fairtrial.commandline.help import Command, CommandGroup
from fairtrial.commandline.options import (
    AsJson,
    SandboxOption,
    current_project,
    show,
    show_json,
    show_result,
)
from fairtrial.errors import FairtrialError

TaskNames = Annotated[list[str], Argument(metavar="TASK...", help="Ids, or globs.")]
OptionalTaskNames = Annotated[
    list[str] | None, Argument(metavar="[TASK]...", help="Ids, or globs.")
]
Undo = Annotated[bool, Option("--undo", help="Reverse this command.")]

app = typer.Typer(cls=CommandGroup, rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def list_tasks(
    context: typer.Context,
    rejected: Annotated[
        bool, Option("--rejected", help="List the commits that gave no task.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the suite's tasks.

    \b
    Examples:
      fairtrial tasks
      fairtrial tasks --rejected
      fairtrial tasks show e1fd5946
    """
    if context.invoked_subcommand:
        return
    from fairtrial.features.tasks import view

    project = current_project()
    suite, checks = project.suite, project.failed_checks
    if as_json:
        show_json(view.suite_json(suite.tasks(), suite.rejections(), checks))
    else:
        show(view.suite_blocks(suite.tasks(), suite.rejections(), checks, show_rejected=rejected))


@app.command("show", cls=Command)
def show_task(
    task: Annotated[
        str, Argument(metavar="TASK", help="A task's id, or the start of its commit's hash.")
    ],
    as_json: AsJson = False,
) -> None:
    """Show a task's prompt, targets, hidden tests and fix.

    \b
    Example:
      fairtrial tasks show e1fd5946
    """
    from fairtrial.features.tasks import view
    from fairtrial.selection.choose import matching_tasks

    project = current_project()
    suite, checks = project.suite, project.failed_checks
    try:
        match = matching_tasks(suite.tasks(), [task])[0]
    except FairtrialError:
        rejections = [each for each in suite.rejections() if each.commit.startswith(task.lower())]
        if len(rejections) != 1:
            raise
        cause = f"commit {rejections[0].commit[:8]} gave no task: {rejections[0].reason}"
        raise FairtrialError(
            cause, rejections[0].fix or "`fairtrial tasks` lists those that did."
        ) from None
    if as_json:
        show_json(view.task_detail_json(match, checks))
    else:
        show(view.task_detail_blocks(match, suite.folder(match.id), checks))


def accept(names: TaskNames, undo: Undo = False, as_json: AsJson = False) -> None:
    """Run these tasks although their prompts were flagged as unfair.

    \b
    Example:
      fairtrial tasks accept e1fd5946 'billing-*'
    """
    _update(names, "No longer accepted" if undo else "Accepted", as_json, accepted=not undo)


def retire(
    names: TaskNames,
    reason: Annotated[str, Option(metavar="TEXT", help="Why; it is stored with the task.")] = "",
    undo: Undo = False,
    as_json: AsJson = False,
) -> None:
    """Keep tasks out of new runs. Their record and old runs stay.

    \b
    Example:
      fairtrial tasks retire e1fd5946 --reason "its test is flaky"
    """
    note = None if undo else f"{date.today()} {reason}".strip()
    _update(names, "Back in the suite" if undo else "Retired", as_json, retired=note)


def hold_out(
    names: OptionalTaskNames = None,
    share: Annotated[
        str | None,
        Option(metavar="20%", help="Choose tasks at random until this share is held out."),
    ] = None,
    undo: Undo = False,
    as_json: AsJson = False,
) -> None:
    """Reserve tasks for `run --held-out`, to detect overfitting.

    \b
    Example:
      fairtrial tasks hold-out --share 20%
    """
    from fairtrial.selection.choose import draw_held_out
    from fairtrial.units import parse_share

    if share and (names or undo):
        fix = "To release all, write `hold-out --undo '*'`."
        raise FairtrialError("`--share` draws new tasks by itself", fix)
    project = current_project()
    fraction = options.parse_option("--share", parse_share, share)
    if fraction is not None:
        names = draw_held_out(project, fraction)
    if not names:
        fix = "Name some, or pass a larger `--share`, such as 20%."
        raise FairtrialError("no task was chosen", fix)
    _update(names, "No longer held out" if undo else "Held out", as_json, held_out=not undo)


def health(as_json: AsJson = False) -> None:
    """Find tasks that seem unfair, or are too easy, flaky or old.

    \b
    Example:
      fairtrial tasks health
    """
    from fairtrial.features.tasks.health import health_blocks, suite_health

    result = suite_health(current_project())
    show_result(result, health_blocks(result), as_json)


def amend(
    task: Annotated[str, Argument(metavar="TASK", help="A task's id.")],
    addition: Annotated[
        str, Option("--add", metavar="TEXT", help="A sentence to add to its prompt.")
    ] = "",
    drop_target: Annotated[
        list[str] | None,
        Option(metavar="TEST", help="Stop grading by this test, and regrade every arm."),
    ] = None,
    reason: Annotated[str, Option(metavar="TEXT", help="Why; it is stored with the task.")] = "",
    as_json: AsJson = False,
) -> None:
    """Correct a task whose tests demand what its prompt never says.

    \b
    Examples:
      fairtrial tasks amend e1fd5946 --add "Use lower case." --reason unstated
      fairtrial tasks amend e1fd5946 --drop-target test_help --reason unstated
    """
    from fairtrial.features.tasks.amend import amend, amended_blocks

    with options.terminal_progress() as progress:
        amended = amend(current_project(), task, reason, addition, drop_target or (), progress)
    show_result(amended, amended_blocks(amended), as_json)


def rewrite(
    model: Annotated[str, Option(metavar="NAME", help="The model that rewrites them.")],
    names: OptionalTaskNames = None,
    provider: options.Provider = None,
    yes: options.Yes = False,
    as_json: AsJson = False,
) -> None:
    """Have a model rewrite prompts that say too little.

    \b
    Example:
      fairtrial tasks rewrite --model {claude}

    The new prompts are labelled as model-written.
    """
    from fairtrial.features.tasks.rewrite import (
        rewrite_prompts,
        rewritten_blocks,
        rewritten_json,
        tasks_to_rewrite,
    )
    from fairtrial.output.format import plural
    from fairtrial.running.model_access import open_model_client

    project = current_project()
    tasks = tasks_to_rewrite(project.suite, names or ())
    model_client = open_model_client(project, model, provider)
    with model_client as client, options.terminal_progress() as progress:
        count = plural(len(tasks), "task")
        progress.note(f"{model} will be sent the prompts and hidden tests of {count}.")
        options.confirm_spending(yes or not tasks)
        result = rewrite_prompts(project.suite, tasks, client, progress)
    show_result(rewritten_json(result), rewritten_blocks(result), as_json)


def _update(names: list[str], state: str, as_json: bool, **facts: object) -> None:
    """Change facts of the named tasks, and say what state they are now in."""
    from fairtrial.output.blocks import Paragraph, next_step
    from fairtrial.output.format import format_list
    from fairtrial.selection.choose import matching_tasks

    suite = current_project().suite
    tasks = matching_tasks(suite.tasks(), names)
    for task in tasks:
        suite.update(task, **facts)
    ids = [task.id for task in tasks]
    blocks = [Paragraph(f"{state}: {format_list(ids)}."), next_step("fairtrial tasks")]
    show_result({"tasks": ids}, blocks, as_json)


def add(
    commit: Annotated[str | None, Argument(metavar="[COMMIT | OLD..NEW | DRAFT]")] = None,
    base: Annotated[
        str | None, Option(metavar="COMMIT", help="The commit that the agent starts from.")
    ] = None,
    prompt: Annotated[
        str | None, Option(metavar="TEXT|FILE", help="What the agent is asked.")
    ] = None,
    tests: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A hidden test file, or a patch.")
    ] = None,
    check: Annotated[
        Path | None, Option(metavar="FILE", help="A script that exits 0 on good work.")
    ] = None,
    fix: Annotated[Path | None, Option(metavar="PATCH", help="A reference fix.")] = None,
    target: Annotated[
        list[str] | None, Option(metavar="TEST", help="A test that must pass, if there is no fix.")
    ] = None,
    category: Annotated[
        str | None, Option(metavar="NAME", help="The task's category, such as bugfix.")
    ] = None,
    id: Annotated[str | None, Option("--id", metavar="NAME", help="What to call the task.")] = None,
    sources: Annotated[
        list[Path] | None,
        Option(
            "--from",
            metavar="PATH",
            help="A folder of Harbor tasks, a table of incidents or a transcript.",
        ),
    ] = None,
    swebench: Annotated[
        Path | None, Option(metavar="FILE", help="SWE-bench instances: .json or .jsonl.")
    ] = None,
    example: Annotated[
        str | None,
        Option(metavar="NAME", help="A built-in task: output-format or planted-instruction."),
    ] = None,
    path: Annotated[Path | None, Option(metavar="DIR", help="One project of a monorepo.")] = None,
    sandbox: SandboxOption = None,
    as_json: AsJson = False,
) -> None:
    """Make a task of your own, validated as a mined one is.

    \b
    Examples:
      fairtrial tasks add v1.2..v1.3 --prompt ticket.md
      fairtrial tasks add --base HEAD --prompt ticket.md --check check.sh
      fairtrial tasks add --from incidents.csv
      fairtrial tasks add --from terminal-bench/
      fairtrial tasks add --swebench instances.jsonl
    """
    from fairtrial.features.tasks.add import add_draft, add_incidents, added_blocks, added_json
    from fairtrial.features.tasks.drafts import DraftOptions, find_draft
    from fairtrial.features.tasks.harbor import (
        add_harbor_tasks,
        harbor_blocks,
        harbor_json,
        is_harbor_source,
    )
    from fairtrial.features.tasks.swebench import add_instances, imported_blocks, imported_json

    project = current_project()
    if swebench:
        if any((commit, base, prompt, tests, check, fix, target, category, id, sources, example)):
            advice = "With `--swebench`, give only `--path`, `--sandbox` or `--json`."
            raise FairtrialError("an instance holds all the parts of its task", advice)
        with options.terminal_progress() as progress:
            imported = add_instances(project, swebench, path, sandbox, progress)
        show_result(imported_json(imported), imported_blocks(imported), as_json)
        return
    if sources:
        if any((commit, base, prompt, tests, check, fix, target, category, id, example)):
            advice = "With it, give only `--path`, `--sandbox` or `--json`; then edit the drafts."
            raise FairtrialError("`--from` takes every part of a task from its files", advice)
        if any(map(is_harbor_source, sources)):
            added = add_harbor_tasks(project, sources)
            show_result(harbor_json(added), harbor_blocks(added), as_json)
            return
        with options.terminal_progress() as progress:
            added = add_incidents(project, sources, path, sandbox, progress)
    else:
        parts = DraftOptions(id, base, prompt, tests or [], check, fix, target or [], category)
        draft = parts.apply_to(find_draft(project, commit, example))
        added = add_draft(project, draft, path, sandbox)
    show_result(added_json(added), added_blocks(added, project), as_json)


for command in (add, accept, amend, rewrite, health, retire, hold_out):
    app.command(cls=Command)(command)
