import os

import pytest
from support.conda import new_node
from support.programs import ARMS


@pytest.fixture
def configure(calc, model, kept, monkeypatch):
    def write(harness, **arms):
        if harness == "pi":
            monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{new_node(kept)}")
        shared = {"harness": harness, "envelope": {"timeout": "4m"}, **ARMS[harness]}
        local = {"api": "openai", "base_url": model.url, "api_key_env": "TEST_KEY"}
        arms = {name: shared | settings for name, settings in arms.items()}
        calc.configure(arms=arms, providers=model.providers | {"local": local})

    return write
