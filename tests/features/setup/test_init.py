def test_init_writes_a_config_that_loads_and_never_overwrites_one(calc):
    assert "python" in calc.cli("init").stdout
    assert list(calc.project.settings.arms) == ["current", "candidate"]
    assert "already exists" in calc.cli("init", code=2).stderr
