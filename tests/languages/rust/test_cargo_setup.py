"""What decides a Cargo project's toolchain and features, and what its shared steps are given."""

import tomllib
from datetime import UTC, datetime

import pytest
from support.trees import changes, tree

from fairtrial.config.settings import TestSettings
from fairtrial.environments.registry_access import registry_access
from fairtrial.files.sandbox_paths import PROJECT
from fairtrial.languages.installer import Checkout, EnvironmentRequest
from fairtrial.languages.rust import features, toolchains
from fairtrial.languages.rust.skeleton import Skeleton

PACKAGE = '[package]\nname = "calc"\n'


@pytest.mark.parametrize(
    "name, text, channel",
    [
        ("rust-toolchain.toml", '[toolchain]\n# channel = "1.1"\nchannel = "1.80.1"', "1.80.1"),
        ("rust-toolchain", "nightly-2024-01-01\n", "nightly"),
        ("rust-toolchain", "[toolchain]\nchannel = '1.75'", "1.75"),
        (".tool-versions", "nodejs 22.1\nrust 1.82.0\n", "1.82.0"),
        ("Cargo.toml", 'rust-version = "1.70"', None),
    ],
)
def test_a_pinned_toolchain_is_read_from_the_folder_or_above(name, text, channel):
    assert toolchains.pinned_channel(tree({name: text}), "crates/a") == channel


def test_the_minimum_version_is_the_highest_in_the_workspace():
    files = {
        "Cargo.toml": '[workspace]\nmembers = ["*"]\npackage.rust-version = "1.9"',
        "a/Cargo.toml": PACKAGE + "rust-version.workspace = true",
        "b/Cargo.toml": PACKAGE + 'rust-version = "1.77.2"',
    }
    assert toolchains.minimum_version(tree(files), "") == "1.77.2"


def test_a_change_gets_the_features_that_its_new_tests_need(tmp_path):
    names = "".join(f"{name} = []\n" for name in ("json", "big", "old", "off", "nightly"))
    old_test = '#[cfg(feature = "old")] #[test] fn old() {}\n'
    base = {
        "Cargo.toml": f"{PACKAGE}[features]\n{names}",
        "lib.rs": '#[cfg(feature = "json")] mod json;',
        "json.rs": old_test,
    }
    (tmp_path / PROJECT).mkdir()
    for name, text in base.items():
        (tmp_path / PROJECT / name).write_text(text)
    new_test = '#[cfg(all(feature = "big", not(feature = "off")))] #[test] fn new() {}'
    change = changes({"json.rs": old_test + new_test})
    today = datetime.now(UTC)
    request = EnvironmentRequest(Checkout("", tmp_path), change, "", today, str, TestSettings())
    assert features.needed_features(request) == ("calc/big", "calc/json")
    assert features.all_features(request) == ("calc/big", "calc/json", "calc/off", "calc/old")


def test_a_skeleton_has_the_dependencies_and_nothing_else_of_a_project():
    dependencies = '[build-dependencies]\ncc = "1"\n'
    plain = {"Cargo.toml": PACKAGE + dependencies, "Cargo.lock": "lock"}
    manifest = f'{PACKAGE}description = "Sums"\n{dependencies}[[test]]\nname = "hidden"'
    skeleton = Skeleton(tree(plain | {"Cargo.toml": manifest, "src/lib.rs": "the fix"}), "").files
    assert skeleton == Skeleton(tree(plain), "").files
    written = tomllib.loads(skeleton["Cargo.toml"].data.decode())
    assert written["build-dependencies"] == {"cc": "1"}
    assert {written["lib"]["path"], written["package"]["build"], "Cargo.lock"} < skeleton.keys()


def test_build_steps_get_cargos_mirror_and_its_token_is_a_secret(tmp_path, monkeypatch):
    (tmp_path / "config").write_text("[source.mirror]")
    (tmp_path / "credentials.toml").write_text('[registry]\ntoken = "dummy-value"')
    monkeypatch.setenv("CARGO_HOME", str(tmp_path))
    access = registry_access()
    assert access.files[".cargo/config.toml"].data == b"[source.mirror]"
    assert "dummy-value" not in access.redactor.text("it said dummy-value")
