"""An overview as one HTML page. The template escapes all text, and the script writes only text."""

import base64
import gzip
import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import get_args

import jinja2
import numpy as np

from fairtrial.features.calibrate.result import calibration_blocks
from fairtrial.features.gate import view as gate_view
from fairtrial.features.report.html import plots
from fairtrial.features.report.overview import Overview
from fairtrial.features.results import view
from fairtrial.features.results.ablation import ablation, ablation_blocks
from fairtrial.features.results.comparison import Comparison
from fairtrial.features.results.comparison_view import (
    describe_kind,
    paired_quality_blocks,
    ratio_blocks,
)
from fairtrial.features.results.scorecard import ArmScore
from fairtrial.features.results.setup_use import setup_use_blocks
from fairtrial.features.results.source import Trial, TrialArtifacts
from fairtrial.features.results.summary import summary_blocks
from fairtrial.features.results.table import ResultsTable
from fairtrial.features.trials.trials import detail_blocks, outcome_of
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, Verbatim, escape_controls
from fairtrial.output.format import UNKNOWN, format_list, percent, plural, with_interval
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.records.attempt import TOOL_FAILURE, Grade, Stop
from fairtrial.records.manifest import Manifest
from fairtrial.version import __version__

SIDE_BY_SIDE = 4
MAX_ARMS_IN_CONDITIONS = 5
MAX_TASKS = 2_000
MAX_TRIALS = 100_000
MAX_ARMS_AS_COLUMNS = 12
MAX_TEXT = 80_000_000  # Characters in one page, before packing.
_LONG_TEXTS_IN_TRIAL = 3  # A patch, a transcript and a log.
# Groups of conditions whose very names are paths or variables.
_NAMED_BY_USER = ("env.", "files.", "mcp.")
_WITHHELD_WARNINGS = {
    WarningCode.REGRADED: "The grader changed after the run. The reason is withheld.",
    WarningCode.INSTRUCTIONS_HAVE_FIX: "An arm's instructions seem to describe some tasks' fixes.",
    WarningCode.GRADER_DIFFERS: "The graders differ, so some of the gap may be theirs.",
    WarningCode.WORKERS_DIFFER: "The workers are not alike, which adds noise to times.",
}


def render(overview: Overview, redact: bool = False) -> str:
    """Return the page. With `redact`, it has no code, prompts, or anything that may quote them."""
    card, comparison, decision = overview.card, overview.comparison, overview.decision
    manifest = overview.table.source.manifest
    script = files(__package__).joinpath("page.js").read_text("utf-8")
    cost = plots.cost_against_rate(card.arms)
    tries = plots.any_against_all(card.arms)
    detailed_arms = card.arms[: view.MAX_DETAILED_ARMS]
    failing = [(arm, _causes(arm, redact)) for arm in detailed_arms if arm.causes]
    optional = {"cost against rate": cost, "pass@k": tries, "causes of failure": failing}
    margin = decision.bar.margin if decision else None
    warnings = [*(decision or comparison or card).warnings, *card.warnings]
    if comparison:
        headline, explanation = comparison.headline, " ".join(comparison.remarks)
    else:
        headline, explanation = _describe_lone_arm(card.arms[0])
    split = view.grid_split_blocks(card.model_or_harness) if card.model_or_harness else []
    return _template().render(
        style=files(__package__).joinpath("page.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
        redact=redact,
        card=card,
        tasks=len(overview.table.tasks),
        trials=sum(arm.trials for arm in card.arms),
        max_tasks=MAX_TASKS,
        max_trials=MAX_TRIALS,
        max_named=plots.MAX_NAMED,
        headline=headline,
        explanation=explanation,
        opening=_opening(overview),
        ablation=ablation_blocks(ablation(overview.table)),
        pair_details=_pair_details(comparison, redact) if comparison else [],
        is_widened=overview.is_widened,
        difference=plots.difference(comparison, margin) if comparison else None,
        kind=describe_kind(comparison) if comparison else "",
        warnings=list(dict.fromkeys(_warning_text(warning, redact) for warning in warnings)),
        decision=decision,
        gate_outcome=gate_view.describe_outcome(decision) if decision else "",
        gate_criteria=gate_view.criteria_block(decision) if decision else None,
        level=view.format_level([arm.resolve_rate for arm in card.arms]),
        scope=view.kind_and_scope(card),
        deciding=view.key_measure_blocks(card, SIDE_BY_SIDE),
        cost=cost,
        tries=tries,
        details=[*view.detail_blocks(card, SIDE_BY_SIDE), *view.quality_blocks(card, SIDE_BY_SIDE)],
        breakdowns=[*view.model_ranking_blocks(card), *view.breakdown_blocks(card)],
        failing=failing,
        absent=format_list(name for name, section in optional.items() if not section),
        split=[block for block in split if not isinstance(block, Heading)],
        calibrations=list(map(calibration_blocks, overview.calibrations)),
        other_runs=view.other_run_blocks((comparison or card).earlier_runs),
        conditions=_condition_tables(overview, redact),
        design=_design_rows(manifest) if manifest else None,
        grid=_grid_data(overview.table, [arm.name for arm in card.arms], redact),
    )


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: escape_controls(value) if type(value) is str else value,
    )
    environment.filters.update(
        interval=with_interval, percent=percent, rank=view.format_rank, plural=plural
    )
    environment.tests["heading"] = lambda block: isinstance(block, Heading)
    environment.tests["table"] = lambda block: isinstance(block, TableBlock)
    environment.tests["verbatim"] = lambda block: isinstance(block, Verbatim)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html")


