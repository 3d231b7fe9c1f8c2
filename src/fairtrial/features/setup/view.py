"""What `doctor` and `init` print."""

from collections import defaultdict
from typing import TYPE_CHECKING

from fairtrial.output.blocks import Block, Paragraph, TableBlock, Verbatim, next_step
from fairtrial.output.warnings import CodedWarning, WarningCode, warning_blocks
from fairtrial.project import Project

if TYPE_CHECKING:  # Neither command should load what only the other needs.
    from fairtrial.features.setup.doctor import Diagnosis
    from fairtrial.features.setup.init import InitResult


def diagnosis_blocks(diagnosis: "Diagnosis", project: Project) -> list[Block]:
    """Return a table of the findings, each distinct fix once, and what to do next."""
    rows = []
    names_by_fix = defaultdict(list)
    for finding in diagnosis.findings:
        rows.append([finding.name, finding.state, finding.detail])
        if finding.fix:
            names_by_fix[finding.fix].append(finding.name)
    fixes = [Verbatim(f"{', '.join(names)}: {fix}") for fix, names in names_by_fix.items()]
    advice = "fairtrial demo"
    if (project.root / ".git").exists():
        advice = "fairtrial mine" if project.config.document.path.exists() else "fairtrial init"
    if not diagnosis.is_ready:
        advice = "fix what is missing"
    return [TableBlock(["what", "state", "here"], rows), *fixes, next_step(advice)]


def init_blocks(result: "InitResult") -> list[Block]:
    """Return where the config was written, and what it still lacks."""
    warnings = [
        CodedWarning(WarningCode.MISSING_KEY, f"{name} is not set; `fairtrial run` will need it.")
        for name in result.missing_keys
    ]
    if not result.language:
        text = "No tests were detected, and tasks are made from tests."
        warnings.append(CodedWarning(WarningCode.NO_TESTS, text))
    project = f" for this {result.language} project" if result.language else ""
    summary = f"Wrote {result.path}{project}. Edit its arms to name the agents to compare."
    return [Paragraph(summary), *warning_blocks(warnings), next_step("fairtrial mine")]
