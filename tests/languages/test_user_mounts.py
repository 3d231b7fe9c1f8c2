"""The folders under `tests.mounts`."""

import pytest

from fairtrial.errors import BuildError
from fairtrial.languages.environment import install_environment
from fairtrial.languages.installer import Checkout
from fairtrial.records.task import Environment


def test_the_home_folder_of_an_unknown_user_cannot_be_mounted(tmp_path):
    environment = Environment(toolchain="command", runner="command", mounts=("~no-such-user/jdk",))
    with pytest.raises(BuildError, match="cannot be mounted"):
        install_environment(None, environment, Checkout("0" * 40, tmp_path), {})
