"""The `trials` command."""

from typing import Annotated, Any

import typer

from fairtrial.commandline.help import Command, CommandGroup
from fairtrial.commandline.options import AsJson, Sources, current_project, show, show_json


class _ListByDefault(CommandGroup):
    """Lets `trials RUN` stand beside `trials show`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        is_named = args and args[0] in (*self.commands, "-h", "--help")
        return super().parse_args(
            ctx, args if is_named or ctx.resilient_parsing else ["list", *args]
        )


app = typer.Typer(
    cls=_ListByDefault,
    rich_markup_mode=None,
    help="""List a run's trials.

    \b
    Examples:
      fairtrial trials
      fairtrial trials 3 --json
      fairtrial trials show candidate e1fd5946 2
    """,
)


@app.command("list", cls=Command)
def list_trials(
    sources: Sources = None,
    as_json: AsJson = False,
) -> None:
    """List a run's trials (the default).

    \b
    Example:
      fairtrial trials list 3
    """
    import shlex

    from fairtrial.features.results.load import load_source
    from fairtrial.features.trials import view
    from fairtrial.output.blocks import next_step

    source = load_source(current_project(), sources or [])
    if as_json:
        return show_json(
            {"source": source.name, "trials": [view.trial_json(t) for t in source.trials]}
        )
    example = next((t for t in source.trials if not t.resolved), next(iter(source.trials), None))
    then = "fairtrial run"
    if example:
        runs = (f"--run={name}" for name in sources or ())
        words = shlex.join([example.arm, example.task, str(example.trial), *runs])
        then = f"fairtrial trials show {words}"
    return show([*view.trial_list(source.trials), next_step(then)])


@app.command("show", cls=Command)
def show_trial(
    trial: Annotated[list[str], typer.Argument(metavar="ARM TASK [NUMBER]")],
    runs: Annotated[
        list[str] | None, typer.Option("--run", metavar="SOURCE", help="[default: the latest run]")
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Shorten nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show one trial's prompt, steps, patch and tests, and why it stopped.

    \b
    Examples:
      fairtrial trials show candidate e1fd5946 2
      fairtrial trials show current e1fd5946 --run 3 --full
    """
    import shlex

    from fairtrial.features.trials import view
    from fairtrial.features.trials.lookup import look_up
    from fairtrial.output.blocks import Paragraph, next_step

    found = look_up(current_project(), runs or [], trial)
    if as_json:
        return show_json(view.detail_json(found.trial, found.work))
    where = [Paragraph(f"Its files: {found.folder}", "quiet")] if found.folder else []
    then = next_step(shlex.join(["fairtrial", "report", *(runs or ()), "--html", "report.html"]))
    return show([*view.trial_detail(found.trial, found.work, full), *where, then])
