import dataclasses
import hashlib
import json
import shutil
import sqlite3
import stat
import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.repos import FIX_ADD, Repo, calculator, fix_add, start
from support.varied import varied  # noqa: F401

from fairtrial.errors import FairtrialError
from fairtrial.features.exchange.export import export
from fairtrial.features.exchange.replay import replay, verify
from fairtrial.features.results.own_runs import read_run
from fairtrial.store.bundle import INDEX, BundleAltered, is_bundle, open_bundle

# ruff: noqa: F811


def bundle_of(repo):
    return repo.root / export(repo.project, "bundle").path


@pytest.fixture
def bundle(varied, tmp_path):
    return bundle_of(varied).rename(tmp_path / "bundle.zip")


@pytest.fixture
def empty(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    return Repo(tmp_path / "elsewhere")


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def edited(path, changes, *, rehash=False, **index):
    """A copy with other members. With `rehash`, its index is made to agree with them."""
    files = {name: data for name, data in (members(path) | changes).items() if data is not None}
    if rehash:
        index["files"] = {n: hashlib.sha256(d).hexdigest() for n, d in files.items() if n != INDEX}
    if index:
        files[INDEX] = json.dumps(json.loads(files[INDEX]) | index)
    with zipfile.ZipFile(
        copy := path.with_name("edited.zip"), "w", zipfile.ZIP_DEFLATED
    ) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return copy


def patch_of(bundle, arm):
    return next(name for name in members(bundle) if f"/{arm}/" in name and "patch.diff" in name)


@pytest.mark.slow
def test_a_bundle_is_replayed_without_its_repository(varied, bundle, empty):
    report, task = varied.json("report"), varied.task("add")
    shutil.rmtree(varied.root)
    done = empty.json("replay", bundle)
    assert (done["verified"], done["agreed"], done["differences"]) == (True, 12, [])
    assert done["sha256"] == hashlib.sha256(bundle.read_bytes()).hexdigest()
    assert empty.json("report") == report
    assert "+    return a + b" in empty.cli("trials", "show", "reference", task.id).stdout


def loaded(run):
    """A run as a source, with what each trial left in place of the function that reads it."""
    source = read_run(run)
    return dataclasses.replace(source, trials=[t._replace(work=t.work()) for t in source.trials])


def test_a_bundle_is_read_and_verified_in_place(varied, bundle, empty):
    with open_bundle(bundle) as opened:
        assert loaded(opened.run) == loaded(varied.project.runs.find())
    assert not opened.root.exists()
    assert "match their hashes" in empty.cli("replay", bundle, "--verify-only").stdout
    assert b"contains source code" in members(bundle)["README.txt"]
    altered = edited(bundle, {patch_of(bundle, "reference"): b""})
    assert empty.json("replay", altered, code=1)["verified"] is False
    assert not list(empty.root.iterdir())
    with pytest.raises(FairtrialError, match="in an empty folder"):
        replay(varied.project, bundle)


def test_what_was_altered_is_named(bundle):
    patch, prompt = patch_of(bundle, "reference"), next(n for n in members(bundle) if "prompt" in n)
    for changes, rehash, cause in [
        ({patch: b"other"}, False, "patch.diff does not match its hash"),
        ({patch: None}, False, "patch.diff is missing"),
        ({"run/more": b""}, False, "run/more is not in its index"),
        ({"git/1.bundle": None}, True, "git/1.bundle is missing"),
        ({prompt: b"An easier task"}, True, "is not the task that was run"),
    ]:
        with pytest.raises(BundleAltered, match=cause):
            verify(edited(bundle, changes, rehash=rehash))


def test_what_is_unsafe_or_unknown_is_refused(bundle, tmp_path):
    link, files = zipfile.ZipInfo("run/link"), members(bundle)
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    history, manifest = json.loads(files[INDEX])["histories"][0], files["run/manifest.yaml"]
    with sqlite3.connect(tmp_path / "view") as ledger:
        ledger.execute("CREATE VIEW attempts AS SELECT 1")
    again = {"rehash": True}
    for changes, options, cause in [
        ({"../out": b""}, again, "'../out' leaves the folder"),
        ({f"{tmp_path}/out": b""}, again, "leaves the folder"),
        ({link: b".."}, {}, "'run/link' is a link"),
        ({"a/" * 30 + "b": b""}, {}, "folders deep"),
        ({"README.txt/a": b""}, again, "is both a file and a folder"),
        ({INDEX: None}, {}, "is not a bundle"),
        ({INDEX: b"[" * 100_000}, {}, "index is not valid"),
        ({}, {"format": 2}, "has format 2"),
        ({}, {"histories": []}, "index is not valid"),
        ({}, {"histories": [history | {"submodule": "../out"}]}, "not a place for a submodule"),
        ({}, {"histories": [history | {"commits": ["0" * 39 + "1"]}]}, "is not whole"),
        ({"git/1.bundle": files["git/1.bundle"][:-40]}, again, "git/1.bundle is not whole"),
        ({"run/manifest.yaml": manifest.replace(b"\nid: ", b"\nid: ../")}, again, "plain name"),
        ({"run/ledger.sqlite": b"not a database"}, again, "ledger is damaged"),
        ({"run/ledger.sqlite": (tmp_path / "view").read_bytes()}, again, "more than tables"),
    ]:
        with pytest.raises(FairtrialError, match=cause):
            verify(edited(bundle, changes, **options))
    assert not (tmp_path / "out").exists()


def test_an_archive_that_expands_hugely_is_refused(tmp_path):
    with (
        zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open(INDEX, "w") as stream,
    ):
        for _ in range(260):
            stream.write(bytes(1 << 20))
    with pytest.raises(FairtrialError, match="expands to over 100 times its size"):
        verify(tmp_path / "a.zip")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=30)
