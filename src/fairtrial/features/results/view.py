"""The view of a scorecard, in parts that the page and the gate also show."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from fairtrial.features.results.measures import TAIL_TIME
from fairtrial.features.results.quality import QUALITY
from fairtrial.features.results.scorecard import ArmScore, GridSplit, Scorecard, Scores
from fairtrial.features.results.source import OtherRun
from fairtrial.output import format as fmt
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock
from fairtrial.output.format import with_interval
from fairtrial.output.warnings import WarningCode, warning_blocks
from fairtrial.records.estimate import Estimate
from fairtrial.records.manifest import run_number

MAX_DETAILED_ARMS = 12  # The number of arms whose details are shown.
_NO_SOLVES = "no solves"
_ARMS_ACROSS = 2
_MAX_MODEL_GROUPS = 3
_MAX_CAUSES = 5
_MAX_KS = 4
_TIMEOUT_PLACES = {"model": "waiting for the model", "tool": "in a tool"}
_Cells = Iterator[tuple[str, str]]  # Each row's title, and one arm's text for it.


def scorecard_blocks(card: Scorecard) -> list[Block]:
    """Return all that `fairtrial report` prints."""
    return [
        *headline_blocks(card),
        *detail_blocks(card),
        *quality_blocks(card),
        *breakdown_blocks(card),
        *_failure_causes(card.arms[:MAX_DETAILED_ARMS]),
        *(grid_split_blocks(card.model_or_harness) if card.model_or_harness else []),
        *other_run_blocks(card.earlier_runs),
        *warning_blocks(card.warnings),
    ]


def headline_blocks(card: Scorecard) -> list[Block]:
    """Return the ranking and the key measures."""
    *kind, scope = kind_and_scope(card)
    return [
        Heading(f"Scorecard for {card.source}"),
        *map(Paragraph, kind),
        _ranking(card.arms),
        *key_measure_blocks(card),
        *model_ranking_blocks(card),
        Paragraph(scope, "quiet"),
    ]


def format_level(estimates: Sequence[Estimate]) -> str:
    """Return the highest confidence level of some estimates, as in 95%."""
    return fmt.confidence(1 - max((estimate.level for estimate in estimates), default=0.95))


def cost_per_solve_cell(cost: Estimate, is_complete: bool) -> str:
    """Return a cost for each solve. If every cost is known, it can lack a value for one reason."""
    return _NO_SOLVES if is_complete and cost.value is None else _per_solve_cell(cost, fmt.dollars)


def _per_solve_cell(amount: Estimate, show: Callable[[float | None], str]) -> str:
    """Return a cost or time for each solve with its interval, or say that there were none."""
    has_no_solves = amount.value is None and amount.low is not None
    return _NO_SOLVES if has_no_solves else fmt.with_interval(amount, show)


def format_rank(arm: ArmScore) -> str:
    """Return an arm's rank as text: a number or a range."""
    if not (arm.trials and arm.rank):
        return "dropped" if arm.trials else "-"
    return f"{arm.rank.low}–{arm.rank.high}" if arm.rank.high > arm.rank.low else str(arm.rank.low)


def _ranking(arms: Sequence[ArmScore]) -> TableBlock:
    rows = []
    for arm in arms:
        rate = fmt.with_interval(arm.resolve_rate)
        rows.append([format_rank(arm), arm.name, arm.harness or fmt.UNKNOWN, str(arm.tasks), rate])
    level = format_level([arm.resolve_rate for arm in arms])
    return TableBlock(["rank", "arm", "harness", "tasks", f"pass@1 [{level}]"], rows, "rllrr")


def kind_and_scope(card: Scorecard) -> list[str]:
    """Return what kind of comparison this is, if it is one, and what its intervals are about."""
    costs = " Cost intervals are approximate." if _has_costs(card.arms) else ""
    if len(card.arms) < 2:
        return [f"{card.scope}{costs}"]
    kind = "Product comparison: a score belongs to the whole arm, not to its model."
    if _only_models_differ(card):
        kind = "Model comparison: the harness and all recorded conditions are the same."
        if any(warning.code == WarningCode.REQUESTS_DIFFER for warning in card.warnings):
            kind = "Model comparison: the harness is the same, but its requests were not."
    return [kind, f"{card.scope} A rank is a range where arms cannot be told apart.{costs}"]


