"""Write Cargo's manifests, and give a patched one what the reference's tests need."""

import copy
import json
import re
from typing import Any

from fairtrial.files.json_access import get_dict, get_str
from fairtrial.languages.rust.core.packages import Manifest, list_in, platform_tables

_DEV = "dev-dependencies"
_HARNESS_KEYS = ("test", "harness")


def as_toml(manifest: Manifest) -> str:
    """Return a manifest's text, with each of its tables on one line."""
    return "".join(f"{_key(key)} = {_value(value)}\n" for key, value in manifest.items())


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _value(key)


def _value(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_key(k)} = {_value(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_value, value)) + "]"
    return json.dumps(value, ensure_ascii=False, default=str)


def settings_for_tests(manifest: Manifest) -> object:
    """Return the settings with which a manifest can turn tests off, or replace their harness."""
    targets = [get_dict(manifest, "lib"), *list_in(manifest, "bin"), *list_in(manifest, "test")]
    unusual = [
        (get_dict(table).get("name"), key)
        for table in targets
        for key in _HARNESS_KEYS
        if get_dict(table).get(key) is False
    ]
    return unusual, get_dict(manifest, "package").get("autotests")


def with_test_needs(patched: Manifest, reference: Manifest, workspace: Manifest) -> Manifest:
    """Return a patched manifest with the reference's test targets and the packages they can use.

    `workspace` is the manifest of the reference's workspace.
    """
    merged = copy.deepcopy(patched)
    if "workspace" in merged:
        for name, spec in get_dict(reference, "workspace", "dependencies").items():
            _table(merged, "workspace", "dependencies").setdefault(name, _any_version(spec))
    if "package" in merged and "package" in reference:
        _restore_targets(merged, reference)
        _add_dependencies(merged, reference, get_dict(workspace, "workspace", "dependencies"))
    return merged


def _restore_targets(merged: Manifest, reference: Manifest) -> None:
    """Put back the settings that say which tests there are, and what runs them."""
    _copy_key("test", reference, merged)
    _copy_key("autotests", get_dict(reference, "package"), _table(merged, "package"))
    originals = {get_dict(table).get("name"): table for table in list_in(reference, "bin")}
    for key in _HARNESS_KEYS:
        if key in get_dict(reference, "lib") or key in get_dict(merged, "lib"):
            _copy_key(key, get_dict(reference, "lib"), _table(merged, "lib"))
        for table in map(get_dict, list_in(merged, "bin")):
            _copy_key(key, get_dict(originals.get(get_str(table, "name"))), table)


def _add_dependencies(merged: Manifest, reference: Manifest, shared: Manifest) -> None:
    """Give the tests the packages that they have with the reference."""
    own: Manifest = {}
    for table in platform_tables(merged).values():
        own |= get_dict(table, "dependencies")
    for platform, table in platform_tables(reference).items():
        place = ("target", platform, _DEV) if platform else (_DEV,)
        of_product = get_dict(table, "dependencies")
        for name, spec in of_product.items():
            # Tests can use these too. Another fix may do without one, or not create its folder.
            keys = {*get_dict(spec), *get_dict(shared, name)}
            if name not in own and not keys & {"path", "optional"}:
                _table(merged, *place)[name] = spec
        for name, spec in get_dict(table, _DEV).items():
            # The tests and the product cannot have different versions of one package.
            has_other_version = name in own and own[name] != of_product.get(name, own[name])
            if not (has_other_version and name in get_dict(merged, *place)):
                _table(merged, *place)[name] = _any_version(spec)


def _any_version(spec: object) -> object:
    """Return a dependency on a folder without its version, which only the reference may raise."""
    if "path" not in get_dict(spec):
        return spec
    return {key: value for key, value in get_dict(spec).items() if key != "version"}


def _copy_key(key: str, source: Manifest, target: Manifest) -> None:
    if key in source:
        target[key] = source[key]
    else:
        target.pop(key, None)


def _table(manifest: Manifest, *keys: str) -> Manifest:
    """Return the table at some keys, which is made if it is not there."""
    for key in keys:
        if not isinstance(manifest.get(key), dict):
            manifest[key] = {}
        manifest = manifest[key]
    return manifest
