from typing import Annotated

import typer

from fairtrial.commandline.options import AsJson, Sources, current_project, show, show_json


def audit(
    sources: Sources = None,
    uphold: Annotated[
        str | None, typer.Option(metavar="ID", help="Rule that a flag is right.")
    ] = None,
    dismiss: Annotated[
        str | None, typer.Option(metavar="ID", help="Rule that a flag is wrong.")
    ] = None,
    reason: Annotated[str, typer.Option(metavar="TEXT", help="Why; kept with the ruling.")] = "",
    as_json: AsJson = False,
) -> None:
    """Show signs that a pass was not earned, with their evidence.

    \b
    Examples:
      fairtrial audit
      fairtrial audit --dismiss 3fa91c0 --reason "it was fetching a schema"
      fairtrial audit trajectories/
    """
    import shlex

    from fairtrial.errors import FairtrialError
    from fairtrial.features.audit import view
    from fairtrial.features.audit.audit import Audit, audit, rule
    from fairtrial.features.results.load import only_run
    from fairtrial.output.blocks import next_step

    project = current_project()
    if id := uphold or dismiss:
        if (uphold and dismiss) or not (run := only_run(project, sources or ())):
            raise FairtrialError(
                "a ruling is on one flag of one run",
                "Give `--uphold` or `--dismiss`, and at most one run.",
            )
        found = Audit(trials=1, flags=[rule(run, id, bool(uphold), reason)])
    else:
        found = audit(project, sources or ())
    if as_json:
        return show_json(found)
    then = shlex.join(["fairtrial", "report", *(sources or ())])
    if any(flag.id and not flag.ruling for flag in found.flags):
        then = '`fairtrial audit --uphold ID --reason "…"`, or `--dismiss`'
    blocks = view.flags(found.flags) if id else view.audit(found)
    return show([*blocks, next_step(then)])
