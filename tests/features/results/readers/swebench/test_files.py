"""SWE-bench's run reports and submissions."""

import pytest
from support.imported import load, pass_counts
from support.outside import (
    run_report,
    write,
)
from support.repos import cli_json


def test_run_reports_are_repeats_only_when_their_names_say_so(tmp_path):
    for number, name in enumerate(("m.run1", "m.run2", "m.high", "gpt-4.1", "gpt-4.5")):
        write(tmp_path / f"{name}.json", run_report(["a"], ["b"], number=number))
    assert pass_counts(load(tmp_path)) == {
        "m": (2, 4),
        "m.high": (1, 2),
        "gpt-4.1": (1, 2),
        "gpt-4.5": (1, 2),
    }


def test_the_gate_decides_on_other_tools_files(tmp_path):
    tasks = [f"r__r-{number}" for number in range(40)]
    write(tmp_path / "old.json", run_report(tasks[:10], tasks[10:]))
    write(tmp_path / "new/eval_results.json", {task: task != tasks[-1] for task in tasks})
    found = cli_json(
        "gate", "old.json", "new", "--baseline", "old", "--candidate", "new", cwd=tmp_path
    )
    assert found["outcome"] == "pass"
    assert found["comparison"]["difference"]["value"] == pytest.approx(29 / 40)
