"""Mine recent history into the suite. Each result is stored as soon as it is known."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

from fairtrial.config.settings import load_config
from fairtrial.errors import FairtrialError
from fairtrial.features.mine import history
from fairtrial.features.mine.candidates import Candidate, Rejected
from fairtrial.features.mine.detect import (
    environment_template,
    project_folder,
    require_history,
    ticket_tracker,
)
from fairtrial.features.mine.miner import Miner
from fairtrial.features.mine.progress import MiningProgress, MiningResult
from fairtrial.features.mine.validation import ChangeValidator
from fairtrial.git import SUBMODULE
from fairtrial.output.format import format_list, plural
from fairtrial.output.progress import Progress
from fairtrial.project import Project
from fairtrial.records.task import Task
from fairtrial.running.local_context import open_builder
from fairtrial.sandbox.parallel import for_each

DEFAULT_LAST = 200


def mine(
    project: Project,
    *,
    last: int | None = None,
    since: date | None = None,
    path: Path | None = None,
    jobs: int | None = None,
    sandbox: str | None = None,
    progress: Progress | None = None,
) -> MiningResult:
    """Each of the config's other `repositories` is mined too, under its own config."""
    places = [(project.repository, project.config)]
    places += [(other, load_config(other.root)) for other in project.others if path is None]
    plans = []
    for repository, config in places:
        require_history(repository)
        outline = environment_template(
            repository, config, project_folder(repository, project.folder, path)
        )
        plans.append(
            (repository, config, outline, ticket_tracker(repository, config, project.cache))
        )
    harvest, start = MiningResult(), f"{since.isoformat()} 00:00:00" if since else None
    with (
        project.exclusively("mine"),
        open_builder(project, sandbox, progress or Progress()) as builder,
    ):
        for repository, config, outline, tracker in plans:
            project.remember(repository)
            commits = history.mainline(
                repository, last or (None if since else DEFAULT_LAST), start, outline.path
            )
            harvest.commits += len(commits)
            miner = Miner(
                ChangeValidator(repository, builder, outline, config.settings.tests), tracker
            )
            book = MiningProgress(project.suite, miner, harvest)
            _validate(
                book,
                book.sort(list(history.changes(repository, commits))),
                jobs,
                progress or Progress(),
            )
            harvest.warnings += _warnings(miner)
    if harvest.kept:
        count = plural(len(harvest.kept), "task")
        harvest.warnings.append(f"{count} kept their earlier `tests` settings: {harvest.kept[0]}")
    return harvest


def _validate(
    book: MiningProgress, waiting: list[Candidate], jobs: int | None, progress: Progress
) -> None:
    def work(candidate: Candidate) -> Task | Rejected:
        try:
            return book.miner.mine(candidate, book.tasks.get(candidate.change.commit.id))
        except Rejected as rejected:
            return rejected

    def done(candidate: Candidate, result: Task | Rejected) -> None:
        book.record(candidate, result)
        progress.step(plural(len(book.mined.tasks), "task"))

    progress.stage("Validating changes", len(waiting))
    for_each(book.miner.workshop.builder.sandbox, jobs, waiting, work, done)
    book.settle_halves()


def _warnings(miner: Miner) -> Iterator[str]:
    for problem in miner.problems:
        yield (
            f"Some prompts come from history alone, as {problem}. Mining again adds their "
            f"tickets; `tickets: {{host: none}}` stops asking."
        )
    repository = miner.workshop.repository
    if (repository.root / ".gitmodules").exists():
        entries = repository.entries("HEAD").items()
        if empty := [
            p
            for p, entry in entries
            if entry.mode == SUBMODULE and not (repository.root / p / ".git").exists()
        ]:
            yield (
                f"Submodules are empty in every task, as they are here: {format_list(empty)}. Run `git "
                "submodule update --init --recursive`."
            )


def require_tasks(mined: MiningResult) -> None:
    """Finding no task is a failure when a broken environment is the reason."""
    broken = [rejection for rejection in mined.rejected if rejection.kind == "environment"]
    if broken and not mined.tasks:
        raise FairtrialError(f"no task could be validated: {broken[0].reason}", broken[0].fix)
