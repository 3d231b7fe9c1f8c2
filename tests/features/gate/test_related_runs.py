"""What a report says of the other runs of the same arms."""

from dataclasses import replace
from unittest.mock import Mock

from support.decisions import STRONG, WEAK
from support.results import table_of

from fairtrial.features.gate import related_runs
from fairtrial.records.gate_criteria import GateCriteria


def test_the_gate_of_a_run_with_several_candidates_names_the_winner(monkeypatch):
    source = table_of({"old": WEAK, "idle": WEAK, "new": STRONG}).source
    manifest = Mock(id="0001-x", arms=source.arms, dropped={}, stop=None, suite=Mock(left_out={}))
    manifest.contract = Mock(bar=GateCriteria(baseline="old"), stopping_rule="swap")
    monkeypatch.setattr(related_runs, "read_run", lambda _: replace(source, manifest=manifest))
    monkeypatch.setattr(related_runs, "read_confirmations", lambda _: None)
    monkeypatch.setattr(related_runs, "_shown_settings", lambda *_: {})
    other = related_runs._summarise(manifest, Mock(manifest=manifest), {"old": "old"})
    assert other.gate_text == "pass for new"