def _warning_text(warning: CodedWarning, redact: bool) -> str:
    """Return a warning's text. With `redact`, one that may hold a path or a reason is withheld."""
    return _WITHHELD_WARNINGS.get(warning.code, warning.text) if redact else warning.text


def _causes(arm: ArmScore, redact: bool) -> Counter[str]:
    """Count an arm's causes of failure. A reviewer's own words may quote code, so are redacted."""
    built_in = {*get_args(Stop), *get_args(Grade), TOOL_FAILURE, UNKNOWN}
    counts = Counter[str]()
    for cause, count in arm.causes.items():
        counts[cause if cause in built_in or not redact else "tagged in review"] += count
    return counts


def _opening(overview: Overview) -> list[Block]:
    if overview.decision:
        return gate_view.opening_blocks(overview.decision)
    pair = overview.comparison
    return summary_blocks(pair.summary, is_final=not pair.unfinished) if pair else []


def _pair_details(comparison: Comparison, redact: bool) -> list[Block]:
    setup = [] if redact else setup_use_blocks(comparison.setup_use)
    return [*ratio_blocks(comparison), *paired_quality_blocks(comparison), *setup]


def _describe_lone_arm(arm: ArmScore) -> tuple[str, str]:
    """Return the headline and its explanation, for an arm that has none to be compared with."""
    if not arm.trials:
        return "No trial has a grade, so there is no rate to give.", ""
    rate = arm.resolve_rate
    harness = arm.harness or f"an {UNKNOWN} harness"
    headline = (
        f"{arm.name}, under {harness}, resolved {percent(rate.value)} on "
        f"{plural(arm.tasks, 'task')} ({view.format_level([rate])} interval "
        f"{percent(rate.low)} to {percent(rate.high)})."
    )
    return headline, "No other arm ran these tasks, so there is no verdict."


@dataclass(frozen=True)
class ConditionTables:
    """Rows of a condition's name and a value for each arm, or the one value that they share."""

    arms: list[str]
    different: list[list[str]] = field(default_factory=list)
    same: list[list[str]] = field(default_factory=list)


def _condition_tables(overview: Overview, redact: bool) -> ConditionTables:
    """Set the arms' conditions side by side. Of many arms, only the compared pair is shown."""
    ranked = [arm.name for arm in overview.card.arms]
    pair = overview.comparison
    names = [pair.baseline.name, pair.candidate.name] if pair else ranked[:1]
    if len(ranked) <= MAX_ARMS_IN_CONDITIONS:
        names += ranked
    tables = ConditionTables(list(dict.fromkeys(names)))
    arms = [overview.table.source.arms[name] for name in tables.arms]
    traits = {condition.name: condition.traits for arm in arms for condition in arm.conditions.all}
    for name in traits:
        values = []
        for arm in arms:
            text = arm.conditions.text_of(name)
            absent = "unset" if arm.run else UNKNOWN
            values.append(absent if text is None else text)
        is_same = len(set(values)) == 1
        if redact and not traits[name].is_shareable:
            values = [value if value in ("unset", UNKNOWN) else "withheld" for value in values]
            if name.startswith(_NAMED_BY_USER):
                name = name.partition(".")[0]
        rows, row = (
            (tables.same, [name, values[0]]) if is_same else (tables.different, [name, *values])
        )
        if row not in rows:
            rows.append(row)
    return tables


