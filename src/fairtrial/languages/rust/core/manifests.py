"""Write Cargo's manifests, and give a patched one what the reference's tests need."""

import copy
import json
import re
from typing import Any

from fairtrial.files.json_access import get_dict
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


def with_test_needs(patched: Manifest, reference: Manifest) -> Manifest:
    """Return a patched manifest with the reference's test targets and the packages they can use."""
    merged = copy.deepcopy(patched)
    if "workspace" in merged and "workspace" in reference:
        shared = get_dict(get_dict(reference, "workspace"), "dependencies")
        for name, spec in shared.items():
            _table(merged, "workspace", "dependencies").setdefault(name, spec)
    if "package" not in merged or "package" not in reference:
        return merged
    _copy_key("test", reference, merged)
    _copy_key("autotests", get_dict(reference, "package"), _table(merged, "package"))
    for key in _HARNESS_KEYS:
        if key in get_dict(reference, "lib") or key in get_dict(merged, "lib"):
            _copy_key(key, get_dict(reference, "lib"), _table(merged, "lib"))
        originals = {get_dict(table).get("name"): table for table in list_in(reference, "bin")}
        for table in map(get_dict, list_in(merged, "bin")):
            _copy_key(key, get_dict(originals.get(table.get("name"))), table)
    own = {name for t in platform_tables(patched).values() for name in get_dict(t, "dependencies")}
    for platform, table in platform_tables(reference).items():
        place = ("target", platform, _DEV) if platform else (_DEV,)
        # Tests can use the product's dependencies too, and another fix may do without one.
        lacking = {
            name: spec
            for name, spec in get_dict(table, "dependencies").items()
            if name not in own and not {"path", "optional"} & get_dict(spec).keys()
        }
        for name, spec in (lacking | get_dict(table, _DEV)).items():
            _table(merged, *place)[name] = spec
    return merged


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
