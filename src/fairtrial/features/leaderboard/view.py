"""An audited leaderboard. Pairs are too many to list, so each row names those that it is near."""

import itertools
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from fairtrial.features.leaderboard.analysis import (
    SATURATED,
    Benchmark,
    BoardAudit,
    Pair,
    Row,
    Spread,
    grouped,
)
from fairtrial.features.leaderboard.published import unversioned
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, next_step, warnings
from fairtrial.output.format import format_list, plural, points, with_interval
from fairtrial.stats.difference import SMALL_GAP

MOST = 8
_IN_TABLE = ("harness", "effort", "edit_format")


def leaderboard(audit: BoardAudit) -> list[Block]:
    view = _View(audit)
    return [
        *warnings(audit.warnings),
        *(block for each in audit.benchmarks for block in view.benchmark(each)),
        *view.labels(),
        *view.shortlist(),
    ]


def _ranges(numbers: Iterable[int]) -> str:
    runs = itertools.groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    found = ([number for _, number in run] for _, run in runs)
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in found)


def _rows(numbers: Sequence[int]) -> str:
    return f"{'rows' if len(numbers) > 1 else 'row'} {_ranges(numbers)}"


def _words(names: Iterable[str]) -> str:
    return format_list((name.replace("_", " ") for name in names), 12)


def _harness(row: Row, *, short: bool = False) -> str:
    name = row.label["harness"] or "not stated"
    settings = (unversioned(name) if short else name, row.label["effort"], row.label["edit_format"])
    return ", ".join(filter(None, settings))


def _stated(row: Row) -> list[str]:
    """The label, without the values that stand beside the score."""
    stated = ((name, value) for name, value in (row.label | row.conditions).items() if value)
    return [_words([name]) + ("" if name in _IN_TABLE else f": {value}") for name, value in stated]


