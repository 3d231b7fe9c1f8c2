"""Mine recent history into the suite. Each result is stored as soon as it is known."""

import itertools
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
from fairtrial.features.mine.goal import MOST_LOST_IN_A_ROW, Goal, portions
from fairtrial.features.mine.lfs import LFS_MISSING
from fairtrial.features.mine.miner import Miner
from fairtrial.features.mine.result import MiningResult
from fairtrial.features.mine.suite_update import SuiteUpdate
from fairtrial.features.mine.tickets import Tracker
from fairtrial.files.lfs import FETCH_ADVICE
from fairtrial.git import SUBMODULE, Commit, Repository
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
    want: int | None = None,
    path: Path | None = None,
    jobs: int | None = None,
    sandbox: str | None = None,
    progress: Progress | None = None,
) -> MiningResult:
    """Mine the project's repository, and the config's other `repositories` under their configs.

    With `want`, read back until the suite has that many tasks that would run.
    """
    progress = progress or Progress()
    if not (last or since or want):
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
        histories = [candidates.mainline(p.repository, last, since, p.folder) for p in plans]
        minings = [_RepositoryMining(project, plan, builder, result) for plan in plans]
        if want:
            updates = [update for mining in minings for update in mining.updates]
            goal = Goal(want, project.suite.tasks(), updates, jobs, progress)
            _mine_until(goal, minings, histories)
            result.ready, result.unexamined = goal.ready, goal.left_in_line
            result.warnings += _shortfall(goal, updates, is_limited=bool(last or since))
        else:
            for mining, commits in zip(minings, histories, strict=True):
                for update, changes in mining.shares(commits):
                    update.mine(changes, jobs, progress)
                    update.finish()
        result.warnings += [warning for mining in minings for warning in mining.warnings()]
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


class _RepositoryMining:
    """The projects of one repository, each with the update that mines it."""

    def __init__(
        self, project: Project, plan: _Plan, builder: Builder, result: MiningResult
    ) -> None:
        self._repository = plan.repository
        self._result = result
        self._stored = stored = project.tasks_from(plan.repository)
        # A repository keeps the name that its tasks have, whatever it is called today.
        name = stored[0].facts.repository if stored else plan.repository.name
        project.remember_location(plan.repository, name)
        has_several = len(plan.templates) > 1
        self._validators = projects.validators(
            plan.repository, builder, plan.templates, plan.settings, plan.folder
        )
        self._ticket_problems: set[str] = set()
        self.updates = []
        for validator in self._validators:
            # Two projects in different languages can share a folder.
            language = validator.template.toolchain
            own = [
                t for t in stored if not has_several or t.facts.environment.toolchain == language
            ]
            miner = Miner(validator, plan.tracker, name, self._ticket_problems)
            self.updates.append(SuiteUpdate(project.suite, own, miner, result))

    def shares(self, commits: list[Commit]) -> list[tuple[SuiteUpdate, list[Change]]]:
        """Count some commits as read, and give each of their changes to its project."""
        changes = list(candidates.changes_of(self._repository, commits))
        self._result.commits += len(commits)
        self._result.commits_in_merges += len({c.commit.id for c in changes}) - len(commits)
        shares = projects.changes_by_project(self._validators, changes, self._stored)
        return list(zip(self.updates, shares, strict=True))

    def warnings(self) -> Iterator[CodedWarning]:
        """Yield what the user should know about the repository's tickets and submodules."""
        return _warnings(self._repository, self._ticket_problems)


def _mine_until(
    goal: Goal, minings: Sequence[_RepositoryMining], histories: Sequence[list[Commit]]
) -> None:
    """Read a portion of each repository's history in turn, until the goal is reached."""
    for one_of_each in itertools.zip_longest(*map(portions, histories)):
        for mining, portion in zip(minings, one_of_each, strict=True):
            if portion and not all(map(goal.has_given_up, mining.updates)):
                for update, changes in mining.shares(portion):
                    goal.add(update, changes)
        goal.work()
        if not goal.missing:
            break
    for mining in minings:
        for update in mining.updates:
            update.finish()


def _shortfall(
    goal: Goal, updates: Sequence[SuiteUpdate], *, is_limited: bool
) -> Iterator[CodedWarning]:
    if not goal.missing:
        return
    reason = "there are no more commits to read"
    if any(update.no_setup for update in updates):
        reason = "no set-up was found that works"
    elif any(map(goal.has_given_up, updates)):
        reason = f"{MOST_LOST_IN_A_ROW} changes in a row were lost to their set-up"
    elif is_limited:
        reason = "`--last` or `--since` allows no more commits"
    text = f"The suite is {plural(goal.missing, 'task')} short of {goal.wanted:,}: {reason}."
    yield CodedWarning(WarningCode.FEW_TASKS, text)


def require_tasks(result: MiningResult) -> None:
    """Raise an error if mining gave no task and its set-up is the reason."""
    broken = [each for each in result.rejected if each.kind in ("environment", "tests_fail")]
    if broken and not (result.tasks or result.ready):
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
