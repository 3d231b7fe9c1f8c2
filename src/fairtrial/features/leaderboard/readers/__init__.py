"""Leaderboards: rows that give only totals."""

from pathlib import Path

from fairtrial.errors import FairtrialError
from fairtrial.features.leaderboard.published import Board
from fairtrial.features.leaderboard.readers.aider import is_aider, read_aider
from fairtrial.features.leaderboard.readers.layouts import tables_in
from fairtrial.features.leaderboard.readers.rows import NoScores, read_rows
from fairtrial.files.text import decode, is_packed, read_bytes
from fairtrial.units import MIB

MAX_BYTES, MAX_ROWS = MIB, 500


def read_board(path: Path) -> Board:
    data = read_bytes(path, MAX_BYTES)
    if is_packed(data) or data.startswith(b"%PDF"):
        raise FairtrialError("is a workbook, an archive or a PDF", "Save the table as CSV.", path)
    board, passed_over = Board([], []), list[NoScores]()
    whole = decode(data, path)
    if whole[-1:].isdigit() and not is_aider(whole):
        board.notes.append("The file ends on a digit, with no line break: check that it is whole.")
    for text, title in tables_in(whole, path):
        try:
            found = read_aider(text, path) if is_aider(text) else read_rows(text, path, title)
        except NoScores as error:
            passed_over.append(error)
            continue
        board.rows.extend(found.rows)
        board.notes.extend(note for note in found.notes if note not in board.notes)
        if len(board.rows) > MAX_ROWS:
            raise FairtrialError(f"has more than {MAX_ROWS} rows", "Split it by benchmark.", path)
    if not board.rows:
        empty = FairtrialError("has no row with a score", "Check that the file is whole.", path)
        raise passed_over[0] if passed_over else empty
    board.notes.extend(f"The table at line {e.line} was left out: {e.cause}." for e in passed_over)
    return board