class _View:
    def __init__(self, audit: BoardAudit) -> None:
        self.audit = audit
        self.rows = {row.row: row for each in audit.benchmarks for row in each.rows}
        self.digits = 1 + any(round(1000 * (r.score.value or 0), 6) % 1 for r in self.rows.values())
        # One program's versions would crowd out the models' names in a long table.
        programs = {unversioned(row.label["harness"] or "") for row in self.rows.values()}
        self.drops_versions = len(programs) == 1 and len(self.rows) > 3 * MOST

    def number(self, share: float | None) -> str:
        return f"{100 * (share or 0):.{self.digits}f}"

    def score(self, row: Row) -> str:
        low, high = row.score.low, row.score.high
        interval = "[?]" if low is None or high is None else f"[{100 * low:.0f}, {100 * high:.0f}]"
        return f"{self.number(row.score.value)} {interval}"

    def table(self, rows: Sequence[Row], last: str = "", cells: Sequence[str] = ()) -> TableBlock:
        """The only way that scores are tabled, so that each has its harness beside it."""
        lines = [
            [
                f"{row.row}{' ' if row.citable else '*'}",
                row.model,
                _harness(row, short=self.drops_versions),
                self.score(row),
            ]
            for row in rows
        ]
        for line, cell in zip(lines, cells, strict=False):
            line.append(cell)
        return TableBlock(
            ["Row", "Model", "Harness", "% [95%]", *filter(None, [last])], lines, "rllrl"
        )

    def benchmark(self, found: Benchmark) -> Iterator[Block]:
        yield Heading(found.name)
        if found.retired:
            yield Paragraph(f"Retired. {found.retired}", "warning")
        if found.saturated:
            text = f"Near saturation: scores reach {SATURATED:.0%} or more, so few tasks are left"
            yield Paragraph(f"{text} to separate the top rows.", "warning")
        for rows in grouped(found.rows, lambda row: row.group):
            if rows[0].group:
                numbers = {row.row for row in rows}
                pairs = [pair for pair in found.pairs if numbers.issuperset(pair.rows)]
                yield from self.group(rows, pairs, found)
            else:
                yield Paragraph("Comparable with no other row:", "strong")
                yield self.table(rows, "Why", [self.why(row, found) for row in rows])
        yield from self.spreads(found.spreads)

    def group(self, rows: list[Row], pairs: list[Pair], found: Benchmark) -> Iterator[Block]:
        shared = [rows[0].label[name] for name in ("subset", "metric", "publisher")]
        if len(counts := sorted({row.tasks or 0 for row in rows})) > 1:
            shared[0] = f"{counts[0]:,} to {counts[-1]:,} tasks"
        said = "; ".join(filter(None, [*shared, *rows[0].conditions.values()]))
        title = f"Comparable with each other ({said}):" if said else "Comparable with each other:"
        yield Paragraph(title, "strong")
        close = [pair for pair in pairs if pair.verdict == "inconclusive"]
        near: dict[int, set[int]] = {row.row: set() for row in rows}
        for pair in close:
            for number in pair.rows:
                near[number].update(pair.rows)
        yield self.table(
            rows,
            "Close to",
            [_ranges(near[r.row]) or ("none" if r.interval_from else "?") for r in rows],
        )
        yield Paragraph(" ".join(self.verdicts(rows, pairs, close, found)))

    def verdicts(
        self, rows: list[Row], pairs: list[Pair], close: list[Pair], found: Benchmark
    ) -> Iterator[str]:
        limit = f"under {100 * SMALL_GAP:.0f} points"
        judged = [pair for pair in pairs if pair.verdict != "no_interval"]
        if len(pairs) == 1 and judged and (gap := pairs[0].gap):
            both = " and ".join(f"{self.number(row.score.value)}%" for row in rows)
            yield f"{both} {'cannot' if close else 'can'} be told apart:"
            yield f"they differ by {with_interval(gap, points)} points."
        elif judged:
            yield f"{len(close):,} of {plural(len(judged), 'pair')} cannot be told apart;"
            yield "the last column names them for each row."
        if small := [pair for pair in pairs if pair.small_gap]:
            steps = sum(pair.rows[1] - pair.rows[0] == 1 for pair in small)
            which = f"{steps} of {len(rows) - 1} gaps between neighbours are"
            yield f"{which if pairs[1:] else 'The gap is'} {limit},"
            yield "which machine set-up alone can cause."
        if any("harness" in pair.differs_in for pair in pairs):
            yield "Harnesses differ, so this compares whole agents and not models."
        elif any("harness_version" in pair.differs_in for pair in pairs):
            yield "The harness's version varies too" + (
                " (see --json)." if self.drops_versions else "."
            )
        if bare := [row.row for row in rows if not row.interval_from]:
            yield f"Nothing can be told from {_rows(bare)} without a task count or a margin."
        if margins := [row for row in rows if row.interval_from == "margin"]:
            yield "Published margins are taken as 95%;" + (
                " a gap uses the task count's interval where that is wider."
                if all(row.tasks for row in margins)
                else " they may cover only reruns of the same tasks, so add a tasks column."
            )
        if rows[0].group != found.rows[0].group:
            yield f"Against row {found.rows[0].row}, {self.why(rows[0], found)}."

    def why(self, row: Row, found: Benchmark) -> str:
        if row.lacks:
            return f"no {_words(row.lacks).replace(' and ', ' or ')}"
        others = [other for other in found.rows if other is not row and not other.lacks]
        if not others:
            return "no other row qualifies" if found.rows[1:] else "the only row"
        both = {row.row, others[0].row}
        differs = next(pair.differs_in for pair in found.pairs if both == {*pair.rows})
        names = [n for n in differs if n not in (*_IN_TABLE, "model", "harness_version", "tools")]
        if names == ["task_count"] and row.tasks and others[0].tasks:
            return f"{plural(row.tasks, 'task')}, not {others[0].tasks:,}"
        return f"{_words(names)} {'differs' if len(names) == 1 else 'differ'}"

    def spreads(self, spreads: Sequence[Spread]) -> Iterator[Block]:
        lines = []
        for spread in spreads[: 2 * MOST]:
            rows = sorted((self.rows[n] for n in spread.rows), key=lambda r: r.score.value or 0)
            ends = (f"{self.number(r.score.value)}% ({_harness(r)})" for r in (rows[-1], rows[0]))
            causes = _words(spread.differs_in) or "nothing that is stated"
            kind = "differ" if spread.comparable else "are not comparable, and differ"
            cause = f"from {causes} alone" if spread.alone else f"over rows that {kind} in {causes}"
            text = f"{spread.model} spans {self.number(spread.span)} points {cause}"
            lines.append([_ranges(spread.rows), f"{text}: {' against '.join(ends)}."])
        if lines:
            yield TableBlock(
                ["Rows", "One model, several scores (causes as far as the rows state them)"], lines
            )
        if more := len(spreads) - len(lines):
            yield Paragraph(f"--json has {more} smaller spreads.", "quiet")

    def labels(self) -> Iterator[Block]:
        rows = list(self.rows.values())
        fields = list(rows[0].label)

        stated = {row.row: _stated(row) for row in rows}
        common = [part for part in stated[1] if all(part in each for each in stated.values())]
        yield Heading("What the rows disclose")
        if common:
            yield Paragraph(f"Every row states {'; '.join(common)}.")
        lines = []
        for same in grouped(rows, lambda row: tuple(stated[row.row])):
            count = f"{sum(map(bool, same[0].label.values()))}/{len(fields)}"
            rest = "; ".join(part for part in stated[same[0].row] if part not in common)
            lines.append([textwrap.fill(_ranges(row.row for row in same), 16), count, rest or "-"])
        yield TableBlock(["Rows", "Fields", "Also stated" if common else "Stated"], lines, "lrl")
        if never := [name for name in fields if not any(row.label[name] for row in rows)]:
            yield Paragraph(f"No row states {_words(never).replace(' and ', ' or ')}.")
        unsaid = [row.row for row in rows if not row.label["harness"]]
        thin = [row.row for row in rows if row.label["harness"] and not row.citable]
        reasons = {"no harness": unsaid, "most fields missing": thin}
        if said := [f"{_rows(found)} ({why})" for why, found in reasons.items() if found]:
            yield Paragraph(f"* Not citable for a model: {'; '.join(said)}.", "strong")
        if foreign := [row.row for row in rows if row.own_harness is False]:
            text = f"Your arms use {format_list(self.audit.own_harnesses)}. Another harness ran"
            yield Paragraph(f"{text} {_rows(foreign)}: expect other scores in yours.", "warning")

    def shortlist(self) -> Iterator[Block]:
        yield Heading("Worth a private trial")
        chosen = [each for each in self.audit.benchmarks if each.shortlist]
        if not chosen:
            text = "No two rows are comparable, so this table supports no shortlist."
            yield Paragraph(f"{text} The Why column says what stands in the way.")
        else:
            text = "A shortlist, not a winner: the first two agents of each comparable group,"
            yield Paragraph(f"{text} and any other that is close to its top row.")
        for each in chosen:
            yield Paragraph(f"{each.name} (retired)" if each.retired else each.name, "strong")
            for group in grouped(map(self.rows.__getitem__, each.shortlist), lambda r: r.group):
                shown = group[:MOST]
                yours = ["yes" if row.own_harness else "no" for row in shown]
                is_known = bool(self.audit.own_harnesses)
                yield self.table(shown, "Your harness", yours) if is_known else self.table(shown)
                if rest := [row.row for row in group[MOST:]]:
                    yield Paragraph(f"No less worth it: {_rows(rest)}.")
        start = "name your contenders in fairtrial.yaml"
        start = start if self.audit.own_harnesses else "in your repository, `fairtrial init`"
        yield next_step(f"{start}, then `fairtrial mine`")
