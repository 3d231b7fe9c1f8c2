"""A bundle is verified, unpacked and graded again."""

import dataclasses
import hashlib
import shutil

import pytest
from support.bundles import bundle, bundle_of, edited, empty, members, patch_of  # noqa: F401
from support.repos import FIX_ADD, Repo, calculator, fix_add, start
from support.varied import varied  # noqa: F401

from fairtrial.errors import FairtrialError
from fairtrial.features.exchange.replay import replay
from fairtrial.features.results.own_runs import read_run
from fairtrial.store.bundle import open_bundle

# ruff: noqa: F811


@pytest.mark.slow
def test_a_bundle_is_replayed_without_its_repository(varied, bundle, empty):
    report, task = varied.json("report"), varied.task("add")
    shutil.rmtree(varied.root)
    result = empty.json("replay", bundle)
    assert result["verified"] is True
    assert result["agreed"] == 12
    assert result["differences"] == []
    assert result["sha256"] == hashlib.sha256(bundle.read_bytes()).hexdigest()
    assert empty.json("report") == report
    assert "+    return a + b" in empty.cli("trials", "show", "reference", task.id).stdout


def loaded(run):
    """A run as a source, with what each trial left in place of the function that reads it."""
    source = read_run(run)
    return dataclasses.replace(
        source, trials=[t._replace(read_artifacts=t.read_artifacts()) for t in source.trials]
    )


def test_a_bundle_holds_the_same_run(varied, bundle):
    with open_bundle(bundle) as opened:
        assert loaded(opened.run) == loaded(varied.project.runs.find())
    assert not opened.root.exists()


def test_verifying_a_bundle_leaves_nothing_behind(bundle, empty):
    assert "match their hashes" in empty.cli("replay", bundle, "--verify-only").stdout
    assert not list(empty.root.iterdir())


def test_a_bundle_says_that_it_holds_source_code(bundle):
    assert b"contains source code" in members(bundle)["README.txt"]


def test_an_altered_bundle_is_not_unpacked(bundle, empty):
    altered = edited(bundle, {patch_of(bundle, "reference"): b""})
    assert empty.json("replay", altered, code=1)["verified"] is False
    assert not list(empty.root.iterdir())


def test_a_bundle_that_lacks_a_patch_is_refused(bundle, empty):
    lacking = edited(bundle, {patch_of(bundle, "reference"): None}, rehash=True)
    with pytest.raises(FairtrialError, match="patch cannot be read"):
        replay(empty.project, lacking)


def test_a_bundle_is_not_replayed_in_a_project(varied, bundle):
    with pytest.raises(FairtrialError, match="in an empty folder"):
        replay(varied.project, bundle)


@pytest.mark.slow
def test_a_grade_that_its_patch_does_not_earn_is_a_finding(bundle, empty):
    patch = patch_of(bundle, "reference")
    wrong = members(bundle)[patch].replace(b"a + b", b"a * b").replace(b"upper", b"lower")
    forged = edited(bundle, {patch: wrong}, rehash=True)
    (row,) = empty.json("replay", forged, code=1)["differences"]
    assert row["arm"] == "reference"
    assert row["stored"] == "resolved"
    assert row["fresh"] == "incorrect"
    assert "agree for 11 of 12 trials" in empty.cli("replay", forged, code=1).stdout


