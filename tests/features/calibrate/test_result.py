"""A sweep's choice of envelope."""

import pytest

from fairtrial.features.calibrate.result import Calibration, Level
from fairtrial.records.envelope import Envelope
from fairtrial.records.estimate import Estimate

CURRENT = Envelope(timeout=99)
ENVELOPES = {f"{multiple}x": Envelope(timeout=multiple) for multiple in (1, 2, 3, 5)}


@pytest.mark.parametrize(
    ("sweep", "repaired_at", "changes_at", "expected"),
    [
        ("resources", None, None, CURRENT),
        ("resources", "2x", None, ENVELOPES["2x"]),
        ("resources", "2x", "5x", ENVELOPES["2x"]),
        ("resources", "5x", "3x", ENVELOPES["2x"]),
        ("resources", None, "5x", ENVELOPES["3x"]),
        ("timeout", None, "3x", CURRENT),
    ],
)
def test_the_envelope_repairs_faults_but_never_changes_the_task(
    sweep, repaired_at, changes_at, expected
):
    rate = Estimate(0, 0, 1)
    levels = [Level(name, ENVELOPES[name], rate, rate, None, None, None) for name in ENVELOPES]
    result = Calibration("run", "arm", "command", sweep, CURRENT, levels, repaired_at, changes_at)
    assert result.envelope == expected
    assert result.has_new_envelope == (expected != CURRENT)
