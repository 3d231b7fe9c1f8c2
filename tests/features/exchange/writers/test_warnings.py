"""Warnings of what an export loses."""

import dataclasses

from support.exported import source_of
from support.varied import ARMS, COST, varied  # noqa: F401

from fairtrial.features.exchange.writers.runs import viewer_warnings
from fairtrial.features.results.source import Trial


def test_a_rate_that_a_peer_will_show_differently_is_named():
    uneven = source_of(
        Trial("a", "x", 1, True), Trial("a", "x", 2, True), Trial("a", "y", 1, False)
    )
    assert "a 66.7%, not 50.0%" in next(viewer_warnings(uneven, "Harbor")).text
    assert not list(viewer_warnings(uneven, "Inspect"))
    weighted = dataclasses.replace(uneven, weights={"x": 9, "y": 1})
    assert "a 50.0%, not 90.0%" in next(viewer_warnings(weighted, "Inspect")).text
