"""Gate criteria as people type them."""

import pytest
from support.decisions import criteria_of

from fairtrial.errors import FairtrialError


@pytest.mark.parametrize(
    "text, message",
    [
        ("margin: 0.5", "could mean 0.5% or 50%"),
        ("min_rate: 1", "could mean 1% or 100%"),
        ("min_rate: 0,8", "not a share"),
        ("require: no worse", "needs a margin"),
        ("require: better\nmargin: 5%", "takes no margin"),
        ("max_tail_time: 20", "with a unit"),
        ("min_rate:", "has no value"),
        ("min_rat: 5%", "Did you mean 'min_rate'"),
    ],
)
def test_unclear_criteria_are_refused(text, message):
    with pytest.raises(FairtrialError, match=message):
        criteria_of(text)