def _only_models_differ(card: Scorecard) -> bool:
    return any(len(group) == len(card.arms) for group in card.model_comparisons)


def key_measure_blocks(card: Scorecard, across: int = _ARMS_ACROSS) -> list[Block]:
    """Return the key measures: those that decide together with the rate."""
    has_flags = any(arm.flagged_passes for arm in card.arms)
    cells_of = partial(_key_cells, has_flags=has_flags, has_costs=_has_costs(card.arms))
    blocks = _side_by_side(card.arms, cells_of, across)
    if accepted := card.reference_acceptance_rate:
        text = (
            f"Of your team's own fixes, mixed in unseen, review accepted {with_interval(accepted)}."
        )
        blocks.append(Paragraph(text))
    if seconds := card.manual_fix_seconds:
        blocks.append(Paragraph(f"A fix by hand takes your team {fmt.duration(seconds)}."))
    return blocks


def model_ranking_blocks(card: Scorecard) -> list[Block]:
    """Return a ranking for each of the largest groups of arms that differ only in their model."""
    if _only_models_differ(card):
        return []
    blocks: list[Block] = []
    for names in reversed(sorted(card.model_comparisons, key=len)[-_MAX_MODEL_GROUPS:]):
        group = [arm for arm in card.arms if arm.name in names]
        blocks += [Heading(f"Models alone, under {group[0].harness}"), _ranking(group)]
    return blocks


def detail_blocks(card: Scorecard, across: int = _ARMS_ACROSS) -> list[Block]:
    """Return the tables of reliability, effort and failures."""
    cells_of = partial(_detail_cells, has_costs=_has_costs(card.arms))
    blocks = _side_by_side(card.arms, cells_of, across)
    if not blocks:
        return []
    if len(card.arms) > MAX_DETAILED_ARMS:
        text = f"Details are shown for the first {MAX_DETAILED_ARMS} arms; `--json` has them all."
        blocks.append(Paragraph(text, "quiet"))
    return [Heading("Reliability, effort and failures"), *blocks]


def quality_blocks(card: Scorecard, across: int = _ARMS_ACROSS) -> list[Block]:
    """Return the tables of what a reviewer would notice in each arm's work."""
    blocks = _side_by_side(card.arms, _quality_cells, across)
    return [Heading("Could the patches be merged?"), *blocks] if blocks else []


def _quality_cells(arm: ArmScore) -> _Cells:
    for measure, rate in arm.quality.items():
        yield QUALITY[measure].title, with_interval(rate)
    if size := arm.patch_size:
        yield "median files (reference's)", f"{size.files:g} ({size.reference_files:g})"
        yield "median lines (reference's)", f"{size.lines:g} ({size.reference_lines:g})"


def breakdown_blocks(card: Scorecard) -> list[Block]:
    """Return the scores by category and by kind of prompt, and the judge's opinions."""
    arms = card.arms[:MAX_DETAILED_ARMS]
    return [
        *_breakdown("category", arms, lambda arm: arm.categories),
        *_breakdown("prompt", arms, lambda arm: arm.prompt_kinds),
        *_breakdown("size", arms, lambda arm: arm.sizes),
        *judge_blocks(arms),
    ]


def _has_costs(arms: Sequence[ArmScore]) -> bool:
    """Whether any arm spent money. Only then is it worth showing that another spent none."""
    return any(arm.cost_usd for arm in arms)


