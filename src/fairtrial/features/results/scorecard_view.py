"""The scorecard."""

from collections.abc import Callable, Iterator, Sequence

from fairtrial.features.results.measures import TAIL
from fairtrial.features.results.model_or_harness import GridSplit
from fairtrial.features.results.scorecard import ArmScore, Scorecard, Scores
from fairtrial.features.results.source import OtherRun
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, warnings
from fairtrial.output.format import (
    UNKNOWN,
    cost_so_far,
    dollars,
    duration,
    format_count,
    format_list,
    percent,
    with_interval,
)
from fairtrial.records.estimate import Estimate
from fairtrial.records.manifest import run_number

SIDE_BY_SIDE = 2
DETAILED = 12


def level_of(estimates: Sequence[Estimate]) -> str:
    return f"{100 * max((found.level for found in estimates), default=0.95):g}%"


def per_solve_cell(cost: Estimate, show: Callable[[float | None], str] = dollars) -> str:
    return "no solves" if cost.value is None and cost.low is not None else with_interval(cost, show)


def rank_of(arm: ArmScore) -> str:
    if not arm.trials:
        return "-"
    low, high = arm.rank.low, arm.rank.high
    return f"{low}–{high}" if high > low else str(low)


def _ranking(arms: Sequence[ArmScore]) -> TableBlock:
    rows = [
        [
            rank_of(a),
            a.name,
            a.harness or UNKNOWN,
            str(a.tasks),
            with_interval(a.resolve_rate),
        ]
        for a in arms
    ]
    return TableBlock(
        ["rank", "arm", "harness", "tasks", f"pass@1 [{level_of([a.resolve_rate for a in arms])}]"],
        rows,
        "rllrr",
    )


def kind_and_scope(card: Scorecard) -> list[str]:
    kind = "Product comparison: a score belongs to the whole arm, not to its model."
    if _is_standard(card):
        kind = "Model comparison: the harness and all recorded conditions are the same."
    scope = card.scope
    if len(card.arms) > 1:
        scope += " Ranks hold together, adjusted for every pair."
    if any(arm.cost_usd for arm in card.arms):
        scope += " Cost intervals are approximate."
    return [kind, scope] if card.arms[1:] else [scope]


def _is_standard(card: Scorecard) -> bool:
    return [len(group) for group in card.model_comparisons] == [len(card.arms)]


def deciding(card: Scorecard, across: int = SIDE_BY_SIDE) -> list[Block]:
    """The numbers that decide together with the rate."""
    has_flags = any(arm.flagged_passes for arm in card.arms)
    blocks = _measures(card.arms, lambda arm: _deciding(arm, has_flags), across)
    if seconds := card.manual_fix_seconds:
        blocks.append(Paragraph(f"A fix by hand takes your team {duration(seconds)}."))
    return blocks


def models_alone(card: Scorecard) -> list[Block]:
    blocks: list[Block] = []
    for names in () if _is_standard(card) else sorted(card.model_comparisons, key=len)[::-1][:3]:
        group = [arm for arm in card.arms if arm.name in names]
        blocks += [Heading(f"Models alone, under {group[0].harness}"), _ranking(group)]
    return blocks


def headline(card: Scorecard) -> list[Block]:
    *kind, scope = kind_and_scope(card)
    return [
        Heading(f"Scorecard for {card.source}"),
        *map(Paragraph, kind),
        _ranking(card.arms),
        *deciding(card),
        *models_alone(card),
        Paragraph(scope, "quiet"),
    ]


def details(card: Scorecard, across: int = SIDE_BY_SIDE) -> list[Block]:
    if not (tables := _measures(card.arms, _details, across)):
        return []
    said = f"Details are shown for the first {DETAILED} arms; `--json` has them all."
    more = [Paragraph(said, "quiet")] if card.arms[DETAILED:] else []
    return [Heading("Reliability, effort and failures"), *tables, *more]


