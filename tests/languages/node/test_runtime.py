"""Which versions of Node.js a project's `engines` allows."""

import pytest

from fairtrial.languages.node.versions import satisfies


@pytest.mark.parametrize(
    "npm_range", ["", ">=18", "^18 || ^20.5", "20.x", "16 - 20", ">=14.", "latest"]
)
def test_a_version_is_in_a_range(npm_range):
    assert satisfies((20, 9, 1), npm_range)


@pytest.mark.parametrize("npm_range", [">=22.12.0", "18", ">= 16 <20", "~20.1", ">=24."])
def test_a_version_is_outside_a_range(npm_range):
    assert not satisfies((20, 9, 1), npm_range)
