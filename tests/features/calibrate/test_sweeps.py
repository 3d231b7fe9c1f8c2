"""Real sweeps of memory and time."""

import pytest
from support.repos import FIX_ADD

FIX_SHOUT = "sed -i 's/return text/return text.upper()/' src/calc/__init__.py"


@pytest.mark.slow
def test_calibration_tells_brief_spikes_from_a_hungry_method(calc):
    use = "python -c 'import time; x = bytearray(b\"x\") * ({} << 20); time.sleep({})'"
    spike, hungry = (
        f"{use.format(165, 0.15)} && sleep 1 && {FIX_ADD}",
        f"{use.format(400, 2)} && {FIX_SHOUT}",
    )
    envelope = {"cpus": {"floor": 0.5}, "memory": {"floor": "100MiB"}}
    calc.configure(
        arms={"a": {"command": f"if grep -q shout; then {hungry}; else {spike}; fi"}},
        envelope=envelope,
        trials=5,
    )
    result = calc.json("calibrate")
    assert [level["resolve_rate"]["value"] for level in result["levels"]] == [0, 0, 0.5, 0.5, 1, 1]
    assert result["repaired_at"] == "2x"
    assert result["changes_at"] == "5x"
    assert result["envelope"]["memory"]["ceiling"] == "200MiB"
    assert not calc.project.runs.all()


@pytest.mark.slow
def test_calibration_admits_that_it_cannot_tell_and_sweeps_time(calc):
    calc.configure(arms={"a": {"command": FIX_ADD}})
    assert "cannot tell" in calc.cli("calibrate").stdout
    calc.configure(
        arms={"a": {"command": f"sleep 1.3; {FIX_ADD}", "envelope": {"timeout": "2s"}}}, trials=3
    )
    result = calc.json("calibrate", "--sweep", "timeout", "--tasks", calc.task("add").id)
    assert [level["fault_rate"]["value"] for level in result["levels"]][::3] == [1, 0]


@pytest.mark.slow
def test_calibration_warns_when_the_envelope_that_it_prints_has_faults(calc):
    hog = "python -c 'import time; x = bytearray(b\"x\") * (400 << 20); time.sleep(0.5)'"
    envelope = {"cpus": 1, "memory": {"floor": "32MiB", "ceiling": "64MiB"}}
    calc.configure(arms={"a": {"command": hog}}, envelope=envelope, trials=1)
    warning, *others = calc.json("calibrate", "--sample", "1")["warnings"]
    assert all("add no CPU" in other for other in others)
    assert "100.0% of trials had one at 2x" in warning
