"""The closed list of warning codes."""

import re
from pathlib import Path

from fairtrial.output.warnings import WarningCode


def test_the_docs_list_exactly_the_warning_codes():
    page = (Path(__file__).parents[2] / "docs/formats.md").read_text()
    section = page.partition("## Warning codes")[2].partition("\n## ")[0]
    assert re.findall(r"\| `(\w+)` \| \S", section) == list(WarningCode)
