"""The steps of the demo: mine, run and compare on a generated repository, with no key."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from fairtrial.config.settings import CONFIG_NAME
from fairtrial.errors import FairtrialError
from fairtrial.features.mine.mine import mine, require_tasks
from fairtrial.features.mine.progress import MiningResult
from fairtrial.features.report.html.page import render
from fairtrial.features.report.overview import overview
from fairtrial.features.results.comparison import Comparison
from fairtrial.features.run.run import RunOptions, run
from fairtrial.features.setup.demo_repository import generate_repository
from fairtrial.files.text import write_atomically
from fairtrial.output.progress import Progress
from fairtrial.project import Project

_BASELINE = "simulated-weak"
_CANDIDATE = "simulated-strong"
_CONFIG = f"""\
# Simulated agents call no model: they write the real fix with the stated probability.
arms:
  {_BASELINE}: {{harness: simulated, solve_rate: 0.3}}
  {_CANDIDATE}: {{harness: simulated, solve_rate: 0.8}}
trials: 3
seed: 1
envelope: {{cpus: {{floor: 0.5, ceiling: 2}}, memory: {{floor: 256MiB, ceiling: 1GiB}}}}
"""


@contextlib.contextmanager
def open_demo_project(keep_in: Path | None) -> Iterator[Project]:
    """Generate the demo's repository and config, in a temporary folder unless one is named."""
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(keep_in or temporary).absolute() / "pantry"
        if root.exists():
            raise FairtrialError("already exists", "Name another folder, or delete this one.", root)
        generate_repository(root)
        (root / CONFIG_NAME).write_text(_CONFIG)
        yield Project(root)


def mine_demo(project: Project, sandbox: str | None, progress: Progress) -> MiningResult:
    """Mine the demo's tasks, or raise the reason why there are none."""
    result = mine(project, sandbox=sandbox, progress=progress)
    require_tasks(result)
    return result


def run_demo(
    project: Project, sandbox: str | None, progress: Progress, *, is_kept: bool
) -> tuple[Comparison, Path]:
    """Run the simulated agents, and return their comparison and the path of the HTML report."""
    run(project, RunOptions(sandbox=sandbox), progress)
    report = overview(project, (), (_BASELINE, _CANDIDATE))
    folder = project.root if is_kept else project.cache.folder("logs")
    write_atomically(folder / "report.html", render(report))
    assert report.comparison
    return report.comparison, folder / "report.html"
