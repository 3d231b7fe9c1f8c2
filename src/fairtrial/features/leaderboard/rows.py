"""A table with a model and a score in each row, under the headers that leaderboards use."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.leaderboard.published import Leaderboard, PublishedRow, name_key
from fairtrial.features.leaderboard.tables import Table, visible_text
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
# No score reaches a thousand, so a comma in one is always a decimal mark.
_NUMBER = r"(?:\d{1,3}(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d{1,2})?"
_UNIT = r"(?:%|pp|pts?|points?|percent)"
_MARGIN = rf"(?P<margin>{_NUMBER}) ?(?P<points>{_UNIT})?"
_RANGE = rf"(?P<low>{_NUMBER}) ?%? ?(?:, |; ?|[-–]|to) ?(?P<high>{_NUMBER}) ?%?"
_COUNT = r"(?P<passed>\d{1,7}) ?(?:/|of) ?(?P<tasks>[1-9]\d{0,6})"
_SCORE_CELL = re.compile(
    rf"\+?(?P<value>{_NUMBER}) ?(?P<percent>%|percent)? ?"
    rf"(?:\(?± ?{_MARGIN}\)?|[\[(]{_RANGE}[\])]|\({_COUNT}\))?"
)
_MARGIN_CELL = re.compile(rf"[±+]? ?{_MARGIN}|[\[(]?{_RANGE}[\])]?")
_FOOTNOTE = re.compile("[*†‡¹²³⁴-⁹]+")
_ROUNDING = 0.0051  # How far a score printed as a whole percentage may be from its count.


@dataclass(frozen=True)
class Score:
    """One row's score. `is_percent` and `in_points` are set where its own cells give the unit."""

    line: int
    value: float
    is_percent: bool = False
    margin: float | None = None
    in_points: bool = False
    tasks: int | None = None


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
        printed.append(_parse_score(reader, line, row["score"], margin))
    fractions = _as_fractions(reader, printed)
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
    if lines := format_list(str(line) for line, row in rows if _FOOTNOTE.search(row["score"])):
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


def _parse_score(reader: TableReader, line: int, score_cell: str, margin_cell: str) -> Score:
    """Parse a row's score and margin, in whichever unit they are printed."""
    if match := re.fullmatch(_COUNT, _normalised(score_cell)):
        tasks = int(match["tasks"])
        score = Score(line, 100 * int(match["passed"]) / tasks, is_percent=True, tasks=tasks)
    elif match := _SCORE_CELL.fullmatch(_normalised(score_cell)):
        is_percent = bool(match["percent"] or (match["points"] and "%" in score_cell))
        tasks = int(match["tasks"] or 0)
        score = Score(line, _number(match["value"]), is_percent, tasks=tasks or None)
        score = _with_margin(reader, score, match)
        share = int(match["passed"]) / tasks if tasks else score.value
        if min(abs(100 * share - score.value) / 100, abs(share - score.value)) > _ROUNDING:
            cause = f"the score {score_cell[:40]!r} contradicts itself"
            raise reader.error(line, cause, "Correct it.")
    else:
        fix = "Write one number, such as 61.5%, 61.5 ± 3.1 or 371/500."
        raise reader.error(line, f"the score is {score_cell[:40]!r}", fix)
    if not _normalised(margin_cell):
        return score
    match = _MARGIN_CELL.fullmatch(_normalised(margin_cell))
    if not match:
        fix = "Write half the width of the 95% interval, such as 3.1, or leave it blank."
        raise reader.error(line, f"the margin is {margin_cell[:40]!r}", fix)
    combined = _with_margin(reader, score, match)
    if score.margin not in (None, combined.margin):
        raise reader.error(line, "the row has two different margins", "Keep one of them.")
    return combined


def _as_fractions(reader: TableReader, scores: Sequence[Score]) -> list[Score]:
    """Scale scores and margins to fractions. A spreadsheet may have rescaled either one alone."""
    are_fractions = _are_fractions(reader, scores)
    # Half of the whole range is no margin, so a column that reaches 0.5 is in points.
    bare_margins = [score.margin or 0 for score in scores if not score.in_points]
    in_points = not are_fractions or max(bare_margins, default=0) >= 0.5
    fractions = []
    for score in scores:
        value = score.value if are_fractions else score.value / 100
        margin = score.margin or 0
        is_doubtful = margin < 0.1 if in_points else margin >= 0.2
        if margin and is_doubtful and not score.in_points:
            cause = f"the margin {margin:g} could be {margin:g} or {100 * margin:g} points"
            raise reader.error(score.line, cause, "Write it with a % sign.")
        margin = round(margin / 100 if in_points or score.in_points else margin, 10)
        if value > 1 or margin > 1:
            cause = f"the {'score' if value > 1 else 'margin'} is over 100%"
            raise reader.error(score.line, cause, "Give the share of tasks that were solved.")
        fractions.append(replace(score, value=round(value, 10), margin=margin or None))
    return fractions


def _are_fractions(reader: TableReader, scores: Sequence[Score]) -> bool:
    """Tell fractions from percentages, and refuse a column that could mean two things."""
    header = reader.headers["score"]
    says_percent = bool(re.search(r"(?i)%|percent|pct", header))
    nonzero = [score for score in scores if score.value]
    bare = [score for score in nonzero if not score.is_percent]
    small = [score for score in bare if score.value <= 1]
    if small:
        are_fractions = len(small) == len(nonzero)
        if are_fractions == says_percent:  # The header and the values point different ways.
            value = small[0].value
            cause = f"the score {value:g} could be {value:g}% or {100 * value:g}%"
            raise reader.error(small[0].line, cause, "Write it with its % sign.")
        return are_fractions
    could_count = re.search(r"(?i)solved|passed", header) and "rate" not in header.lower()
    are_whole = bare and all(score.value.is_integer() for score in bare)
    if could_count and are_whole and not says_percent:
        cause = f"'{header}' could be a count of tasks or a percentage"
        raise reader.error(bare[0].line, cause, "Write it like 74.2%, or like 371/500.")
    return False


def _with_margin(reader: TableReader, score: Score, match: re.Match[str]) -> Score:
    if match["margin"]:
        return replace(score, margin=_number(match["margin"]), in_points=bool(match["points"]))
    if not match["low"]:
        return score
    low, high = _number(match["low"]), _number(match["high"])
    if not low <= score.value <= high:
        cause = f"the score {score.value:g} is outside its interval, {low:g} to {high:g}"
        raise reader.error(score.line, cause, "Write all three in the same unit.")
    return replace(score, margin=max(score.value - low, high - score.value))


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _normalised(cell: str) -> str:
    """Drop footnotes and empty margins, and spell ± in one way."""
    cell = unicodedata.normalize("NFKC", _FOOTNOTE.sub("", cell)).lower()
    cell = re.sub(r"\+ ?/? ?[-−]|\$?\\pm\$?", "±", cell)
    return re.sub(r"± ?(n/?a|[-–—?])$", "", cell).strip()
