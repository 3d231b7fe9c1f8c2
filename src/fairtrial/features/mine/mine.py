"""Mine recent history into the suite. Each result is stored as soon as it is known."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import NamedTuple

from fairtrial.config.settings import TestSettings, load_config
from fairtrial.environments.builder import Builder
from fairtrial.errors import FairtrialError
from fairtrial.features.mine import candidates, projects
from fairtrial.features.mine.candidates import Change
from fairtrial.features.mine.code_hosts import ticket_tracker
from fairtrial.features.mine.lfs import LFS_MISSING
from fairtrial.features.mine.miner import Miner
from fairtrial.features.mine.suite_update import MiningResult, SuiteUpdate
from fairtrial.features.mine.tickets import Tracker
from fairtrial.files.lfs import FETCH_ADVICE
from fairtrial.git import SUBMODULE, Repository
from fairtrial.output.format import format_list, plural
from fairtrial.output.progress import Progress
from fairtrial.output.warnings import CodedWarning, WarningCode
from fairtrial.project import Project
from fairtrial.records.task import Environment
from fairtrial.running.local_context import open_builder

DEFAULT_LAST = 200


class _Plan(NamedTuple):
    """What to mine in one repository: the changes beneath `folder`, for each of its projects."""

    repository: Repository
    folder: str
    templates: Sequence[Environment]
    settings: TestSettings
    tracker: Tracker | None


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
        stored = project.tasks_from(repository)
        if path is None:
            templates = projects.environment_templates(repository, config, stored)
        else:
            templates = [projects.environment_template(repository, config, folder)]
        tracker = ticket_tracker(repository, config, project.cache)
        plans.append(_Plan(repository, folder, templates, config.settings.tests, tracker))

    result = MiningResult()
    with project.lock("mine"), open_builder(project, sandbox, progress) as builder:
        for plan in plans:
            commits = candidates.mainline(plan.repository, last, since, plan.folder)
            changes = list(candidates.changes_of(plan.repository, commits))
            result.commits += len(commits)
            result.commits_in_merges += len({c.commit.id for c in changes}) - len(commits)
            _mine_repository(project, plan, builder, changes, jobs, result)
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


def _mine_repository(
    project: Project,
    plan: _Plan,
    builder: Builder,
    changes: Sequence[Change],
    jobs: int | None,
    result: MiningResult,
) -> None:
    stored = project.tasks_from(plan.repository)
    # A repository keeps the name that its tasks have, whatever it is called today.
    name = stored[0].facts.repository if stored else plan.repository.name
    project.remember_location(plan.repository, name)
    has_several = len(plan.templates) > 1
    validators = projects.validators(
        plan.repository, builder, plan.templates, plan.settings, plan.folder
    )
    ticket_problems: set[str] = set()
    shares = projects.changes_by_project(validators, changes, stored)
    for validator, share in zip(validators, shares, strict=True):
        # Two projects in different languages can share a folder.
        language = validator.template.toolchain
        own = [t for t in stored if not has_several or t.facts.environment.toolchain == language]
        miner = Miner(validator, plan.tracker, name, ticket_problems)
        SuiteUpdate(project.suite, own, miner, result).mine(share, jobs, builder.progress)
    result.warnings += _warnings(plan.repository, ticket_problems)


def require_tasks(result: MiningResult) -> None:
    """Raise an error if mining gave no task and its set-up is the reason."""
    broken = [each for each in result.rejected if each.kind in ("environment", "tests_fail")]
    if broken and not result.tasks:
        raise FairtrialError(f"no task could be validated: {broken[0].reason}", broken[0].fix)


def _warnings(repository: Repository, ticket_problems: Iterable[str]) -> Iterator[CodedWarning]:
    for problem in ticket_problems:
        text = (
            f"Some prompts come from history alone, as {problem}. Mining again adds their "
            "tickets; `tickets: {host: none}` stops asking."
        )
        yield CodedWarning(WarningCode.TICKETS_UNAVAILABLE, text)
    entries = repository.entries("HEAD") if (repository.root / ".gitmodules").exists() else {}
    submodules = [path for path, entry in entries.items() if entry.mode == SUBMODULE]
    if empty := [path for path in submodules if not (repository.root / path / ".git").exists()]:
        text = (
            f"Submodules are empty in every task, as they are here: {format_list(empty)}. "
            "Run `git submodule update --init --recursive`."
        )
        yield CodedWarning(WarningCode.EMPTY_SUBMODULES, text)
