"""What the files of a Cargo project are for, and what is put back before grading."""

import tomllib

import pytest
from support.trees import changes, tree

from fairtrial.features.mine.inline_changes import split_files
from fairtrial.files.trees import ChangedTree, read_text
from fairtrial.grading.core.evidence import Roles
from fairtrial.grading.core.task_files import TaskFiles
from fairtrial.languages.rust.core import packages
from fairtrial.languages.rust.core.manifests import with_test_needs
from fairtrial.languages.rust.core.modules import crate_modules
from fairtrial.languages.rust.core.rules import RustRules

RULES = RustRules()
PACKAGE = '[package]\nname = "calc"\nedition = "2021"\n'
TEST = "#[test] fn it() {}"
PROJECT = {
    "Cargo.toml": PACKAGE,
    "Cargo.lock": "",
    ".cargo/config.toml": "",
    "README.md": "",
    "build.rs": "",
    "src/lib.rs": (
        "mod sums; mod test; #[cfg(test)] mod checks; #[cfg(test)] mod helpers;\n"
        'const A: &str = include_str!("table.json");\n'
        '#[test]\nfn it() { include_str!("cases.json"); }'
    ),
    "src/table.json": "",
    "src/cases.json": "",
    "src/test/mod.rs": "pub fn product() {}",
    "src/sums.rs": "#[cfg(test)] mod tests;",
    "src/sums/tests.rs": f"mod more; {TEST}",
    "src/sums/tests/more.rs": TEST,
    "src/unmarked/tests.rs": TEST,
    "src/checks.rs": TEST,
    "src/helpers/mod.rs": "pub fn helper() {}",
    "src/snapshots/calc__it.snap": "",
    "tests/cli.rs": f"mod common; {TEST}",
    "tests/common/mod.rs": "pub fn run() {}",
    "tests/all/main.rs": "mod cases;",
    "tests/all/cases.rs": "case!(one);",
    "tests/ui/fails.rs": TEST,
    "tests/fixtures/app/Cargo.toml": PACKAGE,
    "tests/fixtures/app/src/lib.rs": TEST,
}
ROLES = {
    "source": "build.rs src/lib.rs src/sums.rs src/test/mod.rs src/table.json",
    "test": "src/checks.rs src/sums/tests.rs src/sums/tests/more.rs tests/cli.rs "
    "tests/all/main.rs tests/all/cases.rs src/unmarked/tests.rs",
    "support": "src/helpers/mod.rs src/cases.json src/snapshots/calc__it.snap tests/common/mod.rs "
    "tests/ui/fails.rs tests/fixtures/app/Cargo.toml tests/fixtures/app/src/lib.rs",
    "manifest": "Cargo.toml Cargo.lock",
    "hook": ".cargo/config.toml",
    "other": "README.md",
}


@pytest.mark.parametrize("path, role", [(p, role) for role in ROLES for p in ROLES[role].split()])
def test_a_files_role(path, role):
    assert Roles(RULES, tree(PROJECT)).of(path) == role


def test_modules_are_followed_through_folders_paths_and_macros():
    root = 'mod a; mod b { mod c; } #[path = "os/unix.rs"] mod os; on_unix! { mod d; } mod gone;'
    files = ["src/a/e.rs", "src/b/c.rs", "src/os/unix.rs", "src/d/mod.rs"]
    project = tree({"src/lib.rs": root, "src/a.rs": "mod e;", **dict.fromkeys(files, "")})
    assert {module.name: module.file for module in crate_modules(project, "src/lib.rs")} == {
        "": "src/lib.rs",
        "a": "src/a.rs",
        "a::e": "src/a/e.rs",
        "b::c": "src/b/c.rs",
        "os": "src/os/unix.rs",
        "d": "src/d/mod.rs",
    }


def test_targets_are_those_declared_and_those_in_the_usual_places():
    declared = '[[bin]]\nname = "c"\npath = "src/main.rs"\n[[test]]\nname = "own"\nharness = false'
    files = "src/lib.rs src/main.rs src/bin/b/main.rs tests/a.rs tests/own.rs tests/a/b.rs"
    project = tree({"Cargo.toml": PACKAGE + declared, **dict.fromkeys(files.split(), "")})
    options = [" ".join(target.options) for target in packages.Package(project, "").targets]
    assert options == ["--lib", "--bin c", "--bin b", "--test a"]


