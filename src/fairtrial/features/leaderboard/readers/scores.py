"""Scores and margins as they are printed, and the unit that a column of them is in."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fairtrial.files.tables import TableReader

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
FOOTNOTE = re.compile("[*†‡¹²³⁴-⁹]+")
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


def parse_score(reader: TableReader, line: int, score_cell: str, margin_cell: str) -> Score:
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


def as_fractions(reader: TableReader, scores: Sequence[Score]) -> list[Score]:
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
        fractions.append(
            Score(score.line, round(value, 10), margin=margin or None, tasks=score.tasks)
        )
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
    cell = unicodedata.normalize("NFKC", FOOTNOTE.sub("", cell)).lower()
    cell = re.sub(r"\+ ?/? ?[-−]|\$?\\pm\$?", "±", cell)
    return re.sub(r"± ?(n/?a|[-–—?])$", "", cell).strip()
