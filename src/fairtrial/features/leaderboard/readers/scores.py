"""Scores and margins as they are printed, and the unit that a column of them is in."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fairtrial.files.tables import TableReader

# No score reaches a thousand, so a comma in one is always a decimal mark.
_N = r"(?:\d{1,3}(?:[.,]\d*)?|[.,]\d+)(?:e[-+]?\d{1,2})?"
_UNIT = r"(?:%|pp|pts?|points?|percent)"
_MARGIN = rf"(?P<margin>{_N}) ?(?P<points>{_UNIT})?"
_RANGE = rf"(?P<low>{_N}) ?%? ?(?:, |; ?|[-–]|to) ?(?P<high>{_N}) ?%?"
_COUNT = r"(?P<passed>\d{1,7}) ?(?:/|of) ?(?P<tasks>[1-9]\d{0,6})"
_SCORE = re.compile(
    rf"\+?(?P<value>{_N}) ?(?P<percent>%|percent)? ?"
    rf"(?:\(?± ?{_MARGIN}\)?|[\[(]{_RANGE}[\])]|\({_COUNT}\))?"
)
_ALONE = re.compile(rf"[±+]? ?{_MARGIN}|[\[(]?{_RANGE}[\])]?")
FOOTNOTE = re.compile("[*†‡¹²³⁴-⁹]+")


@dataclass(frozen=True)
class Printed:
    """`percent` and `points` are set where the cell or its header gives the unit."""

    line: int
    value: float
    percent: bool
    margin: float | None = None
    points: bool = False
    tasks: int | None = None


def _number(text: str) -> float:
    return float(text.replace(",", "."))


def _tidy(cell: str) -> str:
    cell = unicodedata.normalize("NFKC", FOOTNOTE.sub("", cell)).lower()
    cell = re.sub(r"\+ ?/? ?[-−]|\$?\\pm\$?", "±", cell)
    return re.sub(r"± ?(n/?a|[-–—?])$", "", cell).strip()


def printed(sheet: TableReader, line: int, score: str, margin: str) -> Printed:
    if counted := re.fullmatch(_COUNT, _tidy(score)):
        tasks = int(counted["tasks"])
        read = Printed(line, 100 * int(counted["passed"]) / tasks, True, tasks=tasks)
    elif found := _SCORE.fullmatch(_tidy(score)):
        is_percent = bool(found["percent"]) or (bool(found["points"]) and "%" in score)
        tasks = int(found["tasks"] or 0)
        read = Printed(line, _number(found["value"]), is_percent, tasks=tasks or None)
        read = _with_margin(sheet, read, found)
        share = int(found["passed"]) / tasks if tasks else read.value
        if min(abs(100 * share - read.value) / 100, abs(share - read.value)) > 0.0051:
            raise sheet.error(line, f"the score {score[:40]!r} contradicts itself", "Correct it.")
    else:
        fix = "Write one number, such as 61.5%, 61.5 ± 3.1 or 371/500."
        raise sheet.error(line, f"the score is {score[:40]!r}", fix)
    if not _tidy(margin):
        return read
    if not (found := _ALONE.fullmatch(_tidy(margin))):
        fix = "Write half the width of the 95% interval, such as 3.1, or leave it blank."
        raise sheet.error(line, f"the margin is {margin[:40]!r}", fix)
    both = _with_margin(sheet, read, found)
    if read.margin not in (None, both.margin):
        raise sheet.error(line, "the row has two different margins", "Keep one of them.")
    return both


def _with_margin(sheet: TableReader, read: Printed, found: re.Match[str]) -> Printed:
    if found["margin"]:
        return replace(read, margin=_number(found["margin"]), points=bool(found["points"]))
    if not found["low"]:
        return read
    low, high = _number(found["low"]), _number(found["high"])
    if not low <= read.value <= high:
        cause = f"the score {read.value:g} is outside its interval, {low:g} to {high:g}"
        raise sheet.error(read.line, cause, "Write all three in the same unit.")
    return replace(read, margin=max(read.value - low, high - read.value))


def as_fractions(sheet: TableReader, column: Sequence[Printed]) -> list[tuple[float, float | None]]:
    """Each score and margin. A spreadsheet may have rescaled either column without the other."""
    header = sheet.headers["score"]
    says_percent = bool(re.search(r"(?i)%|percent|pct", header))
    bare = [cell for cell in column if not cell.percent and cell.value]
    small = [cell for cell in bare if cell.value <= 1]
    are_fractions = bool(small) and len(small) == sum(bool(cell.value) for cell in column)
    if small and are_fractions == says_percent:
        value = small[0].value
        cause = f"the score {value:g} could be {value:g}% or {100 * value:g}%"
        raise sheet.error(small[0].line, cause, "Write it with its % sign.")
    could_count = re.search(r"(?i)solved|passed", header) and not re.search(r"(?i)rate", header)
    if could_count and bare and not (says_percent or small or any(c.value % 1 for c in bare)):
        cause = f"'{header}' could be a count of tasks or a percentage"
        raise sheet.error(bare[0].line, cause, "Write it like 74.2%, or like 371/500.")
    # Half of the whole range is no margin, so a column that reaches 0.5 is in points.
    in_points = not are_fractions or any((c.margin or 0) >= 0.5 for c in column if not c.points)
    found = []
    for cell in column:
        score, margin = cell.value / (1 if are_fractions else 100), cell.margin
        is_doubtful = (margin or 0) < 0.1 if in_points else (margin or 0) >= 0.2
        if margin and is_doubtful and not cell.points:
            cause = f"the margin {margin:g} could be {margin:g} or {100 * margin:g} points"
            raise sheet.error(cell.line, cause, "Write it with a % sign.")
        if margin:
            margin = round(margin / (100 if in_points or cell.points else 1), 10)
        if score > 1 or (margin or 0) > 1:
            cause = f"the {'score' if score > 1 else 'margin'} is over 100%"
            raise sheet.error(cell.line, cause, "Give the share of tasks that were solved.")
        found.append((round(score, 10), margin or None))
    return found
