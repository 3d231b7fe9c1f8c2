"""Tables of results as people really save them."""

import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.repos import cli, cli_json
from support.results import csv_of

from fairtrial.errors import FairtrialError
from fairtrial.features.results.readers.table import read_table
from fairtrial.files.tables import MissingColumn, TableReader

CLEAN = "arm,task,resolved,cost_usd,tokens_in\na,t1,true,1234.5,1200\nb,t1,false,0.25,\n"


ROWS = [("a", "t1", True, 1234.5, 1200), ("b", "t1", False, 0.25, None)]


def read(text):
    return [
        (t.arm, t.task, t.resolved, t.cost_usd, t.tokens_in)
        for t in read_table(text, Path("r.csv")).trials
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        (
            "sep=;\nArm;Task;Resolved;Cost (USD);Tokens In\na;t1;WAHR;1.234,50;1.200\n"
            "b;t1;FALSCH;0,25;\n"
        ),
        (
            "Results, March\n,,,,\n ARM , task ,resolved,cost_usd,tokens_in,\n"
            'a,t1,YES,"$1,234.50","1,200",\n\nb, t1 ,no,$0.25,n/a\n,,,,'
        ),
        (
            "task\tarm\tresolved\tcost_usd\ttokens_in\nt1\ta\tpass\t1 234.5\t1200.0\n"
            "t1\tb\tfail\t2.5E-01\n"
        ),
        (
            "| arm | task | resolved | cost_usd | tokens_in |\n|---|---|---|--:|--:|\n| a | t1 | "
            "1 | 1234.5 | 1200 |\n| b | t1 | 0 | .25 | |\n"
        ),
        "\n".join(
            json.dumps(dict(zip(CLEAN.split()[0].split(","), row, strict=True))) for row in ROWS
        ),
        json.dumps(
            [dict(zip(CLEAN.split()[0].split(","), row, strict=True)) for row in ROWS], indent=2
        ),
    ],
)
def test_every_form_gives_the_same_rows(text):
    assert read(text) == ROWS


@pytest.mark.parametrize(
    "text, line, message",
    [
        ("arm,task,resolvd\na,t,1\n", 1, "Is it 'resolvd'"),
        ("arm,task,resolved\na,t,maybe\n", 2, "resolved is 'maybe'"),
        ("arm,task,resolved\na,t,\n", 2, "resolved is blank"),
        ("arm,task,resolved\na,t,1\n,u,1\n", 3, "arm is blank"),
        ("arm,task,resolved\na,t,1\nA,u,1\n", 3, "same arm"),
        ("arm,task,resolved,trial\na,t,1,1\na,t,0,1\n", 3, "repeat the trial on line 2"),
        ("arm,task,resolved,cost_usd\na,t,1,0,25\n", 2, "more cells"),
        ("arm;task;resolved;cost_usd\na;t;1;1,250\n", 2, "about one or about a thousand"),
        ("arm,task,resolved,cost_usd\na,t,1,-2\n", 2, "cost_usd is '-2'"),
        ("arm,task,resolved,cost_usd\na,t,1,€2\n", 2, "cost_usd is"),
        ("arm,task,resolved,model\na,t,1,x\na,u,1,y\n", 3, "has the model 'y'"),
        ('arm,task,resolved\na,"t,1\nb,t,1\n', 2, "not valid CSV"),
        ('{"arm": "a", "task": "t", "resolved": true}\n{"arm": "a", "ta', 2, "not valid JSON"),
    ],
)
def test_what_is_unclear_is_refused_at_its_line(text, line, message):
    with pytest.raises(FairtrialError, match=message) as raised:
        read(text)
    assert raised.value.line == line


def test_a_columns_other_numbers_settle_an_unclear_one():
    assert [row[3] for row in read("arm;task;resolved;cost_usd\na;t;1;1,250\na;u;1;0,5\n")] == [
        1.25,
        0.5,
    ]


@given(st.text('ab1,;."\n\t|{}[]: -e', max_size=60), st.booleans())
def test_any_text_is_read_or_refused(text, has_header):
    try:
        assert read("arm,task,resolved,cost_usd\n" * has_header + text)
    except FairtrialError as error:
        assert error.fix


def test_encoding_line_ends_and_row_order_change_nothing(tmp_path):
    draw = random.Random(1)
    arms = {name: [draw.randint(0, 3) for _ in range(12)] for name in "abé"}
    header, *rows = csv_of(
        arms,
        3,
        seconds=lambda arm, task, won: task + won,
        category=lambda _, task, won: f"c{task % 2}",
    ).splitlines()
    (tmp_path / "r.csv").write_text("\n".join([header, *rows]))
    clean = cli_json("report", "r.csv", cwd=tmp_path)
    draw.shuffle(rows)
    (tmp_path / "r.csv").write_bytes("\r\n".join([header, *rows]).encode("utf-16"))
    assert cli_json("report", "r.csv", cwd=tmp_path) == clean
    assert "no such file" in cli("report", "other.csv", cwd=tmp_path, code=2).stderr


def read_parsed(rows):
    columns = {"model": ["llm"], "score": [], "tasks": []}
    return list(TableReader(rows, Path("r.md"), columns, ["model", "score"]).rows())


def test_parsed_rows_keep_their_line_numbers():
    assert read_parsed([(7, {"Score": 61, "LLM": " a "})]) == [(7, ["a", "61", ""])]


def test_a_missing_column_is_an_error_of_its_own_with_the_closest_header():
    with pytest.raises(MissingColumn) as raised:
        read_parsed([(7, {"model": "a", "Scor": "61"})])
    assert raised.value.closest == "scor"
    assert raised.value.line == 7
