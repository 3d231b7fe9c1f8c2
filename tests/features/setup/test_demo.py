from pathlib import Path

import pytest
from support.repos import cli, cli_json


@pytest.mark.slow
def test_the_demo_mines_runs_and_compares(tmp_path):
    comparison = cli_json("demo", "--keep", tmp_path)
    assert comparison["verdict"] == "better"
    assert comparison["tasks"] == 12
    assert any("Simulated" in warning for warning in comparison["warnings"])
    assert comparison["sentence"] in (tmp_path / "pantry/report.html").read_text()
    assert "simulated" in cli("report", cwd=tmp_path / "pantry").stdout

    readme = (Path(__file__).parents[3] / "README.md").read_text()
    shown = readme.partition("```text\n")[2].partition("```")[0]
    assert " ".join(cli("compare", cwd=tmp_path / "pantry").stdout.split()).startswith(
        " ".join(shown.split())
    )
