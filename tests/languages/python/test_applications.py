"""Python projects that were never meant to be installed."""

from support.repos import FIX_ADD, fix_add, start


def test_an_application_that_cannot_be_built_as_a_wheel_is_put_on_the_path(repo):
    project = (
        '[project]\nname = "shop-api"\nversion = "1"\n[dependency-groups]\ntest = ["pytest"]\n'
    )
    backend = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'
    start(repo, {"pyproject.toml": project + backend})
    fix_add(repo)
    assert repo.mine().tasks
    assert repo.attempt(FIX_ADD).grade == "resolved"