def _key_cells(arm: Scores, has_flags: bool, has_costs: bool) -> _Cells:
    unflagged_rate = fmt.with_interval(arm.resolve_rate_without_flagged)
    yield "pass@1, less flagged passes", unflagged_rate if has_flags else fmt.UNKNOWN
    yield "regressions", fmt.with_interval(arm.regression_rate)
    cost = cost_per_solve_cell(arm.cost_per_solve_usd, arm.cost_complete)
    yield "cost per solve", cost if has_costs and _is_cost_known(arm) else fmt.UNKNOWN
    if review := arm.review:
        accepted = fmt.with_interval(review.acceptance_rate)
        yield "accepted in review", f"{accepted} of {review.patches}"
        yield "review time per patch", fmt.with_interval(review.seconds_per_patch, fmt.duration)


def _is_cost_known(arm: Scores) -> bool:
    """Whether anything is known of an arm's cost. Zero for just some trials says nothing."""
    return bool(arm.cost_usd) or arm.cost_complete


def _detail_cells(arm: Scores, has_costs: bool) -> _Cells:
    ks = [k for k in arm.pass_at_k if k != "1"]
    if len(ks) > _MAX_KS:
        ks = ["2", "5", ks[-1]]
    for k in ks:
        yield f"pass@{k} (any of {k})", fmt.percent(arm.pass_at_k[k])
        yield f"pass^{k} (all of {k})", fmt.percent(arm.pass_hat_k[k])
    flipping = arm.flipping_tasks
    yield "tasks that flip", fmt.UNKNOWN if flipping is None else f"{flipping} of {arm.tasks}"
    cost = arm.cost_usd if has_costs and _is_cost_known(arm) else None
    yield "total cost", fmt.cost_so_far(cost, arm.cost_complete)
    yield "time per solve", _per_solve_cell(arm.seconds_per_solve, fmt.duration)
    yield "median time", fmt.duration(arm.median_seconds.value)
    yield TAIL_TIME, fmt.duration(arm.tail_seconds.value)
    yield "tokens per task", fmt.format_count(arm.tokens_per_task or None)
    yield "tool calls per trial", fmt.format_count(arm.tool_calls if arm.tokens_per_task else None)
    yield "retries per trial", fmt.format_count(arm.retries if arm.tokens_per_task else None)
    for kind, rate in arm.failure_rates.items():
        yield f"{kind} failures", fmt.with_interval(rate)
    if arm.failure_rates["infrastructure"].value:
        yield "pass@1 without those", fmt.with_interval(arm.resolve_rate_without_infrastructure)
    timeouts = [f"{n} {_TIMEOUT_PLACES.get(key, 'unexplained')}" for key, n in arm.timeouts.items()]
    if timeouts:
        yield "timeouts", ", ".join(timeouts)
    elif arm.trials and sum(arm.stops.values()) == arm.trials:
        yield "timeouts", "0"


def _side_by_side(
    arms: Sequence[ArmScore], cells_of: Callable[[ArmScore], _Cells], across: int
) -> list[Block]:
    """Return tables with a column for each arm. A row that no arm has a value for is left out."""
    blocks: list[Block] = []
    for start in range(0, min(len(arms), MAX_DETAILED_ARMS), across):
        group = arms[start : start + across]
        columns = [dict(cells_of(arm)) for arm in group]
        titles = [title for column in columns for title in column if column[title] != fmt.UNKNOWN]
        if titles:
            rows = [["harness", *(arm.harness or fmt.UNKNOWN for arm in group)]]
            for title in dict.fromkeys(titles):
                rows.append([title, *(column.get(title, "-") for column in columns)])
            blocks.append(TableBlock(["", *(arm.name for arm in group)], rows, "l" + "r" * across))
    return blocks


def _breakdown(
    title: str, arms: Sequence[ArmScore], parts_of: Callable[[ArmScore], dict[str, Scores]]
) -> list[Block]:
    has_costs = _has_costs(arms)
    headers = [title, "arm", "harness", "pass@1", *(["per solve"] if has_costs else [])]
    rows = []
    for label in sorted({label for arm in arms for label in parts_of(arm)}):
        for arm in arms:
            if part := parts_of(arm).get(label):
                rate = fmt.with_interval(part.resolve_rate)
                per_solve = part.cost_per_solve_usd.value
                cost = fmt.dollars(per_solve) if part.resolve_rate.value else "-"
                row = [f"{label} ({part.tasks})", arm.name, arm.harness or fmt.UNKNOWN, rate]
                rows.append([*row, cost] if has_costs else row)
    return [Heading(f"By {title}"), TableBlock(headers, rows, "lllrr")] if rows else []


