"""The view of a sweep."""

from fairtrial.features.calibrate.result import Calibration
from fairtrial.files.yaml import dump
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, Verbatim, next_step
from fairtrial.output.format import UNKNOWN, points, with_interval
from fairtrial.output.warnings import warning_blocks
from fairtrial.records.estimate import Estimate
from fairtrial.units import MIB

_LEVELS = {
    "resources": "A level's ceilings are that multiple of the CPU and memory floors.",
    "timeout": "A level is that multiple of the time limit.",
    "latency": "A level adds that delay to each model request.",
}
_SCOPE = (
    "The intervals are for tasks like these; a finding is for the tasks that ran, "
    "so it can be firmer than they are."
)


def calibration_blocks(result: Calibration, with_next_step: bool = False) -> list[Block]:
    """Return the finding, each level's rates and faults, and the envelope to use."""
    rates, faults = [], []
    for level in result.levels:
        peak = f"{level.peak_memory / MIB:,.0f} MiB" if level.peak_memory else UNKNOWN
        rates.append([level.name, result.harness, *_cells(level.resolve_rate, level.resolve_gap)])
        faults.append([level.name, peak, *_cells(level.fault_rate, level.fault_gap)])
    against = f"against {result.levels[0].name}"
    fault_name = "infrastructure faults" if result.sweep == "resources" else "timeouts"
    if result.has_new_envelope:
        advice = "Use this envelope:"
        step = "put it in fairtrial.yaml, then `fairtrial run`"
    else:
        advice = "Keep this envelope, the same for every arm:"
        step = "`fairtrial run`, or calibrate with more tasks and `--trials` for a firmer answer"
    return [
        Heading(f"Calibration of {result.arm}"),
        Paragraph(result.finding, "strong"),
        TableBlock(["level", "harness", "pass@1 [95%]", against], rates, "llrr"),
        TableBlock(["level", "peak memory", fault_name, against], faults, "lrrr"),
        Paragraph(f"{_LEVELS[result.sweep]} {_SCOPE}", "quiet"),
        Paragraph(advice),
        Verbatim(dump({"envelope": result.envelope_config})),
        *warning_blocks(result.warnings),
        *([next_step(step)] if with_next_step else []),
    ]


def _cells(rate: Estimate, gap: Estimate | None) -> list[str]:
    return [with_interval(rate), with_interval(gap, points) if gap else ""]
