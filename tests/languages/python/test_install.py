"""Installing one commit's packages on top of a neighbour's."""

import pytest
from support.repos import start

from fairtrial.files.trees import list_files
from fairtrial.languages.environment import build_environment
from fairtrial.languages.installer import Checkout
from fairtrial.output.progress import Progress
from fairtrial.records.task import Environment
from fairtrial.running.local_context import open_builder

SITE = ".venv/lib/*/site-packages"


def package_layers(repo, cache, monkeypatch, *pin_lists):
    monkeypatch.setenv("FAIRTRIAL_CACHE", str(cache))
    (cache / "base/project").mkdir(parents=True)
    base = Checkout("0" * 40, cache / "base")
    with open_builder(repo.project, None, Progress()) as builder:
        environments = [
            Environment(toolchain="python", runner="pytest", packages=p) for p in pin_lists
        ]
        return [build_environment(builder, each, base, {}).layers[0] for each in environments]


def modules(layer):
    return {path: (layer / path).read_bytes() for path in list_files(layer) if path.endswith(".py")}


@pytest.mark.parametrize(
    ("earlier", "later", "is_shared"),
    [
        (("idna==3.6", "six==1.16.0", "mdurl==0.1.2"), ("idna==3.6", "six==1.17.0"), True),
        (("idna==3.6", "six==1.16.0"), ("idna==3.6",), True),
        # Both write jwt/__init__.py, so removing one damages the other.
        (("idna==3.6", "pyjwt==2.8.0", "jwt==1.3.1"), ("idna==3.6", "pyjwt==2.8.0"), False),
    ],
)
@pytest.mark.slow
def test_packages_built_on_a_neighbour_s_equal_fresh_ones(
    repo, tmp_path, monkeypatch, earlier, later, is_shared
):
    start(repo)
    first, second = package_layers(repo, tmp_path / "one", monkeypatch, earlier, later)
    (fresh,) = package_layers(repo, tmp_path / "two", monkeypatch, later)
    assert modules(second) == modules(fresh) != modules(first)
    assert list_files(second) == list_files(fresh)
    if is_shared:
        (kept,) = second.glob(f"{SITE}/idna/core.py")
        assert kept.samefile(first / kept.relative_to(second))
