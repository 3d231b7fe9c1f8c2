"""What a release stored must open in every later one. Never make these files again: add others.

stored/format-1.zip is a bundle of a regraded run on support.repos.calculator.
"""

import shutil
from pathlib import Path

import fairtrial
from fairtrial.features.results.own_runs import read_run
from fairtrial.store.bundle import open_bundle
from fairtrial.store.suite import Suite

FORMAT_1 = Path(__file__).parents[1] / "stored/format-1.zip"


def test_a_run_of_format_1_opens_whole(tmp_path):
    card = fairtrial.score(fairtrial.load(FORMAT_1, repository=tmp_path))
    rates = [(arm["name"], arm["trials"], arm["resolve_rate"]["value"]) for arm in card["arms"]]
    assert rates == [("new", 4, 0.5), ("old", 4, 0)]
    with open_bundle(FORMAT_1) as bundle:
        source = read_run(bundle.run)
        work = next(trial for trial in source.trials if trial.resolved).read_artifacts()
    assert source.manifest.contract.bar.candidate == "new"
    assert "+    return a + b" in work.patch and work.transcript.steps[0].message == work.prompt
    assert [grading.grade for grading in work.gradings] == ["resolved"]


def test_tasks_of_format_1_keep_their_hashes(tmp_path):
    with open_bundle(FORMAT_1) as bundle:
        shutil.copytree(bundle.run.root / "tasks", tmp_path / "tasks")
        recorded = {name: entry.hash for name, entry in bundle.run.manifest.suite.tasks.items()}
    assert len(recorded) == 2
    assert {task.id: task.hash for task in Suite(tmp_path).tasks()} == recorded
