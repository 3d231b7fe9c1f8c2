"""An overview as one HTML page. The template escapes all text, and the script writes only text."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Sequence
from importlib.resources import files
from typing import get_args

import jinja2

from fairtrial.features.calibrate import view
from fairtrial.features.gate import view as gate_view
from fairtrial.features.report.html import conditions, plots
from fairtrial.features.report.html.grid import MOST_TASKS, MOST_TRIALS, grid_data
from fairtrial.features.report.overview import Overview
from fairtrial.features.results import scorecard_view
from fairtrial.features.results.scorecard import ArmScore
from fairtrial.output.blocks import without_control_characters
from fairtrial.output.format import UNKNOWN, format_list, percent, plural, with_interval
from fairtrial.records.attempt import Stop
from fairtrial.records.grade import Grade
from fairtrial.version import __version__

SIDE_BY_SIDE = 4


def render(overview: Overview, redact: bool = False) -> str:
    """`redact` leaves out code, prompts, transcripts and whatever might quote them."""
    card, found, decision = overview.card, overview.comparison, overview.decision
    own, table = files(__package__), overview.table
    script = own.joinpath("page.js").read_text("utf-8")
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: without_control_characters(value) if type(value) is str else value,
    )
    pages.filters.update(
        interval=with_interval, percent=percent, rank=scorecard_view.rank_of, plural=plural
    )
    pages.tests["a"] = lambda block, kind: type(block).__name__ == kind
    pages.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    cost, tries = plots.cost_against_rate(card.arms), plots.any_against_all(card.arms)
    failing = [
        (arm, _causes(arm, redact)) for arm in card.arms[: scorecard_view.DETAILED] if arm.causes
    ]
    wanted = {"cost against rate": cost, "pass@k": tries, "causes of failure": failing}
    return pages.get_template("page.html").render(
        style=own.joinpath("page.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        version=__version__,
        redact=redact,
        card=card,
        manifest=table.source.manifest,
        tasks=len(table.tasks),
        trials=sum(arm.trials for arm in card.arms),
        most_tasks=MOST_TASKS,
        most_trials=MOST_TRIALS,
        found=found,
        sentence=re.split(
            r"(?<=[\d%]\)\.) ", found.sentence if found else _alone(card.arms), maxsplit=1
        ),
        is_picked=overview.is_picked,
        difference=found and plots.difference(found, decision.bar.margin if decision else None),
        kind=found and gate_view.kind_of(found),
        warnings=list(dict.fromkeys([*(decision or found or card).warnings, *card.warnings])),
        decision=decision,
        gate=decision and [gate_view.outcome_of(decision), gate_view.criteria(decision)],
        level=scorecard_view.level_of([arm.resolve_rate for arm in card.arms]),
        scope=scorecard_view.kind_and_scope(card),
        deciding=scorecard_view.deciding(card, SIDE_BY_SIDE),
        cost=cost,
        tries=tries,
        details=scorecard_view.details(card, SIDE_BY_SIDE),
        breakdowns=[*scorecard_view.models_alone(card), *scorecard_view.breakdowns(card)],
        failing=failing,
        absent=format_list(name for name, part in wanted.items() if not part),
        split=card.model_or_harness and scorecard_view.model_or_harness(card.model_or_harness)[1:],
        calibrations=[view.calibration(done) for done in overview.calibrations],
        other_runs=scorecard_view.other_runs((found or card).earlier_runs),
        conditions=conditions.compared(overview, redact),
        contract=conditions.contract(table.source.manifest),
        grid=grid_data(table, [arm.name for arm in card.arms], redact),
    )


def _causes(arm: ArmScore, redact: bool) -> Counter[str]:
    """A reviewer's own words may quote the code."""
    ours, counts = {*get_args(Stop), *get_args(Grade), UNKNOWN}, Counter[str]()
    for cause, count in arm.causes.items():
        counts[cause if cause in ours or not redact else "tagged in review"] += count
    return counts


def _alone(arms: Sequence[ArmScore]) -> str:
    """What can be said with no pair to compare."""
    if not (arm := arms[0]).trials:
        return "No trial has a grade, so there is no rate to give."
    rate, why = arm.resolve_rate, "No other arm ran these tasks, so there is no verdict."
    return (
        f"{arm.name}, under {arm.harness or f'an {UNKNOWN} harness'}, resolved "
        f"{percent(rate.value)} on {plural(arm.tasks, 'task')} ({scorecard_view.level_of([rate])} interval "
        f"{percent(rate.low)} to {percent(rate.high)}). {why}"
    )
