"""A table with a model and a score in each row, under the headers that leaderboards use."""

import re
from collections.abc import Iterator
from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.leaderboard.published import Board, Published, name_key
from fairtrial.features.leaderboard.readers.layouts import plain
from fairtrial.features.leaderboard.readers.scores import FOOTNOTE, Printed, as_fractions, printed
from fairtrial.files.tables import TableReader, stated
from fairtrial.output.format import format_list

UNNAMED = "Unnamed benchmark"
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
_MAY_BE_NONE = ("effort", "tools", "turn_limit", "time_limit", "enforcement")
_UNSAID = re.compile(
    r"(?i)\?+|-+|tb[ad]|n\.a\.|(un|not )(disclosed|specified|stated|reported|given|published|"
    r"known|listed|available)"
)
_EFFORT = re.compile(
    r"(?i)(minimal|low|medium|high|x-?high|max)( effort| reasoning)?|[\w ]*think(ing)?( tokens)?"
)
_SUMMARY = re.compile(r"(?i)(grand )?totals?:?|sum|average|mean|median")


class NoScores(FairtrialError):
    """A table of something else."""


def split_model(model: str, effort: str, edit_format: str) -> tuple[str, str]:
    """The model and its effort, from names such as `o3 (high)` and `o1-mini (whole)`."""
    if found := re.fullmatch(r"(.+?) ?\(([^()]+)\)", model):
        if name_key(found[2]) in (name_key(edit_format), name_key(effort)):
            return found[1], effort
        if not effort and _EFFORT.fullmatch(found[2]):
            return found[1], found[2]
    return model, effort


def whole_rows(sheet: TableReader) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row by column, unless it was cut off or its cells have slipped."""
    last = 0 if sheet.text.endswith("\n") else sheet.text.count("\n") + 1
    lines, surpluses = sheet.text.split("\n"), set[int]()
    for line, cells in sheet.rows():
        row = dict(zip(sheet.columns, map(plain, cells), strict=True))
        if line == last and sheet.surplus < 0 and not any(s < 0 for s in surpluses):
            raise sheet.error(line, "the last row is cut short", "Check that the file is whole.")
        if sheet.surplus > 0 and any(
            row.get(name, "").isdigit() and re.search(rf"\b{row[name]},\d", lines[line - 1])
            for name in ("score", "margin")
        ):
            cause = "this row has more cells than the header, perhaps from a decimal comma"
            raise sheet.error(line, cause, "Quote such numbers, or write them with a point.")
        surpluses.add(sheet.surplus)
        yield line, row


def _open(text: str, path: Path) -> TableReader:
    columns = {name: more.split() for name, more in _SPELLINGS.items()}
    if not re.search(r"(?i)pass[\W_]*(at[\W_]*)?1\b", text):
        columns["score"] += [f"pass{at}_{k}" for k in range(2, 101) for at in ("", "_at")]
    return TableReader(text, path, columns, ("model", "score"))


def read_rows(text: str, path: Path, title: str) -> Board:
    try:
        sheet = _open(text, path)
        found = [(line, _said(sheet, row)) for line, row in whole_rows(sheet)]
    except FairtrialError as error:
        if not error.cause.startswith("there is no column"):
            raise
        fix = "Give each score a row of its own, and name the columns model and score."
        fix += (error.fix or "").partition(".")[2]
        if re.search(r"(?i)\barm\b.*\btask\b", text[:2000]):
            fix = "These look like results of single tasks: read them with `fairtrial report`."
        raise NoScores(error.cause, fix, path, error.line) from None
    kept = [(line, row) for line, row in found if _is_result(row)]
    if not kept:
        return Board([], [])
    is_named = any(row["benchmark"] for _, row in kept)
    cells = []
    for line, row in kept:
        for name in ("model", "benchmark") if is_named else ("model",):
            if not row[name]:
                fix = "Fill it in on every row: merged cells are saved as blanks."
                raise sheet.error(line, f"the {name} is blank", fix)
        if row["margin"]:
            row["standard_error"] = ""
        cells.append(printed(sheet, line, row["score"], row["margin"] or row["standard_error"]))
    scores = as_fractions(sheet, cells)
    rows = [
        _published(sheet, row | {"benchmark": row["benchmark"] or title or UNNAMED}, cell, *score)
        for (_, row), cell, score in zip(kept, cells, scores, strict=True)
    ]
    left_out = [str(line) for line, row in found if not _is_result(row)]
    marked = [str(line) for line, row in kept if FOOTNOTE.search(row["score"])]
    notes = {
        "No column names the benchmark, so the rows of a table are taken to share one.": (
            not is_named
        ),
        "No score is above 1, so they were read as fractions: 0.5 is 50%.": any(
            row.score == cell.value != 0 for row, cell in zip(rows, cells, strict=True)
        ),
        f"Left out, with no score of a model: line {format_list(left_out)}.": left_out,
        f"A footnote may change what the score means: line {format_list(marked)}.": marked,
        f"Columns that were not read: {format_list(sheet.unused)}.": sheet.unused,
    }
    return Board(rows, [note for note, applies in notes.items() if applies])


def _is_result(row: dict[str, str]) -> bool:
    return bool(row["score"]) and not _SUMMARY.fullmatch(row["model"] or row["benchmark"])


def _said(sheet: TableReader, row: dict[str, str]) -> dict[str, str]:
    """Blank where a cell says nothing, and with the metric that the score's header names."""
    for name, cell in row.items():
        if not (name in _MAY_BE_NONE and cell.lower() == "none"):
            row[name] = "" if _UNSAID.fullmatch(cell) else stated(cell)[:200]
    level, header = row.pop("pass_k"), sheet.headers["score"]
    if level:
        sign = "@" if "@" in sheet.headers["pass_k"] + row["metric"] else "^"
        row["metric"] = f"pass{sign}{level}" if level.isdigit() else level
    elif named := re.search(r"(?i)pass.{0,4}?\d+", header):
        row["metric"] = row["metric"] or named[0].lower()
    return row


def _published(
    sheet: TableReader, row: dict[str, str], cell: Printed, score: float, margin: float | None
) -> Published:
    tasks = sheet.number(cell.line, "tasks", row["tasks"], whole=True)
    if tasks == 0 or (tasks and cell.tasks and tasks != cell.tasks):
        cause = f"tasks is {tasks:g}, which does not fit the score {row['score']}"
        raise sheet.error(cell.line, cause, "Give the number of tasks run, or leave it blank.")
    if margin and row["standard_error"]:
        margin = round(1.96 * margin, 10)
    row["model"], row["effort"] = split_model(row["model"], row["effort"], row["edit_format"])
    if row["harness"] and row["harness_version"]:
        row["harness"] += f" {row['harness_version']}"
    for name in ("trials", "turn_limit", "time_limit"):
        row[name] = re.sub(r"^(\d+)[.,]0{1,2}$", r"\1", row[name])
    row["trials"] = ", ".join(filter(None, [row["trials"], row["aggregation"]]))
    for name in ("score", "margin", "standard_error", "tasks", "harness_version", "aggregation"):
        del row[name]
    count = int(tasks) if tasks else cell.tasks
    return Published(line=cell.line, score=score, margin=margin, tasks=count, **row)
