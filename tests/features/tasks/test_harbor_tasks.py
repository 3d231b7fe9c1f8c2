"""`tasks add --from FOLDER`. Running such tasks is in tests/running/test_image_tasks.py."""

import pytest
from support.harbor_tasks import PROMPT, folder_with_tasks, write_task
from support.repos import Repo

from fairtrial.errors import FairtrialError
from fairtrial.features.tasks.harbor import add_harbor_tasks
from fairtrial.project import Project
from fairtrial.records.envelope import Envelope, TaskLimits
from fairtrial.units import GIB, MIB


@pytest.fixture
def add(tmp_path):
    (tmp_path / "here").mkdir()

    def add_one(config="", files=None):
        source = write_task(tmp_path / "source/one", config=config, files=files)
        (task,) = add_harbor_tasks(Project(tmp_path / "here"), [source]).tasks
        return task

    return add_one


def test_a_folder_of_tasks_is_added_without_a_repository_and_only_once(tmp_path):
    write_task(tmp_path / "set/first", config='[metadata]\ncategory = "Sysadmin"')
    write_task(tmp_path / "set/group/second")
    write_task(tmp_path / "set/large", config="[environment]\ngpus = 1")
    here = folder_with_tasks(tmp_path / "here", tmp_path / "set")
    tasks = {task["id"]: task for task in here.json("tasks")["tasks"]}
    assert {id: task["category"] for id, task in tasks.items()} == {
        "first": "sysadmin",
        "second": "other",
    }
    assert all(task["runs_by_default"] for task in tasks.values())
    assert "environment/Dockerfile" in here.cli("tasks", "show", "first").stdout

    (tmp_path / "set/first/tests/test.sh").write_text("other")
    again = here.json("tasks", "add", "--from", tmp_path / "set")
    assert (again["tasks"], again["existing"]) == ([], ["second"])
    assert {each["id"]: each["reason"] for each in again["refused"]} == {
        "first": "the suite has another task called first",
        "large": "it needs a GPU, which fairtrial does not support",
    }


@pytest.mark.parametrize(
    "config",
    [
        "[agent]\ntimeout_sec = 90\n[environment]\ncpus = 2\nmemory_mb = 2048\nstorage_mb = 512\n"
        'network_mode = "no-network"',
        '\ufeffversion = "1.0"\r\n[agent]\r\ntimeout_sec = 90.0\r\n[environment]\r\ncpus = 2\r\n'
        'memory = "2G"\r\nstorage = "512m"\r\nallow_internet = false\r\nunknown = 1',
    ],
)
def test_present_and_older_keys_give_the_same_limits(add, config):
    task = add(config)
    assert task.limits == TaskLimits(cpus=2, memory=2 * GIB, disk=512 * MIB, timeout=90)
    assert task.facts.image.verifier.network == "gateway"


def test_a_phase_has_its_own_network_or_else_the_environments(add):
    image = add('[verifier]\nnetwork_mode = "allowlist"\nallowed_hosts = ["*.A.test"]').facts.image
    assert (image.solution.network, image.verifier.network) == ("open", ("*.a.test",))


@pytest.mark.parametrize(
    ("config", "files", "words"),
    [
        ("", {"environment/docker-compose.yaml": "services:"}, "Docker Compose"),
        ('artifacts = [{source = "/a", service = "db"}]', {}, "Docker Compose"),
        ('[[steps]]\nname = "one"', {}, "several steps"),
        ("[verifier.environment]\ngpus = 2", {}, "a GPU"),
        ('[environment]\nos = "windows"', {}, "Windows"),
        ('[agent]\nallowed_hosts = ["10.0.0.0/8"]', {}, "ranges of addresses"),
        ('[environment]\nmemory = "lots"', {}, "environment.memory"),
        ("[agent]\ntimeout_sec = -1", {}, "agent.timeout_sec"),
        ('[environment]\ndocker_image = "--privileged"', {}, "environment.docker_image"),
        ("[agent", {}, "not valid TOML"),
        ("a = " + "[" * 5000, {}, "not valid TOML"),
        ('[verifier.env]\nKEY = "${HOME}"', {}, "asks for your variable HOME"),
        ("", {"tests/test.sh": None}, "no tests/test.sh"),
        ("", {"environment/Dockerfile": None}, "neither environment/Dockerfile nor"),
        ("", {"instruction.md": "<!-- a canary -->\n"}, "is empty"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_cannot_run_is_refused_by_name(add, config, files, words):
    with pytest.raises(FairtrialError, match=words):
        add(config, files)


def test_canary_lines_and_ignored_files_are_left_out(add):
    text = f"<!-- harbor-canary GUID 1 -->\r\n# CANARY\r\n\r\n{PROMPT}\r\n# the canary stays"
    files = {"instruction.md": text.encode(), ".harborignore": "*.log", "tests/old.log": "x"}
    task = add(files=files)
    assert task.prompt == f"{PROMPT}\n# the canary stays"
    assert [path.name for path in (task.folder / "tests").iterdir()] == ["test.sh"]


def test_no_link_brings_in_a_file_from_outside_the_task(tmp_path):
    (tmp_path / "private").write_text("mine")
    source = write_task(tmp_path / "one")
    (source / "tests/data").symlink_to(tmp_path / "private")
    stored = folder_with_tasks(tmp_path / "here", source).project.suite.folder("one")
    assert (stored / "tests/data").is_symlink()
    (source / "instruction.md").unlink()
    (source / "instruction.md").symlink_to(tmp_path / "private")
    said = Repo(tmp_path / "here").cli("tasks", "add", "--from", source, code=2).stderr
    assert "no instruction.md" in said


def test_an_edit_of_any_part_changes_the_hash(add, tmp_path):
    task = add()
    hashes = {task.hash}
    for name in ("tests/test.sh", "solution/solve.sh", "environment/Dockerfile"):
        (task.folder / name).write_text("edited")
        hashes |= {each.hash for each in Project(tmp_path / "here").tasks()}
    assert len(hashes) == 4


@pytest.mark.parametrize(
    ("settings", "cpus", "memory", "timeout"),
    [
        ({}, 2, GIB, 60),
        ({"headroom": 3, "timeout_multiplier": 0.5}, 6, 3 * GIB, 30),
        ({"headroom": "uncapped"}, None, None, 60),
    ],
)
def test_a_tasks_limits_are_floors_that_an_envelope_scales(settings, cpus, memory, timeout):
    envelope = Envelope(**settings).for_task(TaskLimits(cpus=2, memory=GIB, timeout=60))
    assert (envelope.cpus.floor, envelope.memory.floor) == (2, GIB)
    assert (envelope.cpus.ceiling, envelope.memory.ceiling) == (cpus, memory)
    assert envelope.timeout == timeout
    assert Envelope(**settings).for_task(TaskLimits()) == Envelope(**settings)


def test_only_a_folder_of_tasks_is_taken_for_one(repo):
    repo.write({"old/hello/run-tests.sh": "", "transcripts/one.json": "{}"})
    assert "harbor task migrate" in repo.cli("tasks", "add", "--from", "old", code=2).stderr
    assert "Harbor" not in repo.cli("tasks", "add", "--from", "transcripts", code=2).stderr


def test_such_a_folder_can_be_given_a_config_and_its_prompts_can_be_amended(tmp_path):
    here = folder_with_tasks(tmp_path / "here", write_task(tmp_path / "one"))
    here.cli("init")
    here.cli("tasks", "amend", "one", "--add", "Be brief.", "--reason", "never stated")
    (task,) = here.project.tasks()
    assert (task.prompt, task.has_reference) == (f"{PROMPT}\n\nBe brief.", True)
