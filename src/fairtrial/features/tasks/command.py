"""The subcommands that keep a suite worth running."""

from typing import Annotated

import typer

from fairtrial.commandline.help import Command, CommandGroup
from fairtrial.commandline.options import (
    AsJson,
    Provider,
    Yes,
    agree_to_spend,
    current_project,
    parse_option,
    show,
    show_json,
    terminal_progress,
)
from fairtrial.features.tasks import add_command

app = typer.Typer(cls=CommandGroup, rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def tasks(
    context: typer.Context,
    rejected: Annotated[
        bool, typer.Option("--rejected", help="List the commits that gave no task.")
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
        return None
    from fairtrial.features.tasks import view
    from fairtrial.output.blocks import Paragraph, next_step
    from fairtrial.output.format import plural

    suite = current_project().suite
    found, rejections = suite.tasks(), suite.rejections()
    if as_json:
        listed = [view.task_json(task) for task in found]
        return show_json(
            {"tasks": listed, "rejected": [view.rejection_json(r) for r in rejections]}
        )
    count = Paragraph(
        f"{plural(len(found), 'task')}; {plural(len(rejections), 'commit')} rejected."
    )
    then = (
        f"`fairtrial tasks show {found[0].id}`, or `fairtrial check`" if found else "fairtrial mine"
    )
    return show(
        [
            *(view.rejection_list(rejections) if rejected else view.task_list(found)),
            count,
            *view.flag_summary(found),
            next_step(then),
        ]
    )


@app.command("show", cls=Command)
def show_task(
    task: Annotated[
        str, typer.Argument(metavar="TASK", help="A task's id, or the start of its commit's hash.")
    ],
    as_json: AsJson = False,
) -> None:
    """Show a task's prompt, targets, hidden tests and fix.

    \b
    Example:
      fairtrial tasks show e1fd5946
    """
    from fairtrial.features.tasks import view
    from fairtrial.files.trees import text_of
    from fairtrial.output.blocks import next_step
    from fairtrial.selection.choose import matching

    suite = current_project().suite
    found = matching(suite.tasks(), [task])[0]
    if as_json:
        patches = {"tests": text_of(found.tests), "fix": found.fix and text_of(found.fix)}
        return show_json(view.task_json(found) | patches)
    then = next_step("edit its prompt.md if it is unfair, then `fairtrial check`")
    return show([*view.task_detail(found, suite.folder(found.id)), then])


Names = Annotated[list[str], typer.Argument(metavar="TASK...", help="Ids, or globs.")]
SomeNames = Annotated[list[str] | None, typer.Argument(metavar="[TASK]...", help="Ids, or globs.")]
Undo = Annotated[bool, typer.Option("--undo", help="Take it back.")]


def _mark(names: list[str], done: str, as_json: bool, **facts: object) -> None:
    from fairtrial.output.blocks import Paragraph, next_step
    from fairtrial.output.format import format_list
    from fairtrial.selection.choose import matching

    suite = current_project().suite
    tasks = matching(suite.tasks(), names)
    for task in tasks:
        suite.update(task, **facts)
    ids = [task.id for task in tasks]
    if as_json:
        return show_json({"tasks": ids})
    return show([Paragraph(f"{done}: {format_list(ids)}."), next_step("fairtrial tasks")])


def accept(names: Names, undo: Undo = False, as_json: AsJson = False) -> None:
    """Run flagged tasks as they are.

    \b
    Example:
      fairtrial tasks accept e1fd5946 'billing-*'
    """
    _mark(names, "No longer accepted" if undo else "Accepted", as_json, accepted=not undo)


def retire(
    names: Names,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Kept with the task.")] = "",
    undo: Undo = False,
    as_json: AsJson = False,
) -> None:
    """Keep tasks out of new runs. Their record and old runs stay.

    \b
    Example:
      fairtrial tasks retire e1fd5946 --reason "its test is flaky"
    """
    from datetime import date

    retired = None if undo else f"{date.today()} {reason}".strip()
    _mark(names, "Back in the suite" if undo else "Retired", as_json, retired=retired)


def hold_out(
    names: SomeNames = None,
    share: Annotated[
        str | None, typer.Option(metavar="20%", help="Draw tasks until this many are held out.")
    ] = None,
    undo: Undo = False,
    as_json: AsJson = False,
) -> None:
    """Keep tasks for `run --held-out` alone, so that tuning shows.

    \b
    Example:
      fairtrial tasks hold-out --share 20%
    """
    from fairtrial.errors import FairtrialError
    from fairtrial.records.gate_criteria import parse_share
    from fairtrial.selection.choose import draw_held_out

    if share and (names or undo):
        raise FairtrialError(
            "`--share` draws new tasks by itself", "To release all, write `hold-out --undo '*'`."
        )
    if (wanted := parse_option("--share", parse_share, share)) is not None:
        names = draw_held_out(current_project(), wanted)
    if not names:
        raise FairtrialError(
            "no task was chosen", "Name some, or pass a larger `--share`, such as 20%."
        )
    _mark(names, "No longer held out" if undo else "Held out", as_json, held_out=not undo)


def health(as_json: AsJson = False) -> None:
    """Find tasks that are always or never solved, flaky, or old.

    \b
    Example:
      fairtrial tasks health
    """
    from fairtrial.features.tasks.health import health
    from fairtrial.features.tasks.health import health_view as view
    from fairtrial.output.blocks import next_step

    found = health(current_project())
    if as_json:
        return show_json(found)
    then = "`fairtrial tasks retire ID`, and `fairtrial mine` for new ones"
    return show([*view(found), next_step(then)])


def rewrite(
    model: Annotated[str, typer.Option(metavar="NAME", help="The model that writes.")],
    names: SomeNames = None,
    provider: Provider = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Have a model write thin prompts again, labelled model-written.

    \b
    Example:
      fairtrial tasks rewrite --model claude-sonnet-4-5
    """
    from fairtrial.features.tasks.rewrite import rewrite
    from fairtrial.features.tasks.view import flag_summary, task_json
    from fairtrial.output.blocks import Paragraph, next_step
    from fairtrial.output.format import dollars, plural
    from fairtrial.running.model_access import open_model_client
    from fairtrial.selection.choose import matching
    from fairtrial.selection.fairness import is_thin

    project = current_project()
    tasks = [
        t
        for t in matching(project.suite.tasks(), names or ())
        if names or (is_thin(t.prompt) and not t.facts.retired)
    ]
    with open_model_client(project, model, provider) as asker, terminal_progress() as shown:
        shown.note(
            f"{model} will be sent the prompts and hidden tests of {plural(len(tasks), 'task')}."
        )
        agree_to_spend(yes or not tasks)
        written, cost = rewrite(project.suite, tasks, asker, shown)
    if as_json:
        return show_json({"tasks": [task_json(task) for task in written], "cost_usd": cost})
    said = Paragraph(f"{plural(len(written), 'prompt')} model-written; cost: {dollars(cost)}.")
    return show(
        [said, *flag_summary(written), next_step("read them, with `fairtrial tasks show ID`")]
    )


for command in (
    add_command.add,
    accept,
    rewrite,
    health,
    retire,
    hold_out,
):
    app.command(cls=Command)(command)
