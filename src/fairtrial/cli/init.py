from __future__ import annotations

from fairtrial.cli.common import AsJson, here, show, show_json


def init(as_json: AsJson = False) -> None:
    """Write fairtrial.yaml from what is detected.

    \b
    Example:
      fairtrial init
    """
    from fairtrial.report.blocks import Paragraph, next_step, warnings
    from fairtrial.workflows.init import init

    done = init(here())
    if as_json:
        return show_json(done)
    cautions = [f"{name} is not set; `fairtrial run` will need it." for name in done.missing_keys]
    if not done.toolchain:
        cautions.append("No tests were detected, and tasks are made from tests.")
    found = f" for this {done.toolchain} project" if done.toolchain else ""
    return show(
        [
            Paragraph(f"Wrote {done.path}{found}. Edit its arms to name the agents to compare."),
            *warnings(cautions),
            next_step("fairtrial mine"),
        ]
    )
