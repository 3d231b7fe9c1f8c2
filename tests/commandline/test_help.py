import os
import subprocess
import sys


def test_help_loads_nothing_heavy():
    code = "import sys, fairtrial.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True
    ).stdout.split()
    assert "fairtrial.cli" in loaded
    assert not {"pydantic", "numpy", "aiohttp", "rich"} & set(loaded)


def test_mining_loads_no_statistics():
    code = "import sys, fairtrial.features.mine.mine; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "fairtrial.features.mine.miner" in loaded
    assert not {"numpy", "scipy"} & set(loaded)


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
    result = subprocess.run(["bash", "-c", script], cwd=calc.root, capture_output=True, text=True)
    assert result.stdout.split() == ["leaderboard", "--html", "current"], result.stderr
