"""The command that runs Rust's tests, its canaries, and the reader of its report."""

import json
from types import SimpleNamespace

import pytest
from support.trees import tree

from fairtrial.files.sandbox_paths import RUN_FOLDER
from fairtrial.grading.core import verdict
from fairtrial.languages.base import TestSelection
from fairtrial.languages.rust.core.items import parse_items
from fairtrial.languages.rust.core.report import CargoReportReader, TestProgram
from fairtrial.languages.rust.runner import CargoRunner
from fairtrial.records.task import Environment

SUMS = "fn code() {}\n#[cfg(test)]\nmod tests {\n#[test]\nfn adds() { assert!(true) } // Note.\n}\n"
FILES = {
    "Cargo.toml": '[package]\nname = "calc"\n[features]\nbig = []',
    "src/lib.rs": "mod sums;",
    "src/sums.rs": SUMS,
    "tests/cli.rs": "#[test]\nfn runs() {}",
}
ADDS = "src/sums.rs::tests::adds"


def command(selection, patch=None, runtime="1.85"):
    environment = Environment(
        toolchain="rust", runner="cargo", runtime=runtime, packages=("calc/big",)
    )
    return CargoRunner().command(environment, tree(FILES), tree(FILES | (patch or {})), selection)


def runs(tests):
    lines = tests.files[f"{RUN_FOLDER}/tests.sh"].data.decode().splitlines()
    return [line.partition("#calc' ")[2] for line in lines if line.startswith("run ")]


@pytest.mark.parametrize(
    "selection, expected",
    [
        (TestSelection(), ["--lib --", "--test cli --"]),
        (TestSelection(["src/sums.rs"]), ["--lib -- sums::"]),
        (TestSelection(only=[ADDS]), ["--lib -- --exact sums::tests::adds"]),
        (
            TestSelection(["src/sums.rs"], skip=[ADDS]),
            ["--lib -- --exact --skip sums::tests::adds"],
        ),
    ],
)
def test_only_the_needed_targets_and_tests_run(selection, expected):
    assert runs(command(selection)) == [f"--features big {options}" for options in expected]


def test_an_old_harness_is_not_given_several_names():
    tests = command(TestSelection(only=[ADDS], canary="seed"), runtime="1.45")
    assert runs(tests) == ["--features big --lib --"]


def test_a_feature_that_the_patched_project_lacks_is_not_asked_for():
    tests = command(TestSelection(["tests/cli.rs"]), {"Cargo.toml": '[package]\nname = "calc"'})
    assert runs(tests) == ["--test cli --"]


def test_a_canary_is_planted_beside_its_target_in_the_patched_file():
    selection = TestSelection(only=[ADDS], canary="seed")
    tests = command(selection, {"src/sums.rs": SUMS.replace("code", "mine")})
    text = tests.files["project/src/sums.rs"].data.decode()
    code, module = parse_items(text)
    assert code.name == "mine" and "assert_eq" not in text
    assert [f"src/sums.rs::tests::{item.name}" for item in module.children] == [
        ADDS,
        *tests.canaries,
    ]
    assert module.children[1].name in runs(tests)[0]
    assert command(selection, {"src/sums.rs": None}).canaries == tests.canaries


def read(*events, log="", exit_code=0):
    text = "".join(f"noise{{ {json.dumps(event)[1:-1]} }}\n" for event in events)
    files = {f"{RUN_FOLDER}/0": text.encode(), f"{RUN_FOLDER}/0.log": log.encode()}
    program = TestProgram({"": "src/lib.rs", "sums": "src/sums.rs"}, ["src/sums.rs"])
    return CargoReportReader([program]).read(SimpleNamespace(exit_code=exit_code, read=files.get))


def event(kind, name="sums::tests::adds", **more):
    return {"type": "test", "name": name, "event": kind, **more}


END = {"type": "suite", "event": "ok"}


@pytest.mark.parametrize(
    "events, status, is_complete",
    [
        ([event("started"), event("ok"), event("ok", "other"), END], "passed", True),
        ([event("ignored"), END], "skipped", True),
        ([event("failed"), event("ok"), END], "failed", True),
        ([event("started")], "failed", False),
        ([event("ok")], "passed", False),
    ],
)
def test_results_are_read_for_the_files_that_were_asked_for(events, status, is_complete):
    report = read(*events)
    assert (report.statuses, report.complete) == ({ADDS: status}, is_complete)


def test_a_target_that_does_not_compile_breaks_its_files():
    report = read(log="warning: unused\nerror[E0425]: cannot find function `add`\n")
    assert report.broken == {"src/sums.rs": "error[E0425]: cannot find function `add`\n"}


def test_tests_that_a_patch_takes_out_of_the_crate_no_longer_pass():
    assert verdict.no_longer_passing(read(END), [ADDS]) == {ADDS}


def test_a_patch_that_changes_a_manifest_gets_time_to_compile_dependencies():
    other_manifest = {"Cargo.toml": FILES["Cargo.toml"] + "\n[dependencies]"}
    usual = command(TestSelection()).build_seconds
    assert command(TestSelection(), other_manifest).build_seconds > usual > 0
