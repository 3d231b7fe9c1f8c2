"""What `regrade` prints."""

from fairtrial.output.blocks import Block, Paragraph, TableBlock, next_step
from fairtrial.output.format import format_list
from fairtrial.records.manifest import Regrade


def regrade_blocks(regrade: Regrade) -> list[Block]:
    """Return each arm's resolved trials before and after, and the tasks that changed."""
    table = TableBlock(["arm", "resolved"], list(regrade.changed.items()), "lr")
    tasks = format_list(regrade.tasks) or "none"
    summary = Paragraph(f"Tasks that differ from the run's: {tasks}. The old grades are kept.")
    return [table, summary, next_step("fairtrial report")]
