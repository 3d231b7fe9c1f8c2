"""A table with a model and a score in each row, under the headers that leaderboards use."""

import re
from collections.abc import Iterator
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.leaderboard.published import Leaderboard, PublishedRow, name_key
from fairtrial.features.leaderboard.readers.layouts import Table
from fairtrial.features.leaderboard.readers.markdown import visible_text
from fairtrial.features.leaderboard.readers.scores import FOOTNOTE, Score, as_fractions, parse_score
from fairtrial.files.tables import MissingColumn, TableReader, blank_if_missing
from fairtrial.output.format import format_list
from fairtrial.output.warnings import CodedWarning, WarningCode

Cells = dict[str, str]
MAX_TEXT = 200
_Z_95 = 1.96
_SPELLINGS = {
    "benchmark": "dataset eval benchmark_name",
    "model": "model_name llm language_model base_model name system",
    "score": "accuracy acc resolved solved resolve_rate resolved_rate resolution_rate pass_rate "
    "success_rate result percent_correct percent_resolved score_percent score_pct pass_1 pass_at_1",
    "margin": "ci 95_ci ci_95 ci95 margin_of_error moe confidence_interval margin_pp margin_points",
    "standard_error": "stderr std_err std_error se sem",
    "tasks": "n_tasks num_tasks task_count total_tasks instances problems cases test_cases",
    "harness": "agent scaffold scaffolding framework agent_name agent_harness",
    "harness_version": "agent_version",
    "effort": "reasoning_effort reasoning thinking",
    "edit_format": "",
    "tools": "",
    "turn_limit": "max_turns step_limit max_steps",
    "time_limit": "timeout",
    "resources": "",
    "enforcement": "resource_enforcement enforced",
    "trials": "runs repeats n_trials num_trials",
    "aggregation": "",
    "metric": "",
    "pass_k": "k",
    "publisher": "source reported_by run_by",
    "tokens": "total_tokens",
    "subset": "task_subset split",
    "domain": "",
    "task_release": "benchmark_version dataset_version task_version version release",
    "user_simulator": "user_model user_llm user_simulator_model user_sim simulator",
    "prompts": "prompt",
}
_COPIED_AS_TEXT = (
    *("edit_format", "tools", "turn_limit", "time_limit", "resources", "enforcement", "metric"),
    *("publisher", "tokens", "subset", "domain", "task_release", "user_simulator", "prompts"),
)
_NONE_IS_A_VALUE = ("effort", "tools", "turn_limit", "time_limit", "enforcement")
_NOT_STATED = re.compile(
    r"(?i)\?+|-+|tb[ad]|n\.a\.|(un|not )(disclosed|specified|stated|reported|given|published|"
    r"known|listed|available)"
)
_EFFORT = re.compile(
    r"(?i)(minimal|low|medium|high|x-?high|max)( effort| reasoning)?|[\w ]*think(ing)?( tokens)?"
)
_SUMMARY_ROW = re.compile(r"(?i)(grand )?totals?:?|sum|average|mean|median")


class NoScores(FairtrialError):
    """A table lacks the column for models or for scores, so it is about something else."""


def read_rows(table: Table, path: Path) -> Leaderboard:
    """Read a table of scores, or raise `NoScores`."""
    reader, all_rows = _read_cells(table, path)
    rows = [(line, row) for line, row in all_rows if _is_result(row)]
    if not rows:
        return Leaderboard()
    names_benchmark = any(row["benchmark"] for _, row in rows)
    printed = []
    for line, row in rows:
        if not names_benchmark:
            row["benchmark"] = table.title or "Unnamed benchmark"
        for name in ("model", "benchmark"):
            if not row[name]:
                fix = "Fill it in on every row: merged cells are saved as blanks."
                raise reader.error(line, f"the {name} is blank", fix)
        margin = row["margin"] or row["standard_error"]
        printed.append(parse_score(reader, line, row["score"], margin))
    fractions = as_fractions(reader, printed)
    board = Leaderboard()
    for (_, row), score in zip(rows, fractions, strict=True):
        board.rows.append(_published_row(reader, row, score))

    def warn(code: WarningCode, text: str) -> None:
        board.warnings.append(CodedWarning(code, text))

    if not names_benchmark:
        text = "No column names the benchmark, so the rows of a table are taken to share one."
        warn(WarningCode.INPUT_ASSUMED, text)
    if any(old.value == new.value != 0 for old, new in zip(printed, fractions, strict=True)):
        text = "No score is above 1, so they were read as fractions: 0.5 is 50%."
        warn(WarningCode.INPUT_ASSUMED, text)
    if lines := format_list(str(line) for line, row in all_rows if not _is_result(row)):
        warn(WarningCode.INPUT_IGNORED, f"Left out, with no score of a model: line {lines}.")
    if lines := format_list(str(line) for line, row in rows if FOOTNOTE.search(row["score"])):
        text = f"A footnote may change what the score means: line {lines}."
        warn(WarningCode.INPUT_IGNORED, text)
    if reader.unused_headers:
        text = f"Columns that were not read: {format_list(reader.unused_headers)}."
        warn(WarningCode.INPUT_IGNORED, text)
    return board


