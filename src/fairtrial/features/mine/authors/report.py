"""What the agent that helped with mining wrote, and what was accepted."""

from dataclasses import dataclass, field
from typing import Literal, get_args

from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock
from fairtrial.output.format import cost_so_far, shortened
from fairtrial.output.json import json_keys

Part = Literal["set-up", "tests", "prompt"]
_MOST_REASONS_SHOWN = 5


@json_keys("part subject accepted tries reason")
@dataclass(frozen=True)
class Proposal:
    """The end of one piece of work. It has no `tries` if the agent was not run this time."""

    part: Part
    subject: str
    accepted: bool
    tries: int
    reason: str | None = None


@json_keys("arm model label cost_usd cost_complete proposals")
@dataclass
class AuthorReport:
    """All that an arm was asked to write in one call of `mine`."""

    arm: str
    model: str
    label: str = "model-written"
    cost_usd: float = 0.0
    cost_complete: bool = True
    proposals: list[Proposal] = field(default_factory=list)

    def sort(self) -> None:
        """Order the proposals by part and subject, and not by which was finished first."""
        self.proposals.sort(key=lambda each: (get_args(Part).index(each.part), each.subject))


def author_blocks(report: AuthorReport) -> list[Block]:
    """Return the counts of accepted and refused work, with some of the reasons."""
    if not report.proposals:
        return [Paragraph(f"{report.arm} wrote nothing.")]
    rows = []
    for part in dict.fromkeys(proposal.part for proposal in report.proposals):
        outcomes = [each.accepted for each in report.proposals if each.part == part]
        rows.append([part, str(outcomes.count(True)), str(outcomes.count(False))])
    blocks: list[Block] = [
        Heading(f"Model-written, by {report.arm}"),
        TableBlock(["written", "accepted", "refused"], rows, "lrr"),
    ]
    refused = [each for each in report.proposals if not each.accepted][:_MOST_REASONS_SHOWN]
    if refused:
        rows = [
            [f"{each.part} of {each.subject}", shortened(each.reason or "", 200)]
            for each in refused
        ]
        blocks.append(TableBlock(["refused, for example", "because"], rows, "ll"))
    cost = cost_so_far(report.cost_usd, report.cost_complete)
    return [*blocks, Paragraph(f"It cost {cost}. What it did is in .fairtrial/authored.")]
