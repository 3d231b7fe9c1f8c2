"""An audited leaderboard. Pairs are too many to list, so each row names those that it is near."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from fairtrial.features.leaderboard import analysis
from fairtrial.features.leaderboard.analysis import Benchmark, LeaderboardAudit, Pair, Row, grouped
from fairtrial.features.leaderboard.published import differences, without_version
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, next_step
from fairtrial.output.format import format_list, plural, points, with_interval
from fairtrial.output.warnings import warning_blocks
from fairtrial.stats.difference import SMALL_GAP

MAX_SHORTLISTED = 8
MAX_SPREADS = 16
LONG_TABLE = 24
_BESIDE_SCORE = ("harness", "effort", "edit_format")
_MAY_DIFFER = (*_BESIDE_SCORE, "model", "harness_version", "tools")


def audit_blocks(audit: LeaderboardAudit) -> list[Block]:
    """Return the whole view of an audit."""
    view = _AuditView(audit)
    blocks = list(warning_blocks(audit.warnings))
    for benchmark in audit.benchmarks:
        blocks += view.benchmark(benchmark)
    return [*blocks, *view.disclosures(), *view.shortlist()]


class _AuditView:
    def __init__(self, audit: LeaderboardAudit) -> None:
        self.audit = audit
        self.rows = {row.number: row for benchmark in audit.benchmarks for row in benchmark.rows}
        has_hundredths = any(round(1000 * row.value, 6) % 1 for row in self.rows.values())
        self.decimals = 2 if has_hundredths else 1
        # One harness's versions would crowd out the models' names in a long table.
        harnesses = {without_version(row.label["harness"] or "") for row in self.rows.values()}
        self.hides_versions = len(harnesses) == 1 and len(self.rows) > LONG_TABLE

    def percentage(self, share: float) -> str:
        return f"{100 * share:.{self.decimals}f}"

    def table(self, rows: Sequence[Row], header: str = "", cells: Sequence[str] = ()) -> TableBlock:
        """Return scores beside their harnesses, as they must always be, with an optional column."""
        lines = []
        for index, row in enumerate(rows):
            low, high = row.score.low, row.score.high
            interval = "?" if low is None or high is None else f"{100 * low:.0f}, {100 * high:.0f}"
            number = f"{row.number}{' ' if row.citable else '*'}"
            harness = _describe_harness(row, self.hides_versions)
            score = f"{self.percentage(row.value)} [{interval}]"
            lines.append([number, row.model, harness, score, *([cells[index]] if header else [])])
        headers = ["Row", "Model", "Harness", "% [95%]", *([header] if header else [])]
        return TableBlock(headers, lines, "rllrl")

    def benchmark(self, benchmark: Benchmark) -> Iterator[Block]:
        yield Heading(benchmark.name)
        if benchmark.retired:
            yield Paragraph(f"Retired. {benchmark.retired}", "warning")
        if benchmark.saturated:
            text = f"Near saturation: scores reach {analysis.SATURATED:.0%} or more, so few tasks"
            yield Paragraph(f"{text} are left to separate the top rows.", "warning")
        for rows in grouped(benchmark.rows, lambda row: row.group):
            if rows[0].group:
                yield from self.comparable_group(rows, benchmark)
            else:
                yield Paragraph("Comparable with no other row:", "strong")
                yield self.table(rows, "Why", [_why_not_comparable(row, benchmark) for row in rows])
        if spreads := benchmark.spreads[:MAX_SPREADS]:
            headers = ["Rows", "One model, several scores (causes as far as the rows state them)"]
            yield TableBlock(headers, [self.spread_cells(spread) for spread in spreads])
        if hidden := benchmark.spreads[MAX_SPREADS:]:
            yield Paragraph(f"--json has {plural(len(hidden), 'smaller spread')}.", "quiet")

    def comparable_group(self, rows: list[Row], benchmark: Benchmark) -> Iterator[Block]:
        first = rows[0]
        counts = sorted({row.tasks or 0 for row in rows})
        subset = first.label["subset"]
        if len(counts) > 1:
            subset = f"{counts[0]:,} to {counts[-1]:,} tasks"
        facts = [subset, first.label["metric"], first.label["publisher"]]
        facts += first.conditions.values()
        shared = f" ({'; '.join(filter(None, facts))})" if any(facts) else ""
        yield Paragraph(f"Comparable with each other{shared}:", "strong")
        close_to: dict[int, set[int]] = {row.number: set() for row in rows}
        pairs = [pair for pair in benchmark.pairs if set(pair.rows) <= close_to.keys()]
        for pair in pairs:
            if pair.verdict == "inconclusive":
                for number in pair.rows:
                    close_to[number].update(pair.rows)
        cells = [
            (_ranges(close_to[row.number]) or "none") if row.interval_from else "?" for row in rows
        ]
        yield self.table(rows, "Close to", cells)
        sentences = list(self.verdicts(rows, pairs))
        top = benchmark.rows[0]
        if first.group != top.group:
            sentences.append(f"Against row {top.number}, {_why_not_comparable(first, benchmark)}.")
        yield Paragraph(" ".join(sentences))

    def verdicts(self, rows: list[Row], pairs: list[Pair]) -> Iterator[str]:
        """Yield the pieces of the paragraph under a comparable group."""
        judged = [pair for pair in pairs if pair.verdict != "no_interval"]
        close = [pair for pair in pairs if pair.verdict == "inconclusive"]
        if len(pairs) == 1 and judged and pairs[0].gap:
            scores = " and ".join(f"{self.percentage(row.value)}%" for row in rows)
            yield f"{scores} {'cannot' if close else 'can'} be told apart:"
            yield f"they differ by {with_interval(pairs[0].gap, points)} points."
        elif judged:
            yield f"{len(close):,} of {plural(len(judged), 'pair')} cannot be told apart;"
            yield "the last column names them for each row."
        if small := [pair.rows for pair in pairs if pair.small_gap]:
            neighbours = [upper for upper, lower in small if lower == upper + 1]
            subject = f"{len(neighbours)} of {len(rows) - 1} gaps between neighbours are"
            yield subject if len(pairs) > 1 else "The gap is"
            yield f"under {100 * SMALL_GAP:.0f} points, which machine set-up alone can cause."
        if any("harness" in pair.differs_in for pair in pairs):
            yield "Harnesses differ, so this compares whole agents and not models."
        elif any("harness_version" in pair.differs_in for pair in pairs):
            hint = " (see --json)" if self.hides_versions else ""
            yield f"The harness's version varies too{hint}."
        if unbounded := [row.number for row in rows if not row.interval_from]:
            yield f"Nothing can be told from {_row_list(unbounded)}"
            yield "without a task count or a margin."
        if with_margins := [row for row in rows if row.margin]:
            yield "Published margins are taken as 95%;"
            if all(row.tasks for row in with_margins):
                yield "a gap uses the task count's interval where that is wider."
            else:
                yield "they may cover only reruns of the same tasks, so add a tasks column."

    def spread_cells(self, spread: analysis.Spread) -> list[str]:
        rows = sorted((self.rows[number] for number in spread.rows), key=lambda row: row.value)
        highest, lowest = (
            f"{self.percentage(row.value)}% ({_describe_harness(row)})"
            for row in (rows[-1], rows[0])
        )
        factors = _field_list(spread.differs_in) or "nothing that is stated"
        differ = "differ" if spread.comparable else "are not comparable, and differ"
        cause = f"from {factors} alone" if spread.alone else f"over rows that {differ} in {factors}"
        text = f"{spread.model} spans {self.percentage(spread.span)} points {cause}"
        return [_ranges(spread.rows), f"{text}: {highest} against {lowest}."]

    def disclosures(self) -> Iterator[Block]:
        """Yield the section on which fields the rows state."""
        rows = list(self.rows.values())
        fields = list(rows[0].label)
        stated = {row.number: _stated_fields(row) for row in rows}
        common = [field for field in stated[1] if all(field in other for other in stated.values())]
        yield Heading("What the rows disclose")
        if common:
            yield Paragraph(f"Every row states {'; '.join(common)}.")
        lines = []
        for alike in grouped(rows, lambda row: tuple(stated[row.number])):
            numbers = textwrap.fill(_ranges(row.number for row in alike), width=16)
            others = "; ".join(field for field in stated[alike[0].number] if field not in common)
            lines.append([numbers, f"{alike[0].fields_stated}/{len(fields)}", others or "-"])
        yield TableBlock(["Rows", "Fields", "Also stated" if common else "Stated"], lines, "lrl")
        if unstated := [name for name in fields if not any(row.label[name] for row in rows)]:
            yield Paragraph(f"No row states {_field_list(unstated, 'or')}.")
        reasons = []
        if no_harness := [row.number for row in rows if not row.label["harness"]]:
            reasons.append(f"{_row_list(no_harness)} (no harness)")
        if sparse := [row.number for row in rows if row.label["harness"] and not row.citable]:
            reasons.append(f"{_row_list(sparse)} (most fields missing)")
        if reasons:
            yield Paragraph(f"* Not citable for a model: {'; '.join(reasons)}.", "strong")
        if foreign := [row.number for row in rows if row.own_harness is False]:
            text = f"Your arms use {format_list(self.audit.own_harnesses)}. Another harness ran"
            text += f" {_row_list(foreign)}: expect other scores in yours."
            yield Paragraph(text, "warning")

    def shortlist(self) -> Iterator[Block]:
        yield Heading("Worth a private trial")
        benchmarks = [benchmark for benchmark in self.audit.benchmarks if benchmark.shortlist]
        has_arms = bool(self.audit.own_harnesses)
        if benchmarks:
            text = "A shortlist, not a winner: the first two agents of each comparable group,"
            yield Paragraph(f"{text} and any other that is close to its top row.")
        else:
            text = "No two rows are comparable, so this table supports no shortlist."
            yield Paragraph(f"{text} The Why column says what stands in the way.")
        for benchmark in benchmarks:
            yield Paragraph(benchmark.name + (" (retired)" if benchmark.retired else ""), "strong")
            rows = [self.rows[number] for number in benchmark.shortlist]
            for group in grouped(rows, lambda row: row.group):
                is_own = ["yes" if row.own_harness else "no" for row in group]
                header = "Your harness" if has_arms else ""
                yield self.table(group[:MAX_SHORTLISTED], header, is_own)
                if hidden := [row.number for row in group[MAX_SHORTLISTED:]]:
                    yield Paragraph(f"No less worth it: {_row_list(hidden)}.")
        if has_arms:
            yield next_step("name your arms in fairtrial.yaml, then `fairtrial mine`")
        else:
            yield next_step("in your repository, `fairtrial init`, then `fairtrial mine`")


def _why_not_comparable(row: Row, benchmark: Benchmark) -> str:
    if row.lacks:
        return f"no {_field_list(row.lacks, 'or')}"
    others = [other for other in benchmark.rows if other is not row and not other.lacks]
    if not others:
        return "no other row qualifies" if len(benchmark.rows) > 1 else "the only row"
    other = others[0]
    names = [name for name in differences([row.facts, other.facts]) if name not in _MAY_DIFFER]
    if names == ["task_count"] and row.tasks and other.tasks:
        return f"{plural(row.tasks, 'task')}, not {other.tasks:,}"
    return f"{_field_list(names)} {'differs' if len(names) == 1 else 'differ'}"


def _describe_harness(row: Row, hide_version: bool = False) -> str:
    name = row.label["harness"] or "not stated"
    if hide_version:
        name = without_version(name)
    return ", ".join(filter(None, [name, row.label["effort"], row.label["edit_format"]]))


def _stated_fields(row: Row) -> list[str]:
    """Return the fields that a row states, with their values unless those are beside its score."""
    return [
        _field_list([name]) + ("" if name in _BESIDE_SCORE else f": {value}")
        for name, value in (row.label | row.conditions).items()
        if value
    ]


def _field_list(names: Iterable[str], conjunction: str = "and") -> str:
    return format_list((name.replace("_", " ") for name in names), 12, conjunction)


def _row_list(numbers: Sequence[int]) -> str:
    return f"{'rows' if len(numbers) > 1 else 'row'} {_ranges(numbers)}"


def _ranges(numbers: Iterable[int]) -> str:
    """Return numbers as in "1-3, 7"."""
    members = set(numbers)
    starts = sorted(number for number in members if number - 1 not in members)
    ends = sorted(number for number in members if number + 1 not in members)
    runs = zip(starts, ends, strict=True)
    return ", ".join(str(start) if start == end else f"{start}-{end}" for start, end in runs)
