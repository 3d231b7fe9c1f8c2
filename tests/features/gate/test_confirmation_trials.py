"""Fresh trials of a task that seems to have regressed."""

import pytest
from support.repos import FIX_ADD
from support.runs import GATE


@pytest.mark.slow
def test_a_suspect_task_is_confirmed_by_fresh_trials_that_stay_out_of_the_score(calc):
    task = calc.task("add").id
    criteria = GATE | {"require": "nothing", "must_not_regress": {"tasks": [task]}}
    calc.configure(arms={"old": {"command": FIX_ADD}, "new": {"harness": "noop"}}, gate=criteria)
    calc.run()
    assert calc.json("gate", "--no-confirm", code=3)["suspects"] == [task]
    assert calc.json("gate", code=1)["criteria"][0]["evidence"] == f"regressed: {task}"
    assert [arm["trials"] for arm in calc.json("report")["arms"]] == [2, 2]
    calc.cli("gate", "--no-confirm", code=1)
