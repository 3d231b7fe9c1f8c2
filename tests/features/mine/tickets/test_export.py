"""Tickets from an exported file."""

import json

import pytest
from support.mining import REPORT

from fairtrial.features.mine.tickets.export import ExportedTickets


@pytest.mark.parametrize(
    "text",
    [
        f'\ufeffSummary;Issue key;Issue id;Description\r\nWrong sum;CALC-7;1007;"{REPORT}"\r\n',
        json.dumps(
            {
                "issues": [
                    {"key": "CALC-7", "fields": {"summary": "Wrong sum", "description": REPORT}}
                ]
            }
        ),
    ],
)
def test_an_exported_ticket_is_found_by_its_key(tmp_path, text):
    (tmp_path / "tickets").write_text(text)
    export = ExportedTickets(tmp_path / "tickets")
    assert [(t.title, t.body) for t in export.find("abc", "calc-7: use a plus")] == [
        ("Wrong sum", REPORT)
    ]
    assert not export.find("abc", "CALC-71")
