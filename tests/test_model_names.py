"""The models that `init`, help and the docs name are in service and have a price."""

import re
from pathlib import Path

import pytest
from support.refusals import RETIRED

from fairtrial import model_names
from fairtrial.gateway.prices import PriceList
from fairtrial.records.attempt import Usage

ROOT = Path(__file__).parents[1]
NAMES = [name for constant, name in vars(model_names).items() if constant.isupper()]
MODEL = re.compile(r"\b(?:claude-(?:haiku|sonnet|opus)|gpt|gemini)-\d[\w.-]*\w")
# These pages quote published results, whose models are what they were.
ABOUT_THE_PAST = {"leaderboards.md"}


@pytest.mark.parametrize("name", NAMES)
def test_it_is_in_service_and_has_a_price(name):
    assert not RETIRED.fullmatch(name)
    assert PriceList({}).cost(name, Usage(input=1000)) > 0


def test_the_docs_name_no_other_model():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    texts = [page.read_text() for page in pages if page.name not in ABOUT_THE_PAST]
    named = {name for text in texts for name in MODEL.findall(text)}
    assert named
    assert named <= set(NAMES)
