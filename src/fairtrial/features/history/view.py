"""The view of an arm's history."""

import shlex

from fairtrial.features.history.history import History, Point
from fairtrial.output import format as fmt
from fairtrial.output.blocks import Block, Heading, Paragraph, TableBlock, next_step
from fairtrial.output.warnings import warning_blocks
from fairtrial.records.manifest import run_number

_ALARMS = {
    "resolve_rate": "resolves fewer tasks than it used to",
    "cost": "costs more than it used to",
}


def history_blocks(history: History) -> list[Block]:
    """Return all that `fairtrial history` prints."""
    step = shlex.join(["fairtrial", "run", history.arm, "--new"])
    if history.alarms:
        since = run_number(max(alarm.run for alarm in history.alarms))
        reset = shlex.join(["fairtrial", "history", history.arm, "--since", since])
        step = f"read what changed; once you accept it, use `{reset}`"
    return [
        Paragraph(headline(history), "strong"),
        *history_tables(history),
        *warning_blocks(history.warnings),
        next_step(step),
    ]


def headline(history: History) -> str:
    """Return the sentences that say whether the alarm has fired."""
    if history.alarms:
        return " ".join(
            f"Alarm: {history.arm} {_ALARMS[alarm.measure]}, "
            f"as was clear by run {run_number(alarm.run)}."
            for alarm in history.alarms
        )
    if len(history.runs) == 1:
        return f"No alarm: there is only one run of {history.arm} on these tasks."
    return f"No alarm: {history.arm} is not shown to have become worse or more costly."


def history_tables(history: History) -> list[Block]:
    """Return the table of runs, and that of what changed between them."""
    points = history.runs
    columns = {
        "run": [run_number(point.run) for point in points],
        "date": [f"{point.date:%Y-%m-%d}" for point in points],
        "pass@1 [95%]": [fmt.with_interval(point.resolve_rate) for point in points],
        "cost of a trial": [fmt.with_interval(p.cost_per_trial_usd, fmt.dollars) for p in points],
        "median time": [fmt.with_interval(point.median_seconds, fmt.duration) for point in points],
    }
    columns = {title: cells for title, cells in columns.items() if set(cells) != {fmt.UNKNOWN}}
    blocks: list[Block] = [
        TableBlock(list(columns), list(zip(*columns.values(), strict=True)), "rlrrr"),
        Paragraph(
            f"Every run is shown on the same {fmt.plural(len(history.tasks), 'task')}. The alarm "
            "compares each task with its own past, so it can see what these intervals hide.",
            "quiet",
        ),
    ]
    rows = [[run_number(point.run), *row] for point in points for row in _notes(point)]
    if rows:
        blocks += [Heading("What changed"), TableBlock(["run", "what", "how"], rows, "rll")]
    return blocks


def _notes(point: Point) -> list[list[str]]:
    rows = [[change.what, change.detail] for change in point.changes]
    if point.judge_agreement:
        rows.append(
            ["judge", f"agrees with reviewers on {fmt.with_interval(point.judge_agreement)}"]
        )
    return rows
