"""Mine recent history into the suite. Each result is stored as soon as it is known."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

from fairtrial.config.settings import load_config
from fairtrial.errors import FairtrialError
from fairtrial.features.mine import candidates
from fairtrial.features.mine.code_hosts import ticket_tracker
from fairtrial.features.mine.lfs import LFS_MISSING
from fairtrial.features.mine.miner import Miner
from fairtrial.features.mine.suite_update import MiningResult, SuiteUpdate
from fairtrial.features.mine.validation import ChangeValidator, environment_template
from fairtrial.files.lfs import FETCH_ADVICE
from fairtrial.git import SUBMODULE
from fairtrial.output.format import format_list, plural
from fairtrial.output.progress import Progress
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.project import Project
from fairtrial.running.local_context import open_builder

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
    repositories = [(project.repository, project.config)]
    if path is None:
        repositories += [(other, load_config(other.root)) for other in project.other_repositories]

    # Every repository's config is checked before any slow work begins.
    plans = []
    for repository, config in repositories:
        candidates.require_history(repository)
        folder = candidates.project_folder(repository, project.folder, path)
        template = environment_template(repository, config, folder)
        tracker = ticket_tracker(repository, config, project.cache)
        plans.append((repository, template, config.settings.tests, tracker))

    result = MiningResult()
    with project.lock("mine"), open_builder(project, sandbox, progress) as builder:
        for repository, template, settings, tracker in plans:
            commits = candidates.mainline(repository, last, since, template.path)
            result.commits += len(commits)
            stored = project.tasks_from(repository)
            # A repository keeps the name that its tasks have, whatever it is called today.
            name = stored[0].facts.repository if stored else repository.name
            miner = Miner(ChangeValidator(repository, builder, template, settings), tracker, name)
            changes = list(candidates.changes_of(repository, commits))
            result.commits_in_merges += len({c.commit.id for c in changes}) - len(commits)
            project.remember_location(repository, name)
            SuiteUpdate(project.suite, stored, miner, result).mine(changes, jobs, progress)
            result.warnings += _warnings(miner)
    if reasons := result.outdated_reasons:
        text = f"{plural(len(reasons), 'task')} kept their earlier `tests` settings: {reasons[0]}"
        result.warnings.append(CodedWarning(WarningCode.OLD_TEST_SETTINGS, text))
    if skipped := result.not_reexamined:
        first = next(iter(skipped))
        text = (
            f"{plural(len(skipped), 'task')} from an older miner could not be examined again, "
            f"such as {first}: {skipped[first]}"
        )
        result.warnings.append(CodedWarning(WarningCode.NOT_REEXAMINED, text))
    if partial := [task.id for task in result.tasks if task.has_flag(LFS_MISSING)]:
        text = f"Some Git LFS files are only pointers in {format_list(partial)}. {FETCH_ADVICE}"
        result.warnings.append(CodedWarning(WarningCode.LFS_MISSING, text))
    return result


def require_tasks(result: MiningResult) -> None:
    """Raise an error if mining gave no task and a broken environment is the reason."""
    broken = [rejection for rejection in result.rejected if rejection.kind == "environment"]
    if broken and not result.tasks:
        raise FairtrialError(f"no task could be validated: {broken[0].reason}", broken[0].fix)


def _warnings(miner: Miner) -> Iterator[CodedWarning]:
    for problem in miner.ticket_problems:
        text = (
            f"Some prompts come from history alone, as {problem}. Mining again adds their "
            "tickets; `tickets: {host: none}` stops asking."
        )
        yield CodedWarning(WarningCode.TICKETS_UNAVAILABLE, text)
    repository = miner.validator.repository
    entries = repository.entries("HEAD") if (repository.root / ".gitmodules").exists() else {}
    submodules = [path for path, entry in entries.items() if entry.mode == SUBMODULE]
    if empty := [path for path in submodules if not (repository.root / path / ".git").exists()]:
        text = (
            f"Submodules are empty in every task, as they are here: {format_list(empty)}. "
            "Run `git submodule update --init --recursive`."
        )
        yield CodedWarning(WarningCode.EMPTY_SUBMODULES, text)
