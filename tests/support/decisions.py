"""Passes for each task of a weak and a strong arm, and gate criteria for the arms a and b."""

from pathlib import Path

from fairtrial.files.yaml import parse_document
from fairtrial.records.gate_criteria import GateCriteria

WEAK = [0, 1, 2, 3] * 15
STRONG = [4, 5, 5, 5] * 15


def criteria_of(text=""):
    document = parse_document(f"baseline: a\ncandidate: b\n{text}", Path("bar.yaml"))
    return document.parse(GateCriteria)
