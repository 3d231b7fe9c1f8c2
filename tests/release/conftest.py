"""The fixture that plays each scenario once, however many processes run the tests."""

import json
import os
import traceback

import pytest
from filelock import FileLock

from release.scenarios import SCENARIOS, Session


@pytest.fixture(scope="session")
def played(tmp_path_factory):
    """Return a function that gives what one step of a scenario printed or wrote."""
    base = tmp_path_factory.getbasetemp()
    folder = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def step(scenario, name):
        saved = folder / f"release-{scenario}.json"
        with FileLock(saved.with_suffix(".lock")):
            if not saved.exists():
                session, error = Session(folder / f"release-{scenario}"), None
                try:
                    SCENARIOS[scenario](session)
                except Exception:  # The steps before the failure can still be checked.
                    errors = [kept.get("stderr", "") for kept in session.steps.values()]
                    error = "".join([*errors[-2:], traceback.format_exc()])
                saved.write_text(json.dumps({"steps": session.steps, "error": error}))
        outcome = json.loads(saved.read_text())
        assert name in outcome["steps"], f"the scenario ended early:\n{outcome['error']}"
        return outcome["steps"][name]

    return step
