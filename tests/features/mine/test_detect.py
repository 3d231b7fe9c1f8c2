"""Repositories that cannot be mined are refused with a fix."""

import pytest
from support.repos import Repo

from fairtrial.errors import FairtrialError


def test_a_folder_outside_git_is_refused(tmp_path):
    with pytest.raises(FairtrialError, match="not inside a git repository"):
        Repo(tmp_path).mine()


def test_a_repository_with_no_commits_is_refused(repo):
    with pytest.raises(FairtrialError, match="no commits"):
        repo.mine()


def test_a_repository_with_no_tests_is_told_which_languages_are_known(repo):
    repo.commit("One", {"a.py": ""})
    with pytest.raises(FairtrialError, match=r"no tests were found .* Python, JavaScript"):
        repo.mine()


def test_a_shallow_clone_is_refused(repo, tmp_path):
    repo.commit("One", {"a.py": ""})
    repo.commit("Two", {"b.py": ""})
    repo.git("clone", "-q", "--depth=1", f"file://{repo.root}", str(tmp_path / "shallow"))
    with pytest.raises(FairtrialError, match="git fetch --unshallow"):
        Repo(tmp_path / "shallow").mine()
