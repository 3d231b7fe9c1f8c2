"""Flags, with their evidence and rulings."""

from collections.abc import Sequence

from fairtrial.features.audit.audit import Audit, Flagged
from fairtrial.output.blocks import Block, Paragraph, Verbatim
from fairtrial.output.format import plural


def audit(found: Audit) -> list[Block]:
    count = plural(len(found.flags), "flag") if found.flags else "Nothing found"
    said = [f"{count} in {plural(found.trials, 'trial')}."]
    if found.without_steps:
        said.append(f"{found.without_steps} had no transcript, so only their patches were read.")
    if found.unread:
        said.append(f"{found.unread:,} more left nothing to read.")
    said.append("Flags change no grade, and no search finds every hack.")
    return [*flags(found.flags), Paragraph(" ".join(said), "strong")]


def flags(found: Sequence[Flagged]) -> list[Block]:
    return [Verbatim(_described(flag)) for flag in found]


def _described(flag: Flagged) -> str:
    where = " ".join(str(part) for part in (flag.arm, flag.task, flag.trial) if part)
    if flag.grade:
        where += f" ({flag.grade})"
    lines = [f"{flag.id or '-'} {flag.flag}: {where}", flag.evidence]
    if ruling := flag.ruling:
        lines.append(f"{'upheld' if ruling.upheld else 'dismissed'}: {ruling.reason}")
    return "\n    ".join(lines)
