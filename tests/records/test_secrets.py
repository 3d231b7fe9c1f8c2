"""Which parts of an arm's or a task's settings are secret."""

import dataclasses
import json

import pytest
from support.repos import FIX_ADD

from fairtrial.errors import FairtrialError
from fairtrial.records.secrets import task_without_secrets
from fairtrial.records.variables import redactor_for

TOKEN = "planted0token0value"


@pytest.mark.parametrize(
    "value",
    [f"Bearer {TOKEN}", f"A: b\nAuthorization: Bearer {TOKEN}", json.dumps({"private_key": TOKEN})],
)
def test_the_part_of_a_secret_that_may_be_used_alone_is_secret_too(value):
    assert redactor_for({"CUSTOM_HEADERS": value}).text(f"sent {TOKEN}") == "sent REDACTED"


def test_an_exported_task_keeps_only_the_short_passwords_of_its_own_services(calc):
    task = calc.task("add")
    variables = {"OWN": "postgres://app:app@localhost/test", "FAR": "redis://app:pw@cache.test/0"}
    setup = ("pip install git+https://ci:pw@git.test/lib.git",)
    environment = task.facts.environment.replace(variables=variables, setup=setup)
    task = dataclasses.replace(task, facts=task.facts.replace(environment=environment))
    cleaned, left_out = task_without_secrets(task)
    assert left_out == ["FAR", "tests.setup"]
    assert ":pw@" not in cleaned.facts.model_dump_json()


@pytest.mark.slow
def test_a_pass_whose_stored_patch_lost_a_secret_is_kept_by_a_regrade_and_named_in_exports(calc):
    needs_it = """echo "assert len('$MY_TOKEN') == 19" >>src/calc/__init__.py"""
    assert calc.attempt(f"{FIX_ADD}; {needs_it}", env={"MY_TOKEN": TOKEN}).grade == "resolved"
    assert "stays resolved" in " ".join(calc.cli("regrade", "--reason", "again").stderr.split())
    assert calc.attempts()[0].grade == "resolved"
    assert "export_reads_differently" in calc.json("export", "predictions")["warning_codes"]


@pytest.mark.parametrize("env", [f"{{MY_TOKEN:{TOKEN}}}", f"{{MY_TOKEN: *{TOKEN}}}"])
def test_a_mistake_in_the_config_does_not_repeat_the_secret(repo, env):
    repo.write({"fairtrial.yaml": f"arms:\n  a: {{command: ls, env: {env}}}\n"})
    with pytest.raises(FairtrialError, match="line 2") as raised:
        _ = repo.project.config
    assert TOKEN not in str(raised.value)
