"""Reading YAML into records."""

from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel

from fairtrial.errors import FairtrialError, InvalidValue
from fairtrial.files.yaml import dump, parse_document


def test_brackets_inside_a_value_are_not_nesting(tmp_path):
    name = "tests/a.py::test_depth[x = " + "[" * 300
    assert parse_document(dump({"targets": [name]}), tmp_path).data == {"targets": [name]}


@pytest.mark.parametrize(
    ("error", "cause", "fix"),
    [
        (InvalidValue("'a. b' is odd", "Change it."), "name: 'a. b' is odd", "Change it."),
        (ValueError("odd. Very odd"), "name: odd. Very odd", None),
    ],
)
def test_a_validators_error_gives_the_cause_and_the_fix(tmp_path, error, cause, fix):
    def refuse(value):
        raise error

    class Record(BaseModel):
        name: Annotated[str, AfterValidator(refuse)]

    with pytest.raises(FairtrialError) as raised:
        parse_document("# A title\nname: x", tmp_path).parse(Record)
    assert raised.value.cause == cause
    assert raised.value.fix == fix
    assert raised.value.line == 2


@pytest.mark.parametrize("text", [r'a: "\U00110000"', r'a: "\UFFFFFFFF"', "%YAML 1.9\n---\na: 1"])
def test_a_mistake_that_the_parser_has_no_error_for_is_still_explained(tmp_path, text):
    with pytest.raises(FairtrialError, match="not valid YAML"):
        parse_document(text, tmp_path)
