import contextlib
import os
import pty
import subprocess
import sys

from support.repos import FIX_ADD, cli, cli_json
from support.results import csv_of


def test_the_demo_mines_runs_and_compares(tmp_path):
    found = cli_json("demo", "--keep", tmp_path)
    assert (found["verdict"], found["tasks"]) == ("better", 12)
    assert any("Simulated" in warning for warning in found["warnings"])
    assert found["sentence"] in (tmp_path / "pantry/report.html").read_text()
    assert "simulated" in cli("report", cwd=tmp_path / "pantry").stdout


def test_init_writes_a_config_that_loads_and_never_overwrites_one(calc):
    assert "python" in calc.cli("init").stdout
    assert list(calc.project.settings.arms) == ["current", "candidate"]
    assert "already exists" in calc.cli("init", code=2).stderr


def test_json_documents_have_their_promised_keys(calc):
    calc.cli("run", "reference", "noop", "--trials", 2)
    tasks = calc.json("tasks")
    assert {
        "id",
        "commit",
        "base",
        "prompt",
        "category",
        "targets",
        "quarantined",
        "flags",
    } <= tasks["tasks"][0].keys()
    assert {"commit", "reason"} <= tasks["rejected"][0].keys()
    trial = calc.json("trials", 1)["trials"][0]
    assert {
        "arm",
        "task",
        "trial",
        "attempts",
        "stop",
        "grade",
        "flags",
        "seconds",
        "cost_usd",
    } <= trial.keys()
    assert trial["usage"].keys() == {"requests", "input", "cache_read", "cache_write", "output"}
    report = calc.json("report")
    best = report["arms"][0]
    assert (best["name"], best["pass_hat_k"], best["rank"]) == (
        "reference",
        {"1": 1, "2": 1},
        {"low": 1, "high": 2},
    )
    assert best["resolve_rate"].keys() == {"value", "low", "high", "level"}
    assert report["stopped_early"] is False
    found = calc.json("compare", "--baseline", "noop", "--candidate", "reference")
    assert (found["difference"]["value"], found["verdict"], found["tasks"]) == (
        1,
        "inconclusive",
        2,
    )
    assert "harness" in found["differs_in"]
    assert (
        "Did you mean 'noop'"
        in calc.cli("compare", "--baseline", "nop", "--candidate", "noop", code=2).stderr
    )


def test_text_from_an_agent_stays_text_in_a_terminal(calc):
    calc.attempt(rf"{FIX_ADD}; printf '\033]0;title\007[bold]loud[/bold]'")
    shown = calc.cli("trials", "show", "agent", calc.task("add").id).stdout
    assert "\x1b" not in shown
    assert "[bold]loud[/bold]" in shown
    assert "+    return a + b" in shown
    assert "resolved: 2 of 2 targets pass" in shown


def test_help_loads_nothing_heavy():
    code = "import sys, fairtrial.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True
    ).stdout.split()
    assert "fairtrial.cli" in loaded
    assert not {"pydantic", "numpy", "aiohttp", "rich"} & set(loaded)


def test_the_shell_completes_commands_options_and_arms(calc):
    calc.configure(arms={"current": {"harness": "noop"}, "other": {"harness": "noop"}})
    script = f"""
PATH={os.path.dirname(sys.executable)}:$PATH
eval "$(_FAIRTRIAL_COMPLETE=source_bash fairtrial)"
try() {{
    COMP_WORDS=(fairtrial "$@") COMP_CWORD=$#
    _fairtrial_completion fairtrial
    echo "${{COMPREPLY[*]}}"
}}
try lead; try report --ht; try compare --baseline cu
"""
    done = subprocess.run(["bash", "-c", script], cwd=calc.root, capture_output=True, text=True)
    assert done.stdout.split() == ["leaderboard", "--html", "current"], done.stderr


def test_a_terminal_gets_80_columns_and_colour_only_if_it_wants_it(tmp_path):
    names = {f"a-harness-with-a-long-name/and-a-model-with-another-{n}": [n, 1, 2] for n in "12"}
    arms = {name: [int(count) for count in counts] for name, counts in names.items()}
    (tmp_path / "r.csv").write_text(csv_of(arms, cost_usd=lambda *_: 1.25))

    def shown(**variables):
        ours, theirs = pty.openpty()
        plain = {name: value for name, value in os.environ.items() if "COLOR" not in name}
        with subprocess.Popen(
            [sys.executable, "-m", "fairtrial", "report", "r.csv"],
            cwd=tmp_path,
            stdout=theirs,
            env=plain | {"COLUMNS": "80", "TERM": "xterm", **variables},
        ):
            os.close(theirs)
            text = b""
            with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as stream:
                while chunk := stream.read(4096):
                    text += chunk
        return text.decode()

    assert "\x1b[" in shown()
    *lines, then = shown(NO_COLOR="1").strip().splitlines()
    assert "\x1b" not in "".join(lines) and max(map(len, lines)) <= 80
    assert any(line.startswith("cost per solve ") for line in lines)
    assert then.startswith("Next: fairtrial compare")  # On one line, so that it can be pasted.
