"""What `check` shows."""

from collections import Counter
from collections.abc import Sequence

from fairtrial.features.check.check import CheckedTask
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, next_step
from fairtrial.output.format import format_list, plural


def check_blocks(tasks: Sequence[CheckedTask]) -> list[Block]:
    """Return the result of a check, ending with the next step."""
    controls = [control for task in tasks for control in task.controls]
    tried = Counter(control.name for control in controls)
    held = Counter(control.name for control in controls if control.passed)
    rows = [[name, f"{held[name]} of {count}"] for name, count in tried.items()]
    blocks: list[Block] = [TableBlock(["control", "as it should be"], rows, "lr")]
    weak = [[task.id, task.weakness] for task in tasks if task.weakness]
    if weak:
        blocks += [
            Heading("Weak tests"),
            TableBlock(["task", "the reference fix still passes"], weak),
        ]
    failed = [
        [task.id, control.name, control.what_happened]
        for task in tasks
        for control in task.controls
        if not control.passed
    ]
    if failed:
        blocks += [Heading("At fault"), TableBlock(["task", "control", "what happened"], failed)]
    if ids := [task.id for task in tasks if not task.has_reference]:
        text = f"With no reference fix, nothing shows that these can be solved: {format_list(ids)}."
        blocks.append(Paragraph(text, "warning"))
    if ids := [task.id for task in tasks if not task.has_canary]:
        text = f"These have no canary, so a forged test report could pass them: {format_list(ids)}."
        blocks.append(Paragraph(text, "warning"))
    passed = f"{sum(task.passed for task in tasks)} of {plural(len(tasks), 'task')}"
    summary = Paragraph(f"{passed} passed every control; {len(weak)} with weak tests.", "strong")
    advice = (
        "correct those tasks' tests, or keep them out of runs with `fairtrial tasks retire ID`"
        if failed
        else "fairtrial plan"
    )
    return [*blocks, summary, next_step(advice)]
