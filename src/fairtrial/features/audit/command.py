"""The `audit` command."""

from typing import Annotated

import typer

from fairtrial.commandline.options import AsJson, Sources, current_project, show_result
from fairtrial.errors import FairtrialError


def audit(
    sources: Sources = None,
    uphold: Annotated[
        str | None, typer.Option(metavar="ID", help="Record that a flag is right.")
    ] = None,
    dismiss: Annotated[
        str | None, typer.Option(metavar="ID", help="Record that a flag is wrong.")
    ] = None,
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="Why it is upheld or dismissed.")
    ] = "",
    as_json: AsJson = False,
) -> None:
    """Show signs that a pass was not earned, with their evidence.

    \b
    Examples:
      fairtrial audit
      fairtrial audit --dismiss 3fa91c0 --reason "it was fetching a schema"
      fairtrial audit trajectories/
    """
    from fairtrial.features.audit.audit import audit, audit_blocks, record_ruling
    from fairtrial.features.results.load import only_run

    project = current_project()
    sources = sources or []
    flag_id = uphold or dismiss
    if flag_id:
        run = only_run(project, sources)
        if not run or (uphold and dismiss):
            fix = "Give `--uphold` or `--dismiss`, and at most one run."
            raise FairtrialError("only one flag of one run can be upheld or dismissed", fix)
        result = record_ruling(run, flag_id, reason, upheld=bool(uphold))
    else:
        result = audit(project, sources)
    show_result(result, audit_blocks(result, sources, with_summary=not flag_id), as_json)
