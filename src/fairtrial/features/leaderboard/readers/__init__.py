"""Read leaderboards: files whose rows give only totals."""

from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.leaderboard.published import Leaderboard
from fairtrial.features.leaderboard.readers.aider import is_aider, read_aider
from fairtrial.features.leaderboard.readers.layouts import find_tables
from fairtrial.features.leaderboard.readers.rows import NoScores, read_rows
from fairtrial.files.text import decode, is_packed, read_bytes
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.units import MIB

MAX_ROWS = 500


def read_leaderboard(path: Path) -> Leaderboard:
    """Read every table of scores in a file. Other tables are left out, with a warning."""
    data = read_bytes(path, MIB)
    if is_packed(data) or data.startswith(b"%PDF"):
        raise FairtrialError("is a workbook, an archive or a PDF", "Save the table as CSV.", path)
    content = decode(data, path)
    rows, warnings, skipped = [], [], []
    if content[-1:].isdigit() and not is_aider(content):
        text = "The file ends on a digit, with no line break: check that it is whole."
        warnings.append(CodedWarning(WarningCode.MISSING_RESULTS, text))
    for table in find_tables(content, path):
        read = read_aider if is_aider(table.searchable_text) else read_rows
        try:
            part = read(table, path)
        except NoScores as error:
            skipped.append(error)
            continue
        rows += part.rows
        warnings += [warning for warning in part.warnings if warning not in warnings]
        if len(rows) > MAX_ROWS:
            raise FairtrialError(f"has more than {MAX_ROWS} rows", "Split it by benchmark.", path)
    if not rows:
        empty = FairtrialError("has no row with a score", "Check that the file is whole.", path)
        raise skipped[0] if skipped else empty
    for reason in skipped:
        text = f"The table at line {reason.line} was left out: {reason.cause}."
        warnings.append(CodedWarning(WarningCode.INPUT_IGNORED, text))
    return Leaderboard(rows, warnings)
