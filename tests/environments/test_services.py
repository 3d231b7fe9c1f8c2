"""Services that tests need."""

import glob
import os
import textwrap

import pytest
from support import projects
from support.projects import FIX
from support.repos import fix_add, start

from fairtrial.config.settings import TestSettings, load_config
from fairtrial.errors import FairtrialError
from fairtrial.features.mine.tries import Try
from fairtrial.features.mine.validation import ChangeValidator, RunnerBuilder
from fairtrial.files.trees import File
from fairtrial.languages.base import TestSelection
from fairtrial.output.progress import Progress
from fairtrial.records.base import now
from fairtrial.records.task import Environment
from fairtrial.running.local_context import open_builder

slow = pytest.mark.slow


def test_a_service_that_does_not_start_is_named_with_its_log(repo):
    projects.shell(repo)
    service = {"command": "echo 'error: no data folder'; exit 1", "ready": "false"}
    repo.configure(tests={"command": "sh run-all.sh", "services": {"db": service}})
    message = repo.cli("mine", code=2).stderr
    assert "the service db did not become ready: error: no data folder" in message
    assert "tests.services" in message


@slow
def test_postgresql_and_redis_are_fresh_for_every_sandbox(repo):
    programs = os.path.dirname(max(glob.glob("/usr/lib/postgresql/*/bin/initdb")))
    services = {
        "postgres": {
            "command": (
                f"{programs}/initdb -N -A trust /tmp/pg && {programs}/postgres -D /tmp/pg -k /tmp "
                "-F"
            ),
            "ready": f"{programs}/pg_isready",
            "env": {"PGHOST": "127.0.0.1", "PGDATABASE": "postgres"},
        },
        "redis": {"command": "redis-server --dir /tmp", "ready": "redis-cli ping"},
    }
    # Each use fails unless it is the first: the table must not exist, and the counter must be 1.
    first_use = f"{programs}/psql -c 'create table sums (n int)' && test $(redis-cli incr uses) = 1"
    start(repo)
    fix_add(
        repo,
        (
            f"import os, calc\ndef test_add():\n    assert os.system({first_use!r}) == 0\n    "
            "assert calc.add(1, 2) == 3\n"
        ),
    )
    arms = {
        "agent": {
            "command": f"{first_use} && sleep 3 && {FIX.format(source='src/calc/__init__.py')}"
        }
    }
    repo.configure(arms=arms, tests={"services": services}, trials=2)
    assert len(repo.mine().tasks) == 1
    repo.run(jobs=2)
    first, second = repo.attempts()
    assert first.grade == "resolved"
    assert second.grade == "resolved"
    assert abs((first.started - second.started).total_seconds()) < min(
        first.seconds, second.seconds
    )
    repo.configure(arms=arms, tests={"services": services}, envelope={"network": "open"})
    with pytest.raises(FairtrialError, match="share their services"):
        repo.run()


@pytest.mark.parametrize(
    "services",
    [
        '{postgres: "16"}',
        "{postgres: 16}",
        "[postgres: 16]",
        "['postgres:16']",
        "{PostgreSQL: {Version: 16}}",
        "{db: {server: Postgres, version: 16}}",
    ],
)
def test_a_server_and_its_version_are_enough(tmp_path, services):
    (tmp_path / "fairtrial.yaml").write_text(f"tests:\n  services: {services}\n")
    (service,) = load_config(tmp_path).settings.tests.services.values()
    assert (service.server, service.version) == ("postgres", "16")


def test_a_server_that_we_do_not_know_needs_a_command(tmp_path):
    (tmp_path / "fairtrial.yaml").write_text("tests:\n  services:\n    kafka: 3\n")
    with pytest.raises(FairtrialError, match=r"(?s)line 3: .*kafka.*Add `command:`"):
        load_config(tmp_path)


@slow
def test_each_server_is_provided_with_the_accounts_that_the_variables_name(repo):
    script = """\
        echo 1..4
        psql "$DATABASE_URL" -tc 'show server_version' | grep -q ' 16[.]' && echo ok 1 postgres
        test "$(redis-cli -u "$REDIS_URL" incr uses)" = 1 && echo ok 2 redis
        grep -q 'ready for connections.*port: 3306' /tmp/mysql.log && echo ok 3 mysql
        bash -c ': </dev/tcp/127.0.0.1/27017' && echo ok 4 mongodb
        """
    tests = {
        "services": {"postgres": "16", "redis": None, "mysql": "8", "mongodb": "6"},
        "env": {"DATABASE_URL": "postgres://clerk:pw@localhost:5544/shop's"},
        "command": "sh tests/servers.sh",
    }
    repo.commit("Start", {"calc.sh": ""})
    settings = TestSettings.model_validate(tests)
    with open_builder(repo.project, None, Progress()) as builder:
        template = Environment(toolchain="command", runner="command", command=tests["command"])
        validator = ChangeValidator(repo.project.repository, builder, template, settings)
        base = validator.checkout(repo.git("rev-parse", "HEAD"))
        hidden = {"tests/servers.sh": File(textwrap.dedent(script).encode())}
        runner = RunnerBuilder(validator, base, hidden, {}, now()).test_runner(Try())
        report = runner.run({}, TestSelection(), 120)
    assert report.passed == {"postgres", "redis", "mysql", "mongodb"}, report.log
    assert len(runner.environment.programs) == 4


@slow
@pytest.mark.parametrize("without_it", ["raise", "return"], ids=["fails", "passes-quietly"])
def test_a_test_that_needs_redis_gets_it(repo, without_it):
    start(repo, {"compose.yaml": "services: {cache: {image: redis}, db: {image: postgres}}"})
    test = f"""\
        import socket, calc

        def test_add_with_redis():
            try:
                socket.create_connection(("127.0.0.1", 6379))
            except OSError:
                {without_it}
            assert calc.add(1, 2) == 3
        """
    fix_add(repo, test)
    (task,) = repo.mine().tasks
    assert "redis" in task.facts.environment.services
    repo.run(arms=["reference"], trials=1)
    assert [attempt.grade for attempt in repo.attempts()] == ["resolved"]