def _failure_causes(arms: Sequence[ArmScore]) -> list[Block]:
    rows = []
    for arm in arms:
        for cause, count in list(arm.causes.items())[:_MAX_CAUSES]:
            counts = [(part.causes.get(cause, 0), name) for name, part in arm.categories.items()]
            most, category = max(counts, default=(0, ""))
            rows.append([arm.name, cause, str(count), f"{most} in {category}" if most else "-"])
    table = TableBlock(["arm", "cause", "trials", "commonest category"], rows, "llrl")
    return [Heading("Where failures cluster"), table] if rows else []


def judge_blocks(arms: Sequence[ArmScore]) -> list[Block]:
    """Return the judge's opinions of each arm, and how far it agrees with people."""
    judged = [(arm.name, arm.judge) for arm in arms if arm.judge]
    if not judged:
        return []
    rows = []
    agreements = []
    for name, judge in judged:
        for dimension, counts in judge.dimensions.items():
            rows.append([dimension, name, *map(str, counts.values())])
        if judge.compared:
            agreement = fmt.with_interval(judge.agreement)
            agreements.append(f"{agreement} of {judge.compared} for {name}")
    note = "`fairtrial review` would show how far it agrees with people."
    if agreements:
        note = f"It agrees with people on {fmt.format_list(agreements)}."
    _, first_judge = judged[0]
    return [
        Heading(f"Judged by {first_judge.model} (model-labelled)"),
        TableBlock(["dimension", "arm", "pass", "fail", "unknown"], sorted(rows), "llrrr"),
        Paragraph(note, "quiet"),
    ]


def grid_split_blocks(grid: GridSplit) -> list[Block]:
    """Return the table of the model's and the harness's effects, in points."""
    effects = {"model": grid.model, "harness": grid.harness, "interaction": grid.interaction}
    rows = []
    for name, effect in effects.items():
        size = fmt.with_interval(effect.size, lambda share: f"{100 * (share or 0):.1f}")
        rows.append([name, size, f"{100**2 * effect.variance:.1f}"])
    ratio = "No ratio is given unless both effects are clear of zero."
    if grid.harness_to_model is not None:
        times = f"{grid.harness_to_model:.2g} times"
        ratio = f"The harness accounts for {times} as much variation as the model."
    levels = f"{fmt.format_list(grid.models)} under {fmt.format_list(grid.harnesses)}"
    headers = ["source of variation", "typical effect, points", "variance less noise"]
    return [
        Heading("Model or harness?"),
        TableBlock(headers, rows, "lrr"),
        Paragraph(
            f"{ratio} This describes only {levels}, on {fmt.plural(grid.tasks, 'task')}.", "quiet"
        ),
    ]


def other_run_blocks(runs: Sequence[OtherRun], redact: bool = False) -> list[Block]:
    """Return the table of other runs of the same arms. `redact` leaves out settings' values."""
    rows = []
    for run in runs:
        changes = fmt.format_list(run.old_settings if redact else run.change_texts, 12)
        rows.append([run_number(run.run), _describe_result(run), changes or "nothing"])
    table = TableBlock(["run", "result", "what differed"], rows, "rll")
    return [Heading("Other runs of these arms on this suite"), table] if rows else []


def _describe_result(run: OtherRun) -> str:
    parts = [
        run.verdict_text,
        f"gate: {run.gate_text}" if run.gate_text else None,
        None if run.state == "finished" else run.state,
        fmt.format_list(f"{name} {fmt.percent(rate)}" for name, rate in run.resolve_rates.items()),
    ]
    return "; ".join(filter(None, parts))
