"""Which two arms `compare` takes."""

import pytest
from support.results import csv_of

from fairtrial.errors import FairtrialError
from fairtrial.features.compare.choose_pair import choose_pair
from fairtrial.project import Project


@pytest.fixture
def project(tmp_path):
    (tmp_path / "r.csv").write_text(csv_of({"a": [1], "b": [2]}))
    return Project(tmp_path)


def test_naming_one_of_two_arms_implies_the_other(project):
    assert choose_pair(project, ["r.csv"], None, "a") == ("b", "a")


def test_the_order_of_a_files_rows_chooses_no_baseline(project):
    with pytest.raises(FairtrialError, match="which two arms"):
        choose_pair(project, ["r.csv"], None, None)
