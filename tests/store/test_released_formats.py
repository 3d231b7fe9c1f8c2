"""What a release stored must open in every later one. Never make these files again: add others.

stored/format-1.zip is a bundle of a regraded run on support.repos.calculator.
stored/format-2.zip holds the folder of a run on the task of support.harbor_tasks.
"""

import shutil
from pathlib import Path

import fairtrial
from fairtrial.features.results.own_runs import read_run
from fairtrial.store.bundle import open_bundle
from fairtrial.store.runs import Run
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


def test_a_run_of_format_1_is_left_as_it_is_until_it_is_changed(tmp_path):
    with open_bundle(FORMAT_1) as bundle:
        run = Run(shutil.copytree(bundle.run.root, tmp_path / "run"))
    path = run.root / "manifest.yaml"
    migrated = run.manifest
    assert (migrated.format, path.read_text().splitlines()[0]) == (2, "format: 1")
    run.update(migrated)
    assert path.read_text().startswith("format: 2")
    assert Run(run.root).manifest == migrated


def test_a_run_of_format_2_opens_whole(tmp_path):
    shutil.unpack_archive(FORMAT_1.with_name("format-2.zip"), tmp_path)
    run = Run(tmp_path / "run")
    (task,), entry = run.tasks(), run.manifest.suite.tasks["answer"]
    assert (task.hash, task.limits, task.has_reference) == (entry.hash, entry.limits, True)
    trials = read_run(run).trials
    assert [(trial.arm, trial.grade) for trial in trials] == [
        ("new", "resolved"),
        ("old", "incorrect"),
    ]
    assert "looking for the answer" in trials[1].read_artifacts().attempt.grading.log
