"""Real Java projects, mined and graded."""

import pytest
from support import java
from support.projects import FIX

pytestmark = pytest.mark.slow


def test_a_maven_module_gives_a_task_and_tells_good_work_from_bad(repo):
    java.maven_modules(repo)
    (task,) = repo.mine(path=repo.root / "app").tasks
    assert task.facts.targets == tuple(f"app/{java.TEST}::{name}" for name in java.ADD_TARGETS)
    assert task.facts.flags == ()
    fix = FIX.format(source=java.SOURCE)
    agents = {
        # It has no network, and makes its fix only if it could run the tests.
        "right": f"mvn -q test && ls target/surefire-reports/TEST-* && {fix}",
        # The classes of an earlier run must not stand in for the source.
        "deleting": f"{fix}; rm ../util/src/main/java/util/Util.java",
    }
    assert repo.grades(**agents) == {"right": "resolved", "deleting": "incorrect"}
