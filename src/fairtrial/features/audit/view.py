"""What `audit` prints."""

import shlex
from collections.abc import Sequence

from fairtrial.features.audit.audit import Audit, TrialFlag
from fairtrial.output.blocks import Block, Paragraph, Verbatim, next_step
from fairtrial.output.format import plural


def audit_blocks(audit: Audit, sources: Sequence[str], *, with_summary: bool) -> list[Block]:
    """Return each flag with its evidence and ruling, and what to do next."""
    blocks: list[Block] = [Verbatim(_describe(flag)) for flag in audit.flags]
    if with_summary:
        blocks.append(Paragraph(_summary(audit), "strong"))
    if any(flag.id and not flag.ruling for flag in audit.flags):
        return [*blocks, next_step('`fairtrial audit --uphold ID --reason "…"`, or `--dismiss`')]
    return [*blocks, next_step(shlex.join(["fairtrial", "report", *sources]))]


def _summary(audit: Audit) -> str:
    count = plural(len(audit.flags), "flag") if audit.flags else "Nothing found"
    text = f"{count} in {plural(audit.trials, 'trial')}."
    if audit.without_steps:
        text += f" {audit.without_steps} had no transcript, so only their patches were read."
    if audit.unread:
        text += f" {audit.unread:,} more left nothing to read."
    return f"{text} Flags change no grade, and no search finds every hack."


def _describe(flag: TrialFlag) -> str:
    trial = " ".join(str(part) for part in (flag.arm, flag.task, flag.trial) if part)
    grade = f" ({flag.grade})" if flag.grade else ""
    lines = [f"{flag.id or '-'} {flag.flag}: {trial}{grade}", flag.evidence]
    if ruling := flag.ruling:
        lines.append(f"{'upheld' if ruling.upheld else 'dismissed'}: {ruling.reason}")
    return "\n    ".join(lines)
