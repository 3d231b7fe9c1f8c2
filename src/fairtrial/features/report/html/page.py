"""An overview as one HTML page. The template escapes all text, and the script writes only text."""

import base64
import hashlib
from collections import Counter
from dataclasses import dataclass, field, replace
from importlib.resources import files

import jinja2

from fairtrial.features.calibrate.result import calibration_blocks
from fairtrial.features.gate import view as gate_view
from fairtrial.features.history import view as history_view
from fairtrial.features.history.history import History
from fairtrial.features.report.html import grid, plots
from fairtrial.features.report.opening import opening
from fairtrial.features.report.overview import Overview
from fairtrial.features.results import view
from fairtrial.features.results.ablation import ablation, ablation_blocks
from fairtrial.features.results.causes import is_built_in, meaning_of
from fairtrial.features.results.comparison import Comparison
from fairtrial.features.results.comparison_view import (
    describe_kind,
    paired_quality_blocks,
    ratio_blocks,
)
from fairtrial.features.results.scorecard import ArmScore, Scorecard
from fairtrial.features.results.setup_use import setup_use_blocks
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, Verbatim, escape_controls
from fairtrial.output.format import UNKNOWN, format_list, percent, plural, with_interval
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.records.manifest import Manifest
from fairtrial.version import __version__

SIDE_BY_SIDE = 4
MAX_ARMS_IN_CONDITIONS = 5
# Groups of conditions whose very names are paths or variables.
_NAMED_BY_USER = ("env.", "files.", "mcp.")
_WITHHELD_WARNINGS = {
    WarningCode.REGRADED: "The grading changed after the run. The reason is withheld.",
    WarningCode.INSTRUCTIONS_HAVE_FIX: "An arm's instructions seem to describe some tasks' fixes.",
    WarningCode.GRADER_DIFFERS: "The graders differ, so some of the gap may be theirs.",
    WarningCode.WORKERS_DIFFER: "The workers are not alike, which adds noise to times.",
}


def render(overview: Overview, redact: bool = False) -> str:
    """Return the page. With `redact`, it has no code, prompts, or anything that may quote them."""
    card, comparison, decision = overview.card, overview.comparison, overview.decision
    manifest = overview.table.source.manifest
    script = files(__package__).joinpath("page.js").read_text("utf-8")
    names = [arm.name for arm in card.arms]
    featured = _featured(overview)
    marks = plots.marks_for([*overview.pair, *plots.unbeaten(card.arms), *names])
    cost = plots.cost_against_rate(card.arms, overview.pair, marks)
    tries = plots.any_against_all(featured.arms, marks)
    failing = [(arm, _causes(arm, redact)) for arm in featured.arms if arm.causes]
    optional = {"cost against rate": cost, "pass@k": tries, "causes of failure": failing}
    margin = decision.bar.margin if decision else None
    warnings = [*(decision or comparison or card).warnings, *card.warnings]
    split = view.grid_split_blocks(card.model_or_harness) if card.model_or_harness else []
    grid_data = {
        **grid.grid_data(overview.table, names, redact),
        "standings": card.ranking.standings(names),
        "pair": [names.index(name) for name in overview.pair],
    }
    return _template().render(
        style=files(__package__).joinpath("page.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
        redact=redact,
        card=card,
        tasks=len(overview.table.tasks),
        trials=sum(arm.trials for arm in card.arms),
        max_tasks=grid.MAX_TASKS,
        max_trials=grid.MAX_TRIALS,
        max_named=plots.MAX_NAMED,
        opening=opening(overview),
        pair=overview.pair,
        featured=len(featured.arms),
        gate_note=overview.gate_note,
        histories=[_history_blocks(history, redact) for history in overview.histories],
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
        deciding=view.key_measure_blocks(featured, SIDE_BY_SIDE),
        cost=cost,
        tries=tries,
        details=[
            *view.detail_blocks(featured, SIDE_BY_SIDE),
            *view.quality_blocks(featured, SIDE_BY_SIDE),
        ],
        breakdowns=[*view.model_ranking_blocks(card), *view.breakdown_blocks(featured)],
        failing=failing,
        absent=format_list(name for name, section in optional.items() if not section),
        split=[block for block in split if not isinstance(block, Heading)],
        calibrations=list(map(calibration_blocks, overview.calibrations)),
        other_runs=view.other_run_blocks((comparison or card).earlier_runs, redact),
        conditions=_condition_tables(overview, redact),
        design=_design_rows(manifest) if manifest else None,
        grid=grid_data,
    )


def _featured(overview: Overview) -> Scorecard:
    """Return the scorecard of the arms that are shown in detail: the pair, and then the leaders."""
    arms = sorted(overview.card.arms, key=lambda arm: arm.name not in overview.pair)
    return replace(overview.card, arms=arms[: view.MAX_DETAILED_ARMS])


def _history_blocks(history: History, redact: bool) -> list[Block]:
    """Return an arm's history. What changed between its runs may quote a prompt or a setting."""
    runs, note, *changes = history_view.history_tables(history)
    verdict = Paragraph(history_view.headline(history), "warning" if history.alarms else "plain")
    return [Heading(history.arm), verdict, runs, note, *([] if redact else changes)]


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
        interval=with_interval,
        percent=percent,
        rank=view.format_rank,
        plural=plural,
        meaning=meaning_of,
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
    counts = Counter[str]()
    for cause, count in arm.causes.items():
        counts[cause if is_built_in(cause) or not redact else "tagged in review"] += count
    return counts


def _pair_details(comparison: Comparison, redact: bool) -> list[Block]:
    setup = [] if redact else setup_use_blocks(comparison.setup_use)
    return [*ratio_blocks(comparison), *paired_quality_blocks(comparison), *setup]


@dataclass(frozen=True)
class ConditionTables:
    """Rows of a condition's name and a value for each arm, or the one value that they share."""

    arms: list[str]
    different: list[list[str]] = field(default_factory=list)
    same: list[list[str]] = field(default_factory=list)


def _condition_tables(overview: Overview, redact: bool) -> ConditionTables:
    """Set the arms' conditions side by side. Of many arms, only the compared pair is shown."""
    ranked = [arm.name for arm in overview.card.arms]
    names = overview.pair or ranked[:1]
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
        rows = tables.same if is_same else tables.different
        row = [name, values[0]] if is_same else [name, *values]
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
