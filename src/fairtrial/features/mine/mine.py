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
from fairtrial.git import SUBMODULE, Repository
from fairtrial.output.format import format_list, plural
from fairtrial.output.progress import Progress
from fairtrial.output.warnings import CodedWarning, WarningCode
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
    """Mine the project's repository, and the config's other `repositories` under their configs."""
    progress = progress or Progress()
    if not last and not since:
        last = DEFAULT_LAST
    start = f"{since.isoformat()} 00:00:00" if since else None
    repositories = [(project.repository, project.config)]
    if path is None:
        repositories += [(other, load_config(other.root)) for other in project.other_repositories]

    # Every repository's config is checked before any slow work begins.
    plans = []
    for repository, config in repositories:
        require_history(repository)
        folder = project_folder(repository, project.folder, path)
        template = environment_template(repository, config, folder)
        tracker = ticket_tracker(repository, config, project.cache)
        plans.append((repository, template, config.settings.tests, tracker))

    result = MiningResult()
    with project.lock("mine"), open_builder(project, sandbox, progress) as builder:
        for repository, template, settings, tracker in plans:
            project.remember_location(repository)
            commits = history.mainline(repository, last, start, template.path)
            result.commits += len(commits)
            miner = Miner(ChangeValidator(repository, builder, template, settings), tracker)
            changes = list(history.changes(repository, commits))
            _mine_changes(MiningProgress(project.suite, miner, result), changes, jobs, progress)
            result.warnings += _warnings(miner)
    if reasons := result.outdated_reasons:
        text = f"{plural(len(reasons), 'task')} kept their earlier `tests` settings: {reasons[0]}"
        result.warnings.append(CodedWarning(WarningCode.OLD_TEST_SETTINGS, text))
    return result


def require_tasks(result: MiningResult) -> None:
    """Raise an error if mining gave no task and a broken environment is the reason."""
    broken = [rejection for rejection in result.rejected if rejection.kind == "environment"]
    if broken and not result.tasks:
        raise FairtrialError(f"no task could be validated: {broken[0].reason}", broken[0].fix)


def _mine_changes(
    mining: MiningProgress, changes: list[history.Change], jobs: int | None, progress: Progress
) -> None:
    def validate(candidate: Candidate) -> Task | Rejected:
        try:
            return mining.miner.mine(candidate, mining.stored_tasks.get(candidate.change.commit.id))
        except Rejected as rejected:
            return rejected

    def record(candidate: Candidate, outcome: Task | Rejected) -> None:
        mining.record(candidate, outcome)
        progress.step(plural(len(mining.result.tasks), "task"))

    candidates = mining.triage(changes)
    progress.stage("Validating changes", len(candidates))
    for_each(mining.miner.validator.builder.sandbox, jobs, candidates, validate, record)
    mining.record_joined_commits()


def _warnings(miner: Miner) -> Iterator[CodedWarning]:
    for problem in miner.ticket_problems:
        text = (
            f"Some prompts come from history alone, as {problem}. Mining again adds their "
            "tickets; `tickets: {host: none}` stops asking."
        )
        yield CodedWarning(WarningCode.TICKETS_UNAVAILABLE, text)
    if submodules := _empty_submodules(miner.validator.repository):
        text = (
            f"Submodules are empty in every task, as they are here: {format_list(submodules)}. "
            "Run `git submodule update --init --recursive`."
        )
        yield CodedWarning(WarningCode.EMPTY_SUBMODULES, text)


def _empty_submodules(repository: Repository) -> list[str]:
    if not (repository.root / ".gitmodules").exists():
        return []
    paths = [path for path, entry in repository.entries("HEAD").items() if entry.mode == SUBMODULE]
    return [path for path in paths if not (repository.root / path / ".git").exists()]
