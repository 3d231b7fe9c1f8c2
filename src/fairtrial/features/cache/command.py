from typing import Annotated

import typer

from fairtrial.commandline.help import Command, CommandGroup
from fairtrial.commandline.options import AsJson, parse_option, show, show_json

app = typer.Typer(cls=CommandGroup, rich_markup_mode=None)


@app.callback(invoke_without_command=True)
def cache(context: typer.Context, as_json: AsJson = False) -> None:
    """Show the disk that snapshots, environments and agents use.

    \b
    Examples:
      fairtrial cache
      fairtrial cache prune --older-than 7d
    """
    if not context.invoked_subcommand:
        _report(None, as_json)


@app.command(cls=Command)
def prune(
    context: typer.Context,
    older_than: Annotated[
        str, typer.Option(metavar="TIME", help="Keep what was used since. [default: 30d]")
    ] = "30d",
    everything: Annotated[bool, typer.Option("--all", help="Keep nothing.")] = False,
    as_json: AsJson = False,
) -> None:
    """Remove what has not been used lately. Suites and runs are not touched.

    \b
    Examples:
      fairtrial cache prune
      fairtrial cache prune --older-than 7d
    """
    from fairtrial.features.cache import prune as upkeep
    from fairtrial.files.cache import Cache
    from fairtrial.units import parse_duration

    unused_for = 0 if everything else parse_option("--older-than", parse_duration, older_than) or 0
    before = sum(upkeep.usage(Cache()).values())
    upkeep.prune(Cache(), unused_for)
    _report(before, as_json or bool(context.parent and context.parent.params["as_json"]))


def _report(before: int | None, as_json: bool) -> None:
    """`before` is the size before pruning, if there was any."""
    from fairtrial.features.cache import prune as view
    from fairtrial.features.cache.prune import usage
    from fairtrial.files.cache import Cache
    from fairtrial.output.blocks import next_step

    folder, sizes = Cache().root, usage(Cache())
    total = sum(sizes.values())
    freed = None if before is None else before - total
    if as_json:
        return show_json({"folder": folder, "bytes": total, "parts": sizes, "freed_bytes": freed})
    then = "fairtrial cache prune" if before is None else "fairtrial cache prune --all"
    blocks = view.usage_view(folder, sizes, freed if before else None)
    return show([*blocks, next_step(then if total else "fairtrial mine")])
