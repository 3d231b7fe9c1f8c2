"""The `trials` command."""

import sys
from typing import Annotated, Any

import typer

from fairtrial.commandline.help import Command, CommandGroup
from fairtrial.commandline.options import AsJson, Sources, current_project, show, show_json
from fairtrial.errors import FairtrialError


class _ListByDefault(CommandGroup):
    """Lets `trials RUN` stand beside `trials show`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        names_command = args and args[0] in (*self.commands, "-h", "--help")
        if not names_command and not ctx.resilient_parsing:
            args = ["list", *args]
        return super().parse_args(ctx, args)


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
def list_trials(sources: Sources = None, as_json: AsJson = False) -> None:
    """List a run's trials (the default).

    \b
    Example:
      fairtrial trials list 3
    """
    from fairtrial.features.results.load import load_source, only_run
    from fairtrial.features.trials.trials import list_blocks, trial_json
    from fairtrial.features.trials.watch import trials_under_way, under_way_blocks
    from fairtrial.output.blocks import next_step

    project, names = current_project(), sources or []
    source = load_source(project, names)
    run = only_run(project, names)
    under_way = trials_under_way(project, run) if run else []
    if as_json:
        trials = list(map(trial_json, source.trials))
        return show_json({"source": source.name, "trials": trials, "under_way": under_way})
    blocks = list_blocks(source.trials, names)
    if under_way:
        ended = blocks[:-1] if source.trials else []
        blocks = [*ended, *under_way_blocks(under_way), next_step("fairtrial trials show --follow")]
    return show(blocks)


@app.command("show", cls=Command)
def show_trial(
    trial: Annotated[list[str] | None, typer.Argument(metavar="ARM TASK [NUMBER]")] = None,
    runs: Annotated[
        list[str] | None,
        typer.Option(
            "--run",
            metavar="SOURCE",
            help="The run or results that hold it. [default: the latest run]",
        ),
    ] = None,
    full: Annotated[bool, typer.Option("--full", help="Show long texts in full.")] = False,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Print a running trial's steps as they come.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Show one trial's prompt, steps, patch and tests, and why it stopped.

    \b
    Examples:
      fairtrial trials show candidate e1fd5946 2
      fairtrial trials show current e1fd5946 --run 3 --full
      fairtrial trials show --follow
    """
    import shlex

    from fairtrial.features.trials.detail import detail_blocks
    from fairtrial.features.trials.trials import detail_json, find_trial
    from fairtrial.output.blocks import Paragraph, next_step
    from fairtrial.output.warnings import warning_blocks

    if follow:
        return _follow(runs or [], trial or [], as_json)
    if not trial:
        raise FairtrialError("no trial is named", "Name an arm and a task from `fairtrial trials`.")
    found = find_trial(current_project(), runs or [], trial)
    if as_json:
        return show_json(detail_json(found))
    blocks = [*detail_blocks(found.trial, found.artifacts, full), *warning_blocks(found.warnings)]
    if found.folder:
        blocks.append(Paragraph(f"Its files: {found.folder}", "quiet"))
    command = shlex.join(["fairtrial", "report", *(runs or ()), "--html", "report.html"])
    return show([*blocks, next_step(command)])


def _follow(sources: list[str], words: list[str], as_json: bool) -> None:
    from fairtrial.features.results.load import only_run
    from fairtrial.features.trials.watch import follow

    project = current_project()
    run = only_run(project, sources)
    if as_json or not run:
        cause = "`--follow` prints the steps of one of this repository's runs, as text"
        raise FairtrialError(cause, "Leave out `--json`, and any file under `--run`.")
    for blocks in follow(project, run, words):
        show(blocks)
        sys.stdout.flush()
