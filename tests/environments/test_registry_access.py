"""Mirrors that are saved in a tool's own files reach build steps."""

import pytest

from fairtrial.environments.registry_access import registry_access

MIRROR = "https://mirror.test/simple"


@pytest.mark.parametrize(
    "path, text, variable",
    [
        (".config/go/env", f"GOFLAGS=-mod=vendor\nGOPROXY={MIRROR}\n", "GOPROXY"),
        ("Library/Application Support/go/env", f"GOPROXY={MIRROR}\r\n", "GOPROXY"),
        ("Library/Application Support/pip/pip.conf", f"index-url = {MIRROR}\n", "UV_INDEX_URL"),
    ],
)
def test_a_saved_mirror_is_passed_on(tmp_path, monkeypatch, path, text, variable):
    for name in (variable, "PIP_INDEX_URL", "PIP_CONFIG_FILE", "GOENV"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / path).parent.mkdir(parents=True)
    (tmp_path / path).write_text(text)
    variables = registry_access().variables
    assert variables[variable] == MIRROR
    assert "GOFLAGS" not in variables
