"""Tests that `fairtrial` and `fairtrial.plugins` keep the release's names and behaviour."""

import json
import operator
import os
import sys
from types import SimpleNamespace

import pytest

import fairtrial
from fairtrial import plugins
from release import project, surface
from release.scenarios import FORMAT_1, Session, recorded

RELEASED = recorded("api")

# The example of docs/architecture.md. A small real package stands in for the agent, and the
# harness leaves a note of what it was told, which reaches the test in the trial's patch.
HARNESS = """\
import json

from fairtrial.plugins import INSTALLED, Brief, File, Launch, Package


class Ours:
    package = Package("pypi", "tabulate", "0.9.0", program="tabulate")
    apis = ("openai",)
    settings = ("model", "args", "env", "files")

    def objection(self, arm, api):
        return None if arm.model else ("model", "Add `model:`.")

    def launch(self, brief: Brief) -> Launch:
        told = [brief.arm.model, *brief.arm.args, brief.api, "called one" in brief.prompt]
        script = f'''
            set -e
            {INSTALLED}/bin/tabulate | grep -q called
            test -n "$OPENAI_BASE_URL" -a -n "$OPENAI_API_KEY"
            cp "$HOME/told.json" told.json
            touch scratch.txt
            sed -i s/wrong/right/ src/one.sh
        '''
        return Launch(
            ["sh", "-c", script],
            {"OPENAI_BASE_URL": f"{brief.url}/v1", "OPENAI_API_KEY": brief.key},
            files={"told.json": File(json.dumps(told).encode())},
            litter=["scratch.txt"],
        )
"""


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_name_is_still_exported(name):
    module, _, attribute = name.rpartition(".")
    assert attribute in sys.modules[module].__all__
    assert surface.public(name) is not None


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_a_released_call_still_fits_the_signature(name):
    before, after = RELEASED["signatures"][name], surface.describe_signature(surface.public(name))
    assert surface.changes(before, after) == []
    assert [added for added in after.keys() - before if after[added]["required"]] == []


@pytest.mark.parametrize("path, default", RELEASED["attributes"].items())
def test_a_harness_can_read_an_attribute(path, default):
    objects = SimpleNamespace(**surface.plugin_objects())
    assert repr(operator.attrgetter(path)(objects)) == default


@pytest.mark.parametrize("member", ["package", "apis", "settings", "objection", "launch"])
def test_the_harness_protocol_keeps_a_member(member):
    assert member in {*dir(plugins.Harness), *plugins.Harness.__annotations__}


def test_programs_are_installed_in_the_same_place():
    assert plugins.INSTALLED == "/opt/agent-tools"


@pytest.fixture
def results(tmp_path):
    return fairtrial.load(FORMAT_1, repository=tmp_path)


def test_results_list_their_arms(results):
    assert isinstance(results, fairtrial.Results)
    assert results.arms == ["old", "new"]


def test_score_gives_what_report_printed(results):
    assert surface.changes(recorded("stored")["report"]["values"], fairtrial.score(results)) == []


def test_compare_gives_what_the_command_printed(results):
    comparison = fairtrial.compare(results, baseline="old", candidate="new")
    assert surface.changes(recorded("stored")["compare"]["values"], comparison) == []


def test_bad_input_raises_an_error_with_its_cause_fix_file_and_line(tmp_path):
    (table := tmp_path / "results.csv").write_text("arm,task,resolved\na,t1,perhaps\n")
    with pytest.raises(fairtrial.FairtrialError) as raised:
        fairtrial.load(table, repository=tmp_path)
    error = raised.value
    assert isinstance(error.cause, str) and isinstance(error.fix, str)
    assert (os.path.basename(error.file), error.line) == ("results.csv", 2)


@pytest.fixture
def session(tmp_path):
    """Return a session in a repository that can be mined."""
    session = Session(tmp_path)
    project.shell_repository(session.folder)
    session.configure(tests=project.SHELL_TESTS, envelope=project.SMALL)
    return session


def test_mine_gives_ids_that_run_accepts(session):
    ids = fairtrial.mine(session.folder, last=2, jobs=1)
    assert ids == [recorded("whole_flow")["mine"]["values"]["tasks"][0]["id"]]
    results = fairtrial.run(session.folder, arms=["reference", "noop"], tasks=ids, trials=1)
    rates = {arm["name"]: arm["resolve_rate"]["value"] for arm in fairtrial.score(results)["arms"]}
    assert rates == {"reference": 1, "noop": 0}


def test_a_harness_from_another_package_runs_a_trial(session):
    package = {
        "our_package.py": HARNESS,
        "ours-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: ours\nVersion: 1.0\n",
        "ours-1.0.dist-info/entry_points.txt": "[fairtrial.harnesses]\nours = our_package:Ours\n",
    }
    project.write(session.scratch / "site", package)
    paths = [str(session.scratch / "site"), os.environ.get("PYTHONPATH")]
    session.env["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    del session.env["FAIRTRIAL_CACHE"]  # The install is kept with those of other tests.
    session.configure(
        arms={"mine": {"harness": "ours", "model": "gpt-5", "args": "--quick"}},
        providers={"openai": {"base_url": "http://127.0.0.1:9", "api_key_env": "SCRIPTED_KEY"}},
        tests=project.SHELL_TESTS,
        envelope=project.SMALL,
    )
    task = fairtrial.mine(session.folder)[-1]
    done = session.command("run", "--tasks", task, "--trials", 1, "--yes")
    assert done.returncode == 0, done.stderr
    trial = session.step("trial", "trials", "show", "mine", task)
    assert trial["resolved"], trial
    assert json.dumps(["gpt-5", "--quick", "openai", True]) in trial["patch"]
    assert "scratch.txt" not in trial["patch"]