def breakdowns(card: Scorecard) -> list[Block]:
    arms = card.arms[:DETAILED]
    return [
        *_breakdown("category", arms, lambda arm: arm.categories),
        *_breakdown("prompt", arms, lambda arm: arm.prompt_kinds),
        *judgements(arms),
    ]


def scorecard(card: Scorecard) -> list[Block]:
    return [
        *headline(card),
        *details(card),
        *breakdowns(card),
        *_failures(card.arms[:DETAILED]),
        *(model_or_harness(card.model_or_harness) if card.model_or_harness else []),
        *other_runs(card.earlier_runs),
        *warnings(card.warnings),
    ]


def _deciding(arm: Scores, has_flags: bool) -> Iterator[tuple[str, str]]:
    yield (
        "pass@1, less flagged passes",
        with_interval(arm.resolve_rate_without_flagged) if has_flags else UNKNOWN,
    )
    yield "regressions", with_interval(arm.regression_rate)
    yield "cost per solve", per_solve_cell(arm.cost_per_solve_usd) if arm.cost_usd != 0 else UNKNOWN

    if arm.review:
        yield (
            "accepted in review",
            f"{with_interval(arm.review.acceptance_rate)} of {arm.review.patches}",
        )
        yield "review time per patch", with_interval(arm.review.seconds_per_patch, duration)


def _details(arm: Scores) -> Iterator[tuple[str, str]]:
    ks = list(arm.pass_at_k)[1:]
    for k in ks if len(ks) <= 4 else (ks[0], ks[3], ks[-1]):
        yield f"pass@{k} (any of {k})", percent(arm.pass_at_k[k])
        yield f"pass^{k} (all of {k})", percent(arm.pass_hat_k[k])
    yield (
        "tasks that flip",
        UNKNOWN if arm.flipping_tasks is None else f"{arm.flipping_tasks} of {arm.tasks}",
    )
    yield "total cost", cost_so_far(arm.cost_usd or None, arm.cost_complete)
    yield "time per solve", per_solve_cell(arm.seconds_per_solve, duration)
    yield "median time", duration(arm.median_seconds.value)
    yield f"{100 * TAIL:.0f}th percentile time", duration(arm.tail_seconds.value)
    for title, value in (
        ("tokens per task", arm.tokens_per_task),
        ("tool calls per trial", arm.tool_calls),
        ("retries per trial", arm.retries),
    ):
        yield title, format_count(value) if arm.tokens_per_task else UNKNOWN
    for kind, found in arm.failure_rates.items():
        yield f"{kind} failures", with_interval(found)
    if arm.failure_rates["infrastructure"].value:
        yield "pass@1 without those", with_interval(arm.resolve_rate_without_infrastructure)
    if sum(arm.stops.values()) == arm.trials > 0 or arm.timeouts:
        kinds = {"model": "waiting for the model", "tool": "in a tool"}
        yield (
            "timeouts",
            ", ".join(f"{n} {kinds.get(k, 'unexplained')}" for k, n in arm.timeouts.items()) or "0",
        )


def _measures(
    arms: Sequence[ArmScore], of: Callable[[Scores], Iterator[tuple[str, str]]], across: int
) -> list[Block]:
    """Arms side by side. A row that no arm has a value for is left out."""
    blocks: list[Block] = []
    for start in range(0, min(len(arms), DETAILED), across):
        shown = arms[start : start + across]
        cells = [dict(of(arm)) for arm in shown]
        titles = dict.fromkeys(
            title for found in cells for title, text in found.items() if text != UNKNOWN
        )
        rows = [[title, *(found.get(title, "-") for found in cells)] for title in titles]
        if rows:
            rows.insert(0, ["harness", *(arm.harness or UNKNOWN for arm in shown)])
            blocks.append(TableBlock(["", *(arm.name for arm in shown)], rows, "l" + "r" * across))
    return blocks