@given(st.integers(0, 2**32), st.integers(1, 255))
def test_no_damage_goes_unnoticed_or_crashes(bundle, seed, bits):
    data, copy = bytearray(bundle.read_bytes()), bundle.with_name("damaged.zip")
    place = seed * 7919 % len(data)
    copy.write_bytes(data[: max(place, 100)])
    assert is_bundle(copy)
    with pytest.raises(FairtrialError, match="truncated"):
        verify(copy)
    data[place] ^= bits
    copy.write_bytes(data)
    try:
        with open_bundle(copy) as opened:
            # Some bytes, such as a member's date, are no part of the content.
            for name, content in members(bundle).items():
                assert name == INDEX or (opened.root / name).read_bytes() == content
    except FairtrialError:
        pass


@pytest.mark.slow
def test_a_grade_that_its_patch_does_not_earn_is_a_finding(bundle, empty):
    patch = patch_of(bundle, "reference")
    wrong = members(bundle)[patch].replace(b"a + b", b"a * b").replace(b"upper", b"lower")
    forged = edited(bundle, {patch: wrong}, rehash=True)
    (row,) = empty.json("replay", forged, code=1)["differences"]
    assert (row["arm"], row["stored"], row["fresh"]) == ("reference", "resolved", "incorrect")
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
    done = empty.json("replay", bundle, env={"FAIRTRIAL_CACHE": str(tmp_path / "cold")})
    assert done["agreed"] == 4
    assert "arm a needs a value for BOT_TOKEN" in done["warnings"][0]
    assert not empty.project.repository.resolve(later)
    empty.cli(*done["run_again"].split()[1:])
    assert sorted(a.grade for a in empty.attempts() if a.arm == "a") == ["incorrect", "resolved"]
    second = empty.project.runs.find().manifest
    assert (second.id[:4], second.contract) == ("0002", first.contract)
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
    said = empty.cli("replay", bundle, "--allow-mounts", code=2).stdout
    assert "1 could not be checked here" in said
    assert "cannot be mounted" in said


@pytest.mark.slow
def test_a_repository_with_sha256_names_is_bundled(tmp_path, empty):
    (repo := Repo(tmp_path / "calc")).root.mkdir()
    repo.git("init", "-q", "--object-format=sha256")
    calculator(repo)
    repo.mine()
    repo.attempt(FIX_ADD)
    assert replay(empty.project, bundle_of(repo)).agreed == 1


def test_a_key_in_a_task_or_an_edited_task_stops_the_export(varied, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the sum of its two arguments")
    with pytest.raises(FairtrialError, match="holds a key"):
        bundle_of(varied)
    next(varied.project.runs.find().root.glob("tasks/*/prompt.md")).write_text("Another task")
    with pytest.raises(FairtrialError, match="no longer matches its hash"):
        bundle_of(varied)
    assert varied.git("status", "--short") == ""


@pytest.mark.slow
def test_confirmations_are_replayed_too(calc, empty):
    calc.attempt(FIX_ADD)
    calc.attempt("true")
    first, second = calc.project.runs.all()
    second.confirmations.root.mkdir()
    first.root.rename(second.confirmations.root / first.root.name)
    assert replay(empty.project, bundle_of(calc)).agreed == 2
    assert len(empty.project.runs.find().confirmations.all()) == 1
