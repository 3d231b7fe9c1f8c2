import contextlib
import os
import pty
import subprocess
import sys

from support.repos import FIX_ADD
from support.results import csv_of


def test_text_from_an_agent_stays_text_in_a_terminal(calc):
    calc.attempt(rf"{FIX_ADD}; printf '\033]0;title\007[bold]loud[/bold]'")
    output = calc.cli("trials", "show", "agent", calc.task("add").id).stdout
    assert "\x1b" not in output
    assert "[bold]loud[/bold]" in output
    assert "+    return a + b" in output
    assert "resolved: 2 of 2 targets pass" in output


def test_a_terminal_gets_80_columns_and_colour_only_if_it_wants_it(tmp_path):
    names = {f"a-harness-with-a-long-name/and-a-model-with-another-{n}": [n, 1, 2] for n in "12"}
    arms = {name: [int(count) for count in counts] for name, counts in names.items()}
    (tmp_path / "r.csv").write_text(csv_of(arms, cost_usd=lambda *_: 1.25))

    def report(**variables):
        terminal, child_end = pty.openpty()
        plain = {name: value for name, value in os.environ.items() if "COLOR" not in name}
        with subprocess.Popen(
            [sys.executable, "-m", "fairtrial", "report", "r.csv"],
            cwd=tmp_path,
            stdout=child_end,
            env=plain | {"COLUMNS": "80", "TERM": "xterm", **variables},
        ):
            os.close(child_end)
            text = b""
            with contextlib.suppress(OSError), open(terminal, "rb", buffering=0) as stream:
                while chunk := stream.read(4096):
                    text += chunk
        return text.decode()

    assert "\x1b[" in report()
    *lines, advice = report(NO_COLOR="1").strip().splitlines()
    assert "\x1b" not in "".join(lines)
    assert max(map(len, lines)) <= 80
    assert any(line.startswith("cost per solve ") for line in lines)
    assert advice.startswith("Next: fairtrial compare")  # On one line, to be pasted.
