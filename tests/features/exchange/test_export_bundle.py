"""Runs that must not be bundled."""

import pytest
from support.bundles import bundle, bundle_of, empty  # noqa: F401
from support.varied import varied  # noqa: F401

from fairtrial.errors import FairtrialError

# ruff: noqa: F811


def test_a_key_in_a_task_stops_the_export(varied, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the sum of its two arguments")
    with pytest.raises(FairtrialError, match="holds a key"):
        bundle_of(varied)
    assert varied.git("status", "--short") == ""


def test_an_edited_task_stops_the_export(varied):
    next(varied.project.runs.find().root.glob("tasks/*/prompt.md")).write_text("Another task")
    with pytest.raises(FairtrialError, match="no longer matches its hash"):
        bundle_of(varied)
    assert varied.git("status", "--short") == ""
