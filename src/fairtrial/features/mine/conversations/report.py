"""What `mine --conversations` found: the joins, the mix of work, and where agents failed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, Verbatim
from fairtrial.output.format import plural, shortened
from fairtrial.output.json import json_keys

_MOST_ROWS = 20
_MOST_CLUSTERS = 5


@json_keys("file commit task confidence evidence corrected category folder")
@dataclass(frozen=True)
class RequestOutcome:
    """What became of one request. `folder` holds most of its commit's source files."""

    file: str
    commit: str | None
    task: str | None
    confidence: str
    evidence: str
    corrected: bool
    category: str
    folder: str | None


@json_keys("by name corrected requests")
@dataclass(frozen=True)
class FailureCluster:
    """How many of the requests in one category or folder had to be corrected."""

    by: str
    name: str
    corrected: int
    requests: int


@json_keys("files unread elsewhere requests weights failures")
@dataclass
class ConversationReport:
    """The requests in a repository. `elsewhere` counts those that seem to be about others."""

    files: int = 0
    unread: dict[str, str] = field(default_factory=dict)
    elsewhere: int = 0
    requests: list[RequestOutcome] = field(default_factory=list)
    categories_with_tasks: set[str] = field(default_factory=set)

    @property
    def weights(self) -> dict[str, int]:
        """Each category's share of the requests in percent, whether or not they gave tasks."""
        counts = Counter(request.category for request in self.requests).most_common()
        return {name: max(1, round(100 * count / len(self.requests))) for name, count in counts}

    @property
    def failures(self) -> list[FailureCluster]:
        """The categories and folders in which agents were corrected, most often first."""
        clusters = [*self._clusters("category"), *self._clusters("folder")]
        return sorted(clusters, key=lambda each: (-each.corrected, each.requests))

    def _clusters(self, by: str) -> Iterator[FailureCluster]:
        names = [getattr(request, by) for request in self.requests]
        corrected = Counter(getattr(request, by) for request in self.requests if request.corrected)
        for name, count in corrected.items():
            if name:
                yield FailureCluster(by, name, count, names.count(name))


def conversation_blocks(report: ConversationReport) -> list[Block]:
    """Return how sure each join is, then the mix of categories and the clusters of failures."""
    requests = report.requests
    counts = Counter(request.confidence for request in requests)
    text = (
        f"In {plural(report.files, 'file')}, {plural(len(requests), 'request')} about this "
        "repository: "
        f"{counts['sure']} joined to a commit surely, {counts['unsure']} unsurely, and "
        f"{counts['refused']} to none."
    )
    if report.elsewhere:
        text += f" {report.elsewhere:,} more seem to be about other repositories."
    blocks: list[Block] = [Heading("Conversations"), Paragraph(text), *_join_table(requests)]
    if report.unread:
        file, reason = next(iter(report.unread.items()))
        text = f"{plural(len(report.unread), 'file')} could not be read, such as {file}: {reason}."
        blocks.append(Paragraph(text, "warning"))
    blocks += _weights_blocks(report)
    if clusters := report.failures[:_MOST_CLUSTERS]:
        rows = [
            [f"{each.by} {each.name}", f"{each.corrected} of {each.requests}"] for each in clusters
        ]
        blocks.append(TableBlock(["where agents were corrected", "requests"], rows, "lr"))
    if any(request.corrected and request.task for request in requests):
        blocks.append(Paragraph("`fairtrial run --real-failures` runs the corrected ones."))
    return blocks


def _weights_blocks(report: ConversationReport) -> list[Block]:
    """Return the mix of work as a line for the config, which can weigh only what has tasks."""
    shares = {name: f"{name}: {weight}" for name, weight in report.weights.items()}
    usable = [text for name, text in shares.items() if name in report.categories_with_tasks]
    blocks: list[Block] = []
    if usable:
        text = "The mix of this work in percent, guessed from its words, for fairtrial.yaml:"
        blocks += [Paragraph(text), Verbatim(f"weights: {{{', '.join(usable)}}}")]
    if others := [text for text in shares.values() if text not in usable]:
        blocks.append(Paragraph(f"No task stands for this part of the work: {', '.join(others)}."))
    return blocks


def _join_table(requests: Sequence[RequestOutcome]) -> list[Block]:
    joined = [request for request in requests if request.commit]
    rows = [
        [
            each.task or f"none for {(each.commit or '')[:8]}",
            each.confidence,
            "yes" if each.corrected else "no",
            shortened(each.evidence, 140),
        ]
        for each in joined[:_MOST_ROWS]
    ]
    blocks: list[Block] = [TableBlock(["task", "join", "corrected", "why"], rows)] if rows else []
    if len(joined) > _MOST_ROWS:
        blocks.append(Paragraph(f"`--json` lists all {len(joined):,}.", "quiet"))
    return blocks