def _breakdown(
    title: str, arms: Sequence[ArmScore], parts: Callable[[ArmScore], dict[str, Scores]]
) -> list[Block]:
    columns = 4 + any(arm.cost_usd for arm in arms)
    rows = [
        [
            f"{name} ({found.tasks})",
            arm.name,
            arm.harness or UNKNOWN,
            with_interval(found.resolve_rate),
            dollars(found.cost_per_solve_usd.value) if found.resolve_rate.value else "-",
        ]
        for name in sorted({name for arm in arms for name in parts(arm)})
        for arm in arms
        if (found := parts(arm).get(name))
    ]
    grid = TableBlock(
        [title, "arm", "harness", "pass@1", "per solve"][:columns],
        [row[:columns] for row in rows],
        "lllrr",
    )
    return [Heading(f"By {title}"), grid] if rows else []


def _failures(arms: Sequence[ArmScore]) -> list[Block]:
    rows = []
    for arm in arms:
        for cause, count in list(arm.causes.items())[:5]:
            most, where = max(
                ((part.causes.get(cause, 0), name) for name, part in arm.categories.items()),
                default=(0, ""),
            )
            rows.append([arm.name, cause, str(count), f"{most} in {where}" if most else "-"])
    if not rows:
        return []
    grid = TableBlock(["arm", "cause", "trials", "mostly"], rows, "llrl")
    return [Heading("Where failures cluster"), grid]


def judgements(arms: Sequence[ArmScore]) -> list[Block]:
    found = [(arm.name, arm.judge) for arm in arms if arm.judge]
    if not found:
        return []
    rows = [
        [dimension, name, *map(str, counts.values())]
        for name, judge in found
        for dimension, counts in judge.dimensions.items()
    ]
    agreement = [
        f"{with_interval(judge.agreement)} of {judge.compared} for {name}"
        for name, judge in found
        if judge.compared
    ]
    said = (
        f"It agrees with people on {format_list(agreement)}."
        if agreement
        else "`fairtrial review` would show how far it agrees with people."
    )
    grid = TableBlock(["dimension", "arm", "pass", "fail", "unknown"], sorted(rows), "llrrr")
    title = Heading(f"Judged by {found[0][1].model} (model-labelled)")
    return [title, grid, Paragraph(said, "quiet")]


def model_or_harness(grid: GridSplit) -> list[Block]:
    rows = [
        [
            name,
            with_interval(effect.size, lambda size: f"{100 * (size or 0):.1f}"),
            f"{1e4 * effect.variance:.1f}",
        ]
        for name, effect in (
            ("model", grid.model),
            ("harness", grid.harness),
            ("interaction", grid.interaction),
        )
    ]
    ratio = "No ratio is given unless both effects are clear of zero."
    if grid.harness_to_model is not None:
        ratio = (
            f"The harness accounts for {grid.harness_to_model:.2g} times as much variation as the "
            "model."
        )
    levels = (
        f"This describes only {format_list(grid.models)} under {format_list(grid.harnesses)}, on "
        f"{grid.tasks} tasks."
    )
    headers = ["source of variation", "typical effect, points", "variance less noise"]
    return [
        Heading("Model or harness?"),
        TableBlock(headers, rows, "lrr"),
        Paragraph(f"{ratio} {levels}", "quiet"),
    ]


def other_runs(runs: Sequence[OtherRun]) -> list[Block]:
    if not runs:
        return []
    rows = [
        [run_number(r.run), _result_of(r), format_list(r.changed, 12) or "nothing"] for r in runs
    ]
    return [
        Heading("Other runs of these arms on this suite"),
        TableBlock(["run", "result", "what differed"], rows, "rll"),
    ]


def _result_of(run: OtherRun) -> str:
    parts = [
        run.verdict,
        f"gate: {run.gate}" if run.gate else None,
        None if run.state == "finished" else run.state,
        format_list(f"{name} {percent(rate)}" for name, rate in run.resolve_rates.items()),
    ]
    return "; ".join(filter(None, parts))
