"""The `cache` and `cache prune` commands."""

from typing import Annotated

import typer

from fairtrial.commandline.help import Command, CommandGroup
from fairtrial.commandline.options import AsJson, parse_option, show_result

app = typer.Typer(cls=CommandGroup, rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def cache(context: typer.Context, as_json: AsJson = False) -> None:
    """Show the disk space that cached files take.

    \b
    Examples:
      fairtrial cache
      fairtrial cache prune --older-than 7d
    """
    if context.invoked_subcommand:
        return
    from fairtrial.features.cache.cache import measure_cache, usage_blocks

    usage = measure_cache()
    show_result(usage, usage_blocks(usage), as_json)


@app.command(cls=Command)
def prune(
    context: typer.Context,
    older_than: Annotated[
        str,
        typer.Option(
            metavar="TIME", help="Remove what has been unused for this long. [default: 30d]"
        ),
    ] = "30d",
    everything: Annotated[bool, typer.Option("--all", help="Remove everything.")] = False,
    as_json: AsJson = False,
) -> None:
    """Remove what has not been used lately. Suites and runs are not touched.

    \b
    Examples:
      fairtrial cache prune
      fairtrial cache prune --older-than 7d
    """
    from fairtrial.features.cache.cache import prune_cache, usage_blocks
    from fairtrial.units import parse_duration

    seconds = 0 if everything else parse_option("--older-than", parse_duration, older_than)
    usage = prune_cache(unused_seconds=seconds or 0)
    as_json = as_json or bool(context.parent and context.parent.params["as_json"])
    show_result(usage, usage_blocks(usage), as_json)
