"""Projects whose settings are meant for another version of their package manager."""

import os

import pytest
from support import projects
from support.conda import new_node
from support.repos import FIX_ADD, PYPROJECT, fix_add, start

pytestmark = pytest.mark.slow
REQUIRED = 'required-version = "~=0.4.0"\n'


@pytest.mark.parametrize(
    "files",
    [{"pyproject.toml": f"{PYPROJECT}\n[tool.uv]\n{REQUIRED}"}, {"uv.toml": REQUIRED}],
    ids=lambda files: next(iter(files)),
)
def test_a_project_that_requires_another_uv_is_mined_and_agents_can_use_uv(repo, files):
    start(repo, files)
    fix_add(repo)
    mined = repo.mine()
    assert mined.tasks, mined.rejected
    attempt = repo.attempt(f"uv run pytest -q && {FIX_ADD}")
    assert attempt.grade == "resolved", repo.stored(attempt, "agent.log")


def test_a_workspace_file_with_only_settings_means_pnpm_10(repo):
    lock = "lockfileVersion: '9.0'\n\nimporters:\n\n  .: {}\n"
    repo.write({"pnpm-lock.yaml": lock, "pnpm-workspace.yaml": "onlyBuiltDependencies: [esbuild]"})
    projects.javascript(repo, "node:test")
    mined = repo.mine()
    assert mined.tasks, mined.rejected


@pytest.mark.parametrize("listed", [{}, {"allowScripts": {"esbuild": True}}], ids=["none", "list"])
def test_npm_12_runs_the_install_scripts_of_a_projects_packages(repo, kept, monkeypatch, listed):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{new_node(kept)}")
    package = {"dependencies": {"esbuild": "0.21.5"}, "engines": {"node": "24"}}
    projects.javascript(repo, "node:test", **package, **listed)
    assert repo.mine().tasks
    # Its install script puts the real program in the place of a JavaScript file.
    attempt = repo.attempt("npm --version; head -c 4 node_modules/esbuild/bin/esbuild | tail -c 3")
    assert repo.stored(attempt, "agent.log").split() == ["12.2.3", "ELF"]
