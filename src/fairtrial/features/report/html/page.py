"""An overview as one HTML page. The template escapes all text, and the script writes only text."""

import base64
import hashlib
import re
from collections import Counter
from importlib.resources import files
from typing import get_args

import jinja2

from fairtrial.features.calibrate.view import calibration_blocks
from fairtrial.features.gate import view as gate_view
from fairtrial.features.report.html import conditions, grid, plots
from fairtrial.features.report.overview import Overview
from fairtrial.features.results import scorecard_view
from fairtrial.features.results.comparison_view import describe_kind
from fairtrial.features.results.scorecard import ArmScore
from fairtrial.output.blocks import Heading, TableBlock, Verbatim, escape_controls
from fairtrial.output.format import UNKNOWN, format_list, percent, plural, with_interval
from fairtrial.records.attempt import Stop
from fairtrial.records.grade import Grade
from fairtrial.version import __version__

SIDE_BY_SIDE = 4


def render(overview: Overview, redact: bool = False) -> str:
    """Return the page. With `redact`, it has no code, prompts, or anything that may quote them."""
    card, comparison, decision = overview.card, overview.comparison, overview.decision
    manifest = overview.table.source.manifest
    script = files(__package__).joinpath("page.js").read_text("utf-8")
    cost = plots.cost_against_rate(card.arms)
    tries = plots.any_against_all(card.arms)
    detailed_arms = card.arms[: scorecard_view.MAX_DETAILED_ARMS]
    failing = [(arm, _causes(arm, redact)) for arm in detailed_arms if arm.causes]
    optional = {"cost against rate": cost, "pass@k": tries, "causes of failure": failing}
    margin = decision.bar.margin if decision else None
    warnings = [*(decision or comparison or card).warnings, *card.warnings]
    verdict = comparison.sentence if comparison else _describe_lone_arm(card.arms[0])
    # The headline ends with the verdict's interval. Only its length depends on the wording.
    headline, *explanation = re.split(r"(?<=[\d%]\)\.) ", verdict, maxsplit=1)
    split = scorecard_view.grid_split_blocks(card.model_or_harness) if card.model_or_harness else []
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
        headline=headline,
        explanation="".join(explanation),
        is_widened=overview.is_widened,
        difference=plots.difference(comparison, margin) if comparison else None,
        kind=describe_kind(comparison) if comparison else "",
        warnings=list(dict.fromkeys(warning.text for warning in warnings)),
        decision=decision,
        gate_outcome=gate_view.describe_outcome(decision) if decision else "",
        gate_criteria=gate_view.criteria_block(decision) if decision else None,
        level=scorecard_view.format_level([arm.resolve_rate for arm in card.arms]),
        scope=scorecard_view.kind_and_scope(card),
        deciding=scorecard_view.key_measure_blocks(card, SIDE_BY_SIDE),
        cost=cost,
        tries=tries,
        details=scorecard_view.detail_blocks(card, SIDE_BY_SIDE),
        breakdowns=[
            *scorecard_view.model_ranking_blocks(card),
            *scorecard_view.breakdown_blocks(card),
        ],
        failing=failing,
        absent=format_list(name for name, section in optional.items() if not section),
        split=[block for block in split if not isinstance(block, Heading)],
        calibrations=list(map(calibration_blocks, overview.calibrations)),
        other_runs=scorecard_view.other_run_blocks((comparison or card).earlier_runs),
        conditions=conditions.condition_tables(overview, redact),
        design=conditions.design_rows(manifest) if manifest else None,
        grid=grid.grid_data(overview.table, [arm.name for arm in card.arms], redact),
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
        interval=with_interval, percent=percent, rank=scorecard_view.format_rank, plural=plural
    )
    environment.tests["heading"] = lambda block: isinstance(block, Heading)
    environment.tests["table"] = lambda block: isinstance(block, TableBlock)
    environment.tests["verbatim"] = lambda block: isinstance(block, Verbatim)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("page.html")


def _causes(arm: ArmScore, redact: bool) -> Counter[str]:
    """Count an arm's causes of failure. A reviewer's own words may quote code, so are redacted."""
    built_in = {*get_args(Stop), *get_args(Grade), UNKNOWN}
    counts = Counter[str]()
    for cause, count in arm.causes.items():
        counts[cause if cause in built_in or not redact else "tagged in review"] += count
    return counts


def _describe_lone_arm(arm: ArmScore) -> str:
    if not arm.trials:
        return "No trial has a grade, so there is no rate to give."
    rate = arm.resolve_rate
    harness = arm.harness or f"an {UNKNOWN} harness"
    return (
        f"{arm.name}, under {harness}, resolved {percent(rate.value)} on "
        f"{plural(arm.tasks, 'task')} ({scorecard_view.format_level([rate])} interval "
        f"{percent(rate.low)} to {percent(rate.high)}). "
        "No other arm ran these tasks, so there is no verdict."
    )