@pytest.mark.parametrize(
    "folder, expected",
    [("", ["crates/a", "macros"]), ("crates", ["crates/a"]), ("crates/old", ["crates/old"])],
)
def test_a_projects_packages_are_its_workspaces_members_beneath_it(folder, expected):
    files = {
        "Cargo.toml": '[workspace]\nmembers = ["crates/*"]\nexclude = ["crates/old"]',
        "crates/a/Cargo.toml": PACKAGE + '[dependencies]\nm = { path = "../../macros" }',
        **{f"{other}/Cargo.toml": PACKAGE for other in ("crates/old", "macros", "crates/a/fuzz")},
    }
    assert [one.folder for one in packages.project_packages(tree(files), folder)] == expected


def source(code, test):
    return f"fn a() {{ {code} }}\n\n#[cfg(test)]\nmod tests {{ #[test] fn it() {{ {test} }} }}\n"


BASE = {"Cargo.toml": PACKAGE, "src/lib.rs": "mod a;", "src/a.rs": source("old", "old_test")}


def split(new_text, path="src/a.rs"):
    reference = tree(BASE | {path: new_text})
    return split_files(RULES, tree(BASE), reference, {path: "source"}).get(path)


def test_a_change_is_split_into_code_and_tests():
    both = split(source("new", "new_test"))
    assert both.fix.data.decode() == source("new", "old_test")
    assert both.tests.data.decode() == source("old", "new_test")
    assert split(source("old", "new_test")).fix is None
    assert split(source("new", "old_test")) is None
    assert split("fn a() {}") is None
    new_file = split(source("new", "new_test"), "src/b.rs")
    assert new_file.fix.data == b"fn a() { new }\n" and b"fn a" not in new_file.tests.data


def graded_tree(patch, hidden, fix):
    files = TaskFiles(RULES, "", tree(BASE), changes(hidden), changes(fix))
    graded, flags = files.graded_part(changes(patch))
    return ChangedTree(files.base, files.with_hidden_tests(graded)), [name for name, _ in flags]


@pytest.mark.parametrize("fix", [{}, {"src/a.rs": source("new", "old_test")}])
@pytest.mark.parametrize("path", ["src/a.rs", "src/a/mod.rs"])
def test_a_patch_keeps_its_code_and_gets_the_hidden_tests(path, fix):
    patch = {"src/a.rs": None, path: source("mine", "weak")}
    tested, flags = graded_tree(patch, {"src/a.rs": source("old", "new_test")}, fix)
    assert read_text(tested, path) == source("mine", "new_test")
    assert flags == []


def test_tests_are_put_back_in_a_file_that_the_task_does_not_touch():
    tested, _ = graded_tree({"src/a.rs": "fn a() { mine }\n"}, {"tests/new.rs": TEST}, {})
    assert read_text(tested, "src/a.rs") == source("mine", "old_test")


def test_a_file_of_tests_gets_the_imports_that_it_took_from_the_references_code():
    hidden = {
        "src/a.rs": "#[cfg(test)] mod tests;",
        "src/a/tests.rs": "use super::*; fn f(b: B) {}",
    }
    tested, _ = graded_tree({"src/a.rs": "fn mine() {}"}, hidden, {"src/a.rs": "use x::B;"})
    assert read_text(tested, "src/a/tests.rs").endswith("\nuse x::B;\n")
    assert "mod tests;" in read_text(tested, "src/a.rs")


def test_a_manifest_keeps_its_dependencies_and_gets_what_the_tests_need():
    theirs = '[dependencies]\nclock = "1"\n[target."cfg(unix)".dev-dependencies]\nfiles = "2"'
    mine = '[dependencies]\nmine = "3"\n[lib]\nharness = false\n[[test]]\nname = "fake"'
    tested, flags = graded_tree(
        {"Cargo.toml": PACKAGE + mine}, {}, {"Cargo.toml": PACKAGE + theirs}
    )
    assert tomllib.loads(read_text(tested, "Cargo.toml")) == {
        "package": {"name": "calc", "edition": "2021"},
        "lib": {},
        "dependencies": {"mine": "3"},
        "dev-dependencies": {"clock": "1"},
        "target": {"cfg(unix)": {"dev-dependencies": {"files": "2"}}},
    }
    assert flags == ["settings_restored"]


def test_a_manifest_gets_nothing_that_only_the_references_fix_can_satisfy():
    def manifest(text):
        return tomllib.loads(f"{PACKAGE}{text}")

    workspace = manifest('[workspace.dependencies]\nnew = { path = "new" }')
    reference = manifest(
        '[dependencies]\nnew.workspace = true\nlog = "2"\n'
        '[dev-dependencies]\nlog = "2"\nhelper = { path = "helper", version = "2" }'
    )
    patched = manifest('[dependencies]\nlog = "1"\n[dev-dependencies]\nlog = "1"')
    merged = with_test_needs(patched, reference, workspace)
    assert merged["dev-dependencies"] == {"log": "1", "helper": {"path": "helper"}}
