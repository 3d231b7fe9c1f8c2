"""What the docs and the help show must work."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import typer
from ruamel.yaml import YAML
from support.repos import SMALL, cli

from fairtrial.cli import app
from fairtrial.config.settings import Settings
from fairtrial.features.setup.schema import config_schema
from fairtrial.files.yaml import parse_document

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
REHEARSAL = {
    "current": {"harness": "simulated", "solve_rate": 0},
    "candidate": {"harness": "simulated", "solve_rate": 1},
}


def shown(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / page).read_text())


def commands(page):
    lines = (line for block in shown(page, "sh") for line in block.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("fairtrial ")]


def every_command(command=None, path=()):
    command = command or typer.main.get_command(app)
    yield path, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from every_command(inner, (*path, name))


@pytest.mark.slow
def test_the_readme_and_the_first_comparison_run_as_written(calc):
    readme, tutorial = commands("README.md"), commands("docs/first-comparison.md")
    assert {words[0] for words in readme} <= {words[0] for words in tutorial} | {
        "demo",
        "leaderboard",
    }
    done = []
    for words in [*tutorial, *commands("docs/results.md"), *readme]:
        if words not in done and words[0] not in ("demo", "leaderboard"):
            done.append(words)
            assert calc.cli(*words).stdout.strip().rpartition("\n")[2].startswith("Next: ")
        if done == tutorial[:2]:
            calc.configure(arms=REHEARSAL)
    assert "100.0% against 0.0%" in calc.read("report.html")


@pytest.mark.slow
def test_the_exchanges_run_as_written(calc, tmp_path):
    calc.configure(arms=REHEARSAL)
    calc.run(), calc.run(new=True)
    renamed = {"click-8*": "calc-*", "../click-run-3.zip": str(calc.root / "calc-run-2.zip")}
    renamed |= {"instances.jsonl": "swebench-instances/instances.jsonl"}
    renamed |= {
        "old=logs/monday.eval": "old=logs/current.eval",
        "new=logs/friday.eval": "new=logs/candidate.eval",
    }
    adding = [words for words in commands("docs/benchmarks.md") if "--swebench" in words]
    for lines in (commands("docs/exporting.md"), adding, commands("docs/importing.md")):
        folder = calc.root
        for words in lines:
            if words[0] == "replay":
                (folder := tmp_path / "replay").mkdir()
            assert "Next" in cli(*(renamed.get(word, word) for word in words), cwd=folder).stdout


def test_every_command_that_is_shown_has_those_options():
    known = dict(every_command())
    texts = [page.read_text() for page in PAGES] + [
        command.help or "" for command in known.values()
    ]
    lines = [
        found
        for text in texts
        for found in re.findall(r"(?m)(?:^ *|`|\| )fairtrial ([a-z][^`#\n]*)", text)
    ]
    assert len(lines) > 100
    for line in lines:
        words = tuple(line.split())
        if words[:1] in known or "--" in line:
            path = words[:2] if words[:2] in known else words[:1]
            path = ("trials", "list") if path == ("trials",) else path
            options = {name for p in known[path].params for name in (*p.opts, *p.secondary_opts)}
            assert {word for word in words if word.startswith("-")} <= options, line


def test_every_link_leads_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            titles = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else [""]
            assert anchor in [title.lower().replace(" ", "-") for title in titles], (page, anchor)


def test_every_config_that_is_shown_loads_and_fits_the_schema(calc):
    calc.cli("init")
    assert json.loads(calc.read(".fairtrial/schema.json")) == config_schema()
    texts = [
        text
        for page in PAGES
        for text in shown(page, "yaml")
        if not text.startswith(("jobs:", "# .git"))
    ]
    validator = jsonschema.Draft202012Validator(config_schema())
    validator.check_schema(config_schema())
    short = "envelope: {cpus: 2, memory: {floor: 1GiB}}\ntests: {python: 3.12, setup: make}"
    for text in [*texts, calc.read("fairtrial.yaml"), short, json.dumps({"envelope": SMALL})]:
        parse_document(text, Path("shown.yaml")).parse(Settings)
        validator.validate(YAML(typ="safe").load(text))
    for wrong in (
        {"trails": 3},
        {"trials": "many"},
        {"arms": {"a": {"modle": "m"}}},
        {"gate": {"require": "x"}},
    ):
        assert not validator.is_valid(wrong)


def test_help_leads_with_examples_and_fits_80_columns():
    from typer.testing import CliRunner

    for path, _ in every_command():
        text = CliRunner().invoke(app, [*path, "--help"], prog_name="fairtrial").output
        assert max(map(len, text.splitlines())) <= 80, path
        assert text.index(shlex.join(["fairtrial", *path]), 20) < text.index("Options:"), path
        if not path:
            assert all(f"\n  {name} " in text for name in typer.main.get_command(app).commands)


def test_the_python_example_runs(calc):
    calc.configure(arms=REHEARSAL)
    more = """
assert len(tasks) == 2 and results.arms == ["current", "candidate"]
assert fairtrial.score(fairtrial.load(1)) == fairtrial.score(results)
for wrong in (lambda: fairtrial.run(trials=1.5), lambda: fairtrial.load("absent.csv")):
    try:
        wrong()
    except fairtrial.FairtrialError as error:
        print(error.cause)
print(__import__("json").dumps(found))
"""
    code = shown("docs/api.md", "python")[0] + more
    lines = subprocess.check_output(
        [sys.executable, "-c", code], cwd=calc.root, text=True
    ).splitlines()
    assert lines[-3:-1] == ["run(): argument trials is 1.5", "there is no such file or folder"]
    assert json.loads(lines[-1]) == calc.json("compare")


def test_the_harness_example_is_found_through_its_entry_point(calc, tmp_path, monkeypatch):
    (info := tmp_path / "site/ours-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: ours\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[fairtrial.harnesses]\nours = our_package:Ours\n")
    (info.parent / "our_package.py").write_text(shown("docs/architecture.md", "python")[0])
    monkeypatch.setenv("PYTHONPATH", str(info.parent))
    calc.configure(arms={"new": {"harness": "ours"}})
    assert "Add `model:`" in calc.cli("run", code=2).stderr


def test_every_path_that_the_architecture_page_names_exists():
    text = (ROOT / "docs/architecture.md").read_text()
    paths = re.findall(r"`(\w+/[\w/.]*)`", text)
    assert len(paths) > 50
    folders = (ROOT, ROOT / "src/fairtrial")
    assert [p for p in paths if not any((folder / p).exists() for folder in folders)] == []
