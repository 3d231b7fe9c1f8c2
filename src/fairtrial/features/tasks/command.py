"""The `tasks` command and its subcommands. `tasks add` has a module of its own."""

from datetime import date
from typing import TYPE_CHECKING, Annotated

import typer

from fairtrial.commandline.help import Command, CommandGroup
from fairtrial.commandline.options import (
    AsJson,
    Provider,
    Yes,
    confirm_spending,
    current_project,
    parse_option,
    show,
    show_json,
    terminal_progress,
)
from fairtrial.errors import FairtrialError
from fairtrial.features.tasks.add_command import add

if TYPE_CHECKING:
    from fairtrial.records.task import Task
    from fairtrial.store.suite import Suite

TaskNames = Annotated[list[str], typer.Argument(metavar="TASK...", help="Ids, or globs.")]
OptionalTaskNames = Annotated[
    list[str] | None, typer.Argument(metavar="[TASK]...", help="Ids, or globs.")
]
Undo = Annotated[bool, typer.Option("--undo", help="Reverse this command.")]

app = typer.Typer(cls=CommandGroup, rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def list_tasks(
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
        return
    from fairtrial.features.tasks import view

    suite = current_project().suite
    if as_json:
        show_json(view.suite_json(suite.tasks(), suite.rejections()))
    else:
        show(view.suite_blocks(suite.tasks(), suite.rejections(), list_rejected=rejected))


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

    suite = current_project().suite
    match = _find_tasks(suite, [task])[0]
    if as_json:
        show_json(view.task_detail_json(match))
    else:
        show(view.task_detail_blocks(match, suite.folder(match.id)))


def accept(names: TaskNames, undo: Undo = False, as_json: AsJson = False) -> None:
    """Run flagged tasks as they are.

    \b
    Example:
      fairtrial tasks accept e1fd5946 'billing-*'
    """
    suite = current_project().suite
    tasks = _find_tasks(suite, names)
    for task in tasks:
        suite.update(task, accepted=not undo)
    _show_new_state("No longer accepted" if undo else "Accepted", tasks, as_json)


def retire(
    names: TaskNames,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Kept with the task.")] = "",
    undo: Undo = False,
    as_json: AsJson = False,
) -> None:
    """Keep tasks out of new runs. Their record and old runs stay.

    \b
    Example:
      fairtrial tasks retire e1fd5946 --reason "its test is flaky"
    """
    suite = current_project().suite
    tasks = _find_tasks(suite, names)
    for task in tasks:
        suite.update(task, retired=None if undo else f"{date.today()} {reason}".strip())
    _show_new_state("Back in the suite" if undo else "Retired", tasks, as_json)


def hold_out(
    names: OptionalTaskNames = None,
    share: Annotated[
        str | None, typer.Option(metavar="20%", help="Draw tasks until this many are held out.")
    ] = None,
    undo: Undo = False,
    as_json: AsJson = False,
) -> None:
    """Reserve tasks for `run --held-out`, to detect overfitting.

    \b
    Example:
      fairtrial tasks hold-out --share 20%
    """
    from fairtrial.records.gate_criteria import parse_share
    from fairtrial.selection.choose import draw_held_out

    if share and (names or undo):
        fix = "To release all, write `hold-out --undo '*'`."
        raise FairtrialError("`--share` draws new tasks by itself", fix)
    project = current_project()
    fraction = parse_option("--share", parse_share, share)
    if fraction is not None:
        names = draw_held_out(project, fraction)
    if not names:
        fix = "Name some, or pass a larger `--share`, such as 20%."
        raise FairtrialError("no task was chosen", fix)
    tasks = _find_tasks(project.suite, names)
    for task in tasks:
        project.suite.update(task, held_out=not undo)
    _show_new_state("No longer held out" if undo else "Held out", tasks, as_json)


def health(as_json: AsJson = False) -> None:
    """Find tasks that are always or never solved, flaky, or old.

    \b
    Example:
      fairtrial tasks health
    """
    from fairtrial.features.tasks.health import suite_health
    from fairtrial.features.tasks.health_view import health_blocks

    result = suite_health(current_project())
    if as_json:
        show_json(result)
    else:
        show(health_blocks(result))


def rewrite(
    model: Annotated[str, typer.Option(metavar="NAME", help="The model that writes.")],
    names: OptionalTaskNames = None,
    provider: Provider = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Have a model rewrite thin prompts, labelled model-written.

    \b
    Example:
      fairtrial tasks rewrite --model claude-sonnet-4-5
    """
    from fairtrial.features.tasks import view
    from fairtrial.features.tasks.rewrite import rewrite_prompts, tasks_to_rewrite
    from fairtrial.running.model_access import open_model_client

    project = current_project()
    tasks = tasks_to_rewrite(project.suite, names or ())
    with open_model_client(project, model, provider) as client, terminal_progress() as progress:
        progress.note(view.rewrite_notice(model, tasks))
        confirm_spending(yes or not tasks)
        rewritten, cost_usd = rewrite_prompts(project.suite, tasks, client, progress)
    if as_json:
        show_json(view.rewritten_json(rewritten, cost_usd))
    else:
        show(view.rewritten_blocks(rewritten, cost_usd))


def _find_tasks(suite: "Suite", names: list[str]) -> "list[Task]":
    from fairtrial.selection.choose import matching_tasks

    return matching_tasks(suite.tasks(), names)


def _show_new_state(state: str, tasks: "list[Task]", as_json: bool) -> None:
    from fairtrial.features.tasks import view

    ids = [task.id for task in tasks]
    if as_json:
        show_json({"tasks": ids})
    else:
        show(view.new_state_blocks(state, ids))


for command in (add, accept, rewrite, health, retire, hold_out):
    app.command(cls=Command)(command)
