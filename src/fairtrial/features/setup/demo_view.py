"""What the demo prints before, between and after its steps."""

from pathlib import Path

from fairtrial.features.mine.progress import MiningResult
from fairtrial.features.mine.view import mining_summary
from fairtrial.features.results.comparison import Comparison
from fairtrial.features.results.comparison_view import comparison_blocks
from fairtrial.output.blocks import Block, Heading, Verbatim

INTRODUCTION = [Heading("1. Mine tasks from a small generated repository")]
_NEXT_COMMANDS = """\
  cd your-repository
  fairtrial init
  fairtrial mine
  fairtrial run
  fairtrial compare --baseline current --candidate candidate"""


def mining_blocks(result: MiningResult) -> list[Block]:
    """Return what was mined, and the heading of the next step."""
    return [*mining_summary(result), Heading("2. Run two simulated agents on them")]


def result_blocks(comparison: Comparison, page: Path, kept_in: Path | None) -> list[Block]:
    """Return the verdict, where the files are, and how to go on."""
    places = f"The whole report: {page.as_uri()}"
    if kept_in:
        places += f"\nThe repository is kept in {kept_in}"
    blocks = [Heading("3. Compare them"), *comparison_blocks(comparison), Verbatim(places)]
    return [*blocks, Heading("Next, on your own repository"), Verbatim(_NEXT_COMMANDS)]
