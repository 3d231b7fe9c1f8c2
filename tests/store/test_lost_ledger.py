"""A run whose ledger has been lost is refused, so that nothing is paid for again."""

import pytest
from support.arms import talker

from fairtrial.errors import FairtrialError


@pytest.mark.parametrize("state", ["missing", "empty"])
def test_a_resume_names_the_ledger_and_sends_no_request(calc, model, state):
    calc.configure(arms={"agent": talker()}, providers=model.providers)
    ledger = calc.run("add").run.ledger.path
    ledger.unlink() if state == "missing" else ledger.write_bytes(b"")
    with pytest.raises(FairtrialError, match=f"ledger.sqlite: the ledger is {state}"):
        calc.run("add")
    assert len(model.requests) == 1
