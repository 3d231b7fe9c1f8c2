import functools
import os
import re
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings
from support.model import ScriptedModel
from support.repos import Repo, calculator

from fairtrial.files.cache import Cache
from fairtrial.grading import leaks
from fairtrial.running import scheduler

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

CREDENTIALS = re.compile(
    r"(ANTHROPIC|OPENAI|GEMINI|GOOGLE|CLAUDE|CODEX|AZURE|AWS|CLOUDSDK|GCLOUD|GCE)_.*|(GITHUB"
    r"|GITLAB|GH)_TOKEN"
)


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder that every test process of this run sees."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session")
def kept(shared):
    """Where installs go. Set FAIRTRIAL_TEST_CACHE to keep them from one test run to the next."""
    folder = Path(os.environ.get("FAIRTRIAL_TEST_CACHE") or shared)
    folder.mkdir(exist_ok=True)
    return folder


@pytest.fixture(scope="session", autouse=True)
def _clean_environment(shared, kept):
    """No test may find a real key, a cloud's credentials or the user's cache."""
    for name in list(os.environ):
        if CREDENTIALS.fullmatch(name):
            del os.environ[name]
    os.environ.update(
        FAIRTRIAL_CACHE=str(kept / "cache"),
        AWS_EC2_METADATA_DISABLED="true",
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_CONFIG_FILE=os.devnull,
        CLOUDSDK_CONFIG=str(shared / "no-gcloud"),
        NO_GCE_CHECK="true",
        PYTHONPYCACHEPREFIX=str(kept / "bytecode"),
    )
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr(scheduler, "FIRST_RETRY_DELAY", 0.01)


@pytest.fixture(scope="session", autouse=True)
def _read_system_files_once():
    """Every run searches the machine's own files for the answer, and no test changes those."""
    read = leaks._lines_of
    read_once = functools.cache(read)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            leaks, "_lines_of", lambda path: (read_once if path.parts[1] == "usr" else read)(path)
        )
        yield


@pytest.fixture
def cache(kept):
    return Cache(kept / "cache")


@pytest.fixture
def repo(tmp_path):
    return Repo.new(tmp_path / "work")


@pytest.fixture(scope="session")
def mined_once(shared):
    """Build and mine a repository once for the whole run, and hand out copies."""

    def copy(build, folder: Path) -> Repo:
        original = shared / "repos" / build.__name__ / "calc"
        with FileLock(shared / f"{build.__name__}.lock"):
            if not (original.parent / "ready").exists():
                shutil.rmtree(original, ignore_errors=True)
                build(made := Repo.new(original))
                assert made.mine().tasks
                (original.parent / "ready").touch()
        return Repo(Path(shutil.copytree(original, folder / "calc", symlinks=True)))

    return copy


@pytest.fixture
def calc(mined_once, tmp_path):
    """A mined repository with two tasks; see support.repos.calculator."""
    return mined_once(calculator, tmp_path)


@pytest.fixture
def model(monkeypatch):
    server = ScriptedModel()
    monkeypatch.setenv("TEST_KEY", server.key)
    yield server
    server.close()


@pytest.fixture
def data():
    """Public result files, which are not part of this repository."""
    folder = Path(
        os.environ.get("FAIRTRIAL_TEST_DATA") or Path(__file__).parents[2] / "shared/data"
    )
    if not folder.is_dir():
        pytest.skip("needs published result files: set FAIRTRIAL_TEST_DATA to their folder")
    return folder
