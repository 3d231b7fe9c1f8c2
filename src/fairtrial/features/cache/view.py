"""What `cache` and `cache prune` print."""

from fairtrial.features.cache.prune import CacheUsage
from fairtrial.output.blocks import Block, Paragraph, TableBlock, next_step
from fairtrial.units import MIB


def usage_blocks(usage: CacheUsage) -> list[Block]:
    """Return the size of each part of the cache, the total, and what was freed."""
    rows = [[title, _mebibytes(size)] for title, size in usage.bytes_by_title.items() if size]
    table = [TableBlock(["what", "size"], rows, "lr")] if rows else []
    summary = f"{_mebibytes(usage.total_bytes)} in {usage.folder}."
    advice = "fairtrial cache prune"
    if usage.freed_bytes is not None:
        advice += " --all"
        if usage.freed_bytes or usage.total_bytes:
            summary += f" {_mebibytes(usage.freed_bytes)} were freed."
    return [*table, Paragraph(summary), next_step(advice if rows else "fairtrial mine")]


def _mebibytes(size: int) -> str:
    return f"{size / MIB:,.0f} MiB"
