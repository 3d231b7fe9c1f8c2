"""What a table of published totals can and cannot support."""

import itertools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, TypeVar

from fairtrial.agents.registry import CONTROLS
from fairtrial.features.leaderboard import published
from fairtrial.features.leaderboard.published import Facts, Leaderboard, PublishedRow, differences
from fairtrial.features.leaderboard.read import read_leaderboard
from fairtrial.output.json import json_keys
from fairtrial.output.warnings import CodedWarning, HasWarnings
from fairtrial.project import Project
from fairtrial.records.estimate import Estimate
from fairtrial.stats.difference import SMALL_GAP, total_interval, unpaired, widest_interval

SATURATED = 0.80
ALWAYS_SHORTLISTED = 2  # The runner-up stays: a lead on public tasks need not hold on private ones.
_NO_MODEL = ("multiple", "various", "mixed", "undisclosed")
Item = TypeVar("Item")


@json_keys(
    "row line model score interval_from tasks label conditions citable own_harness group lacks",
    row="number",
)
@dataclass(frozen=True)
class Row:
    """An audited row. Those of one `group` are comparable; `lacks` keeps a row out of any group."""

    number: int
    line: int
    model: str
    value: float
    margin: float | None
    tasks: int | None
    label: dict[str, str | None]
    conditions: dict[str, str]
    own_harness: bool | None
    group: int | None
    lacks: list[str]
    facts: Facts

    @property
    def score(self) -> Estimate:
        return total_interval(self.value, self.margin, self.tasks)

    @property
    def interval_from(self) -> Literal["margin", "tasks"] | None:
        if self.margin:
            return "margin"
        return "tasks" if self.tasks else None

    @property
    def fields_stated(self) -> int:
        return len([value for value in self.label.values() if value])

    @property
    def citable(self) -> bool:
        return bool(self.label["harness"]) and self.fields_stated > len(self.label) / 2

    @cached_property
    def widest(self) -> Estimate:
        """The interval that comparisons use."""
        return widest_interval(self.value, self.margin, self.tasks)


@json_keys("rows verdict gap small_gap differs_in")
@dataclass(frozen=True)
class Pair:
    """A comparison of two rows. The gap is the first minus the second."""

    rows: tuple[int, int]
    verdict: Literal["apart", "inconclusive", "no_interval", "not_comparable"]
    gap: Estimate | None
    small_gap: bool
    differs_in: list[str]


@json_keys("model rows span differs_in comparable alone")
@dataclass(frozen=True)
class Spread:
    """The range of one model's scores. `alone` means that the rows state just one difference."""

    model: str
    rows: list[int]
    span: float
    differs_in: list[str]
    comparable: bool
    alone: bool


@json_keys("name retired saturated rows pairs spreads shortlist")
@dataclass(frozen=True)
class Benchmark:
    """The audit of one benchmark's rows. `retired` is the reason, if it has been given up."""

    name: str
    retired: str | None
    saturated: bool
    rows: list[Row]
    pairs: list[Pair]
    spreads: list[Spread]
    shortlist: list[int]


@json_keys("benchmarks own_harnesses warnings warning_codes", warnings="warning_texts")
@dataclass(frozen=True)
class LeaderboardAudit(HasWarnings):
    """The audit of a whole file. `own_harnesses` are those of the user's arms."""

    benchmarks: list[Benchmark]
    own_harnesses: list[str]
    warnings: list[CodedWarning]


def audit_file(project: Project, path: Path) -> LeaderboardAudit:
    """Read a leaderboard and audit it against the harnesses that the project uses."""
    board = read_leaderboard(path)
    own_harnesses = {arm.harness for arm in project.config.arms.values()} - set(CONTROLS)
    return audit_leaderboard(board, sorted(own_harnesses))


def audit_leaderboard(board: Leaderboard, own_harnesses: Sequence[str] = ()) -> LeaderboardAudit:
    """Audit each benchmark. Rows and groups are numbered through the whole file."""
    own_keys = {published.harness_key(name) for name in own_harnesses}
    row_numbers, group_numbers = itertools.count(1), itertools.count(1)
    benchmarks = []
    for members in grouped(board.rows, lambda row: published.name_key(row.title)):
        rows = list(_numbered_rows(members, row_numbers, group_numbers, own_keys))
        benchmark = Benchmark(
            name=members[0].title,
            retired=published.retirement_reason(members),
            saturated=any(row.harness and row.score >= SATURATED for row in members),
            rows=rows,
            pairs=[_compare(*pair) for pair in itertools.combinations(rows, 2)],
            spreads=sorted(_spreads(rows), key=lambda spread: -spread.span),
            shortlist=list(_shortlist(rows)),
        )
        benchmarks.append(benchmark)
    return LeaderboardAudit(benchmarks, list(own_harnesses), board.warnings)


def grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """Return the items in groups of equal key, in the order in which they first appear."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _numbered_rows(
    rows: list[PublishedRow], numbers: Iterator[int], groups: Iterator[int], own_keys: set[str]
) -> Iterator[Row]:
    """Yield the largest comparable group first, and each group's rows from the highest score."""
    conditions = dict(zip(rows, published.conditions_of(rows), strict=True))

    def group_key(row: PublishedRow) -> Hashable:
        stands_alone = published.missing_facts(row, conditions[row])
        return id(row) if stands_alone else tuple(conditions[row].values())

    ranked = sorted(rows, key=lambda row: -row.score)
    for members in sorted(grouped(ranked, group_key), key=len, reverse=True):
        group = next(groups) if len(members) > 1 else None
        for row in members:
            tau = {name: getattr(row, name) for name in published.TAU_CONDITIONS}
            is_own = published.harness_key(row.harness) in own_keys
            yield Row(
                number=next(numbers),
                line=row.line,
                model=row.model,
                value=row.score,
                margin=row.margin,
                tasks=row.tasks,
                label=row.label,
                conditions={name: value for name, value in tau.items() if value},
                own_harness=is_own if own_keys and row.harness else None,
                group=group,
                lacks=published.missing_facts(row, conditions[row]),
                facts=published.agent_of(row) | conditions[row],
            )


def _compare(first: Row, second: Row) -> Pair:
    numbers = (first.number, second.number)
    differs_in = differences([first.facts, second.facts])
    if not first.group or first.group != second.group:
        return Pair(numbers, "not_comparable", None, False, differs_in)
    gap = unpaired(first.widest, second.widest)
    is_small = (gap.value or 0) < SMALL_GAP
    if gap.low is None:
        return Pair(numbers, "no_interval", gap, is_small, differs_in)
    return Pair(numbers, "apart" if gap.low > 0 else "inconclusive", gap, is_small, differs_in)


def _spreads(rows: list[Row]) -> Iterator[Spread]:
    """Yield each model's spread over all its rows, and over those that vary in one factor."""
    named = [row for row in rows if row.facts["harness"] and row.facts["model"] not in _NO_MODEL]
    for same_model in grouped(named, lambda row: row.facts["model"]):
        if len(same_model) > 1:
            yield _spread(same_model)
        for factor in ("effort", "edit_format", "harness"):
            for subset in _alike_except(factor, same_model):
                varies = len({row.facts[factor] for row in subset}) > 1
                if varies and len(subset) < len(same_model):
                    yield _spread(subset)


def _alike_except(factor: str, rows: list[Row]) -> list[list[Row]]:
    def other_facts(row: Row) -> Hashable:
        return tuple(value for name, value in row.facts.items() if not name.startswith(factor))

    return grouped((row for row in rows if row.group and row.facts[factor]), other_facts)


def _spread(rows: list[Row]) -> Spread:
    values = [row.value for row in rows]
    differs_in = differences(row.facts for row in rows)
    comparable = all(row.group and row.group == rows[0].group for row in rows)
    alone = comparable and len(differs_in) == 1 and all(row.facts[differs_in[0]] for row in rows)
    span = round(max(values) - min(values), 10)
    return Spread(rows[0].model, [row.number for row in rows], span, differs_in, comparable, alone)


def _shortlist(rows: list[Row]) -> Iterator[int]:
    """Yield the number of each agent's best row, if it is close to the top of its group."""
    for group in grouped((row for row in rows if row.group), lambda row: row.group):
        agents = grouped(group, lambda row: (row.facts["model"], row.facts["harness"]))
        for place, (best, *_) in enumerate(agents):
            pair = _compare(group[0], best)
            if place < ALWAYS_SHORTLISTED or pair.verdict == "inconclusive" or pair.small_gap:
                yield best.number
