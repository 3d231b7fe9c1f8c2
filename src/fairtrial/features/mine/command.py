"""The `mine` command."""

from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option

from fairtrial.commandline import options
from fairtrial.commandline.options import AsJson, Jobs, SandboxOption, show, show_json
from fairtrial.errors import FairtrialError


def mine(
    last: Annotated[
        int | None,
        Option(min=1, max=10**6, metavar="N", help="How many commits to read. [default: 200]"),
    ] = None,
    since: Annotated[
        datetime | None,
        Option(
            formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="Read the commits from this day on."
        ),
    ] = None,
    want: Annotated[
        int | None,
        Option(min=1, max=10**6, metavar="N", help="Go back until there are N usable tasks."),
    ] = None,
    path: Annotated[Path | None, Option(metavar="DIR", help="One project of a monorepo.")] = None,
    size: options.Sizes = None,
    test_writing: Annotated[
        bool,
        Option("--test-writing", help="Also make, from each bug fix, a task to reproduce the bug."),
    ] = False,
    conversations: Annotated[
        list[Path] | None,
        Option(
            metavar="PATH",
            help="Saved conversations with agents. Mine the commits that they led to, with the "
            "requests as prompts.",
        ),
    ] = None,
    with_arm: Annotated[
        str | None,
        Option(
            "--with",
            metavar="ARM",
            help="Have this agent repair the set-up, and write missing tests and better prompts.",
        ),
    ] = None,
    budget: Annotated[
        float | None,
        Option(min=0, metavar="USD", help="The most for `--with` to spend. [default: 20]"),
    ] = None,
    yes: options.Yes = False,
    jobs: Jobs = None,
    sandbox: SandboxOption = None,
    as_json: AsJson = False,
) -> None:
    """Turn recent commits into validated tasks.

    \b
    Examples:
      fairtrial mine
      fairtrial mine --want 100
      fairtrial mine --since 2026-01-01 --path services/billing
      fairtrial mine --with current --budget 50

    Run it again at any time: it examines what is new, and corrects tasks of an older version.
    """
    from fairtrial.features.mine import view
    from fairtrial.features.mine.authors.author import AuthorRequest
    from fairtrial.features.mine.mine import mine, require_tasks
    from fairtrial.files.text import with_home_expanded
    from fairtrial.output.blocks import next_step

    if budget is not None and not with_arm:
        raise FairtrialError("mining costs nothing without `--with`", "Leave out `--budget`.")
    confirm = partial(options.confirm_spending, yes)
    project = options.current_project()
    day = since.date() if since else None
    with options.terminal_progress() as progress:
        result = mine(
            project,
            last=last,
            since=day,
            want=want,
            path=path,
            sizes=size or (),
            test_writing=test_writing,
            conversations=list(map(with_home_expanded, conversations or ())),
            author=AuthorRequest(with_arm, budget, confirm) if with_arm else None,
            jobs=jobs,
            sandbox=sandbox,
            progress=progress,
        )
    if as_json:
        show_json(view.mining_json(result))
    else:
        advice = "`fairtrial tasks` to read them, then `fairtrial check`"
        if not (result.tasks or result.ready):
            advice = "`fairtrial tasks --rejected` for each reason"
            advice += "" if result.is_whole_history else ", or a larger `--last`"
        show([*view.mining_summary(result), next_step(advice)])
    require_tasks(result)
