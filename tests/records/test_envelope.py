"""Floors and ceilings that follow from each other."""


def test_a_floor_that_follows_from_a_ceiling_can_be_stored(calc):
    calc.configure(arms={"a": {"harness": "noop"}}, envelope={"cpus": {"ceiling": 0.02}})
    envelope = calc.project.settings.envelope
    assert type(envelope).model_validate_json(envelope.model_dump_json()).cpus.floor == 0.01
    calc.configure(arms={"a": {"harness": "noop"}}, envelope={"memory": {"ceiling": "none"}})
    assert "Give a floor too" in calc.cli("run", code=2).stderr
