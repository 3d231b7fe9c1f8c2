"""What `doctor` says about this machine."""

import shutil


def test_doctor_says_what_is_enforced_and_how_to_fix_the_rest(calc, tmp_path):
    result = {f["name"]: f for f in calc.json("doctor")["findings"]}
    assert result["bubblewrap"]["state"] == "ok"
    assert result["network"]["state"] == "ok"
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    bare = calc.json("doctor", env={"PATH": str(tmp_path / "bin")}, code=1)
    assert "apt-get install bubblewrap" in bare["findings"][0]["fix"]


def test_doctor_names_a_floor_that_this_machine_cannot_meet(calc):
    calc.configure(arms={"a": {"harness": "noop"}}, envelope={"cpus": 4000})
    arm = calc.json("doctor")["findings"][-1]
    assert arm["state"] == "weak"
    assert "needs 4000 CPUs" in arm["detail"]
