import subprocess
import sys

from support.repos import FIX_ADD, cli, cli_json


def test_the_demo_mines_runs_and_compares(tmp_path):
    found = cli_json("demo", "--keep", tmp_path)
    assert (found["verdict"], found["tasks"]) == ("better", 12)
    assert any("Simulated" in warning for warning in found["warnings"])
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
    code = "import sys, fairtrial.cli.main; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True
    ).stdout.split()
    assert "fairtrial.cli.main" in loaded
    assert not {"pydantic", "numpy", "aiohttp", "rich"} & set(loaded)
