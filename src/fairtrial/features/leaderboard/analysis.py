"""What a table of published totals can and cannot support."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from fairtrial.agents.registry import CONTROLS
from fairtrial.features.leaderboard import rules
from fairtrial.features.leaderboard.published import Board, Published, harness_key, name_key
from fairtrial.features.leaderboard.readers import read_board
from fairtrial.project import Project
from fairtrial.records.estimate import Estimate
from fairtrial.stats.difference import SMALL_GAP
from fairtrial.stats.totals import total_interval, unpaired, widest_interval

SATURATED = 0.80
_NO_ONE_MODEL = ("multiple", "various", "mixed", "undisclosed")
T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    """Rows with the same `group` are comparable. `lacks` is what keeps one out of every group."""

    row: int
    line: int
    model: str
    score: Estimate
    interval_from: Literal["margin", "tasks"] | None
    tasks: int | None
    label: dict[str, str | None]
    conditions: dict[str, str]
    citable: bool
    own_harness: bool | None
    group: int | None
    lacks: list[str]


@dataclass(frozen=True)
class Pair:
    """The gap is the first row minus the second."""

    rows: tuple[int, int]
    verdict: Literal["apart", "inconclusive", "no_interval", "not_comparable"]
    gap: Estimate | None
    small_gap: bool
    differs_in: list[str]


@dataclass(frozen=True)
class Spread:
    """One model's range. `alone` means that the rows state one difference and no other."""

    model: str
    rows: list[int]
    span: float
    differs_in: list[str]
    comparable: bool
    alone: bool


@dataclass(frozen=True)
class Benchmark:
    name: str
    retired: str | None
    saturated: bool
    rows: list[Row]
    pairs: list[Pair]
    spreads: list[Spread]
    shortlist: list[int]


@dataclass(frozen=True)
class BoardAudit:
    benchmarks: list[Benchmark]
    own_harnesses: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class _Entry:
    row: Row
    score: float
    widest: Estimate
    facts: rules.Facts


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    found: dict[Hashable, list[T]] = {}
    for item in items:
        found.setdefault(key(item), []).append(item)
    return list(found.values())


def audit_board(board: Board, own_harnesses: Sequence[str] = ()) -> BoardAudit:
    benchmarks, numbers, groups = [], itertools.count(1), itertools.count(1)
    own = {harness_key(name) for name in own_harnesses}
    for rows in grouped(board.rows, lambda row: name_key(rules.title_of(row))):
        entries = list(_entries(rows, numbers, groups, own))
        pairs = [_pair(a, b) for a, b in itertools.combinations(entries, 2)]
        benchmarks.append(
            Benchmark(
                rules.title_of(rows[0]),
                next(filter(None, map(rules.retirement, rows)), None),
                any(row.harness and row.score >= SATURATED for row in rows),
                [entry.row for entry in entries],
                pairs,
                sorted(_spreads(entries), key=lambda spread: -spread.span),
                list(_shortlist(entries)),
            )
        )
    return BoardAudit(benchmarks, list(own_harnesses), board.notes)


def _entries(
    rows: list[Published], numbers: Iterator[int], groups: Iterator[int], own: set[str]
) -> Iterator[_Entry]:
    """The largest group first, and each in the order of its scores."""
    ranked = sorted(zip(rows, rules.conditions(rows), strict=True), key=lambda x: -x[0].score)
    alike = grouped(ranked, lambda x: id(x) if rules.lacking(*x) else tuple(x[1].values()))
    for members in sorted(alike, key=lambda members: -len(members)):
        group = next(groups) if len(members) > 1 else None
        for row, facts in members:
            label = row.label
            stated = sum(map(bool, label.values()))
            shown = Row(
                row=next(numbers),
                line=row.line,
                model=row.model,
                score=total_interval(row.score, row.margin, row.tasks),
                interval_from="margin" if row.margin else "tasks" if row.tasks else None,
                tasks=row.tasks,
                label=label,
                conditions={n: v for n in rules.TAU_NEEDS[:-1] if (v := getattr(row, n))},
                citable=bool(row.harness) and 2 * stated > len(label),
                own_harness=harness_key(row.harness) in own if own and row.harness else None,
                group=group,
                lacks=rules.lacking(row, facts),
            )
            widest = widest_interval(row.score, row.margin, row.tasks)
            yield _Entry(shown, row.score, widest, rules.contender(row) | facts)


def _pair(a: _Entry, b: _Entry) -> Pair:
    rows, differs = (a.row.row, b.row.row), rules.differences([a.facts, b.facts])
    if not a.row.group or a.row.group != b.row.group:
        return Pair(rows, "not_comparable", None, False, differs)
    gap = unpaired(a.widest, b.widest)
    is_small = (gap.value or 0) < SMALL_GAP
    if gap.low is None:
        return Pair(rows, "no_interval", gap, is_small, differs)
    return Pair(rows, "apart" if gap.low > 0 else "inconclusive", gap, is_small, differs)


def _alike_but_for(factor: str, entries: list[_Entry]) -> list[list[_Entry]]:
    stating = (entry for entry in entries if entry.row.group and entry.facts[factor])
    return grouped(stating, lambda e: tuple(v for n, v in e.facts.items() if factor not in n))


def _spreads(entries: list[_Entry]) -> Iterator[Spread]:
    known = [e for e in entries if e.facts["harness"] and e.facts["model"] not in _NO_ONE_MODEL]
    for same in grouped(known, lambda entry: entry.facts["model"]):
        sets = [same]
        for factor in ("effort", "edit_format", "harness"):
            for part in _alike_but_for(factor, same):
                if len(part) < len(same) and len({entry.facts[factor] for entry in part}) > 1:
                    sets.append(part)
        for part in (part for part in sets if len(part) > 1):
            scores, differs = [e.score for e in part], rules.differences(e.facts for e in part)
            comparable = all(e.row.group and e.row.group == part[0].row.group for e in part)
            alone = comparable and len(differs) == 1 and all(e.facts[differs[0]] for e in part)
            span = round(max(scores) - min(scores), 10)
            rows = [entry.row.row for entry in part]
            yield Spread(part[0].row.model, rows, span, differs, comparable, alone)


def _shortlist(entries: list[_Entry]) -> Iterator[int]:
    """Each agent's best row, if it is within reach of its group's top.

    The runner-up always stays: a lead on public tasks need not hold on private ones.
    """
    for group in grouped((e for e in entries if e.row.group), lambda entry: entry.row.group):
        agents = grouped(group, lambda entry: (entry.facts["model"], entry.facts["harness"]))
        for place, rows in enumerate(agents):
            pair = _pair(group[0], rows[0])
            if place < 2 or pair.verdict == "inconclusive" or pair.small_gap:
                yield rows[0].row.row


def audit_leaderboard(project: Project, path: Path) -> BoardAudit:
    board = read_board(path)
    own = {arm.harness for arm in project.config.arms.values()} - {*CONTROLS}
    return audit_board(board, sorted(own))
