"""How each task's grader met its controls."""

from collections import Counter
from collections.abc import Sequence

from fairtrial.features.check.controls import CheckedTask, Control
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock
from fairtrial.output.format import format_list, plural


def check(tasks: Sequence[CheckedTask]) -> list[Block]:
    controls = [control for task in tasks for control in task.controls]
    tried = Counter(control.name for control in controls)
    held = Counter(control.name for control in controls if control.passed)
    rows = [[name, f"{held[name]} of {count}"] for name, count in tried.items()]
    blocks: list[Block] = [TableBlock(["control", "as it should be"], rows, "lr")]

    weak = [[task.id, task.weak] for task in tasks if task.weak]
    if weak:
        blocks += [Heading("Weak tests"), TableBlock(["task", "is still resolved without"], weak)]
    failed = [
        [task.id, control.name, _what_happened(control)]
        for task in tasks
        for control in task.controls
        if not control.passed
    ]
    if failed:
        blocks += [Heading("At fault"), TableBlock(["task", "control", "what happened"], failed)]
    unproven = [task.id for task in tasks if all(c.name != "reference" for c in task.controls)]
    if unproven:
        said = f"With no reference fix, nothing shows that these can be solved: {format_list(unproven)}."
        blocks.append(Paragraph(said, "warning"))

    if blind := [task.id for task in tasks if not task.has_canary]:
        said = (
            f"These have no canary, so a forged test report could pass them: {format_list(blind)}."
        )
        blocks.append(Paragraph(said, "warning"))
    passed = f"{sum(task.passed for task in tasks)} of {plural(len(tasks), 'task')}"
    said = f"{passed} passed every control; {len(weak)} with weak tests."
    return [*blocks, Paragraph(said, "strong")]


def _what_happened(control: Control) -> str:
    return f"{control.grade}: {control.detail}" if control.grade else control.detail