def split_model(model: str, effort: str, edit_format: str) -> tuple[str, str]:
    """Return the model and its effort, from names such as `o3 (high)` and `o1-mini (whole)`."""
    if match := re.fullmatch(r"(.+?) ?\(([^()]+)\)", model):
        name, bracketed = match.groups()
        if name_key(bracketed) in (name_key(edit_format), name_key(effort)):
            return name, effort
        if not effort and _EFFORT.fullmatch(bracketed):
            return name, bracketed
    return model, effort


def intact_rows(reader: TableReader) -> Iterator[tuple[int, Cells]]:
    """Yield each row's line and cells. Refuse a row that is cut short, or whose cells slipped."""
    lines = reader.text.split("\n")
    has_short_rows = False
    for line, cells in reader.rows():
        row = dict(zip(reader.columns, map(visible_text, cells), strict=True))
        if reader.extra_cells < 0:
            if line == len(lines) and not has_short_rows:
                fix = "Check that the file is whole."
                raise reader.error(line, "the last row is cut short", fix)
            has_short_rows = True
        elif reader.extra_cells > 0:
            integers = [row[name] for name in ("score", "margin") if row.get(name, "").isdigit()]
            if any(re.search(rf"\b{integer},\d", lines[line - 1]) for integer in integers):
                cause = "this row has more cells than the header, perhaps from a decimal comma"
                raise reader.error(line, cause, "Quote such numbers, or write them with a point.")
        yield line, row


def _read_cells(table: Table, path: Path) -> tuple[TableReader, list[tuple[int, Cells]]]:
    columns = {name: spellings.split() for name, spellings in _SPELLINGS.items()}
    # Another pass@k or pass^k is the score only in a table that has no pass@1.
    if not re.search(r"(?i)pass[\W_]*(at[\W_]*)?1\b", table.searchable_text):
        columns["score"] += [f"pass{at}_{k}" for k in range(2, 101) for at in ("", "_at")]
    try:
        reader = TableReader(table.content, path, columns, ("model", "score"))
        return reader, [(line, _cleaned(reader, row)) for line, row in intact_rows(reader)]
    except MissingColumn as error:
        fix = "Give each score a row of its own, and name the columns model and score."
        if re.search(r"(?i)\barm\b.*\btask\b", table.searchable_text[:2000]):
            fix = "These look like results of single tasks: read them with `fairtrial report`."
        elif error.closest:
            fix += f" Is it '{error.closest}'?"
        raise NoScores(error.cause, fix, path, error.line) from None


def _is_result(row: Cells) -> bool:
    return bool(row["score"]) and not _SUMMARY_ROW.fullmatch(row["model"] or row["benchmark"])


def _cleaned(reader: TableReader, row: Cells) -> Cells:
    """Blank the cells that say nothing, and fill in the metric that a header names."""
    for name, cell in row.items():
        if not (name in _NONE_IS_A_VALUE and cell.lower() == "none"):
            row[name] = "" if _NOT_STATED.fullmatch(cell) else blank_if_missing(cell)[:MAX_TEXT]
    if level := row["pass_k"]:
        sign = "@" if "@" in reader.headers["pass_k"] + row["metric"] else "^"
        row["metric"] = f"pass{sign}{level}" if level.isdigit() else level
    elif metric := re.search(r"(?i)pass.{0,4}?\d+", reader.headers["score"]):
        row["metric"] = row["metric"] or metric[0].lower()
    return row


def _published_row(reader: TableReader, row: Cells, score: Score) -> PublishedRow:
    tasks = reader.number(score.line, "tasks", row["tasks"], whole=True)
    if tasks == 0 or (tasks and score.tasks and tasks != score.tasks):
        cause = f"tasks is {tasks:g}, which does not fit the score {row['score']}"
        raise reader.error(score.line, cause, "Give the number of tasks run, or leave it blank.")
    margin = score.margin
    if margin and row["standard_error"] and not row["margin"]:
        margin = round(_Z_95 * margin, 10)
    model, effort = split_model(row["model"], row["effort"], row["edit_format"])
    for name in ("trials", "turn_limit", "time_limit"):
        row[name] = re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", row[name])  # A spreadsheet's 5.0 is 5.
    return PublishedRow(
        line=score.line,
        benchmark=row["benchmark"],
        model=model,
        score=score.value,
        margin=margin,
        tasks=int(tasks) if tasks else score.tasks,
        harness=f"{row['harness']} {row['harness_version']}".strip() if row["harness"] else "",
        effort=effort,
        trials=", ".join(filter(None, [row["trials"], row["aggregation"]])),
        **{name: row[name] for name in _COPIED_AS_TEXT},
    )