@pytest.mark.slow
def test_the_agents_run_again_from_a_bundle_that_holds_no_key(calc, empty, monkeypatch, tmp_path):
    key, token = "dummy-key-0123456789", "dummy-token-0123456789"
    monkeypatch.setenv("OPENAI_API_KEY", key)
    calc.write({"mine.sh": FIX_ADD})
    arm = {
        "command": f"sh fix.sh; echo $BOT_TOKEN | tee notes.txt; echo $BOT_TOKEN {key}; exit 1",
        "files": {"fix.sh": "mine.sh"},
        "env": {"BOT_TOKEN": token, "MAX_TOKENS": "8000"},
    }
    calc.configure(
        arms={"a": arm, "b": {"harness": "noop"}},
        gate={"baseline": "b", "candidate": "a", "margin": "5%"},
        tests={"regression_scope": []},
    )
    calc.run()
    monkeypatch.delenv("OPENAI_API_KEY")
    calc.configure(providers={"openai": {"api_key_env": "TEAM_KEY"}})
    monkeypatch.setenv("TEAM_KEY", key)
    later = calc.git("rev-parse", "HEAD")
    bundle = bundle_of(calc).rename(tmp_path / "bundle.zip")
    assert not [name for name, data in members(bundle).items() if b"-0123456789" in data]
    first = calc.project.runs.find().manifest
    shutil.rmtree(calc.root)
    result = empty.json("replay", bundle, env={"FAIRTRIAL_CACHE": str(tmp_path / "cold")})
    assert result["agreed"] == 4
    assert "arm a needs a value for BOT_TOKEN" in result["warnings"][0]
    assert not empty.project.repository.resolve(later)
    empty.cli(*result["run_again"].split()[1:])
    assert sorted(a.grade for a in empty.attempts() if a.arm == "a") == ["incorrect", "resolved"]
    second = empty.project.runs.find().manifest
    assert second.id[:4] == "0002"
    assert second.contract == first.contract
    assert second.suite.replace(revision=None) == first.suite.replace(revision=None)
    assert second.arms["a"].settings.env == {"MAX_TOKENS": "8000"}
    assert second.arms["a"].contents == first.arms["a"].contents


@pytest.mark.slow
def test_a_regraded_run_is_replayed_with_its_last_grader(calc, empty):
    calc.attempt("sed -i 's/a - b/3/' src/calc/__init__.py")
    task = calc.task("add")
    calc.project.suite.update(task, targets=task.facts.targets[:1])
    calc.configure(tests={"regression_scope": []})
    calc.cli("regrade", "--reason", "one target is enough")
    assert calc.attempts()[0].grade == "resolved"
    assert replay(empty.project, bundle_of(calc)).agreed == 1


@pytest.mark.slow
def test_submodules_travel_and_mounts_need_consent(repo, empty, tmp_path):
    inner = Repo.new(tmp_path / "inner")
    inner.commit("Start", {"three.txt": "3"})
    repo.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(inner.root), "data")
    start(repo)
    test = "def test_add():\n    assert add(1, 2) == int(open('data/three.txt').read())\n"
    fix_add(repo, f"from calc import add\n\n\n{test}")
    (tmp_path / "tools").mkdir()
    settings = {"tests": {"mounts": [str(tmp_path / "tools")]}}
    repo.configure(**settings)
    repo.mine()
    assert repo.attempt(FIX_ADD, settings=settings).grade == "resolved"
    bundle = bundle_of(repo).rename(tmp_path / "bundle.zip")
    shutil.rmtree(repo.root)
    assert "--allow-mounts" in empty.cli("replay", bundle, code=2).stderr
    assert empty.json("replay", bundle, "--allow-mounts")["agreed"] == 1
    (tmp_path / "tools").rmdir()
    output = empty.cli("replay", bundle, "--allow-mounts", code=2).stdout
    assert "1 could not be checked here" in output
    assert "cannot be mounted" in output


@pytest.mark.slow
def test_a_repository_with_sha256_names_is_bundled(tmp_path, empty):
    (repo := Repo(tmp_path / "calc")).root.mkdir()
    repo.git("init", "-q", "--object-format=sha256")
    calculator(repo)
    repo.mine()
    repo.attempt(FIX_ADD)
    assert replay(empty.project, bundle_of(repo)).agreed == 1


@pytest.mark.slow
def test_confirmations_are_replayed_too(calc, empty):
    calc.attempt(FIX_ADD)
    calc.attempt("true")
    first, second = calc.project.runs.all()
    second.confirmations.root.mkdir()
    first.root.rename(second.confirmations.root / first.root.name)
    assert replay(empty.project, bundle_of(calc)).agreed == 2
    assert len(empty.project.runs.find().confirmations.all()) == 1
