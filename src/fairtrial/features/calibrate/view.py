"""A sweep of ceilings."""

from fairtrial.features.calibrate.analysis import Calibration, CalibrationResult, Level
from fairtrial.files.yaml import dump
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, Verbatim, warnings
from fairtrial.output.format import points, with_interval
from fairtrial.records.estimate import Estimate
from fairtrial.units import MIB

_LEVELS = {
    "resources": "A level's ceilings are that multiple of the CPU and memory floors.",
    "timeout": "A level is that multiple of the time limit.",
    "latency": "A level adds that delay to each model request.",
}


def _finding(found: Calibration, sweep: str) -> str:
    if sweep != "resources":
        what = "time limit" if sweep == "timeout" else "latency"
        if found.changes_at:
            return (
                f"The {what} is part of the score: from {found.changes_at}, the rate differs from "
                f"that at {found.levels[0].name}."
            )
        return f"The data cannot tell whether the {what} changes the score."
    if not (found.repaired_at or found.changes_at):
        return "The data cannot tell: no level clearly removes faults or changes the rate."
    repair = "No level clearly removes spurious faults."
    if found.repaired_at:
        repair = (
            f"Up to {found.repaired_at}, more resources repair the measurement: "
            "they remove faults from brief spikes."
        )
    change = "The data cannot tell whether more would change the task."
    if level := found.changes_at:
        change = f"From {level}, they change the task: work succeeds that could not with less."
    return f"{repair} {change}"


def _envelope_of(done: CalibrationResult) -> dict[str, object]:
    shown = done.envelope.model_dump(mode="json", include={"cpus", "memory", "timeout"})
    return {
        key: {k: v or "none" for k, v in value.items()} if isinstance(value, dict) else value
        for key, value in shown.items()
    }


def calibration_json(done: CalibrationResult) -> dict[str, object]:
    return {
        "run": done.run,
        "arm": done.arm,
        "sweep": done.sweep,
        "finding": _finding(done.result, done.sweep),
        **vars(done.result),
        "envelope": _envelope_of(done),
        "warnings": done.warnings,
    }


def calibration(done: CalibrationResult) -> list[Block]:
    found, harness, sweep = done.result, done.harness, done.sweep

    def gap(estimate: Estimate | None) -> str:
        return with_interval(estimate, points) if estimate else ""

    def peak(level: Level) -> str:
        return f"{level.peak_memory / MIB:,.0f} MiB" if level.peak_memory else "unknown"

    faults, first = (
        "infrastructure faults" if sweep == "resources" else "timeouts",
        found.levels[0].name,
    )
    advice = "Use this envelope:" if done.is_new else "Keep this envelope, the same for every arm:"
    return [
        Heading(f"Calibration of {done.arm}"),
        Paragraph(_finding(found, sweep), "strong"),
        TableBlock(
            ["level", "harness", "pass@1 [95%]", f"against {first}"],
            [
                [v.name, harness, with_interval(v.resolve_rate), gap(v.resolve_gap)]
                for v in found.levels
            ],
            "llrr",
        ),
        TableBlock(
            ["level", "peak memory", faults, f"against {first}"],
            [
                [v.name, peak(v), with_interval(v.fault_rate), gap(v.fault_gap)]
                for v in found.levels
            ],
            "lrrr",
        ),
        Paragraph(
            _LEVELS[sweep] + " The intervals are for tasks like these; a finding is for the tasks "
            "that ran, so it can be firmer than they are.",
            "quiet",
        ),
        Paragraph(advice),
        Verbatim(dump({"envelope": _envelope_of(done)})),
        *warnings(done.warnings),
    ]
