"""What progress shows, in a terminal and without one."""

import sys

from fairtrial.output import terminal_progress
from fairtrial.output.terminal_progress import TerminalProgress


def test_the_time_left_is_estimated_from_the_steps_so_far(monkeypatch, capsys):
    now = [0]
    monkeypatch.setattr(terminal_progress.time, "monotonic", lambda: now[0])
    progress = TerminalProgress()
    progress.stage("Mining", 10)
    for _ in range(3):
        now[0] += 60
        progress.step("2 tasks")
    progress.close()
    assert capsys.readouterr().err.splitlines()[-2:] == [
        "Mining: 2/10 (2 tasks, no estimate until 3 are done)",
        "Mining: 3/10 (2 tasks, about 7 min left)",
    ]


def test_a_long_status_leaves_room_for_the_count_in_a_narrow_terminal(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    status = "candidate 21/40, current 18/40, $41.54"
    progress = TerminalProgress()
    progress.stage("Finding tasks that would run", 200)
    progress.step(status)
    progress.close()
    shown = capsys.readouterr().err
    assert "1/200" in shown
    assert "0:00:" in shown
    assert f"{status}, no estimate until 3 are done" in shown


def test_a_note_is_broken_between_words_and_a_long_path_stays_whole(monkeypatch, capsys):
    monkeypatch.setenv("COLUMNS", "20")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    path = "/a-long/folder/of-logs/and/a-file.log"
    TerminalProgress().note(f"The whole of the error is kept in {path}")
    assert capsys.readouterr().err.splitlines() == ["The whole of the", "error is kept in", path]


def test_a_slow_job_is_named_with_what_it_is_doing_now(monkeypatch, capsys):
    monkeypatch.setattr(terminal_progress, "SLOW_JOB_SECONDS", 0.01)
    progress = TerminalProgress()
    said = ""
    with progress.doing("commit 1a2b"):
        with progress.doing("installing"):
            pass
        with progress.doing("running its tests"):
            progress.stage("Mining", 1)
            while "taken" not in said:
                said += capsys.readouterr().err
    progress.close()
    assert "Commit 1a2b has taken 0" in said
    assert "and is running its tests." in said