def _design_rows(manifest: Manifest) -> list[list[str]]:
    """Return the rows that say when a run took place, and by what design."""
    design, totals = manifest.contract, manifest.totals
    ended = f"to {totals.ended:%Y-%m-%d %H:%M} UTC" if totals.ended else "UTC, and has not ended"
    return [
        ["ran", f"{totals.started:%Y-%m-%d %H:%M} {ended}"],
        ["question", design.estimand],
        ["metric", design.metric],
        ["trials", f"{design.trials} of each arm at each task, with seed {design.seed}"],
        ["order", design.order],
        ["retries", design.retries],
        ["stopping", "early, once the result is settled" if design.stop_early else "at the end"],
        ["suite", manifest.suite.hash],
        ["revision", manifest.suite.revision or UNKNOWN],
    ]


def _grid_data(table: ResultsTable, arms: Sequence[str], redact: bool) -> dict[str, object]:
    """Return the data for page.js. Tasks on which arms differ most come first, then easy ones."""
    passes, trials = np.zeros((2, len(arms), len(table.tasks)), int)
    for row, arm in enumerate(arms):
        counts = table.arms[arm].counts
        passes[row, counts.tasks] = counts.passes
        trials[row, counts.tasks] = counts.trials
    shares = np.ma.masked_where(trials == 0, passes / np.maximum(trials, 1))
    ease = shares.mean(axis=0).filled(0)
    spread = (shares.max(axis=0) - shares.min(axis=0)).filled(0)
    is_wide = len(arms) > MAX_ARMS_AS_COLUMNS
    order = np.lexsort([-ease] if is_wide else [-ease, -spread])[:MAX_TASKS]
    tasks = [table.tasks[index] for index in order]
    trial_count = int(trials[:, order].sum())
    cells_open = trial_count <= MAX_TRIALS
    by_task: dict[str, list[tuple[int, Trial]]] = defaultdict(list)
    if cells_open:
        for row, arm in enumerate(arms):
            for trial in table.arms[arm].rows:
                by_task[trial.task].append((row, trial))
    flagged = [{row for row, trial in by_task[task] if trial.is_suspect} for task in tasks]
    max_length = MAX_TEXT // max(1, _LONG_TEXTS_IN_TRIAL * trial_count)
    return {
        "wide": is_wide,
        "opens": cells_open,
        "arms": list(map(escape_controls, arms)),
        "tasks": list(map(escape_controls, tasks)),
        "categories": [escape_controls(table.source.tasks[task].category or "") for task in tasks],
        "passes": passes[:, order].tolist(),
        "trials": trials[:, order].tolist(),
        "flagged": list(map(sorted, flagged)),
        "packed": [_pack(by_task[task], max_length, redact) for task in tasks],
    }


def _pack(trials: Sequence[tuple[int, Trial]], max_length: int, redact: bool) -> str:
    """Return one task's trials by their arm's row, as JSON in gzip in base64."""
    views: dict[int, list[object]] = defaultdict(list)
    for row, trial in trials:
        read = trial.read_artifacts
        artifacts = read() if read and not redact else TrialArtifacts()
        _heading, *blocks = detail_blocks(trial, artifacts)
        body = [_block_json(block, max_length) for block in blocks]
        views[row].append([f"Trial {trial.trial}: {outcome_of(trial)}", trial.resolved, body])
    packed = gzip.compress(json.dumps(views).encode(), compresslevel=6, mtime=0)
    return base64.b64encode(packed).decode()


def _block_json(block: Block, max_length: int) -> list[object]:
    match block:
        case Heading(text):
            return ["heading", escape_controls(text)]
        case TableBlock(_, rows):
            return ["facts", [list(map(escape_controls, row)) for row in rows]]
        case Verbatim(text, is_diff):
            excess = len(text) - max_length
            if excess > 0:
                note = f"… {excess:,} characters are left out; `fairtrial trials show` has them …"
                text = f"{text[: max_length // 2]}\n\n{note}\n\n{text[-max_length // 2 :]}"
            return ["diff" if is_diff else "text", escape_controls(text)]
    return ["note", escape_controls(block.text) if isinstance(block, Paragraph) else ""]
