"""Services that tests need."""

import glob
import os

import pytest
from support import projects
from support.projects import FIX
from support.repos import fix_add, start

from fairtrial.errors import FairtrialError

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
